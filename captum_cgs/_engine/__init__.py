"""Put a question to a model: the settings, the `Call` that every question goes through, and its results."""
