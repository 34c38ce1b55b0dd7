"""The series of one sample with its strips: a lane for each feature, or a heat map of many."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from captum_cgs._contents import table, wording
from captum_cgs._contents.explanation import ExplanationData, Strip, checked_explanation
from captum_cgs._contents.formatting import number
from captum_cgs.plots._canvas import PLAIN, axes_or_new, label_rows, legend_below, set_title
from captum_cgs.plots._choices import (
    AGAINST,
    FAINT,
    INK,
    RULE,
    SALIENT,
    SERIES,
    Range,
    Series,
    are_bands,
    folded_note,
    lane_heights,
    shades,
    short_label,
    shown_features,
    value_range,
)
from captum_cgs.plots._time_axis import TimeAxis

WIDTH = 8.5
GIVEN: dict[str, Any] = {"color": SERIES, "linewidth": 1.2}
MASKED: dict[str, Any] = {"color": INK, "linewidth": 1, "linestyle": "--"}
_BASELINE: dict[str, Any] = {"color": FAINT, "linewidth": 0.9, "linestyle": ":"}
_NUMBER: dict[str, Any] = {"size": 8, "weight": "bold", "bbox": {"color": "white", "alpha": 0.8, "pad": 0.5}}
_NUMBERED_STRIPS = 6


def plot_strips(explanation: ExplanationData, ax: Axes | None = None, *, heat_map: bool | None = None) -> Figure | Axes:
    """The series, with the strips for the prediction in orange and those against it in blue, darker where stronger.

    Each feature has its own scale. The strongest come first, and of more than 8, those without strips are left out.

    Args:
        heat_map: Draw all the features on one colour scale instead. By default, if there are at least 32 whose
            names differ only in their numbers, as a spectrogram's do.
    """
    why = checked_explanation("explanation", explanation)
    if heat_map and len(why.layout.parts) > 1:
        raise ValueError("heat_map is True, but the inputs are a tuple; a heat map shows one tensor. Leave it out.")
    return strips_picture(why, wording.headline(why), ax, heat_map)


def strips_picture(why: ExplanationData, title: list[str], ax: Axes | None, heat_map: bool | None) -> Figure | Axes:
    if heat_map is None:
        is_one_kind = len(why.layout.parts) == 1 and len(set(why.units)) <= 1
        heat_map = is_one_kind and why.layout.parts[0].steps > 1 and are_bands(why.feature_names)
    if heat_map:
        ax, drawn = axes_or_new(ax, WIDTH, 5)
        _draw_heat_map(ax, why)
    else:
        features = shown_features(why)
        ax, drawn = axes_or_new(ax, WIDTH, height_for(len(features)))
        draw_lanes(ax, why, features)
        title = [*title, folded_note(why, features)]
    set_title(ax, *title)
    return drawn


def height_for(lanes: int) -> float:
    return 1.5 + lanes * float(np.clip(3.6 / lanes, 0.36, 1.2))


def draw_lanes(ax: Axes, why: ExplanationData, features: list[int], *, masked: bool = False) -> None:
    """Each feature under its strips, beside its baseline or its `masked` values, and followed by its forecast."""
    axis = TimeAxis.of(why)
    axis.apply(ax)
    keys = _shade(ax, why, axis, {feature: lane for lane, feature in enumerate(features)}, outlined=False)
    others = why.by_feature(why.masked_inputs) if masked else why.baseline_series
    shows_others = masked or why.baseline in ("background", "median")
    if shows_others:
        keys.append(
            Line2D([], [], **MASKED, label="masked") if masked else Line2D([], [], **_BASELINE, label="baseline")
        )
    for lane, feature in enumerate(features):
        given, places = why.series[feature], axis.places[why.layout.part_of_feature[feature]]
        lines = [(places, given, GIVEN)] + [(places, others[feature], MASKED if masked else _BASELINE)] * shows_others
        if len(places) == 1:
            lines = [(np.array(axis.limits), values.repeat(2), style) for _, values, style in lines]
        if feature == why.forecast_feature:
            lines += _forecast(ax, why, places)
            keys += [] if masked else [Line2D([], [], **MASKED, label="forecast with the strips masked")]
        scale = value_range(*(values for _, values, _ in lines))
        own = value_range(*(values for _, values, style in lines if style is GIVEN))
        for x, values, style in lines:
            ax.plot(x, lane_heights(lane, values, scale), markevery=_alone(values), marker=".", **style)
        note = {"transform": ax.get_yaxis_transform(), "va": "center", "fontsize": 8, "color": FAINT, **PLAIN}
        ax.text(1.01, lane, _two_lines(_range_label(own, why.unit_of(feature))), **note)
        ax.axhline(lane - 0.5, color=RULE, linewidth=0.6, zorder=0)
    label_rows(ax, [why.feature_names[feature] for feature in features], _two_lines)
    salient = {strip.feature for strip in why.strips + why.against}
    for feature, label in zip(features, ax.get_yticklabels(), strict=True):
        label.set(color=INK if feature in salient else FAINT, fontweight="bold" if feature in salient else "normal")
    ax.spines[["top", "right", "left"]].set_visible(False)
    legend_below(ax, keys)


def _forecast(ax: Axes, why: ExplanationData, history: Series) -> list[tuple[Series, Series, dict[str, Any]]]:
    """Make room after the history, and return the lines that go there."""
    step = float(np.median(np.diff(history))) if len(history) > 1 else 1.0
    places = history[-1] + step * np.arange(1, why.prediction.numel() + 1)
    ax.set_xlim(right=max(places[-1] + step / 2, ax.get_xlim()[1]))
    ax.axvspan(places[0] - step / 2, places[-1] + step / 2, color="#F3F3F3", zorder=-1)
    ax.annotate("forecast", (places[0], -0.5), (2, -3), textcoords="offset points", va="top", size=8, color=FAINT)
    given, masked = (each.flatten().double().numpy() for each in (why.prediction, why.masked_prediction))
    return [(places, given, GIVEN), (places, masked, MASKED)]


def _alone(values: Series) -> list[int]:
    """The values between missing ones, which no line would show."""
    known = np.pad(np.isfinite(values), 1)
    return np.flatnonzero(known[1:-1] & ~known[:-2] & ~known[2:]).tolist()


def _two_lines(label: str) -> str:
    return textwrap.fill(label, 20, max_lines=2, placeholder="…")


def _range_label(ends: Range, unit: str) -> str:
    low, high = ends
    return f"{number(low, beside=high)} to {number(high, unit, beside=low)}" if low < high else number(low, unit)


def _draw_heat_map(ax: Axes, why: ExplanationData) -> None:
    axis, grid = TimeAxis.of(why), np.ma.masked_invalid(why.series)
    low, high = np.percentile(grid.compressed(), [1, 99.9]) if grid.count() else (0, 1)
    image = ax.pcolorfast(
        axis.edges(0), np.arange(len(grid) + 1) - 0.5, grid, cmap="Greys", vmin=low, vmax=high, alpha=0.6
    )
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.02, 1)))
    bar.set_label(why.unit_of(0), fontsize=9, **PLAIN)
    bar.ax.tick_params(labelsize=8)
    for strips, colour in ((why.against, AGAINST), (why.strips, SALIENT)):
        ax.add_collection(LineCollection(_outline(strips, grid.shape, axis.edges(0)), colors=colour, linewidths=2))
    keys = _shade(ax, why, axis, {feature: feature for feature in range(len(grid))}, outlined=True)
    label_rows(ax, why.feature_names, every=-(-len(grid) // 12))
    ax.invert_yaxis()  # low bands at the bottom
    axis.apply(ax)
    legend_below(ax, keys)


def _outline(strips: Sequence[Strip], shape: tuple[int, ...], edges: Series) -> list[list[tuple[float, float]]]:
    """The borders between the strips' cells and the others, so that neighbouring strips make one shape."""
    inside = np.zeros(shape, bool)
    for strip in strips:
        inside[strip.feature, strip.start : strip.stop] = True
    level, upright = (np.argwhere(np.diff(inside, axis=axis, prepend=False, append=False)) for axis in (0, 1))
    lines = [[(edges[step], row - 0.5), (edges[step + 1], row - 0.5)] for row, step in level]
    return lines + [[(edges[step], row - 0.5), (edges[step], row + 0.5)] for row, step in upright]


