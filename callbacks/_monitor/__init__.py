"""Watch explanations while a model trains."""
