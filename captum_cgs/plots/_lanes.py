"""A lane for each feature: its series, its strips, and what they take out."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from captum_cgs._results import table
from captum_cgs._results.explanation import Explanation
from captum_cgs._results.formatting import number_range
from captum_cgs._results.reasons import Reason, mean, stretch, told_aspect
from captum_cgs.plots import _choices
from captum_cgs.plots._canvas import as_written, label_rows, legend_below, set_title, two_lines
from captum_cgs.plots._choices import AGAINST, FAINT, INK, RULE, SALIENT, SERIES, Series, Shade
from captum_cgs.plots._time_axis import TimeAxis

Style = dict[str, Any]

GIVEN: Style = {"color": SERIES, "linewidth": 1.2}
MASKED: Style = {"color": INK, "linewidth": 1, "linestyle": "--", "label": "without the strips"}
TAG: Style = {"size": 8, "weight": "bold", "va": "top", "bbox": {"color": "white", "alpha": 0.8, "pad": 0.5}}
_BASELINE: Style = {"color": FAINT, "linewidth": 0.9, "linestyle": ":", "label": "baseline"}
_TAKEN_OUT: Style = {"color": "#C4380B", "linewidth": 1.3, "label": "the rhythm, trend or level"}
_SHAPES = "rhythm", "trend", "level"  # drawn themselves; of the other aspects, what is left is drawn
_LETTER, _HAIRLINE = 0.016, 0.005  # widths, as shares of the axis


class Line(NamedTuple):
    places: Series
    values: Series
    style: Style


def draw_lanes(ax: Axes, axis: TimeAxis, why: Explanation, features: list[int], *, masked: bool = False) -> None:
    """Each feature under its strips, followed by its forecast. If `masked`, beside the whole of its masked self."""
    axis.apply(ax)
    keys = _draw_strips(ax, axis, why, features)
    styles: dict[str, Style] = {}
    for lane, feature in enumerate(features):
        lines = list(_lines(why, axis, feature, masked))
        if feature == why.forecast_feature:
            lines += _forecast(ax, why, history=lines[0].places)
        draw_lane(ax, lane, lines)
        styles |= {line.style["label"]: line.style for line in lines if line.style is not GIVEN}
        low, high = _choices.value_range(*(line.values for line in lines if line.style is GIVEN))
        note_beside(ax, lane, number_range(low, high, why.unit_of(feature)))

    label_rows(ax, [why.feature_names[feature] for feature in features], wrap=True)
    with_strips = {reason.strip.feature for reason in why.reasons}
    for feature, text in zip(features, ax.get_yticklabels(), strict=True):
        text.set(**{"color": INK, "fontweight": "bold"} if feature in with_strips else {"color": FAINT})
    ax.spines[["top", "right", "left"]].set_visible(False)
    keys += [Line2D([], [], **style) for style in styles.values()]
    for key in keys:
        key.set_label(why.question.legend.get(str(key.get_label()), key.get_label()))
    legend_below(ax, keys)


def draw_close_up(ax: Axes, axis: TimeAxis, why: Explanation, feature: int, steps: slice, caption: str) -> None:
    axis.apply(ax)
    lines = [Line(places[steps], values[steps], style) for places, values, style in _lines(why, axis, feature, False)]
    draw_shades(ax, axis, _lightened(_choices.shades(why, [feature])), height=1, linewidth=0.8)
    draw_lane(ax, 0, lines)
    ax.set(xlim=lines[0].places[[0, -1]], ylim=(0.5, -0.5), yticks=[], xlabel="")
    ax.spines[:].set_color(RULE)
    set_title(ax, caption, size=9)


def note_beside(ax: Axes, lane: int, text: str) -> None:
    beside = ax.get_yaxis_transform()
    as_written(ax.text(1.01, lane, two_lines(text), transform=beside, va="center", size=8, color=FAINT))


def draw_shades(ax: Axes, axis: TimeAxis, shades: list[Shade], height: float, linewidth: float) -> list[Artist]:
    """Return the legend's keys for them."""
    boxes = []
    for shade in shades:
        (left, right), top, bottom = axis.span(shade.strip), shade.lane - height / 2, shade.lane + height / 2
        boxes.append([(left, top), (right, top), (right, bottom), (left, bottom)])
    colours, faces = [shade.colour for shade in shades], [(shade.colour, shade.opacity) for shade in shades]
    lines = [":" if shade.strip.recurrence < 0.5 else "-" for shade in shades]
    style: Style = {"facecolors": faces, "edgecolors": colours, "linestyles": lines or "-", "linewidths": linewidth}
    ax.add_collection(PolyCollection(boxes, **style), autolim=False)
    sides = {SALIENT: "speaks for", AGAINST: "speaks against"}
    keys: list[Artist] = [Patch(fc=(c, 0.5), ec=c, label=side) for c, side in sides.items() if c in colours]
    if ":" in lines:
        keys.append(Patch(fill=False, edgecolor=FAINT, linestyle=":", label="seldom comes back"))
    return keys


