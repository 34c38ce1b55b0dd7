"""Gather an explanation's strips into reasons: a strip, or like strips that repeat."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from captum_cgs._inputs.batch import as_tuple

if TYPE_CHECKING:
    from captum_cgs._results.explanation import Explanation
    from captum_cgs._results.strip import Strip

_FEWEST_REPEATS = 4  # up to three like strips are worth a row each
LIKE_PERIODS = 1.4  # as a ratio; under the root of 2, so that no period is like both a rhythm and its octave


class Reason(NamedTuple):
    """One row of the table."""

    number: int
    strips: tuple[Strip, ...]  # strongest first, of one feature and one aspect
    kind: str  # their aspect, with its direction where they share one; see `_kind`
    strength: float
    is_against: bool

    @property
    def strip(self) -> Strip:
        return self.strips[0]

    @property
    def contribution(self) -> float:
        return sum(strip.contribution for strip in self.strips)


def gathered(why: Explanation) -> list[Reason]:
    """Those for the prediction and then those against it, each side with its strongest first."""
    reasons: list[Reason] = []
    is_centred = _is_centred(why)
    for strips, is_against in ((why.strips, False), (why.against, True)):
        groups = sorted(_groups(why, strips), key=lambda group: -sum(map(why.strength, group)))
        for group in groups:
            kind, *others = {_kind(why, strip, is_centred) for strip in group}
            strength = sum(map(why.strength, group))
            reasons.append(Reason(len(reasons) + 1, group, group[0].aspect if others else kind, strength, is_against))
    return reasons


def _groups(why: Explanation, strips: tuple[Strip, ...]) -> list[tuple[Strip, ...]]:
    """Of one feature, aspect and band of periods."""
    bands = period_bands([strip.period for strip in strips], list(map(why.strength, strips)))
    alike = defaultdict(list)
    for strip, band in zip(strips, bands.tolist(), strict=True):
        alike[strip.feature, strip.aspect, band, why.question.group(strip)].append(strip)
    groups: list[tuple[Strip, ...]] = []
    for group in alike.values():
        # An event that outweighs all its likes together is no mere repeat of them.
        while group and why.strength(group[0]) > sum(map(why.strength, group[1:])):
            groups.append((group.pop(0),))
        groups += [tuple(group)] if len(group) >= _FEWEST_REPEATS else [(strip,) for strip in group]
    return groups


def are_unlike(period: float, other: float) -> bool:
    """False if either is NaN."""
    return period > other * LIKE_PERIODS or other > period * LIKE_PERIODS


def period_bands(periods: ArrayLike, weights: ArrayLike) -> NDArray[np.int64]:
    """A number for each period, which like periods share. So do all that are NaN."""
    periods, weights = np.asarray(periods, float), np.asarray(weights, float)
    bands, left = np.zeros(len(periods), np.int64), np.argsort(periods)[: np.isfinite(periods).sum()]
    while len(left):
        running = weights[left].cumsum()
        median = periods[left[running.searchsorted(running[-1] / 2)]]
        is_near = (periods[left] <= median * LIKE_PERIODS) & (median <= periods[left] * LIKE_PERIODS)
        bands[left[is_near]] = bands.max() + 1
        left = left[~is_near]
    return bands


def _is_centred(why: Explanation) -> bool:
    """Whether the baseline lies amid the sample's values, as zero does in standardised data."""
    pairs = list(zip(why.series, why.baseline_series, strict=True))
    above, below = (sum(int(side(*pair).sum()) for pair in pairs) for side in (np.greater, np.less))
    return min(above, below) > (above + below) / 10


def _kind(why: Explanation, strip: Strip, is_centred: bool) -> str:
    """The aspect, or more exactly such as "high", "swing", "missing", "low level" or "rise": see `phrases.gist`."""
    aspect, (given, part) = told_aspect(why, strip), stretch(why, strip)
    if aspect == "trend":
        change, both = rise(part), sizes(why, strip)
        is_own = both is None or both[0] / change > 1 / 2  # a flat series does not fall because others rise
        return aspect if not is_own else "rise" if change > 0 else "fall"
    if aspect == "rhythm":
        return rhythm_kind(why, strip)
    if aspect not in ("values", "level") or are_codes(why, strip):
        return aspect
    if np.isnan(given).all():
        return "missing"
    change = mean(part)
    if aspect == "values" and is_swing(part):
        return "swing"
    # A pulse of 50 is above a baseline of zero, but is not high.
    is_telling = is_centred or has_usual_baseline(why, strip)
    if not (abs(change) > 0 and (is_telling or change * (mean(given) - mean(why.series[strip.feature])) > 0)):
        return aspect
    direction = "high" if change > 0 else "low"
    return direction if aspect == "values" else f"{direction} level"


