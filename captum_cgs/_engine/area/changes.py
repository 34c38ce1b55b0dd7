"""How far masking would move each cell, from which the search takes its prior."""

import numpy as np
import torch
from torch import Tensor

from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.layout import Layout, Part
from captum_cgs.search._space import Floats

_OWN_VARIANCE = 0.03  # keeps a cell in view where only the draws ever move


def changes(batch: Batch, samples: slice) -> tuple[Floats, Floats]:
    """(samples, cells): the input less its baseline, and the size of that with the spread of any draws added."""
    layout = batch.layout
    inputs, baselines = (
        layout.flatten([tensor[samples].cpu().double() for tensor in tensors]).numpy()
        for tensors in (batch.inputs, batch.baselines.values)
    )
    with np.errstate(invalid="ignore", over="ignore"):
        is_same = (inputs == baselines) | (np.isnan(inputs) & np.isnan(baselines))
        change = _without_gaps(np.where(is_same, 0, inputs - baselines), layout)
    if not batch.baselines.rows:
        return change, np.abs(change)
    variance = torch.cat(list(map(_variance, batch.baselines.drawn, layout.parts)))
    return change, np.sqrt(change**2 + variance.numpy())


def _without_gaps(change: Floats, layout: Layout) -> Floats:
    """Where the input or the baseline is missing, the change has its feature's usual size."""
    if (is_known := np.isfinite(change)).all():
        return change
    sizes = np.abs(np.where(is_known, change, 0))
    sums, counts = (np.add.reduceat(each, layout.first_cells, 1, float) for each in (sizes, is_known))
    usual = np.where(sums > 0, sums / np.maximum(counts, 1), 1)
    return np.where(is_known, change, np.repeat(usual, layout.steps, 1))


def _variance(draws: Tensor | None, part: Part) -> Tensor:
    """For each cell, mostly its feature's usual variance, so that the draws' own events do not shape the strips."""
    if draws is None:
        return torch.zeros(part.features * part.steps, device="cpu")
    grid = part.to_grid(draws).cpu().double()
    own = (grid - grid.nanmean(0)).square().nanmean(0).nan_to_num(0, 0)
    return (own.median(1, keepdim=True).values + _OWN_VARIANCE * own).flatten()
