"""What an explanation and a summary hold, as data and in words.

`plots` draws this data. The public classes in `_results` add the methods that call `plots`, so no import is circular.
"""
