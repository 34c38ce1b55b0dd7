"""Cut a sample into blocks, and find the sets of blocks that gain most for their cost."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np

from captum_cgs.search._space import Floats, Indices, Masks, Space

_PIECES = 4  # of a block that is split
_COST_LEVELS = 1024


@dataclass(frozen=True)
class Blocks:
    """Runs of a space's units, none under its shortest strip. A plan is a boolean for each, true if it changes."""

    space: Space
    starts: Indices

    @classmethod
    def of(cls, space: Space, most: int) -> "Blocks":
        """About so many. Where the features are more, a block holds several."""
        size, stretches = max(ceil(len(space) / most), space.shortest), np.flatnonzero(~space.linked)
        if len(stretches) > most:
            return cls(space, stretches[:: ceil(len(stretches) / most)])
        ends = zip(stretches, [*stretches[1:], len(space)], strict=True)
        return cls(space, np.concatenate([_evenly(start, stop, (stop - start) // size) for start, stop in ends]))

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def sizes(self) -> Indices:
        return np.diff(self.starts, append=len(self.space))

    @cached_property
    def cells(self) -> Indices:
        return np.add.reduceat(self.space.cost, self.starts)

    @cached_property
    def linked(self) -> Masks:
        return self.space.linked[self.starts]

    @cached_property
    def breaks(self) -> Indices:
        """How many more strips begin inside each."""
        return np.add.reduceat(~self.space.linked, self.starts, dtype=int) - ~self.linked

    @property
    def can_split(self) -> Masks:
        return (self.breaks > 0) | (self.sizes >= 2 * self.space.shortest)

    def split(self, chosen: Indices) -> tuple["Blocks", Indices]:
        """The finer blocks, and for each the one that it came from."""
        starts = [self.starts]
        for start, size in zip(self.starts[chosen], self.sizes[chosen], strict=True):
            inner = start + 1 + np.flatnonzero(~self.space.linked[start + 1 : start + size])
            pieces = min(_PIECES, size // self.space.shortest)
            starts.append(inner[:: ceil(len(inner) / _PIECES)] if len(inner) else _evenly(start, start + size, pieces))
        finer = np.unique(np.concatenate(starts))
        return Blocks(self.space, finer), self.starts.searchsorted(finer, "right") - 1

    def costs(self, plans: Masks, price: int) -> Indices:
        """Their cells, and a `price` in cells for each strip."""
        begins = plans & ~(np.roll(plans, 1, -1) & self.linked)
        return plans @ (self.cells + price * self.breaks) + price * begins.sum(-1)

    def best_plans(self, gains: Floats, price: int, limit: int) -> Masks:
        """For each cost up to `limit` that gains more than any lower, the plan with the largest sum of `gains`.

        A knapsack along the blocks, whose state is the cost so far and whether the last block is in the plan.
        """
        unit = max(ceil(limit / _COST_LEVELS), 1)
        costs = np.ceil((self.cells + price * self.breaks) / unit).astype(int)
        price, levels = ceil(price / unit), limit // unit + 1
        outside, inside = np.zeros(levels), np.full(levels, -np.inf)
        continues, ends_inside = np.zeros((2, len(self), levels), bool)
        for block, (gain, cost, is_linked) in enumerate(zip(gains, costs, self.linked, strict=True)):
            outside = np.maximum(outside, inside)
            begun, continued = _shifted(outside, cost + price), _shifted(inside, cost if is_linked else levels)
            inside = gain + np.maximum(begun, continued)
            continues[block], ends_inside[block] = continued >= begun, inside > outside

        left = np.flatnonzero(np.diff(np.maximum(outside, inside)) > 0) + 1
        plans, is_forced = np.zeros((len(left), len(self)), bool), np.zeros(len(left), bool)
        for block in reversed(range(len(self))):
            plans[:, block] = taken = is_forced | ends_inside[block, left]
            is_forced = taken & continues[block, left]
            left = left - taken * (costs[block] + price * ~is_forced)
        return plans


def _evenly(start: int, stop: int, pieces: int) -> Indices:
    return start + np.arange(max(pieces, 1)) * (stop - start) // max(pieces, 1)


def _shifted(gains: Floats, cost: int) -> Floats:
    shifted = np.full(len(gains), -np.inf)
    shifted[cost:] = gains[: max(len(gains) - cost, 0)]
    return shifted
