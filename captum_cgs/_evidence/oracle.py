"""The search's only way to the model, which keeps the budget."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from captum_cgs.search._space import Floats, Masks

UNLIMITED = 2**62  # rows, where there is no max_evals
_VALUES_AT_ONCE = 2**21


class Rows(NamedTuple):
    values: Floats  # (rows, cells)
    are_proposals: bool  # whether they hold values of our own making, which the model may refuse


MakeRows = Callable[[slice], Floats]
Found = TypeVar("Found")
Asking = Generator[Rows, Floats, Found]
"""Yields rows for the model, is sent the (rows, outputs) changes from the prediction, and returns a result."""


@dataclass
class Oracle:
    """Its outputs are one quantity, such as a class's log-odds, unless no class or target says what to explain.

    Attributes:
        prediction: (outputs,): for the sample as given.
        noise: Like it: how large a change rounding or chance can explain.
        least: The smallest change in the quantity that is worth showing.
        is_directed: Whether evidence is what raises the quantity, and not what moves the outputs off the baseline's.
        weights: Turn changes in the outputs into a value, which falls as evidence is taken out.
    """

    prediction: Floats
    noise: Floats
    least: float
    is_directed: bool
    is_log_odds: bool
    is_random: bool
    cells: int
    rows_left: int
    weights: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.weights = np.full(len(self.prediction), 1 / len(self.prediction))

    @property
    def tolerance(self) -> float:
        return float(self.noise @ np.abs(self.weights))

    def aim(self, change: Floats) -> None:
        """Weigh each output by how far a baseline's `change` moves it."""
        if not self.is_directed and (np.abs(change) > self.noise).any() and np.isfinite(change).all():
            self.weights = -change / np.abs(change).sum()

    def are_nothing(self, changes: Floats) -> Masks:
        """For each row, whether no output moved beyond rounding. Under a random model, one never knows."""
        return np.logical_and((np.abs(changes) <= self.noise).all(1), not self.is_random)

    def changes(self, count: int, rows: MakeRows, *, are_proposals: bool = False) -> Asking[Floats]:
        """(count, outputs), with NaN where the budget or the model failed."""
        return self._ask(np.full((count, len(self.prediction)), np.nan), rows, are_proposals)

    def values(self, count: int, rows: MakeRows, *, are_proposals: bool = False) -> Asking[Floats]:
        return self._ask(np.full(count, np.nan), rows, are_proposals)

    def changes_for(self, rows: Floats) -> Asking[Floats]:
        return self.changes(len(rows), rows.__getitem__)

    def _ask(self, answers: Floats, rows: MakeRows, are_proposals: bool) -> Asking[Floats]:
        """Rows are made a few at a time, so that memory is bounded."""
        affordable = min(len(answers), max(self.rows_left, 0))
        most = max(_VALUES_AT_ONCE // (self.cells + len(self.prediction)), 1)
        self.rows_left -= affordable
        for first in range(0, affordable, most):
            some = slice(first, min(first + most, affordable))
            changes = yield Rows(rows(some), are_proposals)
            answers[some] = changes if answers.ndim == 2 else changes @ self.weights
        return answers
