"""What users read: an explanation, and a summary of many."""
