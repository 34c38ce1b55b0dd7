"""Where the evidence of several explanations lies, and whether so much lies in one place that it needs a look."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from captum_cgs import Explanation

Floats = NDArray[np.float64]

_ALARM = "Check {place}: {share:.0%} of the evidence lies there. Could it give the answer away?"
_WITH_REST = 2 / 3  # of the bar, as the estimate of the rest is noisy, and noise spreads over all features
# A part of the steps, and the share that is too much for it. An honest GRU puts up to half in the last eighth.
_SUSPECT_STRETCHES = (1 / 8, 2 / 3), (1 / 4, 0.85)


class Stretch(NamedTuple):
    start: int
    stop: int
    share: float

    def __str__(self) -> str:
        return f"step {self.start}" if self.stop - self.start == 1 else f"steps {self.start}-{self.stop - 1}"


@dataclass(frozen=True)
class Shares:
    """Shares of the contributions, for and against alike.

    A short search finds only the strongest strips, which would overstate how concentrated the evidence is. So the
    `overall` shares include each explanation's `rest`, spread over the other cells as the search estimated it.
    """

    by_feature: Floats  # of the strips alone; all zero if there are none
    overall_by_feature: Floats
    overall_by_step: Floats  # static values, and series shorter than the longest, hold what is missing from 1

    @classmethod
    def of(cls, explanations: Sequence[Explanation], memories: Sequence[Tensor]) -> "Shares":
        by_feature, rest_by_feature = np.zeros((2, len(explanations[0].feature_names)))
        by_step = np.zeros(max(why.layout.steps.max() for why in explanations))
        for why, (_, gains) in zip(explanations, memories, strict=True):
            others, is_longest = why.layout.padded(gains.double().numpy()), why.layout.steps == why.layout.steps.max()
            weight = _uncancelled(why)
            for strip in why.strips + why.against:
                strength = weight * why.strength(strip)
                others[strip.feature, strip.start : strip.stop] = 0
                by_feature[strip.feature] += strength
                by_step[strip.start : strip.stop] += is_longest[strip.feature] * strength / strip.length
            if np.isfinite(why.rest):
                rest = abs(why.rest) * _normalised(np.abs(others.sum(1)))
                rest_by_feature += rest
                by_step[: others.shape[1]] += rest[is_longest].sum() * _normalised(np.abs(others[is_longest].sum(0)))
        overall = by_feature + rest_by_feature
        return cls(_normalised(by_feature), _normalised(overall), by_step / (overall.sum() or 1))

    def top_stretch(self, part: float = 1 / 4) -> Stretch:
        """The run of that `part` of the steps which holds most, less its ends if they hold next to nothing."""
        length = max(round(part * len(self.overall_by_step)), 1)
        sums = np.pad(self.overall_by_step, (1, 0)).cumsum()
        start = int((sums[length:] - sums[:-length]).argmax())
        shares = self.overall_by_step[start : start + length]
        first, last = np.flatnonzero(shares >= shares.max() / 10)[[0, -1]].tolist()
        return Stretch(start + first, start + last + 1, float(shares[first : last + 1].sum()))

    def alarm(self, names: Sequence[str]) -> str | None:
        leader = int(self.by_feature.argmax())
        most = (1 + 1 / len(names)) / 2  # its even share and half of the others', so a lone feature is no suspect
        if self.by_feature[leader] > most and self.overall_by_feature[leader] > _WITH_REST * most:
            return _ALARM.format(place=names[leader], share=self.by_feature[leader])
        for part, most in _SUSPECT_STRETCHES:
            stretch = self.top_stretch(part)
            if stretch.share > most and part * len(self.overall_by_step) >= 1 and self.by_feature.any():
                return _ALARM.format(place=stretch, share=stretch.share)
        return None


def _uncancelled(why: Explanation) -> float:
    """The part of its strips' sum that the rest leaves standing. Noise pushes both ways, and so counts less."""
    total = sum(strip.contribution for strip in why.strips)
    return float(np.clip(np.nan_to_num(1 + why.rest / total, nan=1), 0.25, 1)) if total else 1.0


def _normalised(values: Floats) -> Floats:
    return values / (values.sum() or 1)
