"""Every mask tried for one sample, with what the model made of it."""

import sys
from collections.abc import Generator
from typing import NamedTuple, Protocol

import numpy as np

from captum_cgs.search._space import Floats, Indices, Masks, Space


class Reading(NamedTuple):
    """What evaluated masks did: a score each, and signals, which are the changes in the outputs.

    A reading with more rows than were asked for revises that many of the latest ones.
    """

    scores: Floats
    signals: Floats


class Guide(Protocol):
    """What the search needs to know of the objective."""

    precision: float  # a relative change in a signal that rounding can explain
    magnitude: Floats  # the size of the value behind each signal

    def goals(self, reading: Reading) -> Floats:
        """(rows, goals): progress along each distinct way to raise the score, on one scale."""

    def heights(self, reading: Reading, summit: int) -> Floats:
        """A value for each row that rises with the score near the row `summit`, and is easier to model."""


class Archive:
    """Row 0 is the empty mask. Masks that the space does not allow may be tried, but never win.

    `earlier` is the `memory` of a search on this sample, before a small change to the model.
    """

    def __init__(self, space: Space, guide: Guide, budget: int | None = None, earlier: Floats | None = None) -> None:
        self.space = space
        self.guide = guide
        self.budget = budget
        self.start = None if earlier is None else earlier[0] > 0
        self.hint = np.zeros(len(space)) if earlier is None else earlier[1]
        self.gains = self.hint  # the latest estimate of what masking each unit gains
        self.relevance: Floats | None = None  # measured size of each unit's effect, where a stage found one
        self.solved = False
        self.best = 0
        self.history: list[float] = []
        self.latest: Indices = np.zeros(0, np.int64)  # the rows of the last generation, in its order
        self._packed = _pack(np.zeros((1, len(space)), bool))
        self._row_of = {self._packed[0]: 0}
        self._table = np.zeros((64, 1 + len(guide.magnitude)))

    def __len__(self) -> int:
        return len(self._packed)

    @property
    def remaining(self) -> int:
        return sys.maxsize if self.budget is None else self.budget - (len(self) - 1)

    @property
    def scores(self) -> Floats:
        """Minus infinity where the model's output was not finite."""
        return self._table[: len(self), 0]

    @property
    def best_mask(self) -> Masks:
        return self.masks(np.array([self.best]))[0]

    @property
    def memory(self) -> Floats:
        """(2, units): the best mask, and the estimated gains."""
        gains = np.nan_to_num(self.gains)
        return np.stack([self.best_mask, gains / (np.abs(gains).max(initial=0) or 1)])

    def reading(self, rows: Indices) -> Reading:
        return Reading(self._table[rows, 0], self._table[rows, 1:])

    def masks(self, rows: Indices) -> Masks:
        packed = np.frombuffer(b"".join([self._packed[row] for row in rows.tolist()]), np.uint8)
        return np.unpackbits(packed.reshape(len(rows), len(self._packed[0])), 1, len(self.space)).view(bool)

    def differ(self, first: Indices | int, second: Indices | int) -> Masks:
        """Whether rows' outputs differ by more than rounding."""
        a, b = self._table[first, 1:], self._table[second, 1:]
        tolerance = self.guide.precision * (self.guide.magnitude + np.abs(a))
        return (np.abs(a - b) > tolerance).any(-1) | np.isinf(self._table[first, 0] + self._table[second, 0])

    def evaluate(self, masks: Masks, reserve: int = 0) -> Generator[Masks, Reading, bool]:
        """Ask for the masks not seen before. Returns whether the budget covered them all."""
        keys = _pack(masks)
        unseen = {key: index for index, key in enumerate(keys) if key not in self._row_of}
        affordable = list(unseen)[: max(self.remaining - reserve, 0)]
        for some in self.space.in_portions(affordable):
            new = masks[[unseen[key] for key in some]]
            self._record(some, new, (yield new))
        self.latest = np.array([self._row_of.get(key, -1) for key in keys], np.int64)
        return len(affordable) == len(unseen)

    def _record(self, keys: list[bytes], masks: Masks, reading: Reading) -> None:
        rows = np.arange(len(self), len(self) + len(keys))
        self._row_of.update(zip(keys, rows.tolist(), strict=True))
        self._packed += keys
        if len(self) > len(self._table):
            self._table = np.resize(self._table, (2 * len(self), self._table.shape[1]))
        table = self._table[len(self) - len(reading.scores) : len(self)]
        table[:, 0], table[:, 1:] = reading
        table[~np.isfinite(table).all(1)] = [-np.inf] + [0] * reading.signals.shape[1]
        # Checking a mask costs more than the rest of this, so check only those that could win.
        contenders = (self.scores[rows] > self.scores[self.best]) | ~self.differ(self.best, rows)
        if contenders.any() or len(table) > len(rows):
            self._crown(np.append([self.best, 0], rows[contenders][self.space.allows(masks[contenders])]))

    def _crown(self, rows: Indices) -> None:
        """The highest score wins; among equals, the mask that is smallest and least broken up."""
        scores = self.scores[rows]
        tied = rows[(scores == scores.max()) | ~self.differ(rows[scores.argmax()], rows)]
        if tied.min() < tied.max():
            masks = self.masks(tied)
            tied = tied[np.argsort(self.space.cells(masks) + 1.5 * self.space.count_runs(masks), kind="stable")]
        self.best = int(tied[0])


def _pack(masks: Masks) -> list[bytes]:
    packed = np.packbits(masks, axis=1)
    whole, size = packed.tobytes(), packed.shape[1]
    return [whole[row * size : (row + 1) * size] for row in range(len(packed))]
