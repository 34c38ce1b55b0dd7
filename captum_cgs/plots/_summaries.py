"""A picture for each part of a `Summary`."""

from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from captum_cgs._results.summary import FeatureRank, Summary
from captum_cgs.plots._canvas import (
    AnyFigure,
    axes_or_new,
    figure_or_new,
    label_rows,
    name_axes,
    set_title,
    whole_ticks,
)
from captum_cgs.plots._choices import FAINT, INK, MAX_LANES, RULE, SALIENT, SERIES, Series, are_bands, short_label

_MAX_PANELS, _COLUMNS = 23, 4
_FEWEST_ROWS, _MAX_ROWS, _MAX_BARS = 7, 40, 60


def plot_frequency(summary: Summary, figure: AnyFigure | None = None, *, by_class: bool = True) -> AnyFigure:
    """How often each cell is salient: a panel for all samples, and one for each of the 23 largest classes.

    It shows the 40 strongest features, or all the bands of a spectrogram.
    """
    classes = _checked(summary).largest_classes(_MAX_PANELS if by_class else 0)
    panels = [(f"All {len(summary)} samples", summary.frequency())]
    panels += [(f"{short_label(label)} ({count})", summary.frequency(label)) for label, count in classes.items()]
    return frequency_picture(panels, summary.feature_ranking(), _MAX_ROWS, figure)


def frequency_picture(
    panels: list[tuple[str, Series]], ranks: list[FeatureRank], most: int, figure: AnyFigure | None = None
) -> AnyFigure:
    """Titled panels of frequencies on one scale, for at `most` so many of the ranked features."""
    if are_bands([rank.name for rank in ranks]):
        shown, lines = sorted(ranks, key=lambda rank: -rank.feature), MAX_LANES
    else:
        shown = [rank for place, rank in enumerate(ranks[:most]) if rank.share or place < _FEWEST_ROWS]
        lines = max(len(shown), _FEWEST_ROWS)
    rows = ceil(len(panels) / _COLUMNS)
    columns = ceil(len(panels) / rows)
    figure = figure_or_new(figure, max(2.5 + 2.7 * columns, 8), rows * (0.8 + 0.17 * lines))
    grid = figure.subplots(rows, columns, squeeze=False)
    features, highest = [rank.feature for rank in shown], max(np.nanmax(shares) for _, shares in panels) or 1
    for number, (ax, (title, shares)) in enumerate(zip(grid.flat, panels, strict=False)):
        image = ax.imshow(shares[features], "Oranges", vmin=0, vmax=highest, aspect="auto", interpolation="nearest")
        label_rows(ax, [rank.name for rank in shown], every=ceil(len(shown) / lines))
        whole_ticks(ax)
        ax.tick_params(labelleft=number % columns == 0)
        name_axes(ax, "step" if number + columns >= len(panels) else "")
        set_title(ax, title)
    bar = figure.colorbar(
        image, ax=grid, format=FuncFormatter(lambda share, _: f"{100 * share:g}%"), aspect=20 * rows, pad=0.02
    )
    bar.set_label("share of the samples", fontsize=9)
    for ax in grid.flat[len(panels) :]:
        ax.set_visible(False)
    return figure


def plot_feature_ranking(summary: Summary, ax: Axes | None = None, *, label: Any = None) -> Figure | Axes:
    """The 40 features with the largest totals, over all samples or one class."""
    ranks = _checked(summary).feature_ranking(label)
    ranks = [rank for rank in ranks[:_MAX_ROWS] if rank.share or rank.weight] or ranks[:1]
    ax, drawn = axes_or_new(ax, 7, 1.3 + 0.24 * len(ranks))
    bars = ax.barh(range(len(ranks)), [getattr(rank, summary.measure) for rank in ranks], color=SALIENT)
    ax.bar_label(bars, [f"in {rank.share:.0%}" for rank in ranks], fontsize=8, color=FAINT, padding=3)
    ax.margins(x=0.12)
    label_rows(ax, [rank.name for rank in ranks])
    name_axes(ax, f"mean size of the feature's {summary.measure}")
    set_title(ax, f"Features by {summary.measure}, and the share of samples with a strip in them")
    return drawn


def plot_strip_lengths(summary: Summary, ax: Axes | None = None, *, label: Any = None) -> Figure | Axes:
    """A histogram of the strips' lengths, over all samples or one class."""
    lengths = _checked(summary).strip_lengths(label)
    ax, drawn = axes_or_new(ax, 6, 3.5)
    longest = int(lengths.max(initial=1))
    width = ceil(longest / _MAX_BARS)
    ax.hist(lengths, (np.arange(0, longest + width, width) + 0.5).tolist(), color=SERIES, rwidth=0.9)
    whole_ticks(ax)
    name_axes(ax, "length in steps", "strips")
    set_title(ax, f"{len(lengths):,} strips, of median length {np.median(lengths):g}" if len(lengths) else "No strips")
    return drawn


def plot_least_typical(summary: Summary, ax: Axes | None = None, *, count: int = 5) -> Figure | Axes:
    """A dot for each sample, by how like its class it is in what it rests on. The `count` least alike are numbered."""
    classes = _checked(summary).largest_classes(_MAX_ROWS)
    row_of = {label: row for row, label in enumerate(classes or [None])}
    samples = [each for each in summary.least_typical(None) if each.label in row_of]
    ax, drawn = axes_or_new(ax, 7, 1.6 + 0.5 * len(row_of))
    likeness = np.array([each.likeness for each in samples])
    # The golden ratio spreads neighbours evenly over their row.
    heights = np.array([row_of[each.label] for each in samples]) + (np.arange(len(samples)) * 0.618 % 1 - 0.5) * 0.7
    ax.scatter(likeness[count:], heights[count:], 12, SERIES, alpha=0.6, linewidths=0)
    ax.scatter(likeness[:count], heights[:count], 30, SALIENT, marker="D", edgecolors=INK, linewidths=0.6)
    for each, height in zip(samples[:count], heights, strict=False):
        point = each.likeness, height
        ax.annotate(str(each.sample), point, (-6, 0), textcoords="offset points", ha="right", va="center", size=8)
    label_rows(ax, list(classes) or ["all samples"])
    ax.hlines(np.arange(1, len(row_of)) - 0.5, -0.08, 1.02, colors=RULE, linewidths=0.5)
    ax.set_xlim(-0.08, 1.02)
    name_axes(ax, "likeness to its class, in what it rests on")
    set_title(ax, "The samples least like their class, by number")
    return drawn


def _checked(summary: object) -> Summary:
    if not isinstance(summary, Summary):
        raise TypeError(f"summary is of type {type(summary).__name__}; expected Summary(explanations).")
    return summary
