"""Explanations as rows of an Arrow table. docs/format.md describes the columns."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from captum_cgs._inputs.batch import as_tuple, mask_dtype
from captum_cgs._inputs.layout import Layout
from captum_cgs._inputs.tensor_bytes import tensor_bytes
from captum_cgs._objectives.output import Output
from captum_cgs._results.explanation import Explanation, Strip


class _Column(NamedTuple):
    """How a field is stored. None is stored as null, past both functions."""

    type: pa.DataType
    pack: Callable[[Any], Any] = lambda value: value
    unpack: Callable[[Any], Any] = lambda value: value

    def packed(self, value: Any) -> Any:
        return None if value is None else self.pack(value)

    def unpacked(self, value: Any) -> Any:
        return None if value is None else self.unpack(value)


def _tuple_of(item: _Column) -> _Column:
    return _Column(
        pa.list_(item.type),
        lambda values: list(map(item.packed, as_tuple(values))),
        lambda values: tuple(map(item.unpacked, values)),
    )


def _record(kind: type, /, **fields: _Column) -> _Column:
    return _Column(pa.struct({name: each.type for name, each in fields.items()}), asdict, lambda row: kind(**row))


def _pack_tensor(tensor: Tensor) -> dict[str, Any]:
    dtype = str(tensor.dtype).removeprefix("torch.")
    return {"dtype": dtype, "shape": list(tensor.shape), "data": tensor_bytes(tensor)}


def _unpack_tensor(packed: dict[str, Any]) -> Tensor:
    return torch.frombuffer(bytearray(packed["data"]), dtype=getattr(torch, packed["dtype"])).view(packed["shape"])


def _pack_array(array: NDArray[Any]) -> dict[str, Any]:
    return {"dtype": array.dtype.str, "shape": list(array.shape), "data": array.tobytes()}


def _unpack_array(packed: dict[str, Any]) -> NDArray[Any]:
    return np.frombuffer(bytearray(packed["data"]), packed["dtype"]).reshape(packed["shape"])


_INT, _FLOAT, _TEXT = _Column(pa.int64()), _Column(pa.float64()), _Column(pa.string())
_PACKED = pa.struct({"dtype": pa.string(), "shape": pa.list_(pa.int64()), "data": pa.large_binary()})
_TENSOR = _Column(_PACKED, _pack_tensor, _unpack_tensor)
_STRIP = _record(
    Strip, feature=_INT, name=_TEXT, start=_INT, stop=_INT, effect=_FLOAT, contribution=_FLOAT, recurrence=_FLOAT
)
_FIELDS = {
    "sample": _INT,  # first, where a reader of the footer finds its range
    "label": _TEXT,
    "strips": _tuple_of(_STRIP),
    "against": _tuple_of(_STRIP),
    "quantity": _TEXT,
    "target": _INT,
    "value": _FLOAT,
    "reference": _FLOAT,
    "rest": _FLOAT,
    "objective": _TEXT,
    "score": _FLOAT,
    "history": _tuple_of(_FLOAT),
    "rows": _INT,
    "repeats": _INT,
    "output": _record(Output, kind=_TEXT, class_axis=_INT),
    "prediction": _TENSOR,
    "masked_prediction": _TENSOR,
    "reference_prediction": _TENSOR,
    "inputs": _tuple_of(_TENSOR),
    "baselines": _tuple_of(_TENSOR),
    "baseline": _TEXT,
    "draws": _tuple_of(_INT),
    "time_dims": _tuple_of(_INT),
    "times": _tuple_of(_Column(_PACKED, _pack_array, _unpack_array)),
    "feature_names": _tuple_of(_TEXT),
    "units": _tuple_of(_TEXT),
    "class_names": _tuple_of(_TEXT),
    "output_name": _TEXT,
    "output_unit": _TEXT,
}
_SCHEMA = pa.schema(
    {name: each.type for name, each in _FIELDS.items()} | {"is_tuple": pa.bool_(), "summary": _TEXT.type}
)


def to_table(explanations: Sequence[Explanation]) -> pa.Table:
    rows = [
        {name: column.packed(getattr(why, name)) for name, column in _FIELDS.items()}
        | {"is_tuple": isinstance(why.inputs, tuple), "summary": why.summary}
        for why in explanations
    ]
    return pa.Table.from_pylist(rows, _SCHEMA)


def from_table(table: pa.Table, version: int) -> list[Explanation]:
    return [_explanation(row, version) for row in table.to_pylist()]


def _explanation(row: dict[str, Any], version: int) -> Explanation:
    fields = {name: column.unpacked(row[name]) for name, column in _FIELDS.items() if name in row or version > 1}
    if version == 1:  # what it did not measure keeps its empty default
        fields["baseline"] = "given" if any(tensor.any() for tensor in fields["baselines"]) else "zero"
        fields["stored_summary"] = row["summary"]
    layout = Layout.of_sample(fields["inputs"], fields["time_dims"])
    cells = torch.zeros(1, layout.cells, dtype=torch.bool)
    for strip in fields["strips"]:
        cells.numpy()[0, layout.first_cells[strip.feature] :][strip.start : strip.stop] = True
    pairs = zip(layout.unflatten(cells), fields["inputs"], strict=True)
    fields["mask"] = tuple(mask[0].to(mask_dtype(inputs)).contiguous() for mask, inputs in pairs)
    if not row["is_tuple"]:
        fields |= {name: fields[name][0] for name in ("mask", "inputs", "baselines")}
    return Explanation(**fields)
