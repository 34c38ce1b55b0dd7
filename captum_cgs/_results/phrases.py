"""Strips in words: when they were, and what about them mattered."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from captum_cgs._results.formatting import in_time, number, number_range, roughly, seconds_per_step, stamps
from captum_cgs._results.reasons import Reason, has_usual_baseline, mean, rise, stretch, told_aspect

if TYPE_CHECKING:
    from captum_cgs._results.explanation import Explanation
    from captum_cgs._results.strip import Strip

_GISTS = {
    "values": "the values of {name}",
    "high": "high {name}",
    "low": "low {name}",
    "swing": "a swing in {name}",
    "missing": "gaps in {name}",
    "level": "the level of {name}",
    "high level": "a high level of {name}",
    "low level": "a low level of {name}",
    "trend": "trends in {name}",
    "rise": "a rising trend in {name}",
    "fall": "a falling trend in {name}",
    "rhythm": "a rhythm{period} in {name}",
    "season": "a season{period} in {name}",
    "noise": "noise in {name}",
    "break": "a break in the cycle of {name}",
}


def gist(kind: str, name: str, period: float, seconds: float, is_forecast: bool) -> str:
    """Such as "high lactate" or "a rhythm of 1.1 Hz in gyroscope z". The period is in steps, and in seconds."""
    length = "" if math.isnan(period) else f" of {in_time(seconds) or f'{roughly(period)} steps'}"
    return _GISTS["season" if is_forecast and kind == "rhythm" else kind].format(name=name, period=length)


def reason(why: Explanation, reason: Reason, *, timed: bool = True) -> str:
    """Its gist, and if `timed`, its time unless it lasts for most of the series."""
    strip = reason.strip
    if reason.kind == "values" and len(why.series[strip.feature]) == 1:
        return strip.name
    text = gist(reason.kind, strip.name, strip.period, period_in_seconds(why, strip), why.forecast_feature is not None)
    if not timed or sum(each.length for each in reason.strips) > len(why.series[strip.feature]) / 2:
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
    given, part = map(np.concatenate, zip(*(stretch(why, each) for each in strips), strict=True))
    spread = math.sqrt(mean(np.square(part)))
    period = "" if math.isnan(strip.period) else f" of {_steps_and_time(why, strip)}"
    match strip.aspect:
        case "rhythm":
            noun = "rhythm" if why.forecast_feature is None else "season"
            return f"a {noun}{period}, size {roughly(math.sqrt(2) * spread, unit)}"  # a sine's amplitude
        case "noise":
            return f"noise of size {roughly(spread, unit)}"
        case "trend":
            change = rise(stretch(why, strip)[1])
            return f"a {'rise' if change > 0 else 'fall'} of {number(abs(change), unit)}"
        case "break":
            furthest = max(np.nan_to_num(part), key=abs)
            side = "above" if furthest > 0 else "below"
            return f"a break, up to {number(abs(furthest), unit)} {side} its usual cycle{period}"
    baseline = np.concatenate([why.baseline_series[strip.feature][each.start : each.stop] for each in strips])
    own, usual = mean(given), mean(baseline if strip.part is None else given - part)
    held, known = number(own, unit, beside=usual, scale=spread), given[np.isfinite(given)]
    if told_aspect(why, strip) == "level":
        held = f"a level of {held}"
    elif abs(mean(part)) < mean(np.abs(part)) / 2:  # a mean would hide a swing to both sides
        held = number_range(known.min(), known.max(), unit)
    against = "against a usual" if has_usual_baseline(why, strip) else "against"
    return f"{held}, {against} {number(usual, beside=own, scale=spread)}"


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
