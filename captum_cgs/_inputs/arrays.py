"""Read NumPy arrays and pandas frames as tensors."""

from typing import Any

import numpy as np
import torch

from captum_cgs._inputs.layout import TimeDim


class ArrayReader:
    """Turns the arguments of one call into tensors, and leaves anything else as it is.

    A frame is one sample, with a row for each step. Those given beside it are matched to its columns by name.
    """

    def __init__(self, inputs: object, time_dim: TimeDim, model: object) -> None:
        weights = model.parameters() if isinstance(model, torch.nn.Module) else ()
        # What float64, NumPy's default, becomes.
        self.floats = next((each.dtype for each in weights if each.is_floating_point()), torch.get_default_dtype())
        frames = _frames(inputs)
        if frames and time_dim not in (None, 1, -2, 2, -1):
            raise ValueError(
                f"time_dim is {time_dim}, but inputs is a DataFrame. Expected 1 if the model takes "
                "(batch, time, features), or -1 if it takes (batch, features, time)."
            )
        self.time_dim = (time_dim or 1) if frames else time_dim
        self.columns = list(frames[0].columns) if frames else None
        counts_steps = all(list(frame.index) == list(range(len(frame))) for frame in frames)
        self.times = None if counts_steps else [frame.index for frame in frames]

    def tensors(self, name: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(self.tensors(name, each) for each in value)
        if self.columns is not None and (frames := _frames(value, one_row=name != "inputs")):
            value = self._stacked(name, frames)
        if not isinstance(value, np.ndarray):
            return value
        if value.dtype.kind not in "biuf":
            raise TypeError(f"{name} is an array of dtype {value.dtype}; expected real numbers.")
        if np.ma.is_masked(value):
            raise TypeError(f"{name} is a masked array, whose hidden values would be read; pass {name}.filled(np.nan).")
        tensor = torch.from_numpy(np.array(value, value.dtype.newbyteorder("="), order="C"))
        return tensor.to(self.floats) if tensor.dtype == torch.float64 else tensor

    def _stacked(self, name: str, frames: list[Any]) -> Any:
        if len(lengths := {len(frame) for frame in frames}) > 1:
            raise ValueError(f"{name} holds frames of {sorted(lengths)} rows; explain each length in its own call.")
        tables = []
        for frame in frames:
            if list(frame.columns) != self.columns:
                if set(frame.columns) != set(self.columns or ()):
                    raise ValueError(f"{name} has the columns {list(frame.columns)}; expected {self.columns}.")
                frame = frame[self.columns]
            for column, dtype in frame.dtypes.items():
                if dtype.kind not in "biuf":
                    raise TypeError(
                        f"{name} has the column {column!r} of dtype {dtype}; expected numbers. Encode it or drop it; "
                        f"if it holds the times, pass frame.set_index({column!r})."
                    )
            tables.append(frame.to_numpy(bool) if name == "maskable" else frame.to_numpy(float, na_value=np.nan))
        return np.stack(tables) if self.time_dim in (1, -2) else np.stack(tables).swapaxes(1, 2)


def _frames(value: Any, one_row: bool = False) -> list[Any]:
    """The frames in a frame or a list of them. A Series is one column, or with `one_row` a value for each column."""
    items = value if isinstance(value, list) else [value]
    if not all(hasattr(item, "iloc") for item in items):  # pandas need not be installed
        return []
    return [item if item.ndim == 2 else item.to_frame().T if one_row else item.to_frame() for item in items]
