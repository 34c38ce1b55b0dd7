"""The questions that follow "why?": what changed, what would change it, and where in a long recording."""
