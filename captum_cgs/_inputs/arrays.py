"""Read the arrays and frames of one call as the tensors that its model takes."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from captum_cgs._inputs.background import Background
from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.frames import frames_in, from_array, stacked
from captum_cgs._inputs.layout import Layout, TimeDim
from captum_cgs._inputs.modules import module_behind, modules_named_by
from captum_cgs._inputs.naming import Naming

_VISIBLE_ROUNDING = 0.02  # of the step from one value to the next
_INPUTS = "inputs", "before", "after", "series"  # the arguments that hold samples


class ArrayReader:
    """Turns the arguments of one call into tensors, and leaves anything else as it is.

    Frames given beside a frame are matched to its columns by name. The tensors follow the model's weights.
    """

    def __init__(self, inputs: object, time_dim: TimeDim, model: object) -> None:
        frames = frames_in(inputs)
        if frames and time_dim not in (None, 1, -2, 2, -1):
            raise ValueError(
                f"time_dim is {time_dim}, but inputs is a DataFrame. Expected 1 if the model takes "
                "(batch, time, features), or -1 if it takes (batch, features, time)."
            )
        self.time_dim = (time_dim or 1) if frames else time_dim
        self.columns = list(frames[0].columns) if frames else None
        counts_steps = all(frame.index.equals(pd.RangeIndex(len(frame))) for frame in frames)
        self.times = None if counts_steps else [frame.index for frame in frames]

        weights = (weight for module in modules_named_by(model, depth=1) for weight in module.parameters())
        self._weight = next((weight for weight in weights if weight.is_floating_point()), None)
        self._is_wrapped = module_behind(model) is None

    def batch(self, inputs: Any, baselines: Any, extra_args: object, feature_mask: Any, maskable: Any) -> Batch:
        return Batch.checked(
            self.tensors("inputs", inputs),
            self.time_dim,
            self.tensors("baselines", baselines),
            extra_args,
            self.tensors("feature_mask", feature_mask),
            self.tensors("maskable", maskable),
        )

    def naming(
        self, layout: Layout, samples: int, *, feature_names: Any = None, times: Any = None, **others: Any
    ) -> Naming:
        """A frame brings its own names and times, unless others are given."""
        feature_names = self.columns if feature_names is None else feature_names
        times = self.times if times is None else times
        naming = Naming.checked(layout, samples, feature_names=feature_names, times=times, **others)
        columns = list(map(str, self.columns or ()))
        for name, column in zip(naming.feature_names, columns, strict=False):
            if name != column and name in columns:
                raise ValueError(
                    f"feature_names gives the name {name!r} to the frame's column {column!r}; it renames the columns, "
                    "and does not reorder them. Pass frame[names], and leave it out."
                )
        return naming

    def tensors(self, name: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(self.tensors(name, each) for each in value)
        if self.columns is not None:
            if isinstance(value, Background) and value.frames:
                return Background(self.tensors(name, value.frames), len(value.rows), value.seed)
            if frames := frames_in(value, one_row=name not in _INPUTS):
                value = stacked(name, frames, self.columns)
                value = value if self.time_dim in (1, -2) else value.swapaxes(1, 2)
        if not isinstance(value, np.ndarray):
            return value
        tensor = from_array(name, value)
        if tensor.dtype == torch.float64:  # NumPy's default, which few models take
            tensor = tensor.to(self._float_type(name, tensor))
        if name not in _INPUTS:  # the other arguments follow the inputs
            return tensor
        # In torch 2.3, get_default_device overlooks `with torch.device(...)`.
        return tensor.to((torch.empty(0) if self._weight is None else self._weight).device)

    def _float_type(self, name: str, values: Tensor) -> torch.dtype:
        usual = torch.get_default_dtype()
        if self._weight is None:
            return values.dtype if name not in _INPUTS or _rounding_shows(values, usual) else usual
        # A function around a module may scale its inputs before it narrows them.
        return torch.promote_types(self._weight.dtype, usual) if self._is_wrapped else self._weight.dtype


def _rounding_shows(values: Tensor, dtype: torch.dtype) -> bool:
    """Whether it would change the steps between neighbouring cells, as it does those of large meter readings."""
    errors = values.to(dtype).double() - values
    for axis in range(values.ndim):
        steps, changes = (each.diff(dim=axis).abs().nansum(axis) for each in (values, errors))
        if values.shape[axis] > 2 and (changes > _VISIBLE_ROUNDING * steps).any():
            return True
    return False
