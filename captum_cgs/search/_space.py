"""The masks that one sample allows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Masks = NDArray[np.bool_]
Indices = NDArray[np.int64]
Floats = NDArray[np.float64]
Item = TypeVar("Item")

MOST_UNITS = 4096
_UNITS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Space:
    """A row of units, ordered by feature and then by time. A unit is a cell, or a group of cells.

    A mask is a boolean for each unit, and a strip is a run of linked units.
    """

    feature: Indices
    linked: Masks  # whether a unit directly follows the one before it
    cost: Indices  # cells in each unit
    area: int | None  # the most cells in a mask; None asks for a mask as large as the evidence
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

    @property
    def is_large(self) -> bool:
        """Whether there are more units than a few hundred rows can tell apart."""
        return len(self) > MOST_UNITS

    @cached_property
    def unit_costs(self) -> bool:
        return bool((self.cost == 1).all())

    def along(self, units: Indices, linked: Masks) -> "Space":
        """Some of the units in another order, each as often as it is named."""
        return replace(self, feature=self.feature[units], linked=linked, cost=self.cost[units])

    def in_portions(self, items: list[Item]) -> Iterator[list[Item]]:
        """Split `items` so that a mask for each item of a portion takes bounded memory."""
        size = max(1, _UNITS_AT_ONCE // max(len(self), 1))
        return (items[first : first + size] for first in range(0, len(items), size))

    def cells(self, masks: Masks) -> Indices:
        return masks.sum(-1) if self.unit_costs else np.einsum("...i,i->...", masks, self.cost)

    def count_runs(self, masks: Masks) -> Indices:
        return masks.sum(-1) - (masks[..., 1:] & masks[..., :-1] & self.linked[1:]).sum(-1)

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
            pieces = max(1, min(math.ceil(length / longest), length // shortest))
            strips += [(start + length * i // pieces, start + length * (i + 1) // pieces) for i in range(pieces)]
        return strips

    def strip_of_unit(self, strips: list[tuple[int, int]]) -> Indices:
        """Each unit's place in `strips`, or -1 if it lies in none."""
        places = np.full(len(self), -1)
        for place, (start, stop) in enumerate(strips):
            places[start:stop] = place
        return places

    def without_each(self, mask: Masks, strips: list[tuple[int, int]]) -> Masks:
        masks = np.tile(mask, (len(strips), 1))
        for row, (start, stop) in zip(masks, strips, strict=True):
            row[start:stop] = False
        return masks

    def with_long_runs(self, mask: Masks) -> Masks:
        """Widen each run to the shortest length, or to its whole stretch where that is shorter."""
        if self.shortest == 1:
            return mask
        starts, stops = self.runs(mask)
        first, last = (ends[starts] for ends in self.stretches)
        centred = np.minimum(starts, (starts + stops - self.shortest) // 2)
        starts = np.maximum(np.minimum(centred, last - self.shortest), first)
        widened = mask.copy()
        for start, stop in zip(starts, np.minimum(starts + self.shortest, last), strict=True):
            widened[start:stop] = True
        return widened

    def allows(self, masks: Masks) -> Masks:
        """A run may be under the shortest length only where it fills its stretch, as a static value does."""
        fits = self.cells(masks) <= (self.area or 0)
        if self.shortest > 1:
            starts, stops = self.runs(masks)
            room = self.stretches[1][starts % len(self)] - self.stretches[0][starts % len(self)]
            fits[starts[stops - starts < np.minimum(room, self.shortest)] // len(self)] = False
        return fits
