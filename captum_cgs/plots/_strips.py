"""The series of one sample with its strips: a lane for each feature, or a heat map of many."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from captum_cgs._results import table, wording
from captum_cgs._results.explanation import Explanation, checked_explanation
from captum_cgs._results.formatting import number_range
from captum_cgs._results.strip import Strip
from captum_cgs.plots import _choices
from captum_cgs.plots._canvas import PLAIN, WIDTH, axes_or_new, label_rows, lanes_height, legend_below, set_title
from captum_cgs.plots._choices import AGAINST, FAINT, INK, RULE, SALIENT, SERIES, Series, Shade
from captum_cgs.plots._time_axis import TimeAxis

Style = dict[str, Any]

GIVEN: Style = {"color": SERIES, "linewidth": 1.2}
MASKED: Style = {"color": INK, "linewidth": 1, "linestyle": "--"}
_BASELINE: Style = {"color": FAINT, "linewidth": 0.9, "linestyle": ":"}
_TAG: Style = {"size": 8, "weight": "bold", "bbox": {"color": "white", "alpha": 0.8, "pad": 0.5}, **PLAIN}
_NUMBERED_STRIPS = 6


def plot_strips(explanation: Explanation, ax: Axes | None = None, *, heat_map: bool | None = None) -> Figure | Axes:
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


def strips_picture(why: Explanation, title: list[str], ax: Axes | None, heat_map: bool | None) -> Figure | Axes:
    if heat_map is None:
        is_one_kind = len(why.layout.parts) == 1 and len(set(why.units)) <= 1
        heat_map = is_one_kind and why.layout.parts[0].steps > 1 and _choices.are_bands(why.feature_names)
    if heat_map:
        ax, drawn = axes_or_new(ax, WIDTH, 5)
        _draw_heat_map(ax, why)
        set_title(ax, *title)
    else:
        features = _choices.shown_features(why)
        ax, drawn = axes_or_new(ax, WIDTH, lanes_height(len(features)))
        draw_lanes(ax, why, features)
        set_title(ax, *title, _choices.folded_note(why, features))
    return drawn


def draw_lanes(ax: Axes, why: Explanation, features: list[int], *, masked: bool = False) -> None:
    """Each feature under its strips, beside its baseline or its `masked` values, and followed by its forecast."""
    axis = TimeAxis(why)
    axis.apply(ax)
    shades = _choices.shades(why, features)
    keys = _draw_shades(ax, axis, shades, height=0.94, linewidth=0.8)
    for shade in sorted(shades, key=lambda shade: -shade.opacity)[:_NUMBERED_STRIPS]:
        corner, text = (axis.span(shade.strip)[0], shade.lane - 0.47), table.tagged(why, shade.strip, shade.number)
        ax.annotate(text, corner, (2, -2), textcoords="offset points", va="top", **_TAG)

    layers = [(why.series, GIVEN)]
    if masked:
        layers.append((why.by_feature(why.masked_inputs), MASKED))
        keys.append(Line2D([], [], **MASKED, label="masked"))
    elif why.baseline in ("background", "median"):
        layers.append((why.baseline_series, _BASELINE))
        keys.append(Line2D([], [], **_BASELINE, label="baseline"))
    if why.forecast_feature in features and not masked:
        keys.append(Line2D([], [], **MASKED, label="forecast with the strips masked"))
    for lane, feature in enumerate(features):
        lines = [(*axis.line(feature, series[feature]), style) for series, style in layers]
        if feature == why.forecast_feature:
            lines += _forecast(ax, why, history=lines[0][0])
        _draw_lane(ax, lane, lines, why.unit_of(feature))

    label_rows(ax, [why.feature_names[feature] for feature in features], _two_lines)
    salient = {shade.lane for shade in shades}
    for lane, label in enumerate(ax.get_yticklabels()):
        label.set(color=INK if lane in salient else FAINT, fontweight="bold" if lane in salient else "normal")
    ax.spines[["top", "right", "left"]].set_visible(False)
    legend_below(ax, keys)


def _draw_lane(ax: Axes, lane: int, lines: list[tuple[Series, Series, Style]], unit: str) -> None:
    """The lines share a scale. The label gives the range of those as given."""
    scale = _choices.value_range(*(values for _, values, _ in lines))
    for places, values, style in lines:
        known = np.pad(np.isfinite(values), 1)
        between_gaps = np.flatnonzero(known[1:-1] & ~known[:-2] & ~known[2:]).tolist()  # no line would show these
        ax.plot(places, _choices.lane_heights(lane, values, scale), markevery=between_gaps, marker=".", **style)
    low, high = _choices.value_range(*(values for _, values, style in lines if style is GIVEN))
    label = _two_lines(number_range(low, high, unit))
    ax.text(1.01, lane, label, transform=ax.get_yaxis_transform(), va="center", fontsize=8, color=FAINT, **PLAIN)
    ax.axhline(lane - 0.5, color=RULE, linewidth=0.6, zorder=0)


def _forecast(ax: Axes, why: Explanation, history: Series) -> list[tuple[Series, Series, Style]]:
    """Make room after the history, and return the lines that go there."""
    step = float(np.median(np.diff(history)))
    places = history[-1] + step * np.arange(1, why.prediction.numel() + 1)
    ax.set_xlim(right=max(places[-1] + step / 2, ax.get_xlim()[1]))
    ax.axvspan(places[0] - step / 2, places[-1] + step / 2, color="#F3F3F3", zorder=-1)
    ax.annotate("forecast", (places[0], -0.5), (2, -3), textcoords="offset points", va="top", size=8, color=FAINT)
    given, masked = (each.flatten().double().numpy() for each in (why.prediction, why.masked_prediction))
    return [(places, given, GIVEN), (places, masked, MASKED)]


def _two_lines(label: str) -> str:
    return textwrap.fill(label, 20, max_lines=2, placeholder="…")


def _draw_heat_map(ax: Axes, why: Explanation) -> None:
    axis, grid = TimeAxis(why), np.ma.masked_invalid(why.series)
    places, _ = axis.line(0, why.series[0])
    middles = (places[1:] + places[:-1]) / 2 if grid.shape[1] > 1 else np.empty(0)
    edges = np.array([axis.limits[0], *middles, axis.limits[1]])
    low, high = np.percentile(grid.compressed(), [1, 99.9]) if grid.count() else (0, 1)
    image = ax.pcolorfast(edges, np.arange(len(grid) + 1) - 0.5, grid, cmap="Greys", vmin=low, vmax=high, alpha=0.6)
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.02, 1)))
    bar.set_label(why.unit_of(0), fontsize=9, **PLAIN)
    bar.ax.tick_params(labelsize=8)
    for strips, colour in ((why.against, AGAINST), (why.strips, SALIENT)):
        ax.add_collection(LineCollection(_outline(strips, grid.shape, edges), colors=colour, linewidths=2))
    shades = [shade._replace(opacity=shade.opacity / 2) for shade in _choices.shades(why, range(len(grid)))]
    keys = _draw_shades(ax, axis, shades, height=1, linewidth=0.3)
    if shades:
        strip = max(shades, key=lambda shade: shade.opacity).strip
        text = table.tagged(why, strip, f"strongest: {_choices.short_label(strip.name)}")
        corner = axis.span(strip)[1], strip.feature - 0.5
        ax.annotate(text, corner, (5, 9), textcoords="offset points", va="top", **_TAG)
    label_rows(ax, why.feature_names, every=math.ceil(len(grid) / 12))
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


def _draw_shades(ax: Axes, axis: TimeAxis, shades: list[Shade], height: float, linewidth: float) -> list[Any]:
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
    keys = [Patch(facecolor=(c, 0.5), edgecolor=c, label=side) for c, side in sides.items() if c in colours]
    if ":" in lines:
        keys.append(Patch(fill=False, edgecolor=FAINT, linestyle=":", label="seldom comes back"))
    return keys
