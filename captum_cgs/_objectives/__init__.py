"""Kinds of output, and what is explained about them."""
