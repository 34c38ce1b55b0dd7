"""What was found, as data and in words. `plots` draws it, and `_results` adds the methods that show it."""
