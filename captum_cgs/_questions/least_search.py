"""Search one sample for the least change that closes a gap.

It measures what each block gains, works out the best plans as if gains added up, and tries those on the model. Then it
splits the blocks around the cheapest plan that passed, and goes round again. Only a plan that passed is ever an answer.
"""

import math
from typing import NamedTuple

import numpy as np

from captum_cgs._evidence.game import Game
from captum_cgs._evidence.oracle import Asking, Oracle
from captum_cgs._evidence.sample import Sample
from captum_cgs._questions.blocks import Blocks
from captum_cgs.search._space import Floats, Indices, Masks

_FIRST_BLOCKS = 192
_FIRST_ROWS = 800  # where a donor's first measurement takes fewer, more donors get one; where gains add up, all do
_MEASURED, _SPLIT = 48, 12  # blocks in each later round
_TRIED = 12  # plans at a time
_MOST_ROUNDS, _PATIENCE = 16, 2
_SLACK = 1.2  # times the fewest cells, which an exact answer may spend on having fewer strips


class Plan(NamedTuple):
    changed: Masks  # for each block
    donor: int
    gap: float  # negative once it is past the bound


class Change(NamedTuple):
    """Where the gap stays open, it is the nearest miss."""

    units: Masks
    values: Floats  # all the cells of the changed sample
    donor: int
    gap: float


