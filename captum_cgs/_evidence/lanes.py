"""Lay what could be taken out in one row of positions, with a lane for each feature that is read and each reason."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from captum_cgs._evidence import signals, tuning
from captum_cgs._evidence.features import Features
from captum_cgs._evidence.game import Game, Part
from captum_cgs._evidence.oracle import Oracle
from captum_cgs._evidence.sample import Sample
from captum_cgs._evidence.what import Reason
from captum_cgs.search._space import Floats, Indices, Masks

_USUAL_STEPS = 200  # in a longer series, slopes are alike over more steps: with the square root


@dataclass(frozen=True)
class Lanes:
    """Features stand in the order of their shares, so the order of the inputs changes nothing.

    Arrays have an entry for each position. Those that come from the values only shape the prior.
    """

    sample: Sample
    oracle: Oracle
    baseline: Floats
    reasons: list[Reason]
    unit: Indices
    lane: Indices
    reason: Indices  # its place in `reasons`, or -1 in a lane of values, less any reasons
    linked: Masks  # whether it directly follows the one before, in time
    signed: Floats  # the difference from the baseline, in its lane's root mean square
    size: Floats  # likewise without the sign, or the envelope of a rhythm
    jump: Floats  # by how many usual steps the values jump to it, beyond what is usual
    grain: Floats  # the positions that are best taken as one
    share: Floats  # its lane's, from 0 to 1

    @classmethod
    def of(cls, sample: Sample, oracle: Oracle, baseline: Floats, features: Features, reasons: list[Reason]) -> "Lanes":
        units, space = sample.units, sample.units.space
        rank = np.full(len(features.shares), -1)
        rank[features.read] = np.arange(len(features.read))
        free = np.flatnonzero(sample.maskable[units.first_cell] & (rank[space.feature] >= 0))
        free = free[np.argsort(rank[space.feature[free]], kind="stable")]
        shares = np.abs(features.strengths) / (np.abs(features.strengths).max() or 1)
        remainder, left = sample.difference(baseline), np.ones((2, len(shares)))
        is_gap = sample.differs_from(baseline) & (remainder == 0)  # a value is missing on one side
        for reason in reasons:
            remainder[sample.cells_of(reason.feature)] -= reason.part
            left[:, reason.feature] -= reason.share, reason.sway
        unnamed = np.maximum(left[0], left[1] / 2)
        # What reasons leave of a feature may cancel out, as a wave does in a mean. It needs a share to get a lane.
        own = free[unnamed[space.feature[free]] >= tuning.REASON]
        lane = np.cumsum(np.diff(space.feature[own], prepend=-1) != 0) - 1
        prior = _of_values(
            units.sums(remainder)[own], units.sums(np.abs(remainder))[own], units.sums(is_gap)[own], lane
        )
        columns = [(own, lane, np.full(len(own), -1), *prior, (shares * unnamed)[space.feature[own]])]
        for number, reason in enumerate(reasons):
            own = free[space.feature[free] == reason.feature]
            alike = _of_reason(reason, sample.layout.step_of_cell[units.first_cell[own]])
            column = own, len(shares) + number, number, *alike, shares[reason.feature] * reason.share
            columns.append(np.broadcast_arrays(*column))
        unit, lane, reason_of, *priors = map(np.concatenate, zip(*columns, strict=True))
        is_first = np.diff(lane, prepend=-1) != 0
        linked = space.linked[unit] & (np.diff(unit, prepend=-2) == 1) & ~is_first
        return cls(sample, oracle, baseline, reasons, unit, is_first.cumsum() - 1, reason_of, linked, *priors)

    def __len__(self) -> int:
        return len(self.unit)

    @cached_property
    def firsts(self) -> Indices:
        """Each lane's first position."""
        return np.flatnonzero(np.diff(self.lane, prepend=-1))

    @cached_property
    def step(self) -> Indices:
        return self.sample.layout.step_of_cell[self.sample.units.first_cell[self.unit]]

    @cached_property
    def moved(self) -> Floats:
        """Like `size`, but by how much each position really moves: a rhythm has zeros under its envelope."""
        moved = self.size.copy()
        for number, reason in enumerate(self.reasons):
            own = self.reason == number
            moved[own] = np.abs(reason.part[self.step[own]]) / np.sqrt(np.mean(reason.part**2))
        return moved

    def by_unit(self, values: Floats) -> Floats:
        """Each unit's total over its lanes."""
        return np.bincount(self.unit, values, len(self.sample.units.space)).astype(float)

    def game(self, players: Indices, others: int) -> Game:
        """With a player for each position, and `others` for all that has none."""

        def by_cell(reason: int) -> Indices:
            own, by_unit = self.reason == reason, np.full(len(self.sample.units.space), others)
            by_unit[self.unit[own]] = players[own]
            return self.sample.units.to_cells(by_unit, others)

        cells = [self.sample.cells_of(reason.feature) for reason in self.reasons]
        parts = [
            Part(own, reason.part, by_cell(n)[own])
            for n, (own, reason) in enumerate(zip(cells, self.reasons, strict=True))
        ]
        return Game(self.sample, self.oracle, self.baseline[None], by_cell(-1), parts)


def _of_values(signed: Floats, size: Floats, gaps: Floats, lane: Indices) -> tuple[Floats, ...]:
    """The signed and unsigned sizes, the jumps and the grain of lanes of values."""
    lengths = np.bincount(lane)[lane]

    def in_lane_means(values: Floats) -> Floats:
        return values / (np.bincount(lane, values)[lane] / lengths + 1e-300)

    size = np.sqrt(in_lane_means(in_lane_means(size) ** 2))
    signed = np.sign(signed) * size
    steps = np.abs(np.diff(signed, prepend=0)) * (np.diff(lane, prepend=-1) == 0)
    return (
        signed,
        np.where(gaps > 0, 1, size),
        (in_lane_means(steps) - 1.5).clip(0),
        np.sqrt(lengths / _USUAL_STEPS).clip(1),
    )


def _of_reason(reason: Reason, steps: Indices) -> tuple[Floats | float, ...]:
    """Likewise for a reason. A rhythm counts by its envelope, and has a part of its period as its grain."""
    if reason.aspect in ("level", "trend"):
        return 0.0, 1.0, 0.0, max(len(steps) / 12, 1)
    period = reason.period if reason.aspect == "rhythm" else tuning.FINE
    size = signals.moving_mean(signals.envelope(reason.part), int(period / 2))[steps]
    return 0.0, (size / size.mean()) ** 1.5, 0.0, max(period / 3, (len(steps) / _USUAL_STEPS) ** 0.5, 1)
