"""What the benchmark scripts share: data, networks, peers, measurements and tables."""