class LeastSearch:
    """The oracle's one output is the gap, and each of its answers is a mean over `repeats` rows.

    Attributes:
        donors: (donors, cells): the samples that new values may come from. A change takes all of them from one.
        price: Of a strip, in cells.
    """

    def __init__(self, sample: Sample, oracle: Oracle, repeats: int) -> None:
        self.sample, self.oracle, self.repeats = sample, oracle, repeats
        self.donors = sample.baseline[None]
        if sample.draws is not None:  # a draw's gap is no value to change to
            self.donors = np.where(np.isnan(sample.draws), sample.values, sample.draws)

    def run(self) -> Asking[Change]:
        space, gap = self.sample.units.space, float(self.oracle.prediction[0])
        if gap < 0 or not len(space):
            return Change(np.zeros(len(space), bool), self.sample.values, 0, gap)
        self.blocks = Blocks.of(space, int(np.clip(self.oracle.rows_left // (6 * self.repeats), 1, _FIRST_BLOCKS)))
        self.best = Plan(np.zeros(len(self.blocks), bool), 0, gap)
        self.price = price = round(math.sqrt(space.steps))

        gains, is_additive = yield from self._survey()
        if self.best.gap < 0 and (gains[self.best.changed] == 0).mean() > 0.5:
            yield from self._prune()
        stalled = 0
        for _ in range(_MOST_ROUNDS):
            before = self._rank(self.best)
            gains = yield from self._refine(gains)
            stalled = 0 if self._rank(self.best) < before or len(self._to_split(gains)) else stalled + 1
            if stalled >= (1 if is_additive else _PATIENCE) or self.oracle.rows_left <= 0:
                break
        if is_additive and self.best.gap < 0:
            yield from self._join(gains, price)
        units = self.best.changed.repeat(self.blocks.sizes)
        values = np.where(self.sample.units.to_cells(units), self.donors[self.best.donor], self.sample.values)
        return Change(units, values, self.best.donor, self.best.gap)

    def _survey(self) -> Asking[tuple[Floats, bool]]:
        """The gains of all blocks under the best of the donors that go furthest, and whether they add up."""
        everything, blocks = np.ones(len(self.blocks), bool), np.arange(len(self.blocks))
        gaps = yield from self._try_donors(everything)
        rows, each_takes = self.oracle.rows_left // 2, 2 * len(blocks) * self.repeats
        gains: dict[int, Floats] = {}
        for donor in gaps.argsort(kind="stable")[: max(rows // each_takes, 1)].tolist():
            if self.price == 0:
                gains[donor] = np.nan_to_num((yield from self._gains_alone(blocks, donor)))
            elif not gains or (len(gains) + 1) * each_takes <= _FIRST_ROWS:
                alone, last = yield from self._gains(Plan(everything, donor, gaps[donor]), blocks)
                if not gains and np.abs(alone - last).sum() < 0.01 * np.abs(alone).sum():
                    # Scattered cells fool a network, but where gains add up they are as true as a long strip.
                    self.price = 0
                gains[donor] = _mean(alone, last)
            else:
                break
            yield from self._try_plans(gains[donor], donor)
        return gains.get(self.best.donor, next(iter(gains.values()))), self.price == 0

    def _prune(self) -> Asking[None]:
        """Put back ever smaller parts of the best plan. Where outputs are flat, as hard labels are, no gain guides."""
        parts = 2
        while parts <= 2 * (count := int(self.best.changed.sum())) and parts <= _MEASURED:
            plans = np.tile(self.best.changed, (min(parts, count), 1))
            for plan, part in zip(plans, np.array_split(np.flatnonzero(self.best.changed), len(plans)), strict=True):
                plan[part] = False
            yield from self._try(plans, self.best.donor)
            if self.best.changed.sum() == count:
                parts *= 2

    def _refine(self, gains: Floats) -> Asking[Floats]:
        """Look closer around the best plan, and return the new gains."""
        if len(self.donors) > 1 and self.best.changed.any():
            yield from self._try_donors(self.best.changed)
        coarse = self.blocks
        self.blocks, parents = coarse.split(self._to_split(gains))
        self.best = self.best._replace(changed=self.best.changed[parents])
        gains = gains[parents] * self.blocks.cells / coarse.cells[parents]

        is_new = self.blocks.sizes < coarse.sizes[parents]
        order = np.lexsort((-gains / (self.blocks.cells + self.price), ~self._near_best(), ~is_new))
        measured, donor = order[: max(_MEASURED, is_new.sum() + _MEASURED // 2)], self.best.donor
        gains[measured] = _mean(*(yield from self._gains(self.best, measured)))
        yield from self._try_plans(gains, donor)
        return gains

    def _join(self, gains: Floats, price: int) -> Asking[None]:
        """Put the highest price on a strip that leaves about as few cells."""
        fewest = self.best
        most = _SLACK * self.blocks.costs(fewest.changed, 0)
        for lower in sorted({price, math.ceil(price / 2), 1}, reverse=True):
            self.price = lower
            yield from self._try_plans(gains, fewest.donor)
            if self.blocks.costs(self.best.changed, 0) <= most:
                return
            self.best = fewest

    def _to_split(self, gains: Floats) -> Indices:
        """The largest in and beside the best plan, and those elsewhere that gain far more than their size lets show."""
        near, changed = self._near_best(), self.best.changed
        is_inside = changed & np.roll(changed, 1) & np.roll(changed, -1)
        is_edge = (near & ~is_inside) | (changed & (self.blocks.breaks > 0))
        is_open = is_edge | (gains > gains[changed].max(initial=0) / 4) | (changed & (self.price == 0))
        blocks = np.flatnonzero(is_open & self.blocks.can_split)
        return blocks[np.lexsort((-gains[blocks], ~near[blocks]))[:_SPLIT]]

    def _near_best(self) -> Masks:
        changed, linked = self.best.changed, self.blocks.linked
        return changed | (np.roll(changed, 1) & linked) | np.roll(changed & linked, -1)

    def _gains(self, plan: Plan, blocks: Indices) -> Asking[tuple[Floats, Floats]]:
        """How far each block closes the gap by itself, and together with the rest of the plan."""
        alone = yield from self._gains_alone(blocks, plan.donor)
        toggled = yield from self._try((blocks[:, None] == np.arange(len(self.blocks))) ^ plan.changed, plan.donor)
        return alone, (toggled - plan.gap) * np.where(plan.changed[blocks], 1, -1)

    def _gains_alone(self, blocks: Indices, donor: int) -> Asking[Floats]:
        gaps = yield from self._try(blocks[:, None] == np.arange(len(self.blocks)), donor)
        return self.oracle.prediction[0] - gaps

    def _try_plans(self, gains: Floats, donor: int) -> Asking[None]:
        """Narrow down on the cheapest that passes, among the best plans of each cost."""
        dearest = self.best.changed if self.best.gap < 0 else np.ones(len(self.blocks), bool)
        plans = self.blocks.best_plans(gains, self.price, int(self.blocks.costs(dearest, self.price)))
        while len(plans):
            tried = np.unique(np.geomspace(1, len(plans), _TRIED).round().astype(int)) - 1
            tried = np.arange(len(plans)) if len(plans) <= _TRIED else tried
            passed = np.flatnonzero((yield from self._try(plans[tried], donor)) < 0)
            if not len(passed) or passed[0] == 0:
                return
            plans = plans[tried[passed[0] - 1] + 1 : tried[passed[0]]]

    def _try_donors(self, changed: Masks) -> Asking[Floats]:
        donors = np.arange(len(self.donors))
        return self._try(np.tile(changed, (len(donors), 1)), donors)

    def _try(self, plans: Masks, donors: Indices | int) -> Asking[Floats]:
        """Their gaps. The best plan so far is kept."""
        players = self.sample.units.to_cells(np.arange(len(self.blocks)).repeat(self.blocks.sizes))
        game, own = Game(self.sample, self.oracle, self.donors, players), np.broadcast_to(donors, len(plans))
        changes = yield from game.values(~plans.repeat(self.repeats, 0), own.repeat(self.repeats))
        gaps = self.oracle.prediction[0] + changes.reshape(-1, self.repeats).mean(1)
        first = np.lexsort((gaps, np.where(gaps < 0, self.blocks.costs(plans, self.price), np.inf)))[0]
        self.best = min(self.best, Plan(plans[first], int(own[first]), float(gaps[first])), key=self._rank)
        return gaps

    def _rank(self, plan: Plan) -> tuple[float, float]:
        """The cheapest that passes, or else the nearest."""
        cost = float(self.blocks.costs(plan.changed, self.price)) if plan.gap < 0 else math.inf
        return cost, math.inf if math.isnan(plan.gap) else plan.gap


def _mean(first: Floats, second: Floats) -> Floats:
    """Where the model or the budget failed, a gain counts as none."""
    return (np.nan_to_num(first) + np.nan_to_num(second)) / 2