def _shade(ax: Axes, why: ExplanationData, axis: TimeAxis, lanes: dict[int, int], *, outlined: bool) -> list[Any]:
    """Draw the strips of the features in `lanes`, and return the legend's keys for them."""
    shown = [shade for shade in shades(why) if shade.strip.feature in lanes]
    strongest = sorted(shown, key=lambda shade: -shade.opacity)[: 1 if outlined else _NUMBERED_STRIPS]
    boxes, half = [], 0.5 if outlined else 0.47
    for shade in shown:
        strip, lane = shade.strip, lanes[shade.strip.feature]
        left, right = axis.span(why.layout.part_of_feature[strip.feature], strip.start, strip.stop)
        boxes.append([(left, lane - half), (right, lane - half), (right, lane + half), (left, lane + half)])
        if shade in strongest:
            text = f"strongest: {short_label(strip.name)}" if outlined else str(shade.number)
            text += f" ({table.comes_back(why, strip)})" * bool(why.repeats)
            corner, offset = (boxes[-1][1], (5, 9)) if outlined else (boxes[-1][0], (2, -2))
            ax.annotate(text, corner, offset, textcoords="offset points", va="top", **_NUMBER, **PLAIN)
    faces = [to_rgba(shade.colour, shade.opacity / (2 if outlined else 1)) for shade in shown]
    lines = [":" if shade.strip.recurrence < 0.5 else "-" for shade in shown]
    colours = [shade.colour for shade in shown]
    style: dict[str, Any] = {
        "facecolors": faces,
        "edgecolors": colours,
        "linestyles": lines or "-",
    }
    ax.add_collection(PolyCollection(boxes, **style, linewidths=0.3 if outlined else 0.8), autolim=False)
    sides = {SALIENT: "speaks for", AGAINST: "speaks against"}
    keys = [Patch(facecolor=(c, 0.5), edgecolor=c, label=side) for c, side in sides.items() if c in colours]
    return keys + [Patch(fill=False, edgecolor=FAINT, linestyle=":", label="seldom comes back")] * (":" in lines)