def _draw_strips(ax: Axes, axis: TimeAxis, why: Explanation, features: list[int]) -> list[Artist]:
    """Their shades, and the numbers of those in the table. One that is too thin to see gets a pointer too."""
    width = axis.limits[1] - axis.limits[0]
    tags: dict[tuple[float, int], list[str]] = defaultdict(list)
    shown = [reason for reason in table.listed_reasons(why) if reason.strip.feature in features]
    for reason in sorted(shown, key=lambda reason: axis.span(reason.strip)):
        (left, right), lane = axis.span(reason.strip), features.index(reason.strip.feature)
        aspect = "" if told_aspect(why, reason.strip) == "values" else f" {reason.strip.aspect}"
        # A tag that names an aspect is long, so it takes in those that it would cover.
        covering = (at for at, texts in tags.items() if at[1] == lane and left - at[0] < _room(texts) * width)
        tags[next(covering, (left, lane))].append(table.tagged(why, reason, f"{reason.number}{aspect}"))
        if right - left < _HAIRLINE * width:
            ax.plot(left, lane + 0.42, marker="^", color=AGAINST if reason.is_against else SALIENT, clip_on=False)
    for (left, lane), texts in tags.items():
        ax.annotate(", ".join(texts), (left, lane - 0.47), (2, -2), textcoords="offset points", **TAG)
    return draw_shades(ax, axis, _lightened(_choices.shades(why, features)), height=0.94, linewidth=0.8)


def _room(texts: list[str]) -> float:
    """About how much of the axis a tag takes."""
    return _LETTER * len(", ".join(texts))


def _lightened(shades: list[Shade]) -> list[Shade]:
    """Aspects may overlap, and have lines of their own to show."""
    return [each if each.strip.aspect == "values" else each._replace(opacity=each.opacity / 2) for each in shades]


def _lines(why: Explanation, axis: TimeAxis, feature: int, masked: bool) -> Iterator[Line]:
    yield Line(*axis.line(feature, why.series[feature]), GIVEN)
    if masked:
        yield Line(*axis.line(feature, why.by_feature(why.masked_inputs)[feature]), MASKED)
        return
    if why.baseline == "background":
        yield Line(*axis.line(feature, why.baseline_series[feature]), _BASELINE)
    for reason in table.listed_reasons(why):
        if reason.strip.feature == feature:
            yield from (Line(*axis.line(feature, values), style) for values, style in _taken_out(why, reason))


def _taken_out(why: Explanation, reason: Reason) -> list[tuple[Series, Style]]:
    """Lines that lie inside the reason's strips, and are NaN elsewhere."""
    shape, left = np.full((2, len(why.series[reason.strip.feature])), np.nan)
    for strip in reason.strips:
        (given, part), steps = stretch(why, strip), slice(strip.start, strip.stop)
        shape[steps] = mean(given) + (0 if strip.aspect == "level" else part - mean(part))
        left[steps] = mean(given - part) if strip.aspect == "level" else given - part
    aspect, lines = reason.strip.aspect, []
    if aspect in _SHAPES:
        lines.append((shape, _TAKEN_OUT))
    if aspect in ("break", "noise") or (aspect in ("values", "level") and why.baseline != "background"):
        lines.append((left, MASKED))
    return lines


def draw_lane(ax: Axes, lane: int, lines: list[Line]) -> None:
    """The lines share a scale."""
    scale = _choices.value_range(*(line.values for line in lines))
    for line in lines:
        (places, values), style = _choices.thinned(line.places, line.values), line.style
        known = np.pad(np.isfinite(values), 1)
        between_gaps = np.flatnonzero(known[1:-1] & ~known[:-2] & ~known[2:]).tolist()  # no line would show these
        ax.plot(places, _choices.lane_heights(lane, values, scale), markevery=between_gaps, marker=".", **style)
    ax.axhline(lane - 0.5, color=RULE, linewidth=0.6, zorder=0)


def _forecast(ax: Axes, why: Explanation, history: Series) -> list[Line]:
    """Make room after the history, and return the lines that go there."""
    step = float(np.median(np.diff(history)))
    places = history[-1] + step * np.arange(1, why.prediction.numel() + 1)
    ax.set_xlim(right=max(places[-1] + step / 2, ax.get_xlim()[1]))
    ax.axvspan(places[0] - step / 2, places[-1] + step / 2, color="#F3F3F3", zorder=-1)
    ax.annotate("forecast", (places[0], -0.5), (2, -3), textcoords="offset points", va="top", size=8, color=FAINT)
    given, masked = (each.flatten().double().numpy() for each in (why.prediction, why.masked_prediction))
    return [Line(places, given, GIVEN), Line(places, masked, MASKED)]
