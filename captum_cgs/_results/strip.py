"""A strip: where the evidence lies, and what about it mattered."""

import math
from dataclasses import dataclass, field, fields

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Strip:
    """Steps `start` to `stop - 1` of one feature, and the `aspect` of them that mattered.

    Attributes:
        effect: The score lost when this strip alone is put back. NaN if `max_evals` left no rows for it.
        contribution: Its signed, fair share of the way from the explanation's `reference` to its `value`: its Shapley
            value among the strips and everything else. NaN likewise.
        recurrence: The share of repeated searches that found it again, and NaN if there were none.
        aspect: "values", "level", "trend", "rhythm", "noise" or "break".
        period: In steps, of a rhythm, or of the usual cycle that a break leaves, if there is one. Otherwise NaN.
        part: What taking the strip out subtracts from each of its steps, such as the rhythm itself. None if its steps
            become the baseline.
    """

    feature: int
    name: str
    start: int
    stop: int
    effect: float
    contribution: float = math.nan
    recurrence: float = math.nan
    aspect: str = "values"
    period: float = math.nan
    part: NDArray[np.float64] | None = field(default=None, repr=False, compare=False)

    @property
    def length(self) -> int:
        return self.stop - self.start

    @property
    def steps(self) -> str:
        return f"step {self.start}" if self.length == 1 else f"steps {self.start}-{self.stop - 1}"

    def __str__(self) -> str:
        return f"{self.name}, {self.steps}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Strip) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash(self._values())

    def _values(self) -> tuple[object, ...]:
        """With None for what was not measured, because NaN never equals itself."""
        values = (getattr(self, each.name) for each in fields(self) if each.compare)
        return tuple(None if isinstance(value, float) and math.isnan(value) else value for value in values)
