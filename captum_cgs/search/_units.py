"""The map between a sample's cells and the units that a search changes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from captum_cgs._inputs.layout import Layout
from captum_cgs.search._space import Floats, Indices, Masks, Space


@dataclass(frozen=True)
class Units:
    space: Space
    unit_of_cell: Indices | None  # -1 for a cell that never changes; None if the units are the cells
    first_cell: Indices

    @classmethod
    def of(
        cls,
        layout: Layout,
        maskable: Masks,
        groups: Indices | None,
        area: float | None,
        lengths: tuple[int, int] | None,
    ) -> "Units":
        free = np.flatnonzero(maskable)
        unit, first = np.arange(len(free)), free
        if groups is not None:
            _, found, group = np.unique(groups[free], return_index=True, return_inverse=True)
            unit, first = found.argsort().argsort()[group], free[np.sort(found)]
        unit_of_cell = np.full(layout.cells, -1)
        unit_of_cell[free] = unit
        previous = np.arange(len(first)) - 1
        space = Space(
            feature=layout.feature_of_cell[first],
            linked=(layout.step_of_cell[first] > 0) & (previous >= 0) & (unit_of_cell[first - 1] == previous),
            cost=np.bincount(unit),
            area=None if area is None else round(area * len(free)),
            strip_length=lengths,
        )
        return cls(space, None if len(first) == layout.cells else unit_of_cell, first)

    def to_cells(self, values: NDArray[Any], fill: int = 0) -> NDArray[Any]:
        """A value for each unit as one for each cell, with `fill` in the cells that never change."""
        return values if self.unit_of_cell is None else np.append(values, values.dtype.type(fill))[self.unit_of_cell]

    def sums(self, cells: Floats | Masks) -> NDArray[Any]:
        """Each unit's total."""
        return cells if self.unit_of_cell is None else np.bincount(self.unit_of_cell + 1, cells)[1:]

    def runs_of_cells(self, layout: Layout, start: int, stop: int) -> list[tuple[int, int, int]]:
        """The feature, start and stop of each run of cells in these units. `feature_mask` may tie several."""
        if self.space.cost[start:stop].sum() == stop - start:
            first = self.first_cell[start]
            begins = int(layout.step_of_cell[first])
            return [(int(layout.feature_of_cell[first]), begins, begins + stop - start)]
        assert self.unit_of_cell is not None
        cells = np.flatnonzero((self.unit_of_cell >= start) & (self.unit_of_cell < stop))
        feature, step = layout.feature_of_cell[cells], layout.step_of_cell[cells]
        firsts = np.flatnonzero((np.diff(cells, prepend=-2) > 1) | (step == 0))
        stops = step[firsts] + np.diff(firsts, append=len(cells))
        return list(zip(feature[firsts].tolist(), step[firsts].tolist(), stops.tolist(), strict=True))