def rhythm_kind(why: Explanation, strip: Strip) -> str:
    """What sets it apart from the baseline's: that it is there or stronger, that it is "weak", or "shifted"."""
    if (both := sizes(why, strip)) is None:
        return "rhythm"
    if abs(both[0] - both[1]) < _amplitude(stretch(why, strip)[1], strip.period) / 2:
        return "shifted"
    return "weak" if both[0] < both[1] else "rhythm"


def sizes(why: Explanation, strip: Strip) -> tuple[float, float] | None:
    """Of a rhythm or a trend that the baseline has too: in the sample, and there. Its `part` is only the difference."""
    if strip.aspect not in ("rhythm", "trend"):
        return None
    given, part = stretch(why, strip)
    series = given, why.baseline_series[strip.feature][strip.start : strip.stop], part
    own, usual, difference = (
        rise(each) if strip.aspect == "trend" else _amplitude(each, strip.period) for each in series
    )
    return (own, usual) if abs(usual) > abs(difference) / 4 > 0 else None


def _amplitude(values: NDArray[np.float64], period: float) -> float:
    """Of the sine of that period, fitted beside a line. The taper keeps other periods out. NaN if too few are known."""
    steps = np.flatnonzero(np.isfinite(values))
    if not (len(steps) > 4 and len(steps) >= period):
        return math.nan
    angles, taper = 2 * np.pi * steps / period, np.sin(np.pi * (steps + 0.5) / len(values))
    shapes = np.stack([np.sin(angles), np.cos(angles), np.ones(len(steps)), steps / len(values)], 1)
    return math.hypot(*np.linalg.lstsq(shapes * taper[:, None], values[steps] * taper, rcond=1e-3)[0][:2])


def told_aspect(why: Explanation, strip: Strip) -> str:
    """The level of something that never moves, such as an age, is simply its value."""
    given = why.series[strip.feature]
    return "values" if strip.aspect == "level" and (given == given[0]).all() else strip.aspect


def are_codes(why: Explanation, strip: Strip) -> bool:
    """Whether it holds token ids or categories, which are not high or low. A unit makes integers a quantity."""
    inputs, unit = as_tuple(why.inputs)[why.layout.part_of_feature[strip.feature]], why.unit_of(strip.feature)
    return strip.aspect == "values" and (unit == "code" or (not unit and inputs.dtype in (torch.int32, torch.int64)))


def baseline_of(why: Explanation, feature: int) -> str:
    """As in `feature_baselines`, or else `baseline`. A static value has no median but zero."""
    name = why.feature_baselines[feature] if why.feature_baselines else why.baseline
    return "zero" if name == "median" and why.layout.steps[feature] == 1 else name


def has_usual_baseline(why: Explanation, strip: Strip) -> bool:
    """Whether the feature's baseline is what is usual for it, in this sample or in others."""
    return baseline_of(why, strip.feature) not in ("zero", "given", "low level", "high level")


def stretch(why: Explanation, strip: Strip) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The strip's values, and what taking it out subtracts from them."""
    given, baseline = (rows[strip.feature][strip.start : strip.stop] for rows in (why.series, why.baseline_series))
    with np.errstate(invalid="ignore"):
        return given, given - baseline if strip.part is None else strip.part


def mean(values: NDArray[np.float64]) -> float:
    """Of those that are known."""
    known = values[np.isfinite(values)]
    return float(known.sum()) / len(known) if len(known) else math.nan


def is_swing(changes: NDArray[np.float64]) -> bool:
    """Whether they go to both sides, so that their mean would hide them."""
    return abs(mean(changes)) < mean(np.abs(changes)) / 2


def rise(values: NDArray[np.float64]) -> float:
    """Of their straight line, from the first step to the last."""
    steps = np.flatnonzero(np.isfinite(values))
    return float(np.polyfit(steps, values[steps], 1)[0]) * (len(values) - 1) if len(steps) > 1 else 0.0
