"""Explanations as rows of an Arrow table. docs/format.md describes the columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from captum_cgs._inputs.batch import as_tuple, mask_dtype
from captum_cgs._inputs.layout import Layout
from captum_cgs._inputs.tensor_bytes import tensor_bytes
from captum_cgs._inputs.times import Stamps, instants
from captum_cgs._objectives.output import Output
from captum_cgs._results.explanation import Explanation
from captum_cgs._results.strip import Strip

_INT, _FLOAT, _TEXT = pa.int64(), pa.float64(), pa.string()
_TENSOR = pa.struct({"dtype": _TEXT, "shape": pa.list_(_INT), "data": pa.large_binary()})
_STAMPS = pa.struct([*_TENSOR, ("zone", _TEXT), ("frequency", _TEXT)])
_STRIP = pa.struct(
    {
        "feature": _INT,
        "name": _TEXT,
        "start": _INT,
        "stop": _INT,
        "effect": _FLOAT,
        "contribution": _FLOAT,
        "recurrence": _FLOAT,
        "aspect": _TEXT,
        "period": _FLOAT,
        "part": _TENSOR,
    }
)
_FIELDS = {
    "sample": _INT,  # first, where a reader of the footer finds its range
    "label": _TEXT,
    "strips": pa.list_(_STRIP),
    "against": pa.list_(_STRIP),
    "quantity": _TEXT,
    "target": _INT,
    "value": _FLOAT,
    "reference": _FLOAT,
    "rest": _FLOAT,
    "objective": _TEXT,
    "score": _FLOAT,
    "history": pa.list_(_FLOAT),
    "rows": _INT,
    "repeats": _INT,
    "output": pa.struct({"kind": _TEXT, "class_axis": _INT}),
    "prediction": _TENSOR,
    "masked_prediction": _TENSOR,
    "reference_prediction": _TENSOR,
    "inputs": pa.list_(_TENSOR),
    "baselines": pa.list_(_TENSOR),
    "baseline": _TEXT,
    "draws": pa.list_(_INT),
    "time_dims": pa.list_(_INT),
    "times": pa.list_(_STAMPS),
    "feature_names": pa.list_(_TEXT),
    "units": pa.list_(_TEXT),
    "class_names": pa.list_(_TEXT),
    "output_name": _TEXT,
    "output_unit": _TEXT,
}
_NEW_IN_VERSION_3 = {
    "masked_value": _FLOAT,
    "feature_totals": pa.list_(_FLOAT),
    "feature_baselines": pa.list_(_TEXT),
    "interplay": _TEXT,
    "doubts": pa.list_(_TEXT),
}
_FIELDS |= _NEW_IN_VERSION_3
_SCHEMA = pa.schema(_FIELDS | {"is_tuple": pa.bool_(), "summary": _TEXT})


def to_table(explanations: Sequence[Explanation]) -> pa.Table:
    return pa.Table.from_pylist(list(map(_row, explanations)), _SCHEMA)


def from_table(table: pa.Table, version: int) -> list[Explanation]:
    return [_explanation(row, version) for row in table.to_pylist()]


def _row(why: Explanation) -> dict[str, Any]:
    fields = {name: getattr(why, name) for name in _FIELDS}
    fields |= {"inputs": as_tuple(why.inputs), "baselines": as_tuple(why.baselines)}
    fields |= {"is_tuple": isinstance(why.inputs, tuple), "summary": why.summary}
    return {name: _packed(value) for name, value in fields.items()}


def _explanation(row: dict[str, Any], version: int) -> Explanation:
    # What an earlier version did not measure keeps its empty default.
    names = {1: _FIELDS.keys() & row.keys(), 2: _FIELDS.keys() - _NEW_IN_VERSION_3.keys()}.get(version, _FIELDS)
    fields = {name: _unpacked(name, row[name]) for name in names}
    if version == 1:
        fields["baseline"] = "given" if any(tensor.any() for tensor in fields["baselines"]) else "zero"
        fields["stored_summary"] = row["summary"]
    layout = Layout.of_sample(fields["inputs"], fields["time_dims"])
    cells = torch.zeros(1, layout.cells, dtype=torch.bool, device="cpu")
    for strip in fields["strips"]:
        cells.numpy()[0, layout.first_cells[strip.feature] :][strip.start : strip.stop] = True
    pairs = zip(layout.unflatten(cells), fields["inputs"], strict=True)
    fields["mask"] = tuple(mask[0].to(mask_dtype(inputs)).contiguous() for mask, inputs in pairs)
    if not row["is_tuple"]:
        fields |= {name: fields[name][0] for name in ("mask", "inputs", "baselines")}
    return Explanation(**fields)


def _packed(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_packed, value))
    if isinstance(value, Tensor):
        return {"dtype": str(value.dtype).removeprefix("torch."), "shape": value.shape, "data": tensor_bytes(value)}
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.str, "shape": value.shape, "data": value.tobytes()}
    if isinstance(value, pd.DatetimeIndex):
        return _packed(instants(value)) | {"zone": pa.array(value[:1]).type.tz}
    if isinstance(value, pd.PeriodIndex):
        return _packed(instants(value)) | {"frequency": value.freqstr}
    if isinstance(value, Strip | Output):
        return {name: _packed(field) for name, field in vars(value).items()}
    return value


def _unpacked(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return tuple(_unpacked(name, item) for item in value)
    if not isinstance(value, dict):
        return value
    if "data" not in value:
        return (Output if name == "output" else Strip)(**{key: _unpacked(key, each) for key, each in value.items()})
    if name in ("times", "part"):
        return _array(**value)
    return torch.frombuffer(bytearray(value["data"]), dtype=getattr(torch, value["dtype"])).view(value["shape"])


def _array(dtype: str, shape: list[int], data: bytes, zone: str | None = None, frequency: str | None = None) -> Stamps:
    array = np.frombuffer(bytearray(data), dtype).reshape(shape)
    if zone:
        return pd.DatetimeIndex(array, tz="UTC").tz_convert(zone)
    return pd.DatetimeIndex(array).to_period(frequency) if frequency else array
