"""The settings, and the one entry point that explains a batch."""
