"""A long recording: its windows' scores and its signals as a whole, and each event close up."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from captum_cgs._results import outcome, phrases
from captum_cgs._results.explanation import Explanation
from captum_cgs._results.formatting import number_range, percent
from captum_cgs._results.reasons import Reason
from captum_cgs._results.recording import Recording, excerpt
from captum_cgs.plots import _choices
from captum_cgs.plots._canvas import (
    WIDTH,
    Picture,
    as_written,
    axes_or_new,
    label_rows,
    set_heading,
    set_title,
    two_lines,
)
from captum_cgs.plots._choices import FAINT, RULE, SALIENT, SERIES, Series, short_label
from captum_cgs.plots._lanes import TAG, draw_close_up
from captum_cgs.plots._time_axis import TimeAxis

_MOST_CLOSE_UPS, _FEWEST_CLOSE_UPS = 12, 6  # second reasons get one only up to the latter
_LANE, _CLOSE_UP = 0.6, 1.4  # inches


def recording_picture(why: Explanation, recording: Recording, title: list[str], ax: Axes | None) -> Figure | Axes:
    """On the caller's axes there is room only for the whole."""
    features, reasons = _choices.shown_features(why), _close_ups(why, recording)
    height, note = _LANE * (len(features) + 1), _choices.folded_note(why, features)
    drawn: Figure | Axes
    if ax is None and reasons:
        drawn = Picture(figsize=(WIDTH, 1 + height + _CLOSE_UP * len(reasons)), layout="constrained")
        whole, *panels = drawn.subplots(1 + len(reasons), height_ratios=[height, *[_CLOSE_UP - 0.6] * len(reasons)])
        for panel, reason in zip(panels, reasons, strict=True):
            _draw_event(panel, why, recording, reason)
        if len(reasons) < len(recording.events):
            note = f"Close up: the {len(reasons)} highest events. {note}"
    else:
        whole, drawn = axes_or_new(ax, WIDTH, height + 1.5)
    _draw_whole(whole, why, recording, features, reasons)
    set_heading(drawn, *title, note)
    return drawn


def _close_ups(why: Explanation, recording: Recording) -> list[Reason]:
    """In order of time. Every event has its turn before any has a second feature."""
    by_event = [recording.reasons(why, event) for event in recording.highest(_MOST_CLOSE_UPS)]
    others = ([each for each in own if each.strip.feature != own[0].strip.feature] for own in by_event)
    seconds = [reason for own in others for reason in own[:1]][: max(_FEWEST_CLOSE_UPS - len(by_event), 0)]
    return sorted([own[0] for own in by_event] + seconds, key=lambda reason: reason.strip.start)


def _draw_event(ax: Axes, why: Explanation, recording: Recording, reason: Reason) -> None:
    event, margin = recording.events[recording.group(reason.strip)], recording.window // 2 + 1
    near = excerpt(why, max(event.start - margin, 0), min(event.stop + margin, why.layout.parts[0].steps))
    draw_close_up(ax, TimeAxis(near), near, reason.strip.feature, slice(None))
    caption = (
        f"{short_label(reason.strip.name)}, {phrases.when(why, reason.strips)}: {recording.what(why, reason.strips)}"
    )
    set_title(ax, f"{reason.number}. {caption}", size=9)


def _draw_whole(ax: Axes, why: Explanation, recording: Recording, features: list[int], tagged: list[Reason]) -> None:
    axis, scores = TimeAxis(why), recording.scores
    axis.apply(ax)
    places, _ = axis.line(0, why.series[0])
    starts = np.minimum(np.arange(len(scores)) * recording.stride, len(places) - recording.window)
    if is_class := outcome.is_one_class(why):
        scores = (1 + np.tanh(scores / 2)) / 2
    low, high = _draw_lane(ax, 0, places[starts + recording.window // 2], scores, recording.above)
    ranges = [f"{percent(low)} to {percent(high)}" if is_class else number_range(low, high, outcome.unit(why))]
    for lane, feature in enumerate(features, 1):
        ranges.append(number_range(*_draw_lane(ax, lane, places, why.series[feature]), why.unit_of(feature)))
        spans = [axis.span(strip) for strip in why.strips if strip.feature == feature]
        bars = [(left, right - left) for left, right in spans]
        ax.broken_barh(
            bars, (lane - 0.45, 0.9), color=SALIENT, alpha=0.6, linewidth=4, zorder=3
        )  # the edge shows a hairline
    for lane, text in enumerate(ranges):
        as_written(
            ax.text(1.01, lane, two_lines(text), transform=ax.get_yaxis_transform(), va="center", size=8, color=FAINT)
        )
    for reason in tagged:
        if reason.strip.feature in features:
            corner = axis.span(reason.strip)[1], features.index(reason.strip.feature) + 0.55
            ax.annotate(str(reason.number), corner, (4, 0), textcoords="offset points", **TAG)
    label_rows(ax, [outcome.subject(why), *(why.feature_names[feature] for feature in features)], wrap=True)
    ax.spines[["top", "right", "left"]].set_visible(False)


def _draw_lane(ax: Axes, lane: int, places: Series, values: Series, bound: float = math.nan) -> tuple[float, float]:
    """With a dashed line at the bound. Return the range of the values."""
    places, values = _choices.thinned(places, values)
    level = np.array([bound])
    scale = _choices.value_range(values, level)
    ax.plot(places, _choices.lane_heights(lane, values, scale), color=SERIES, linewidth=0.8)
    ax.plot(ax.get_xlim(), _choices.lane_heights(lane, level, scale).repeat(2), color=FAINT, linewidth=0.8, ls="--")
    ax.axhline(lane + 0.5, color=RULE, linewidth=0.6, zorder=0)
    return _choices.value_range(values)
