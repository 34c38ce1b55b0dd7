"""Several methods' masks for one sample, side by side."""

from collections.abc import Mapping

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from captum_cgs._inputs import checks
from captum_cgs._inputs.batch import Tensors, as_tuple
from captum_cgs._results.explanation import Explanation, checked_explanation
from captum_cgs.plots._canvas import (
    AnyFigure,
    figure_or_new,
    label_rows,
    lanes_height,
    name_axes,
    set_title,
    whole_ticks,
)
from captum_cgs.plots._choices import INK, SALIENT, Series, lane_heights, short_label, value_range

_MAX_ROWS = 40
_SHADES = LinearSegmentedColormap.from_list("salience", ["white", SALIENT])


def plot_comparison(
    explanation: Explanation, others: Mapping[str, Tensors | Explanation], figure: AnyFigure | None = None
) -> AnyFigure:
    """The explanation's mask, and beside it other methods' masks or attributions for that sample, by name.

    Attributions are shaded by their absolute value.
    """
    why = checked_explanation("explanation", explanation)
    if not isinstance(others, Mapping):
        raise TypeError(
            f'others is of type {type(others).__name__}; expected a dict, as in {{"Occlusion": scores[0]}}.'
        )
    grids = [(str(name), _grid(why, name, values)) for name, values in [("CGS-Mask", why), *others.items()]]
    # Every method has its say in which features are shown, or only ours would seem complete.
    weights = sum(grid.sum(1) / (grid.sum() or 1) for _, grid in grids)
    features = sorted(np.argsort(-weights, kind="stable")[:_MAX_ROWS].tolist())

    figure = figure_or_new(figure, 1.5 + 3.6 * len(grids), lanes_height(len(features)))
    panels = figure.subplots(1, len(grids), sharex=True, sharey=True, squeeze=False)[0]
    for ax, (name, grid) in zip(panels, grids, strict=True):
        ax.imshow(grid[features], _SHADES, vmin=0, vmax=grid.max() or 1, aspect="auto", interpolation="nearest")
        for lane, values in enumerate(why.series[feature] for feature in features):
            marker = "_" if len(values) == 1 else ""
            ax.plot(lane_heights(lane, values, value_range(values)), color=INK, linewidth=0.7, marker=marker)
        whole_ticks(ax)
        name_axes(ax, "step")
        ax.tick_params(axis="y", length=0)
        set_title(ax, short_label(name))
    label_rows(panels[0], [why.feature_names[feature] for feature in features])
    return figure


def _grid(why: Explanation, name: object, values: Tensors | Explanation) -> Series:
    given = as_tuple(values.mask if isinstance(values, Explanation) else values)
    tensors = [checks.tensor(f"others[{name!r}]", tensor) for tensor in given]
    shapes, expected = [tuple(tensor.shape) for tensor in tensors], [part.shape for part in why.layout.parts]
    if shapes not in (expected, [(1, *shape) for shape in expected]):
        raise ValueError(f"others[{name!r}] has shape {shapes}; expected one sample's, {expected}. Index its batch.")
    rows = why.by_feature(tuple(tensor.reshape(shape) for tensor, shape in zip(tensors, expected, strict=True)))
    return why.layout.padded(np.abs(np.nan_to_num(np.concatenate(rows), posinf=0, neginf=0)))
