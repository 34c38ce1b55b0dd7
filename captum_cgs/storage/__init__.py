"""Explanations on disk, through pyarrow: the shards of a data-set run, and tables of strips."""

from importlib.util import find_spec

if find_spec("pyarrow") is None:
    raise ModuleNotFoundError("Storing explanations needs pyarrow. Install it, or captum-cgs with its parquet extra.")

from captum_cgs.storage._stored import StoredExplanations, load_explanations
from captum_cgs.storage._table import export_strips, strip_table

__all__ = ["StoredExplanations", "export_strips", "load_explanations", "strip_table"]
