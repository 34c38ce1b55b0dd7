"""What the search is told of a sample."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from captum_cgs._evidence import signals
from captum_cgs._inputs.layout import Layout
from captum_cgs.search._space import Floats, Masks
from captum_cgs.search._units import Units

_MOST_CODES = 32


@dataclass(frozen=True)
class Sample:
    """Arrays are flat cells, feature by feature and then by time, unless they say otherwise."""

    values: Floats
    layout: Layout
    units: Units
    maskable: Masks
    baseline: Floats  # as it was given, or the mean of the draws
    draws: Floats | None  # (draws, cells), of a Background
    is_open: Masks  # for each feature, whether its baseline is for the model to choose
    is_float: Masks  # for each feature
    aspects: bool

    def cells_of(self, feature: int) -> slice:
        first = int(self.layout.first_cells[feature])
        return slice(first, first + int(self.layout.steps[feature]))

    def sums(self, cells: Floats | Masks) -> Floats:
        """Each feature's total, along the last axis."""
        return np.add.reduceat(cells, self.layout.first_cells, -1, float)

    def grids(self, cells: Floats) -> list[Floats]:
        """(features, steps) for each input tensor."""
        stops = np.cumsum([part.cells for part in self.layout.parts]).tolist()
        parts = zip(self.layout.parts, stops, strict=True)
        return [cells[stop - part.cells : stop].reshape(part.features, part.steps) for part, stop in parts]

    @cached_property
    def known(self) -> Floats:
        """The values, with NaN for those that are missing or may not change, such as padding."""
        return np.where(self.maskable & np.isfinite(self.values), self.values, np.nan)

    @cached_property
    def is_continuous(self) -> Masks:
        """For each feature, whether values can be added to it. A few whole numbers may be category codes."""
        has_fractions = self.sums(self.known % 1 > 0) > 0
        if has_fractions.all():
            return self.is_float
        distinct = np.concatenate([(np.diff(np.sort(grid)) > 0).sum(1) for grid in self.grids(self.known)])
        return self.is_float & (has_fractions | (distinct >= _MOST_CODES))

    @cached_property
    def centre(self) -> Floats:
        """The baseline, but with a code that the draws hold where their mean would be no code."""
        if self.draws is None or self.is_continuous.all():
            return self.baseline
        is_code = ~self.is_continuous & (self.sums((self.draws % 1 > 0).sum(0)) == 0)
        return np.where(is_code.repeat(self.layout.steps), signals.quantiles(self.draws.T, [0.5])[:, 0], self.baseline)

    def differs_from(self, baseline: Floats) -> Masks:
        return self.maskable & (self.values != baseline) & ~(np.isnan(self.values) & np.isnan(baseline))

    def difference(self, baseline: Floats) -> Floats:
        """From the baseline, and zero where that is not a number or the cell may not change."""
        difference = self.known - baseline
        return np.where(np.isfinite(difference), difference, 0)

    def replaced_by(self, baselines: Floats) -> Floats:
        return np.where(self.maskable, baselines, self.values)
