"""NumPy arrays and pandas frames as tensors. A frame is one sample, with a row for each step."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor


def from_array(name: str, array: NDArray[Any]) -> Tensor:
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} is an array of dtype {array.dtype}; expected real numbers.")
    if np.ma.is_masked(array):
        raise TypeError(f"{name} is a masked array, whose hidden values would be read; pass {name}.filled(np.nan).")
    return torch.from_numpy(np.array(array, array.dtype.newbyteorder("="), order="C"))


def frames_in(value: Any, one_row: bool = False) -> list[pd.DataFrame]:
    """The frames in a frame or a list of them. A Series is one column, or with `one_row` a value for each column."""
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, pd.DataFrame | pd.Series) for item in items):
        return []
    return [item if item.ndim == 2 else item.to_frame().T if one_row else item.to_frame() for item in items]


def stacked(name: str, frames: list[pd.DataFrame], columns: list[Any]) -> NDArray[Any]:
    """(samples, steps, columns), matched by name."""
    if len(lengths := {len(frame) for frame in frames}) > 1:
        raise ValueError(f"{name} holds frames of {sorted(lengths)} rows; explain each length in its own call.")
    tables = []
    for frame in frames:
        if list(frame.columns) != columns:
            if set(frame.columns) != set(columns) or frame.columns.has_duplicates:
                raise ValueError(f"{name} has the columns {list(frame.columns)}; expected {columns}.")
            frame = frame[columns]
        for column, dtype in frame.dtypes.items():
            if dtype.kind not in "biuf":
                raise TypeError(
                    f"{name} has the column {column!r} of dtype {dtype}; expected numbers. Encode it or drop it; "
                    f"if it holds the times, pass frame.set_index({column!r})."
                )
        values = frame.to_numpy(float, na_value=np.nan)
        tables.append(np.nan_to_num(values) != 0 if name == "maskable" else values)
    return np.stack(tables)
