"""Check the user's arguments, and hold inputs of any layout in one form."""
