"""Turn inputs of any layout into one row of cells, feature by feature and then by time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from numbers import Integral
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from captum_cgs._inputs.names import FeatureNames, checked_names

TimeDim = int | tuple[int | None, ...] | None

ADD_BATCH_AXIS = "The batch axis must come first; for one series pass inputs[None]."
BATCH_FIRST = (
    "The batch axis must come first. For a model that takes (time, batch, features), pass "
    "inputs.transpose(0, 1) with time_dim=1 and wrap it: lambda x: model(x.transpose(0, 1)), "
    "with the batch first in its output too."
)


@dataclass(frozen=True)
class Part:
    """One input tensor's layout, less its batch axis."""

    shape: tuple[int, ...]
    time_dim: int | None  # counted with the batch axis; None for static values

    @property
    def steps(self) -> int:
        return 1 if self.time_dim is None else self.shape[self.time_dim - 1]

    @property
    def cells(self) -> int:
        return prod(self.shape)

    @cached_property
    def feature_shape(self) -> tuple[int, ...]:
        return tuple(size for axis, size in enumerate(self.shape, 1) if axis != self.time_dim)

    @property
    def features(self) -> int:
        return prod(self.feature_shape)

    def with_steps(self, steps: int) -> "Part":
        shape = tuple(steps if axis == self.time_dim else size for axis, size in enumerate(self.shape, 1))
        return Part(shape, self.time_dim)

    def to_grid(self, tensor: Tensor) -> Tensor:
        """(batch, *shape) as (batch, features, steps)."""
        if self.time_dim is not None:
            tensor = tensor.movedim(self.time_dim, -1)
        return tensor.reshape(len(tensor), self.features, self.steps)

    def from_cells(self, cells: Tensor) -> Tensor:
        """(batch, cells) as (batch, *shape)."""
        if self.time_dim is None:
            return cells.reshape(len(cells), *self.shape)
        return cells.reshape(len(cells), *self.feature_shape, self.steps).movedim(-1, self.time_dim)


@dataclass(frozen=True)
class Layout:
    """The layout of all the input tensors. Features are numbered through them in order."""

    parts: tuple[Part, ...]

    @classmethod
    def of(cls, tensors: Sequence[Tensor], time_dim: TimeDim) -> "Layout":
        shapes = [tuple(tensor.shape) for tensor in tensors]
        axes = _time_axes(shapes, time_dim)
        return cls(tuple(Part(shape[1:], axis) for shape, axis in zip(shapes, axes, strict=True)))

    @classmethod
    def of_sample(cls, tensors: Sequence[Tensor], time_dims: Sequence[int | None]) -> "Layout":
        """For tensors without a batch axis, and the time axes that `of` settled."""
        return cls.of([tensor[None] for tensor in tensors], tuple(time_dims))

    @property
    def cells(self) -> int:
        return sum(part.cells for part in self.parts)

    @cached_property
    def steps(self) -> NDArray[np.int64]:
        """The number of steps of each feature."""
        return np.repeat([part.steps for part in self.parts], [part.features for part in self.parts])

    @cached_property
    def part_of_feature(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self.parts)), [part.features for part in self.parts])

    @cached_property
    def first_cells(self) -> NDArray[np.int64]:
        """Where each feature begins."""
        return self.steps.cumsum() - self.steps

    @cached_property
    def feature_of_cell(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self.steps)), self.steps)

    @cached_property
    def step_of_cell(self) -> NDArray[np.int64]:
        return np.arange(self.cells) - self.first_cells[self.feature_of_cell]

    def flatten(self, tensors: Sequence[Tensor]) -> Tensor:
        grids = (part.to_grid(tensor) for part, tensor in zip(self.parts, tensors, strict=True))
        return torch.cat([grid.flatten(1) for grid in grids], 1)

    def unflatten(self, cells: Tensor) -> tuple[Tensor, ...]:
        pieces = cells.split([part.cells for part in self.parts], 1)
        return tuple(part.from_cells(piece) for part, piece in zip(self.parts, pieces, strict=True))

    def padded(self, cells: NDArray[Any]) -> NDArray[Any]:
        """One sample's flat cells as (features, steps), with zeros after the end of the shorter features."""
        grid = np.zeros((len(self.steps), self.steps.max()), cells.dtype)
        grid[self.feature_of_cell, self.step_of_cell] = cells
        return grid

    def checked_names(self, feature_names: FeatureNames) -> tuple[str, ...]:
        return checked_names(feature_names, [part.feature_shape for part in self.parts])


def _time_axes(shapes: list[tuple[int, ...]], time_dim: TimeDim) -> list[int | None]:
    if isinstance(time_dim, tuple | list):
        if len(time_dim) != len(shapes):
            raise ValueError(
                f"time_dim is {time_dim}, but inputs holds {len(shapes)} tensor(s). "
                "Give one axis for each, or None for a tensor without time."
            )
        return [
            None if axis is None else _checked_axis(shape, axis) for shape, axis in zip(shapes, time_dim, strict=True)
        ]
    if len(shapes) > 1 and (time_dim is None or len({len(shape) for shape in shapes}) > 1):
        raise ValueError(
            f"time_dim is {time_dim}, which leaves doubt for inputs of shapes {shapes}. Give one axis "
            "for each tensor, and None for static values, as in time_dim=(1, None)."
        )
    return [_checked_axis(shape, _only_axis(shape) if time_dim is None else time_dim) for shape in shapes]


def _only_axis(shape: tuple[int, ...]) -> int:
    long_axes = [axis for axis, size in enumerate(shape) if axis and size > 1]
    if len(long_axes) > 1:
        readings = "; ".join(
            f"time_dim={axis} reads it as {shape[axis]} steps of {prod(shape[1:]) // shape[axis]} features"
            for axis in long_axes
        )
        raise ValueError(
            f"inputs has shape {shape}, so its time axis is in doubt: {readings}. Pass time_dim=1 for "
            "(batch, time, features) or time_dim=-1 for (batch, features, time)."
        )
    return long_axes[0] if long_axes else -1


def _checked_axis(shape: tuple[int, ...], axis: object) -> int:
    if isinstance(axis, bool) or not isinstance(axis, Integral):
        raise TypeError(f"time_dim is {axis!r}; expected an integer, or a tuple with one for each input.")
    if len(shape) < 2 or not -len(shape) <= int(axis) < len(shape):
        raise ValueError(f"inputs has shape {shape}, with no time axis at time_dim={axis}. {ADD_BATCH_AXIS}")
    if int(axis) % len(shape) == 0:
        raise ValueError(f"time_dim={axis} is the first axis of inputs of shape {shape}. {BATCH_FIRST}")
    return int(axis) % len(shape)
