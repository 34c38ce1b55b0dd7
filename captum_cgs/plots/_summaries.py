"""A picture for each part of a `Summary`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import PercentFormatter

from captum_cgs._contents.summary import FeatureRank, SummaryData
from captum_cgs.plots._canvas import (
    AnyFigure,
    axes_or_new,
    figure_or_new,
    label_rows,
    name_axes,
    new_figure,
    set_title,
    whole_ticks,
)
from captum_cgs.plots._choices import FAINT, INK, MAX_LANES, RULE, SALIENT, SERIES, Series, are_bands, short_label

_MAX_PANELS, _COLUMNS = 23, 4
_FEWEST_ROWS, _MAX_ROWS, _MAX_BARS = 7, 40, 60


def plot_frequency(summary: SummaryData, figure: AnyFigure | None = None, *, by_class: bool = True) -> AnyFigure:
    """How often each cell is salient: a panel for all samples, and one for each of the 23 largest classes.

    It shows the 40 strongest features, or all the bands of a spectrogram.
    """
    classes = _checked(summary).largest_classes(_MAX_PANELS * by_class)
    panels = [(f"All {len(summary)} samples", summary.frequency())]
    panels += [(f"{short_label(label)} ({count})", summary.frequency(label)) for label, count in classes.items()]
    features = _leading_features(summary.feature_ranking(), _MAX_ROWS)
    rows = -(-len(panels) // _COLUMNS)
    columns = -(-len(panels) // rows)
    figure = figure_or_new(figure, max(2.5 + 2.7 * columns, 8), rows * _panel_height(features))
    grid = figure.subplots(rows, columns, squeeze=False)
    highest = max(np.nanmax(shares) for _, shares in panels)
    for number, (ax, (title, shares)) in enumerate(zip(grid.flat, panels, strict=False)):
        image = _draw_frequency(ax, summary, shares, features, highest)
        ax.tick_params(labelleft=number % columns == 0)
        name_axes(ax, "step" * (number + columns >= len(panels)))
        set_title(ax, title)
    bar = figure.colorbar(image, ax=grid, format=PercentFormatter(1), aspect=20 * rows, pad=0.02)
    bar.set_label("share of the masks that hold the cell", fontsize=9)
    for ax in grid.flat[len(panels) :]:
        ax.set_visible(False)
    return figure


def frequency_panel(summary: SummaryData, label: str | None = None, correct: bool | None = None) -> Figure:
    """One panel of `plot_frequency`, with its own strongest features and scale."""
    features = _leading_features(summary.feature_ranking(label, correct=correct), MAX_LANES)
    shares = summary.frequency(label, correct=correct)
    figure = new_figure(8, _panel_height(features))
    ax = figure.add_subplot()
    image = _draw_frequency(ax, summary, shares, features, np.nanmax(shares))
    figure.colorbar(image, ax=ax, format=PercentFormatter(1), pad=0.02).ax.tick_params(labelsize=8)
    name_axes(ax, "step")
    set_title(ax, "How often each step is in a mask")
    return figure


def plot_feature_ranking(summary: SummaryData, ax: Axes | None = None, *, label: Any = None) -> Figure | Axes:
    """The 40 features with the largest contributions, over all samples or one class."""
    ranks = _checked(summary).feature_ranking(label)
    ranks = [rank for rank in ranks[:_MAX_ROWS] if rank.share] or ranks[:1]
    ax, drawn = axes_or_new(ax, 7, 1.3 + 0.24 * len(ranks))
    bars = ax.barh(range(len(ranks)), [getattr(rank, summary.measure) for rank in ranks], color=SALIENT)
    ax.bar_label(bars, [f"in {rank.share:.0%}" for rank in ranks], fontsize=8, color=FAINT, padding=3)
    ax.margins(x=0.12)
    label_rows(ax, [rank.name for rank in ranks])
    name_axes(ax, f"mean {summary.measure} of the feature's strips")
    set_title(ax, f"Features by {summary.measure}, and the share of masks they are in")
    return drawn


def plot_strip_lengths(summary: SummaryData, ax: Axes | None = None, *, label: Any = None) -> Figure | Axes:
    """A histogram of the strips' lengths, over all samples or one class."""
    lengths = _checked(summary).strip_lengths(label)
    ax, drawn = axes_or_new(ax, 6, 3.5)
    longest = int(lengths.max(initial=1))
    width = -(-longest // _MAX_BARS)
    ax.hist(lengths, (np.arange(0, longest + width, width) + 0.5).tolist(), color=SERIES, rwidth=0.9)
    whole_ticks(ax)
    name_axes(ax, "length in steps", "strips")
    set_title(ax, f"{len(lengths):,} strips, of median length {np.median(lengths):g}" if len(lengths) else "No strips")
    return drawn


def plot_least_typical(summary: SummaryData, ax: Axes | None = None, *, count: int = 5) -> Figure | Axes:
    """A dot for each sample, by its mask's likeness to its class. The `count` least alike are numbered."""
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
        ax.annotate(
            str(each.sample),
            (each.likeness, height),
            (-6, 0),
            textcoords="offset points",
            ha="right",
            va="center",
            size=8,
        )
    label_rows(ax, list(classes) or ["all samples"])
    ax.hlines(np.arange(1, len(row_of)) - 0.5, -0.08, 1.02, colors=RULE, linewidths=0.5)
    ax.set_xlim(-0.08, 1.02)
    name_axes(ax, "likeness of the mask to the others of its class")
    set_title(ax, "The samples least like their class, by number")
    return drawn


def _checked(summary: object) -> SummaryData:
    if not isinstance(summary, SummaryData):
        raise TypeError(f"summary is of type {type(summary).__name__}; expected Summary(explanations).")
    return summary


def _leading_features(ranks: list[FeatureRank], most: int) -> list[int]:
    if are_bands([rank.name for rank in ranks]):
        return list(reversed(range(len(ranks))))
    return [rank.feature for place, rank in enumerate(ranks[:most]) if rank.share or place < _FEWEST_ROWS]


def _panel_height(features: list[int]) -> float:
    return 0.8 + 0.17 * (MAX_LANES if len(features) > _MAX_ROWS else max(len(features), _FEWEST_ROWS))


def _draw_frequency(ax: Axes, summary: SummaryData, shares: Series, features: list[int], highest: float) -> AxesImage:
    image = ax.imshow(shares[features], "Oranges", vmin=0, vmax=highest or 1, aspect="auto", interpolation="nearest")
    every = -(-len(features) // MAX_LANES) if len(features) > _MAX_ROWS else 1
    label_rows(ax, [summary.feature_names[feature] for feature in features], every=every)
    whole_ticks(ax)
    return image
