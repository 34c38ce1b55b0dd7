"""The default question: which strips are the evidence for a prediction, and what about them mattered.

It works on one sample at a time, in NumPy, and knows nothing of Captum or the network. Start at `search.py`.
"""
