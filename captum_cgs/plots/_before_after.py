"""A sample and its prediction, as they are and without the strips."""

import numpy as np
from matplotlib.axes import Axes
from torch import Tensor

from captum_cgs._results.explanation import Explanation, checked_explanation
from captum_cgs._results.formatting import number, percent
from captum_cgs.plots._canvas import (
    AnyFigure,
    figure_or_new,
    label_rows,
    lanes_height,
    name_axes,
    set_title,
    whole_ticks,
)
from captum_cgs.plots._choices import INK, SERIES, Series, folded_note, shown_features
from captum_cgs.plots._lanes import GIVEN, MASKED, draw_lanes
from captum_cgs.plots._time_axis import TimeAxis

_BEFORE, _AFTER = "as it is", "without the strips"
_MOST_BARS, _MOST_SERIES = 10, 4


def plot_before_after(explanation: Explanation, figure: AnyFigure | None = None) -> AnyFigure:
    """The series on the left. On the right, bars for classes or a few values, and lines for a forecast."""
    why = checked_explanation("explanation", explanation)
    features = shown_features(why)
    figure = figure_or_new(figure, 12, max(lanes_height(len(features)), 3.5))
    grid = figure.add_gridspec(1, 2, width_ratios=(2, 1))
    ax = figure.add_subplot(grid[0])
    draw_lanes(ax, TimeAxis(why), why, features, masked=True)
    set_title(ax, f"The series: {_BEFORE} (solid), and {_AFTER} (dashed)", folded_note(why, features))

    before, after = (_shown(why, outputs) for outputs in (why.prediction, why.masked_prediction))
    quantity = "probability" if why.is_classifier else why.output_name or "output"
    if len(before) == 1 and (before.size < 4 or why.class_names or why.is_classifier):
        _draw_bars(figure.add_subplot(grid[1]), why, before[0], after[0], quantity)
        return figure
    shown = _largest(np.abs(after - before).sum(1), _MOST_SERIES)
    column = grid[1].subgridspec(len(shown), 1)
    panels = [figure.add_subplot(column[row]) for row in range(len(shown))]
    for ax, index in zip(panels, shown, strict=True):
        ax.plot(before[index], **GIVEN, label=_BEFORE)
        ax.plot(after[index], **MASKED)
        whole_ticks(ax)
        name = _names(why, len(before), quantity)[index] if len(before) > 1 else why.output_unit
        name_axes(ax, "output step" if ax is panels[-1] else "", name)
    panels[0].legend(fontsize=8, frameon=False)
    set_title(panels[0], f"The prediction: {quantity}")
    return figure


def _shown(why: Explanation, outputs: Tensor) -> Series:
    """A row for each line to draw, or a single row of bars."""
    if why.output is not None and (probabilities := why.probabilities(outputs)) is not None:
        if not why.output.is_independent or outputs.numel() == 1:
            return (probabilities if len(probabilities) == 1 else probabilities.T).numpy()
        outputs = probabilities[:, 1].reshape(outputs.shape)
    values = np.atleast_1d(outputs.double().numpy())
    return np.moveaxis(values, int(np.argmax(values.shape)), -1).reshape(-1, max(values.shape))


def _draw_bars(ax: Axes, why: Explanation, before: Series, after: Series, quantity: str) -> None:
    shown = _largest(np.maximum(before, after), _MOST_BARS)
    places = np.arange(len(shown))
    given = ax.barh(places - 0.2, before[shown], 0.36, color=SERIES, label=_BEFORE)
    masked = ax.barh(places + 0.2, after[shown], 0.36, color="white", edgecolor=INK, hatch="///", label=_AFTER)
    for bars in (given, masked):
        ax.bar_label(bars, fmt=percent if quantity == "probability" else number, fontsize=8, padding=2)
    label_rows(ax, [_names(why, len(before), quantity)[index] for index in shown])
    ax.margins(x=0.2)
    name_axes(ax, why.output_unit or quantity)
    ax.legend(fontsize=8, frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)


def _names(why: Explanation, count: int, quantity: str) -> list[str]:
    if why.class_names and len(why.class_names) == count:
        return list(why.class_names)
    return [f"{'class' if quantity == 'probability' else quantity} {index}" for index in range(count)]


def _largest(values: Series, count: int) -> list[int]:
    return sorted(np.argsort(-values, kind="stable")[:count].tolist())
