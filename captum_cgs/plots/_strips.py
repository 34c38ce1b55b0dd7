"""The series of one sample, a lane for each feature, with its strips shaded."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from captum_cgs._results.explanation import Explanation, checked_explanation
from captum_cgs.plots._canvas import FAINT, INK, RULE, SALIENT, SERIES, axes_or_new, label_rows, set_title, whole_ticks

Series = NDArray[np.float64]

MAX_LANES = 40
_NUMBERED_STRIPS = 5


def plot_strips(explanation: Explanation, ax: Axes | None = None) -> Figure | Axes:
    """Draw each feature on its own scale, and number the strongest strips.

    Of more than 40 features, those with the strongest strips are shown.
    """
    features = shown_features(checked_explanation("explanation", explanation))
    ax, drawn = axes_or_new(ax, 9, height_for(len(features)))
    series = explanation.by_feature(explanation.inputs)
    draw_lanes(ax, explanation, features, [series[feature] for feature in features])
    title = "\n".join(textwrap.fill(line, 90) for line in explanation.summary.replace(". Then", ".\nThen").splitlines())
    if len(features) < len(series):
        title += f"\nShowing {len(features)} of {len(series)} features."
    set_title(ax, title)
    return drawn


def shown_features(explanation: Explanation) -> list[int]:
    by_strength = [*(strip.feature for strip in explanation.strips), *range(len(explanation.feature_names))]
    return sorted(list(dict.fromkeys(by_strength))[:MAX_LANES])


def height_for(lanes: int) -> float:
    return 1.1 + lanes * float(np.clip(3.6 / lanes, 0.27, 1.2))


def draw_lanes(
    ax: Axes,
    explanation: Explanation,
    features: list[int],
    series: list[Series],
    ranges: list[tuple[float, float]] | None = None,
) -> None:
    """Draw `series`, each scaled to its own range or to that in `ranges`, under the explanation's strips."""
    ranges = ranges or [value_range(values) for values in series]
    steps = max(map(len, series))
    _shade(ax, explanation, features)
    ax.add_collection(LineCollection(lane_lines(series, ranges), colors=SERIES, linewidths=1.2))
    ax.hlines(np.arange(1, len(features)) - 0.5, -0.5, steps - 0.5, colors=RULE, linewidths=0.5)
    for lane, (low, high) in enumerate(ranges):
        text = f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}"
        ax.text(1.01, lane, text, transform=ax.get_yaxis_transform(), va="center", fontsize=7, color=FAINT)
    label_rows(ax, [explanation.feature_names[feature] for feature in features])
    salient = {strip.feature for strip in explanation.strips}
    for feature, label in zip(features, ax.get_yticklabels(), strict=True):
        label.set(color=INK if feature in salient else FAINT, fontweight="bold" if feature in salient else "normal")
    ax.set_xlim(-0.5, steps - 0.5)
    whole_ticks(ax)
    ax.set_xlabel("step (salient strips are shaded; 1 is the strongest)", fontsize=9)
    ax.spines[["top", "right", "left"]].set_visible(False)


def value_range(values: Series) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    return (float(known.min()), float(known.max())) if len(known) else (np.nan, np.nan)


def lane_lines(series: list[Series], ranges: list[tuple[float, float]]) -> list[Series]:
    lines = []
    for lane, (values, (low, high)) in enumerate(zip(series, ranges, strict=True)):
        heights = lane - 0.8 * (values - (low + high) / 2) / (high - low or 1)
        if len(values) == 1:  # a point would draw nothing
            lines.append(np.array([[-0.3, heights[0]], [0.3, heights[0]]]))
        else:
            lines.append(np.column_stack([np.arange(len(values)), heights]))
    return lines


def _shade(ax: Axes, explanation: Explanation, features: list[int]) -> None:
    lane_of = {feature: lane for lane, feature in enumerate(features)}
    boxes = []
    for rank, strip in enumerate(explanation.strips, 1):
        if (lane := lane_of.get(strip.feature)) is None:
            continue
        left, right, top, bottom = strip.start - 0.5, strip.stop - 0.5, lane - 0.47, lane + 0.47
        boxes.append([(left, top), (right, top), (right, bottom), (left, bottom)])
        if rank <= _NUMBERED_STRIPS:
            ax.annotate(str(rank), (left, top), (2, -2), textcoords="offset points", va="top", size=8, weight="bold")
    ax.add_collection(PolyCollection(boxes, facecolors=SALIENT + "70", edgecolors=SALIENT, linewidths=0.8))
