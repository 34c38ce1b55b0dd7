"""Explain every sample of a data set."""
