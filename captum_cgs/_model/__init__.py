"""The only caller of the model: perturbation, calls, the probe and the model's state."""
