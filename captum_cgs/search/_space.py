"""The masks that one sample allows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Masks = NDArray[np.bool_]
Indices = NDArray[np.int64]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Item = TypeVar("Item")

_UNITS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Space:
    """A row of units, ordered by feature and then by time. A unit is a cell, or a group of cells.

    A mask is a boolean for each unit, and a strip is a run of linked units.
    """

    feature: Indices
    time: Floats  # from 0 at the feature's first step, to below 1
    linked: Masks  # whether a unit directly follows the one before it
    cost: Indices  # cells in each unit
    change: Floats  # baseline less input; zero where masking changes nothing
    area: int
    strip_length: tuple[int, int] | None = None

    def __len__(self) -> int:
        return len(self.cost)

    @property
    def shortest(self) -> int:
        return self.strip_length[0] if self.strip_length else 1

    @cached_property
    def stretches(self) -> tuple[Indices, Indices]:
        """For each unit, the start and stop of the linked stretch that holds it."""
        starts, stops = self.runs(np.ones(len(self), bool))
        return np.repeat(starts, stops - starts), np.repeat(stops, stops - starts)

    @cached_property
    def steps(self) -> int:
        """The length of the longest stretch."""
        starts, stops = self.stretches
        return int((stops - starts).max(initial=1))

    @cached_property
    def unit_costs(self) -> bool:
        return bool((self.cost == 1).all())

    def in_portions(self, items: list[Item]) -> Iterator[list[Item]]:
        """Split `items` so that a mask for each item of a portion takes bounded memory."""
        size = max(1, _UNITS_AT_ONCE // max(len(self), 1))
        return (items[first : first + size] for first in range(0, len(items), size))

    def cells(self, masks: Masks) -> Indices:
        return masks.sum(-1) if self.unit_costs else np.einsum("...i,i->...", masks, self.cost)

    def count_runs(self, masks: Masks) -> Indices:
        return masks.sum(-1) - (masks[..., 1:] & masks[..., :-1] & self.linked[1:]).sum(-1)

    def count_edges(self, masks: Masks) -> Indices:
        return ((masks[..., 1:] != masks[..., :-1]) & self.linked[1:]).sum(-1)

    def runs(self, masks: Masks) -> tuple[Indices, Indices]:
        """The starts and stops of all runs, as indices into the flattened masks."""
        continues = masks & np.roll(masks, 1, -1) & self.linked
        return np.flatnonzero(masks & ~continues), np.flatnonzero(masks & ~np.roll(continues, -1, -1)) + 1

    def strips(self, mask: Masks) -> list[tuple[int, int]]:
        """The runs of one mask, with long ones cut evenly to honour `strip_length`."""
        shortest, longest = self.strip_length or (1, self.steps)
        strips: list[tuple[int, int]] = []
        for start, stop in zip(*(ends.tolist() for ends in self.runs(mask)), strict=True):
            length = stop - start
            pieces = max(1, min(-(-length // longest), length // shortest))
            strips += [(start + length * i // pieces, start + length * (i + 1) // pieces) for i in range(pieces)]
        return strips

    def without_short_runs(self, masks: Masks) -> Masks:
        """A run may be under the shortest length only where it fills its stretch, as a static value does."""
        if self.shortest == 1:
            return masks
        starts, stops = self.runs(masks)
        room = (self.stretches[1] - self.stretches[0])[starts % len(self)]
        kept = masks.copy()
        kept[masks] = np.repeat(stops - starts >= np.minimum(room, self.shortest), stops - starts)
        return kept

    def allows(self, masks: Masks) -> Masks:
        fits = self.cells(masks) <= self.area
        return fits if self.shortest == 1 else fits & (self.without_short_runs(masks) == masks).all(-1)
