"""The series of one sample with its strips: a lane for each feature, or a heat map of many."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from captum_cgs._results import phrases, table, wording
from captum_cgs._results.explanation import Explanation, checked_explanation
from captum_cgs._results.recording import Recording
from captum_cgs._results.strip import Strip
from captum_cgs.plots import _choices
from captum_cgs.plots._canvas import (
    WIDTH,
    as_written,
    axes_or_new,
    label_rows,
    lanes_height,
    legend_below,
    set_heading,
    with_close_ups,
)
from captum_cgs.plots._choices import AGAINST, SALIENT, Series, short_label
from captum_cgs.plots._lanes import TAG, draw_close_up, draw_lanes, draw_shades
from captum_cgs.plots._recording import recording_picture
from captum_cgs.plots._time_axis import TimeAxis

_MOST_CLOSE_UPS = 6
_TRAIN = 20  # of so many like strips, one stands for all
_FINEST = 0.01  # of a series: a strip or a period that is shorter cannot be made out
_CLOSE_UP_SPAN, _FEWEST_STEPS = 6, 50  # a close-up spans so many strips or periods, and at least so many steps


def plot_strips(explanation: Explanation, ax: Axes | None = None, *, heat_map: bool | None = None) -> Figure | Axes:
    """The series, with the strips for the prediction in orange and those against it in blue, darker where stronger.

    Each feature has its own scale. The strongest come first, and of more than 8, those without strips are left out.
    On a new figure, strips that are too fine to make out in a long series are shown close up below it.

    Args:
        heat_map: Draw all the features on one colour scale instead. By default, if there are at least 32 whose
            names differ only in their numbers, as a spectrogram's do.
    """
    why = checked_explanation("explanation", explanation)
    if heat_map and len(why.layout.parts) > 1:
        raise ValueError("heat_map is True, but the inputs are a tuple; a heat map shows one tensor. Leave it out.")
    return strips_picture(why, [" ".join(wording.headline(why)), *wording.doubts(why)], ax, heat_map)


def strips_picture(why: Explanation, title: list[str], ax: Axes | None, heat_map: bool | None) -> Figure | Axes:
    if isinstance(why.question, Recording) and not heat_map:
        return recording_picture(why, why.question, title, ax)
    if heat_map is None:
        is_one_kind = len(why.layout.parts) == 1 and len(set(why.units)) <= 1
        heat_map = is_one_kind and why.layout.parts[0].steps > 1 and _choices.are_bands(why.feature_names)
    if heat_map:
        ax, drawn = axes_or_new(ax, WIDTH, 5)
        _draw_heat_map(ax, why)
        set_heading(drawn, *title)
        return drawn
    features, axis, close_ups = _choices.shown_features(why), TimeAxis(why), _close_ups(why)
    whole, panels, drawn = with_close_ups(ax, lanes_height(len(features)), len(close_ups))
    for panel, (caption, feature, steps) in zip(panels, close_ups, strict=False):
        draw_close_up(panel, axis, why, feature, steps, caption)
    draw_lanes(whole, axis, why, features)
    set_heading(drawn, *title, _choices.folded_note(why, features))
    return drawn


def _close_ups(why: Explanation) -> list[tuple[str, int, slice]]:
    """A caption, a feature and its steps for each. Every reason has its turn before any has a second."""
    turns = [
        (turn, reason.number, strip)
        for reason in why.reasons
        for turn, strip in enumerate(reason.strips[: 1 if len(reason.strips) >= _TRAIN else None])
    ]
    close_ups = []
    for _, number, strip in sorted(turns, key=lambda each: each[:2])[:_MOST_CLOSE_UPS]:
        detail = strip.period if strip.aspect == "rhythm" and strip.period > 0 else strip.length
        span = max(_CLOSE_UP_SPAN * detail, _FEWEST_STEPS)
        if span < _CLOSE_UP_SPAN * _FINEST * len(why.series[strip.feature]):
            middle = (strip.start + strip.stop) / 2
            caption = f"{number}. Close up: {short_label(strip.name)}, {phrases.when(why, [strip])}"
            steps = slice(max(round(middle - span / 2), 0), round(middle + span / 2))
            close_ups.append((caption, strip.feature, steps))
    return close_ups


def _draw_heat_map(ax: Axes, why: Explanation) -> None:
    axis, grid = TimeAxis(why), np.ma.masked_invalid(why.series)
    places, _ = axis.line(0, why.series[0])
    middles = (places[1:] + places[:-1]) / 2 if grid.shape[1] > 1 else np.empty(0)
    edges = np.array([axis.limits[0], *middles, axis.limits[1]])
    low, high = np.percentile(grid.compressed(), [1, 99.9]) if grid.count() else (0, 1)
    image = ax.pcolorfast(edges, np.arange(len(grid) + 1) - 0.5, grid, cmap="Greys", vmin=low, vmax=high, alpha=0.6)
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.02, 1)))
    bar.set_label(why.unit_of(0), fontsize=9)
    as_written(bar.ax.yaxis.label)
    bar.ax.tick_params(labelsize=8)
    for strips, colour in ((why.against, AGAINST), (why.strips, SALIENT)):
        ax.add_collection(LineCollection(_outline(strips, grid.shape, edges), colors=colour, linewidths=2))
    shades = [shade._replace(opacity=shade.opacity / 2) for shade in _choices.shades(why, range(len(grid)))]
    keys = draw_shades(ax, axis, shades, height=1, linewidth=0.3)
    if why.reasons:
        reason = max(why.reasons, key=lambda reason: reason.strength)
        text = table.tagged(why, reason, f"strongest: {short_label(reason.strip.name)}")
        corner = axis.span(reason.strip)[1], reason.strip.feature - 0.5
        as_written(ax.annotate(text, corner, (5, 9), textcoords="offset points", **TAG))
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
