"""The only caller of the model: its calls, the probe, and its state and random generators."""
