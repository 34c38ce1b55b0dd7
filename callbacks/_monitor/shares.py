"""Where the evidence of several explanations lies, and what kind it is."""

from collections.abc import Sequence

import numpy as np

from captum_cgs import Explanation

Suspect = int | range  # a feature, or a stretch of steps in all features

_STRETCH = 1 / 4  # of the steps


class Shares:
    """Shares of the contributions, for and against alike. All are zero if there is no evidence.

    Attributes:
        by_feature: With what the features' totals show beyond their strips.
        by_step: Of the strips alone. Static values, and series shorter than the longest, hold what is missing from 1.
    """

    def __init__(self, explanations: Sequence[Explanation]) -> None:
        in_strips, elsewhere = np.zeros((2, len(explanations[0].feature_names)))
        by_step = np.zeros(max(why.layout.steps.max() for why in explanations))
        for why in explanations:
            unlisted, steps = np.array(why.feature_totals or np.full(len(elsewhere), np.nan)), why.layout.steps
            for strip in why.strips + why.against:
                in_strips[strip.feature] += why.strength(strip)
                unlisted[strip.feature] -= strip.contribution
                if steps[strip.feature] == steps.max():
                    by_step[strip.start : strip.stop] += why.strength(strip) / strip.length
            elsewhere += np.nan_to_num(np.abs(unlisted), posinf=0)
        self.total = float((in_strips + elsewhere).sum())
        self.by_feature = (in_strips + elsewhere) / (self.total or 1)
        self.by_step = by_step / (in_strips.sum() or 1)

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
