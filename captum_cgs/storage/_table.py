"""Strips as a flat table."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.typing import NDArray

from captum_cgs._results.explanation import Explanation, numbered
from captum_cgs.storage._atomic import atomic_file

_COLUMNS = pa.schema(
    {
        "sample": pa.int64(),
        "label": pa.string(),
        "feature": pa.string(),
        "start": pa.int64(),
        "end": pa.int64(),
        "steps": pa.int64(),
        "effect": pa.float64(),
    }
)


def strip_table(explanations: Iterable[Explanation], times: Any = None) -> pa.Table:
    """A row for each strip: sample, label, feature, start, end, steps and effect. `end` is its last step.

    Args:
        explanations: In memory or from `load_explanations`.
        times: Time stamps for `start` and `end`: one for each step, or a row of those for each sample.
            For tuple inputs, a tuple with that for each tensor, and None for static values.
    """
    rows, stamps = [], []
    for sample, why in numbered(explanations):
        rows += [(sample, why.label, s.name, s.start, s.stop - 1, s.length, s.effect) for s in why.strips]
        if times is not None:
            series = _times_by_feature(times, sample, why)
            for strip in why.strips:
                own = series[strip.feature]
                stamps += [None, None] if own is None else [own[strip.start], own[strip.stop - 1]]
    table = pa.table([[row[column] for row in rows] for column in range(len(_COLUMNS))], schema=_COLUMNS)
    if times is None:
        return table
    both = pa.array(stamps)
    return table.set_column(3, "start", both[0::2]).set_column(4, "end", both[1::2])


def export_strips(explanations: Iterable[Explanation], path: str | PathLike[str], times: Any = None) -> None:
    """Write `strip_table` to a .parquet or .csv file.

    In a CSV file, a name that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    path = Path(path)
    if (suffix := path.suffix.lower()) not in (".csv", ".parquet"):
        raise ValueError(f"path is {str(path)!r}; expected a name that ends in .csv or .parquet.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"path is {str(path)!r}, in a folder that does not exist; create that first.")
    table = strip_table(explanations, times)
    with atomic_file(path) as file:
        if suffix == ".parquet":
            pq.write_table(table, file)
        else:
            columns = [_inert(column) if column.type == pa.string() else column for column in table.columns]
            pyarrow.csv.write_csv(pa.table(columns, schema=table.schema), file)


def _inert(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    formula = pc.match_substring_regex(texts, r"^(\s*[=+\-@]|[\t\r])")
    number = pc.match_substring_regex(texts, r"^-\d+(\.\d+)?$")  # such as the label -1
    return pc.if_else(pc.and_not(formula, number), pc.binary_join_element_wise("'", texts, ""), texts)


def _times_by_feature(times: Any, sample: int, why: Explanation) -> Sequence[NDArray[Any] | None]:
    parts = why.layout.parts
    given = times if isinstance(why.inputs, tuple) else (times,)
    if not isinstance(given, tuple) or len(given) != len(parts):
        raise ValueError(
            f"times is of type {type(times).__name__}, but the inputs are a tuple of {len(parts)}; "
            "expected a tuple with time stamps for each tensor, or None for static values."
        )
    by_part = [None if each is None else _stamps(each, sample, p.steps) for each, p in zip(given, parts, strict=True)]
    return [stamps for stamps, part in zip(by_part, parts, strict=True) for _ in range(part.features)]


def _stamps(times: Any, sample: int, steps: int) -> NDArray[Any]:
    by_position = getattr(times, "iloc", times)  # pandas would look up labels
    if len(times) and np.ndim(by_position[0]):
        if sample >= len(times):
            raise ValueError(f"times has {len(times)} rows, so none for sample {sample}; expected one for each sample.")
        times = by_position[sample]
    stamps = np.asarray(times)
    if stamps.shape != (steps,):
        raise ValueError(
            f"times has shape {stamps.shape} for sample {sample}; expected a stamp for each of {steps} steps."
        )
    # Arrow has no unit coarser than seconds.
    return stamps.astype(np.result_type(stamps, f"{stamps.dtype.kind}8[s]")) if stamps.dtype.kind in "mM" else stamps
