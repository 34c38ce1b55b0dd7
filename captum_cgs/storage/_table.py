"""Strips as a flat table."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.typing import NDArray

from captum_cgs._contents.explanation import numbered
from captum_cgs._results.explanation import Explanation
from captum_cgs.storage._files import Location

_COLUMNS = {
    "sample": pa.int64(),
    "label": pa.string(),
    "feature": pa.string(),
    "start": None,  # steps or time stamps
    "end": None,
    "steps": pa.int64(),
    "effect": pa.float64(),
    "contribution": pa.float64(),
    "against": pa.bool_(),
    "target": pa.int64(),
    "first_step": pa.int64(),
}


def strip_table(explanations: Iterable[Explanation], times: Any = None) -> pa.Table:
    """A row for each strip, for and against. docs/datasets.md describes the columns.

    Args:
        explanations: In memory or from `load_explanations`.
        times: Time stamps for `start` and `end`, in place of the explanations' own: one for each step, or a row
            of those for each sample. For tuple inputs, a tuple with that for each tensor, and None for static values.
    """
    rows: list[dict[str, Any]] = []
    for sample, why in numbered(explanations):
        series = _times_by_feature(times, sample, why)
        for place, strip in enumerate(why.strips + why.against):
            stamps = series[strip.feature]
            start, end = (None if stamps is None else stamps[step] for step in (strip.start, strip.stop - 1))
            values = sample, why.label, strip.name, start, end, strip.length, strip.effect, strip.contribution
            rows.append(dict(zip(_COLUMNS, (*values, place >= len(why.strips), why.target, strip.start), strict=True)))
    return pa.table({name: _column([row[name] for row in rows], kind) for name, kind in _COLUMNS.items()})


def export_strips(explanations: Iterable[Explanation], path: str | PathLike[str], times: Any = None) -> None:
    """Write `strip_table` to a .parquet or .csv file, at a path or a URL.

    In a CSV file, a name that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    file = Location.checked("path", path)
    if (suffix := PurePosixPath(file.path).suffix.lower()) not in (".csv", ".parquet"):
        raise ValueError(f"path is {str(path)!r}; expected a name that ends in .csv or .parquet.")
    table, content = strip_table(explanations, times), pa.BufferOutputStream()
    if suffix == ".parquet":
        pq.write_table(table, content)
    else:
        columns = [_inert(column) if column.type == pa.string() else column for column in table.columns]
        pyarrow.csv.write_csv(pa.table(columns, schema=table.schema), content)
    file.write(content.getvalue().to_pybytes())


def _column(values: list[Any], kind: pa.DataType | None) -> pa.Array:
    """What was not measured is null. Stamps of several kinds, such as dates and steps, become text."""
    if kind is None and len({np.asarray(value).dtype.kind for value in values if value is not None}) > 1:
        values = [None if value is None else str(value) for value in values]
    elif units := {value.dtype for value in values if isinstance(value, np.datetime64 | np.timedelta64)}:
        unit = np.result_type(*units, f"{next(iter(units)).kind}8[s]")  # Arrow takes one unit, of seconds or finer
        return pa.array(np.array(values, unit))
    return pa.array(values, kind if values else kind or pa.int64(), from_pandas=True)


def _inert(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    formula = pc.match_substring_regex(texts, r"^(\s*[=+\-@]|[\t\r])")
    number = pc.match_substring_regex(texts, r"^-\d+(\.\d+)?$")  # such as the label -1
    return pc.if_else(pc.and_not(formula, number), pc.binary_join_element_wise("'", texts, ""), texts)


def _times_by_feature(times: Any, sample: int, why: Explanation) -> Sequence[NDArray[Any] | None]:
    parts = why.layout.parts
    if times is None:
        given = why.times or tuple(np.arange(part.steps) for part in parts)
    else:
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
    return stamps
