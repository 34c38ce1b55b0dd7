"""Explanations as rows of an Arrow table. docs/format.md describes the columns."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import pyarrow as pa
import torch
from torch import Tensor

from captum_cgs._inputs.batch import as_tuple, mask_dtype
from captum_cgs._inputs.layout import Layout, Part
from captum_cgs._results.explanation import Explanation, Strip

VERSION = 1

_TENSOR = pa.struct({"dtype": pa.string(), "shape": pa.list_(pa.int64()), "data": pa.large_binary()})
_STRIP = pa.struct(
    {"feature": pa.int64(), "name": pa.string(), "start": pa.int64(), "stop": pa.int64(), "effect": pa.float64()}
)
_PLAIN = {
    "sample": pa.int64(),
    "label": pa.string(),
    "objective": pa.string(),
    "score": pa.float64(),
    "summary": pa.string(),
    "rows": pa.int64(),
    "history": pa.list_(pa.float64()),
    "feature_names": pa.list_(pa.string()),
    "class_names": pa.list_(pa.string()),
    "time_dims": pa.list_(pa.int64()),
}
SCHEMA = pa.schema(
    {
        **_PLAIN,
        "strips": pa.list_(_STRIP),
        "prediction": _TENSOR,
        "masked_prediction": _TENSOR,
        "inputs": pa.list_(_TENSOR),
        "baselines": pa.list_(_TENSOR),
        "is_tuple": pa.bool_(),
    }
)


def to_table(explanations: Sequence[Explanation]) -> pa.Table:
    return pa.Table.from_pylist([_to_row(why) for why in explanations], SCHEMA)


def from_table(table: pa.Table) -> list[Explanation]:
    return [_from_row(row) for row in table.to_pylist()]


def _to_row(why: Explanation) -> dict[str, Any]:
    return {name: getattr(why, name) for name in _PLAIN} | {
        "strips": [asdict(strip) for strip in why.strips],
        "prediction": _packed(why.prediction),
        "masked_prediction": _packed(why.masked_prediction),
        "inputs": [_packed(tensor) for tensor in as_tuple(why.inputs)],
        "baselines": [_packed(tensor) for tensor in as_tuple(why.baselines)],
        "is_tuple": isinstance(why.inputs, tuple),
    }


def _from_row(row: dict[str, Any]) -> Explanation:
    inputs, baselines = (tuple(map(_unpacked, row[name])) for name in ("inputs", "baselines"))
    strips = tuple(Strip(**strip) for strip in row["strips"])
    layout = Layout(tuple(Part(tuple(x.shape), axis) for x, axis in zip(inputs, row["time_dims"], strict=True)))
    cells = torch.zeros(1, layout.cells, dtype=torch.bool)
    for strip in strips:
        cells.numpy()[0, layout.first_cells[strip.feature] :][strip.start : strip.stop] = True
    masks = tuple(
        mask[0].to(mask_dtype(x)).contiguous() for mask, x in zip(layout.unflatten(cells), inputs, strict=True)
    )
    plain: dict[str, Any] = {name: tuple(row[name]) if isinstance(row[name], list) else row[name] for name in _PLAIN}
    plain["stored_summary"] = plain.pop("summary")
    return Explanation(
        mask=masks if row["is_tuple"] else masks[0],
        inputs=inputs if row["is_tuple"] else inputs[0],
        baselines=baselines if row["is_tuple"] else baselines[0],
        strips=strips,
        prediction=_unpacked(row["prediction"]),
        masked_prediction=_unpacked(row["masked_prediction"]),
        **plain,
    )


def _packed(tensor: Tensor) -> dict[str, Any]:
    flat = tensor.flatten().clone(memory_format=torch.contiguous_format)
    dtype = str(tensor.dtype).removeprefix("torch.")
    return {"dtype": dtype, "shape": list(tensor.shape), "data": flat.view(torch.uint8).numpy().tobytes()}


def _unpacked(packed: dict[str, Any]) -> Tensor:
    return torch.frombuffer(bytearray(packed["data"]), dtype=getattr(torch, packed["dtype"])).view(packed["shape"])
