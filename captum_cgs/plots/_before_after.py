"""A sample and its prediction, with and without the strips."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from captum_cgs._objectives.cross_entropy import CrossEntropy, is_distribution
from captum_cgs._objectives.scores import Floats, as_floats
from captum_cgs._results.explanation import Explanation, checked_explanation
from captum_cgs.plots._canvas import (
    INK,
    SERIES,
    AnyFigure,
    figure_or_new,
    label_rows,
    name_axes,
    set_title,
    whole_ticks,
)
from captum_cgs.plots._strips import draw_lanes, height_for, lane_lines, shown_features, value_range

_BEFORE, _AFTER = "as given", "strips masked"
_MOST_BARS, _MOST_SERIES = 10, 4


def plot_before_after(explanation: Explanation, figure: AnyFigure | None = None) -> AnyFigure:
    """The series on the left. On the right, bars for classes or one value, and lines for a forecast."""
    why = checked_explanation("explanation", explanation)
    features = shown_features(why)
    figure = figure_or_new(figure, 12, max(height_for(len(features)), 3.5))
    grid = figure.add_gridspec(1, 2, width_ratios=(2, 1))
    _draw_series(figure.add_subplot(grid[0]), why, features)

    before, after = as_floats(why.prediction[None])[0], as_floats(why.masked_prediction[None])[0]
    longest = int(np.argmax(why.prediction.shape or (1,)))
    is_vector = before.size == max(why.prediction.shape, default=1)
    if is_vector and why.objective == CrossEntropy.name:
        reader = CrossEntropy(why.prediction.flatten(), None, 0, -1)
        reader.read(why.masked_prediction.flatten()[None])  # may show that a value from 0 to 1 was a logit
        before, after = (reader.probabilities(each.flatten())[0] for each in (why.prediction, why.masked_prediction))
        _draw_bars(figure.add_subplot(grid[1]), why, before, after, "probability")
    elif is_vector and (before.size < 4 or why.class_names or is_distribution(why.prediction)):
        _draw_bars(figure.add_subplot(grid[1]), why, before, after, "output")
    else:
        shape = why.prediction.shape
        before, after = (
            np.moveaxis(each.reshape(shape), longest, -1).reshape(-1, shape[longest]) for each in (before, after)
        )
        shown = _most(np.abs(after - before).sum(1), _MOST_SERIES)
        column = grid[1].subgridspec(len(shown), 1)
        panels = [figure.add_subplot(column[row]) for row in range(len(shown))]
        for ax, index in zip(panels, shown, strict=True):
            ax.plot(before[index], color=SERIES, label=_BEFORE)
            ax.plot(after[index], color=INK, linestyle="--", label=_AFTER)
            whole_ticks(ax)
            name_axes(ax, "output step" * (ax is panels[-1]), f"output {index}" if len(before) > 1 else "output")
        panels[0].legend(fontsize=8, frameon=False)
        set_title(panels[0], "The prediction")
    return figure


def _draw_series(ax: Axes, why: Explanation, features: list[int]) -> None:
    given, masked = ([rows[i] for i in features] for rows in map(why.by_feature, (why.inputs, why.masked_inputs)))
    ranges = [value_range(np.concatenate(pair)) for pair in zip(given, masked, strict=True)]
    ax.add_collection(LineCollection(lane_lines(masked, ranges), colors=INK, linewidths=1, linestyles="--", zorder=1.5))
    draw_lanes(ax, why, features, given, ranges)
    set_title(ax, f"The series: {_BEFORE} (solid), and with its {_AFTER} (dashed)")


def _draw_bars(ax: Axes, why: Explanation, before: Floats, after: Floats, quantity: str) -> None:
    shown = _most(np.maximum(before, after), _MOST_BARS)
    places = np.arange(len(shown))
    for offset, values, style in (
        (-0.2, before, {"color": SERIES, "label": _BEFORE}),
        (0.2, after, {"color": "white", "edgecolor": INK, "hatch": "///", "label": _AFTER}),
    ):
        ax.bar_label(ax.barh(places + offset, values[shown], 0.36, **style), fmt="%.3g", fontsize=8, padding=2)  # type: ignore[arg-type]
    kind = "class" if quantity == "probability" else "output"
    names = why.class_names if why.class_names and len(why.class_names) == len(before) else None
    label_rows(ax, [names[i] if names else f"{kind} {i}" for i in shown])
    ax.margins(x=0.2)
    name_axes(ax, quantity)
    ax.legend(fontsize=8, frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)


def _most(values: Floats, count: int) -> list[int]:
    return sorted(np.argsort(-values, kind="stable")[:count].tolist())
