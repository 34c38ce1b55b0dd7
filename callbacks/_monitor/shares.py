"""Where the evidence of several explanations lies, and whether so much lies in one place that it needs a look."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from captum_cgs import Explanation

_MOST = 0.5
_STRETCH = 0.25  # of the steps


@dataclass(frozen=True)
class Shares:
    """Shares of the strips' contributions, for and against alike. All are zero if there are no strips."""

    by_feature: NDArray[np.float64]
    by_step: NDArray[np.float64]  # of the features that have the most steps

    @classmethod
    def of(cls, explanations: Sequence[Explanation]) -> "Shares":
        by_feature = np.zeros(len(explanations[0].feature_names))
        by_step = np.zeros(max(why.layout.steps.max() for why in explanations))
        for why in explanations:
            for strip in why.strips + why.against:
                by_feature[strip.feature] += why.strength(strip)
                if why.layout.steps[strip.feature] == why.layout.steps.max():
                    by_step[strip.start : strip.stop] += why.strength(strip) / strip.length
        total = by_feature.sum() or 1
        return cls(by_feature / total, by_step / total)

    @property
    def top_stretch(self) -> tuple[int, int, float]:
        """The start, stop and share of the quarter of the steps that holds most, less its empty ends."""
        length = max(round(_STRETCH * len(self.by_step)), 1)
        sums = np.pad(self.by_step, (1, 0)).cumsum()
        start = int((sums[length:] - sums[:-length]).argmax())
        held = start + np.flatnonzero(self.by_step[start : start + length])
        return (int(held[0]), int(held[-1]) + 1, float(self.by_step[held].sum())) if len(held) else (0, 0, 0.0)

    def alarm(self, names: Sequence[str]) -> str | None:
        leader = int(self.by_feature.argmax())
        if self.by_feature[leader] > _MOST:
            return f"Check {names[leader]}: it holds {self.by_feature[leader]:.0%} of the evidence."
        return None
