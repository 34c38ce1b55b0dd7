"""Describe one sample to the search: which cells may change, together with which, and by how much."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from captum_cgs._inputs.batch import Batch
from captum_cgs.search import Space


@dataclass(frozen=True)
class Units:
    """A sample's search space, and the map between its units and the cells."""

    space: Space
    unit_of_cell: NDArray[np.int64]  # -1 for a cell that never changes
    first_cell: NDArray[np.int64]

    @classmethod
    def of(cls, batch: Batch, sample: int, area: float, strip_length: tuple[int, int] | None) -> "Units":
        layout = batch.layout

        def cells(tensors: tuple[Tensor, ...], dtype: torch.dtype) -> NDArray[Any]:
            return layout.flatten([tensor[sample, None].cpu().to(dtype) for tensor in tensors])[0].numpy()

        free = np.flatnonzero(cells(batch.maskable, torch.bool))
        unit, first = np.arange(len(free)), free
        if batch.groups is not None:
            _, found, group = np.unique(cells(batch.groups, torch.int64)[free], return_index=True, return_inverse=True)
            unit, first = found.argsort().argsort()[group], free[np.sort(found)]
        unit_of_cell = np.full(layout.cells, -1)
        unit_of_cell[free] = unit

        feature, step = layout.feature_of_cell[first], layout.step_of_cell[first]
        previous = np.arange(len(first)) - 1
        change = _change(
            cells(batch.inputs, torch.float64), cells(batch.baselines.values, torch.float64), layout.steps
        )[free]
        space = Space(
            feature=feature,
            time=step / layout.steps[feature],
            linked=(step > 0) & (previous >= 0) & (unit_of_cell[first - 1] == previous),
            cost=np.bincount(unit),
            change=change if batch.groups is None else _group_change(change, unit),
            area=round(area * len(free)),
            strip_length=strip_length,
        )
        return cls(space, unit_of_cell, first)

    def to_cells(self, values: NDArray[Any]) -> Tensor:
        """(rows, units) as (rows, cells), with zero in the cells that never change."""
        if len(self.space) == len(self.unit_of_cell):
            return torch.from_numpy(values)
        return torch.from_numpy(np.pad(values, ((0, 0), (0, 1))).take(self.unit_of_cell, axis=1))


def _change(
    inputs: NDArray[np.float64], baselines: NDArray[np.float64], steps: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Baseline less input. Where one of them is missing, a change of the feature's usual size."""
    with np.errstate(invalid="ignore", over="ignore"):
        change = np.where((inputs == baselines) | (np.isnan(inputs) & np.isnan(baselines)), 0, baselines - inputs)
    known = np.isfinite(change)
    if known.all():
        return change
    starts = steps.cumsum() - steps
    usual = np.add.reduceat(np.where(known, np.abs(change), 0), starts) / np.maximum(np.add.reduceat(known, starts), 1)
    return np.where(known, change, np.repeat(np.where(usual > 0, usual, 1), steps))


def _group_change(change: NDArray[np.float64], unit: NDArray[np.int64]) -> NDArray[np.float64]:
    """The total size of a group's changes, so that they never cancel, with the sign of their sum."""
    return np.copysign(np.bincount(unit, np.abs(change)), np.bincount(unit, change))
