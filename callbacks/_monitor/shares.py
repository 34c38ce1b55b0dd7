"""Where the evidence of several explanations lies, and what kind it is."""

from collections.abc import Sequence

import numpy as np

from captum_cgs import Explanation, Summary

Suspect = int | range  # a feature, or a stretch of steps in all features

_STRETCH = 1 / 4  # of the steps


class Shares:
    """Shares of the contributions of several explanations. All are zero if there is no evidence.

    Attributes:
        by_feature: Of the features' totals, as a `Summary` ranks them.
        by_step: Of the strips alone. Static values, and series shorter than the longest, hold what is missing from 1.
        reliances: What about the features the predictions rest on.
    """

    def __init__(self, explanations: Sequence[Explanation]) -> None:
        summary = Summary(explanations, [None] * len(explanations))  # their labels play no part
        self.reliances = summary.reliances()
        self.by_feature = np.array([rank.weight for rank in sorted(summary.feature_ranking())])
        by_step, total = np.zeros(max(why.layout.steps.max() for why in explanations)), 0.0
        for why in explanations:
            for strip in why.strips + why.against:
                total += why.strength(strip)
                if why.layout.steps[strip.feature] == why.layout.steps.max():
                    by_step[strip.start : strip.stop] += why.strength(strip) / strip.length
        self.by_step = by_step / (total or 1)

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
