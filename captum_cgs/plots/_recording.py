"""A long recording: its windows' scores and its signals as a whole, and each event close up."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from captum_cgs._results import outcome, phrases
from captum_cgs._results.explanation import Explanation
from captum_cgs._results.formatting import number_range, percent
from captum_cgs._results.reasons import Reason
from captum_cgs._results.recording import Recording, excerpt
from captum_cgs.plots import _choices
from captum_cgs.plots._canvas import label_rows, set_heading, with_close_ups
from captum_cgs.plots._choices import FAINT, SALIENT, short_label
from captum_cgs.plots._lanes import GIVEN, TAG, Line, draw_close_up, draw_lane, note_beside
from captum_cgs.plots._time_axis import TimeAxis

_MOST_CLOSE_UPS, _FEWEST_CLOSE_UPS = 12, 6  # second reasons get one only up to the latter
_LANE_HEIGHT = 0.6  # inches
_SERIES, _BOUND = GIVEN | {"linewidth": 0.8}, {"color": FAINT, "linewidth": 0.8, "linestyle": "--"}


def recording_picture(why: Explanation, recording: Recording, title: list[str], ax: Axes | None) -> Figure | Axes:
    features, reasons = _choices.shown_features(why), _close_ups(why, recording)
    whole, panels, drawn = with_close_ups(ax, 1.5 + _LANE_HEIGHT * (len(features) + 1), len(reasons))
    for panel, reason in zip(panels, reasons, strict=False):
        _draw_event(panel, why, recording, reason)
    _draw_whole(whole, why, recording, features, reasons)
    note = f"Close up: the {len(panels)} highest events. " if 0 < len(panels) < len(recording.events) else ""
    set_heading(drawn, *title, note + _choices.folded_note(why, features))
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
    name, when = short_label(reason.strip.name), phrases.when(why, reason.strips)
    caption = f"{reason.number}. {name}, {when}: {phrases.what(why, reason.strips)}"
    draw_close_up(ax, TimeAxis(near), near, reason.strip.feature, slice(None), caption)


def _draw_whole(ax: Axes, why: Explanation, recording: Recording, features: list[int], tagged: list[Reason]) -> None:
    axis = TimeAxis(why)
    axis.apply(ax)
    _draw_scores(ax, axis, why, recording)
    for lane, feature in enumerate(features, 1):
        draw_lane(ax, lane, [Line(*axis.line(feature, why.series[feature]), _SERIES)])
        note_beside(ax, lane, number_range(*_choices.value_range(why.series[feature]), why.unit_of(feature)))
        spans = [axis.span(strip) for strip in why.strips if strip.feature == feature]
        bars = [(left, right - left) for left, right in spans]  # their wide edges show even a hairline
        ax.broken_barh(bars, (lane - 0.45, 0.9), color=SALIENT, alpha=0.6, linewidth=4, zorder=3)
    for reason in tagged:
        if reason.strip.feature in features:
            corner = axis.span(reason.strip)[1], features.index(reason.strip.feature) + 0.55
            ax.annotate(str(reason.number), corner, (4, 0), textcoords="offset points", **TAG)
    label_rows(ax, [outcome.subject(why), *(why.feature_names[feature] for feature in features)], wrap=True)
    ax.spines[["top", "right", "left"]].set_visible(False)


def _draw_scores(ax: Axes, axis: TimeAxis, why: Explanation, recording: Recording) -> None:
    """In the first lane, each at the middle of its window, with the bound."""
    places, _ = axis.line(0, why.series[0])
    starts = np.minimum(np.arange(len(recording.scores)) * recording.stride, len(places) - recording.window)
    is_class = outcome.is_one_class(why)
    scores = (1 + np.tanh(recording.scores / 2)) / 2 if is_class else recording.scores
    bound = Line(np.array(axis.limits), np.full(2, recording.above), _BOUND)
    draw_lane(ax, 0, [Line(places[starts + recording.window // 2], scores, _SERIES), bound])
    low, high = _choices.value_range(scores)
    note_beside(ax, 0, f"{percent(low)} to {percent(high)}" if is_class else number_range(low, high, outcome.unit(why)))
