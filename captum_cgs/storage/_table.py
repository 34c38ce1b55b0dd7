"""Strips as a flat table."""

from collections.abc import Iterable
from os import PathLike
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from captum_cgs._inputs.times import Stamps, Times, checked_times, has_rows, is_in_months
from captum_cgs._results.explanation import Explanation, numbered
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
    "aspect": pa.string(),
    "period": pa.float64(),
    "doubts": pa.string(),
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
        by_part = _stamps_by_part(times, sample, why)
        for place, strip in enumerate(why.strips + why.against):
            stamps = by_part[why.layout.part_of_feature[strip.feature]]
            start, end = _stamp(stamps, strip.start), _stamp(stamps, strip.stop - 1)
            rows.append(
                vars(strip)
                | {"sample": sample, "label": why.label, "target": why.target, "doubts": " ".join(why.doubts) or None}
                | {"feature": strip.name, "start": start, "end": end, "first_step": strip.start, "steps": strip.length}
                | {"against": place >= len(why.strips)}
            )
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


def _stamp(stamps: Stamps | None, step: int) -> Any:
    """In a type that Arrow has."""
    if stamps is None or pd.isna(stamp := stamps[step]):
        return None
    if isinstance(stamp, pd.Period):
        return stamp.start_time.to_numpy()
    return str(stamp) if is_in_months(stamps) else stamp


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


def _stamps_by_part(times: Any, sample: int, why: Explanation) -> Times:
    if times is None:
        return why.times or tuple(np.arange(part.steps) for part in why.layout.parts)
    if isinstance(times, tuple) and isinstance(why.inputs, tuple):
        return checked_times(tuple(_row_of(each, sample) for each in times), why.layout, 1)[0]
    return checked_times(_row_of(times, sample), why.layout, 1)[0]


def _row_of(times: Any, sample: int) -> Any:
    """The sample's own stamps, if there is a row for each sample."""
    if not has_rows(times):
        return times
    if sample >= len(times):
        raise ValueError(f"times has {len(times)} rows, so none for sample {sample}; expected one for each sample.")
    return getattr(times, "iloc", times)[sample]  # pandas would look up labels
