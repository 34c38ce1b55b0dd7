"""Where the evidence of several explanations lies, and what kind it is."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from captum_cgs import Explanation, Strip, Summary
from captum_cgs._results.reasons import stretch

Suspect = int | range  # a feature, or a stretch of steps in all features

_STRETCH = 1 / 4  # of the steps


class Shares:
    """Shares of the contributions of several explanations. All are zero if there is no evidence.

    Attributes:
        by_feature: Of the features' totals, as a `Summary` ranks them.
        in_strips: By feature, of the strips alone, which a short search measures better.
        by_step: Of those too. Static values, and series shorter than the longest, hold what is missing from 1.
        reliances: What about the features the predictions rest on.
    """

    def __init__(self, explanations: Sequence[Explanation]) -> None:
        summary = Summary(explanations, [None] * len(explanations))  # their labels play no part
        self.reliances = summary.reliances()
        self.by_feature = np.array([rank.weight for rank in sorted(summary.feature_ranking())])
        in_strips, by_step = (
            np.zeros_like(self.by_feature),
            np.zeros(max(why.layout.steps.max() for why in explanations)),
        )
        for why in explanations:
            for strip in why.strips + why.against:
                in_strips[strip.feature] += why.strength(strip)
                if why.layout.steps[strip.feature] == why.layout.steps.max():
                    by_step[strip.start : strip.stop] += why.strength(strip) * _spread(why, strip)
        self.in_strips, self.by_step = (each / (in_strips.sum() or 1) for each in (in_strips, by_step))

    def of(self, suspect: Suspect) -> float:
        if isinstance(suspect, range):
            return float(self.by_step[suspect.start : suspect.stop].sum())
        return float(self.by_feature[suspect])

    def top_stretch(self) -> range:
        """The quarter of the steps which holds most, less its ends if they hold next to nothing."""
        length = max(round(_STRETCH * len(self.by_step)), 1)
        sums = np.pad(self.by_step, (1, 0)).cumsum()
        start = int((sums[length:] - sums[:-length]).argmax())
        shares = self.by_step[start : start + length]
        first, last = np.flatnonzero(shares >= shares.max() / 10)[[0, -1]].tolist()
        return range(start + first, start + last + 1)


def _spread(why: Explanation, strip: Strip) -> NDArray[np.float64]:
    """A short search leaves strips too wide, so each step counts by how much is taken out of it."""
    _, part = stretch(why, strip)
    sizes = np.nan_to_num(np.square(part), posinf=0)
    return sizes / sizes.sum() if sizes.any() else np.full(strip.length, 1 / strip.length)
