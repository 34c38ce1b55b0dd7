"""Find a feature or a stretch of time from which the class can be read off, with no model.

A model may lean as hard on the middle of a gesture as on its padding. What sets a shortcut apart is in the data: one
plain figure of it, such as its mean or its highest value, rules classes out far more often than those of its like.
"""

from collections.abc import Hashable, Sequence

import numpy as np
import torch
from torch import Tensor

from .shares import Suspect

_ODDS = 3  # times the upper quartile of its like
_GAP = 0.1  # of a class's range. The tail of an honest feature reaches past that range, but not far.
_STRAYS = 0.02  # of a class, left out at each end of its range: one outlier or wrong label should hide nothing
_STRETCHES = 4


def telltales(grids: Sequence[Tensor], labels: Sequence[Hashable]) -> list[Suspect]:
    """`grids` has (samples, features, steps) for each input tensor, with NaN for padding and missing values."""
    classes = [torch.tensor([label == each for label in labels], device="cpu") for each in dict.fromkeys(labels)]
    if len(classes) < 2:
        return []
    figures = torch.cat([_figures(grid) for grid in grids], 1)
    found = _standing_out(range(figures.shape[1]), figures, classes)

    steps = max(grid.shape[2] for grid in grids)
    series = torch.cat([grid for grid in grids if grid.shape[2] == steps], 1)
    if series.shape[1] > 1 and steps >= _STRETCHES:  # a lone series differs by class in some stretch, and rightly so
        series = series - series.nanmean((0, 2), keepdim=True)
        series = series / series.square().nanmean((0, 2), keepdim=True).sqrt()
        stretches = [range(part[0], part[-1] + 1) for part in np.array_split(np.arange(steps), _STRETCHES)]
        figures = torch.stack([_figures(series[..., each.start : each.stop]).nanmean(1) for each in stretches], 1)
        found += _standing_out(stretches, figures, classes)
    return found


def _figures(series: Tensor) -> Tensor:
    """In place of the steps: the mean, the extremes, the mean and the largest jump, and how often the series moves."""
    jumps = series.diff(prepend=series[..., :1] * torch.nan).abs()
    means = (each.nanmean(-1) for each in (series, jumps, jumps.where(jumps.isnan(), jumps.sign())))
    highest = (each.nan_to_num(-torch.inf).amax(-1) for each in (series, -series, jumps))
    figures = torch.stack([*means, *highest], -1)
    return figures.where(figures.isfinite(), torch.nan)


def _standing_out(suspects: Sequence[Suspect], figures: Tensor, classes: list[Tensor]) -> list[Suspect]:
    """`figures` is (samples, suspects, figures). One rules a class out if it lies well beyond that class's range."""
    ruled_out = []
    for is_member in classes:
        own, others = figures[is_member], figures[~is_member]
        low, high = (sign * (sign * own).nanquantile(_STRAYS, 0, interpolation="lower") for sign in (1, -1))
        is_beyond = torch.maximum(low - others, others - high) > _GAP * (high - low)
        ruled_out.append(is_beyond.double().mean(0))
    shares = torch.stack(ruled_out).mean(0).amax(1)
    chance = len(classes) / len(figures)  # that a sample is the highest of its class
    odds = shares.clamp(min=3 * chance) / (1 - shares + chance)  # the luckiest figure gets that far by chance
    odds, order = odds.sort(descending=True)
    return [suspects[int(order[0])]] if len(odds) > 1 and odds[0] > _ODDS * odds[1:].quantile(3 / 4) else []
