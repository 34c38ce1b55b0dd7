"""The paper's question, put to a model: which mask of a given area changes its output most."""
