"""Strips in words: when they were, and what about them mattered."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from captum_cgs._results.formatting import in_time, listed, number, number_range, roughly, seconds_per_step, stamps
from captum_cgs._results.reasons import (
    Reason,
    are_codes,
    has_usual_baseline,
    is_swing,
    mean,
    rhythm_kind,
    rise,
    sizes,
    stretch,
    told_aspect,
)

if TYPE_CHECKING:
    from captum_cgs._results.explanation import Explanation
    from captum_cgs._results.strip import Strip

_MOST_CODES = 3
_GISTS = {
    "values": "the values of {name}",
    "high": "high {name}",
    "low": "low {name}",
    "swing": "a swing in {name}",
    "missing": "gaps in {name}",
    "level": "the level of {name}",
    "high level": "a high level of {name}",
    "low level": "a low level of {name}",
    "trend": "the trend of {name}",
    "rise": "a rising trend in {name}",
    "fall": "a falling trend in {name}",
    "rhythm": "a {rhythm}{period} in {name}",
    "weak": "a weak {rhythm}{period} in {name}",
    "shifted": "a shifted {rhythm}{period} in {name}",
    "noise": "noise in {name}",
    "break": "a break in the cycle of {name}",
    "pause": "a pause in {name}",
}


def gist(kind: str, name: str, period: float, seconds: float, is_forecast: bool) -> str:
    """Such as "high lactate" or "a rhythm of 1.1 Hz in gyroscope z". The period is in steps, and in seconds."""
    length = "" if math.isnan(period) else f" of {in_time(seconds) or f'{roughly(period)} steps'}"
    kind = "pause" if kind == "break" and not length else kind
    return _GISTS[kind].format(name=name, period=length, rhythm="season" if is_forecast else "rhythm")


def reason(why: Explanation, reason: Reason, *, timed: bool = True, even_if_long: bool = False) -> str:
    """Its gist, and if `timed`, its time unless it lasts for most of the series."""
    strip = reason.strip
    if reason.kind == "values" and len(why.series[strip.feature]) == 1:
        return strip.name
    text = gist(reason.kind, strip.name, strip.period, period_in_seconds(why, strip), why.forecast_feature is not None)
    is_long = sum(each.length for each in reason.strips) > len(why.series[strip.feature]) / 2
    if not timed or (is_long and not even_if_long):
        return text
    if len(reason.strips) == 1:
        return f"{text} {at(why, strip)}"
    return f"{text} {_rate(why, reason.strips) or f'({len(reason.strips):,} times)'}"


def when(why: Explanation, strips: Sequence[Strip]) -> str:
    """The first and last time of one strip, or of like strips. Nothing for a static value."""
    span = _span(why, strips[0].feature, min(each.start for each in strips), max(each.stop for each in strips))
    if len(strips) == 1:
        return span
    return ", ".join(filter(None, [f"{len(strips):,} times", _rate(why, strips), span]))


def at(why: Explanation, strip: Strip) -> str:
    """`when`, as part of a sentence."""
    span = when(why, [strip])
    if span in ("", "throughout"):
        return span
    return f"from {span}" if strip.length > 1 and why.times_of(strip.feature) is not None else f"at {span}"


def what(why: Explanation, strips: Sequence[Strip]) -> str:
    """What one strip or like strips held, in the feature's unit."""
    strip, unit = strips[0], why.unit_of(strips[0].feature)
    against = "against a usual" if has_usual_baseline(why, strip) else "against"
    if both := compared(why, strips):
        return f"{both[0]}, {against} {both[1].removeprefix('a ' if 'usual' in against else '')}"
    part = np.concatenate([stretch(why, each)[1] for each in strips])
    spread = math.sqrt(mean(np.square(part)))
    period = "" if math.isnan(strip.period) else f" of {_steps_and_time(why, strip)}"
    match strip.aspect:
        case "rhythm":
            return _rhythm(why, strip, math.sqrt(2) * spread)  # a sine's amplitude
        case "noise":
            return f"noise of size {roughly(spread, unit)}"
        case "trend":
            return _trend(rise(stretch(why, strip)[1]), unit)
        case "break":
            furthest = max(np.nan_to_num(part), key=abs)
            side = "above" if furthest > 0 else "below"
            usual = f"cycle{period}" if period else "movement"
            return f"a break, up to {number(abs(furthest), unit)} {side} its usual {usual}"
    given, usual = held(why, strips)
    if are_codes(why, strip):  # the draws of a Background have no one code between them
        return given if why.baseline == "background" else f"{given}, in place of {usual}"
    level = "a level of " if told_aspect(why, strip) == "level" else ""
    return f"{level}{given}, {against} {usual.removesuffix(f' {unit}')}"


