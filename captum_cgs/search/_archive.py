"""What is known of one sample: the masks that were tried, and what the model made of them."""

import sys
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np
import torch

from captum_cgs.search._space import Floats, Indices, Masks, Space


class Reading(NamedTuple):
    """What masks did, with a row for each: as tensors for a batch of samples, and as arrays in an archive."""

    scores: Any  # the objective, from zero for the empty mask; minus infinity where the output was not finite
    values: Any  # how far the explained quantity moved; masking evidence makes it negative
    goals: Any  # progress along each distinct way to raise the score, on a scale that does not saturate
    slopes: Any  # how much each goal counts toward the score, near that mask
    signals: Any  # the changes in the outputs
    rounding: Any  # how large a change in each signal means nothing


class Guide(NamedTuple):
    """What the search is told of a sample before it starts."""

    sample: int
    change: Floats  # for each unit, input less baseline
    distance: Floats  # for each unit, how far it lies from the baseline's draws; zero if masking changes nothing
    empty: Reading  # of the empty mask
    start: Masks | None = None  # the answer of an earlier search, before a small change to the model
    survives_masking: bool = True  # whether the output is finite with every unit masked
    is_random: bool = False
    rows_per_mask: int = 1
    device: torch.device = torch.device("cpu")


class Findings(NamedTuple):
    """What a stage hands on, as its return value. Each array has an entry for each unit."""

    settled: bool = False  # no later stage could do better
    live: Masks | None = None  # no other unit is worth masking
    gains: Floats | None = None  # an estimate of what masking each unit takes from the prediction


class Archive:
    """Row 0 is the empty mask. Masks that the space does not allow may be tried, but never become `best`."""

    def __init__(self, space: Space, guide: Guide, budget: int | None = None) -> None:
        self.space, self.guide = space, guide
        self.budget, self.spent = budget, 0  # in rows through the model
        self.findings = Findings()
        self.best = 0
        self.history: list[float] = []
        self.latest: Indices = np.zeros(0, np.int64)  # the rows of the last generation, in its order
        self._packed = _pack(np.zeros((1, len(space)), bool))
        self._row_of = {self._packed[0]: 0}
        self._table = guide.empty

    def __len__(self) -> int:
        return len(self._packed)

    @property
    def rows_left(self) -> int:
        return sys.maxsize if self.budget is None else max(self.budget - self.spent, 0)

    @property
    def remaining(self) -> int:
        """How many more masks the budget allows."""
        return self.rows_left // self.guide.rows_per_mask

    @property
    def scores(self) -> Floats:
        return self._table.scores[: len(self)]

    @property
    def best_mask(self) -> Masks:
        return self.masks(np.array([self.best]))[0]

    def reading(self, rows: Indices) -> Reading:
        return Reading(*(column[rows] for column in self._table))

    def masks(self, rows: Indices) -> Masks:
        packed = np.frombuffer(b"".join([self._packed[row] for row in rows.tolist()]), np.uint8)
        return np.unpackbits(packed.reshape(len(rows), len(self._packed[0])), 1, len(self.space)).view(bool)

    def differ(self, first: Indices | int, second: Indices | int, margin: float = 1) -> Masks:
        """Whether rows' outputs differ by more than `margin` times their rounding, or either is not finite."""
        scores, *_, signals, rounding = self._table
        apart = np.abs(signals[first] - signals[second]) > margin * np.maximum(rounding[first], rounding[second])
        return apart.any(-1) | np.isinf(scores[first] + scores[second])

    def evaluate(self, masks: Masks) -> Generator[Masks, Reading, Indices]:
        """Ask for the masks not seen before. Returns each mask's row, or -1 where the budget ran out."""
        keys = _pack(masks)
        unseen = {key: index for index, key in enumerate(keys) if key not in self._row_of}
        for some in self.space.in_portions(list(unseen.values())[: self.remaining]):
            self.spent += len(some) * self.guide.rows_per_mask
            self._append([keys[index] for index in some], (yield masks[some]))
        return np.array([self._row_of.get(key, -1) for key in keys], np.int64)

    def record(self, masks: Masks, reading: Reading) -> Indices:
        """Take in masks that were evaluated elsewhere, and return their rows."""
        self._append(_pack(masks), reading)
        return np.arange(len(self) - len(masks), len(self))

    def update_best(self, rows: Indices) -> None:
        """The highest score wins; among equals, the mask that is smallest and least broken up."""
        # Checking a mask costs more than the rest of this, so check only those that could win.
        could_win = (self.scores[rows] >= self.scores[self.best]) | ~self.differ(self.best, rows)
        rows = rows[could_win & (rows != self.best)]
        if not len(rows):
            return
        rows = np.append([self.best, 0], rows[self.space.allows(self.masks(rows))])
        scores = self.scores[rows]
        tied = rows[(scores == scores.max()) | ~self.differ(rows[scores.argmax()], rows)]
        if tied.min() < tied.max():
            masks = self.masks(tied)
            tied = tied[np.argsort(self.space.cells(masks) + 1.5 * self.space.count_runs(masks), kind="stable")]
        self.best = int(tied[0])

    def _append(self, keys: list[bytes], reading: Reading) -> None:
        start, stop = len(self), len(self) + len(keys)
        self._row_of.update(zip(keys, range(start, stop), strict=True))
        self._packed += keys
        if stop > len(self._table.scores):
            self._table = Reading(*(np.concatenate([old, old[:1].repeat(stop + 16, 0)]) for old in self._table))
        for column, new in zip(self._table, reading, strict=True):
            column[start:stop] = new


def _pack(masks: Masks) -> list[bytes]:
    packed = np.packbits(masks, axis=1)
    whole, size = packed.tobytes(), packed.shape[1]
    return [whole[row * size : (row + 1) * size] for row in range(len(packed))]