def compared(why: Explanation, strips: Sequence[Strip]) -> tuple[str, str] | None:
    """The sample's own rhythm or trend and the baseline's, if that has one too."""
    strip, unit = strips[0], why.unit_of(strips[0].feature)
    if (both := sizes(why, strip)) is None:
        return None
    own, usual = both
    if strip.aspect == "trend":
        return _trend(own, unit), _trend(usual, "")
    timing = " with other timing" if rhythm_kind(why, strip) == "shifted" else ""
    return _rhythm(why, strip, own), f"{roughly(usual)}{timing}"


def _rhythm(why: Explanation, strip: Strip, size: float) -> str:
    noun = "rhythm" if why.forecast_feature is None else "season"
    return f"a {noun} of {_steps_and_time(why, strip)}, size {roughly(size, why.unit_of(strip.feature))}"


def _trend(change: float, unit: str) -> str:
    return f"a {'fall' if change < 0 else 'rise'} of {number(abs(change), unit)}"


def held(why: Explanation, strips: Sequence[Strip]) -> tuple[str, str]:
    """What the strips hold, and what takes its place: means, or ranges where those would hide a swing, or codes."""
    strip, unit = strips[0], why.unit_of(strips[0].feature)
    given, part = map(np.concatenate, zip(*(stretch(why, each) for each in strips), strict=True))
    other = given - part
    if strip.part is None:  # where a value is missing, the baseline is still known
        other = np.concatenate([why.baseline_series[strip.feature][each.start : each.stop] for each in strips])
    if are_codes(why, strip):
        return _codes(given), _codes(other)
    own, usual, scale = mean(given), mean(other), math.sqrt(mean(np.square(part)))
    means = number(own, unit, beside=usual, scale=scale), number(usual, unit, beside=own, scale=scale)
    if told_aspect(why, strip) == "level" or not is_swing(part):
        return means
    # The mean of a Background's draws swings far less than they do, so its range would mislead.
    return _range(given, unit), means[1] if why.baseline == "background" else _range(other, unit)


def _codes(values: NDArray[np.float64]) -> str:
    codes = list(dict.fromkeys("missing" if math.isnan(code) else f"{code:.15g}" for code in values.tolist()))
    return f"{'code' if len(codes) == 1 else 'codes'} {listed(codes, _MOST_CODES)}"


def _range(values: NDArray[np.float64], unit: str) -> str:
    known = values[np.isfinite(values)]
    return number_range(known.min(), known.max(), unit)


def period_in_seconds(why: Explanation, strip: Strip) -> float:
    """NaN without a period, or without times that have a unit."""
    return math.nan if math.isnan(strip.period) else strip.period * seconds_per_step(why.times_of(strip.feature))


def _steps_and_time(why: Explanation, strip: Strip) -> str:
    time = in_time(period_in_seconds(why, strip))
    return f"{roughly(strip.period)} steps" + (f" ({time})" if time else "")


def _span(why: Explanation, feature: int, start: int, stop: int) -> str:
    if stop - start == len(why.series[feature]):
        return "throughout" if stop > 1 else ""
    if (times := why.times_of(feature)) is not None:
        return " to ".join(stamps(times, sorted({start, stop - 1})))
    return f"step {start}" if stop - start == 1 else f"steps {start}-{stop - 1}"


def _rate(why: Explanation, strips: Sequence[Strip]) -> str:
    """Such as "every 24 hours". Nothing unless the strips are evenly spaced."""
    gaps = np.diff(sorted(strip.start + strip.length / 2 for strip in strips))
    gap = float(np.median(gaps))
    if np.abs(gaps - gap).max() > gap / 4:
        return ""
    time = in_time(gap * seconds_per_step(why.times_of(strips[0].feature)), hertz=False)
    return f"every {time or f'{roughly(gap)} steps'}"
