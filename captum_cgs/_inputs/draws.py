"""Choose the few samples that stand for many."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_COMPARED_SAMPLES, _COMPARED_CELLS = 1024, 2048
_SPREAD = 2  # how much the spread counts beside the mean; with less, three draws of three classes are all of one


def representative_rows(data: Sequence[Tensor], count: int, seed: int) -> tuple[int, ...]:
    """Rows of `data`, a batch for each input tensor, whose mean lies near that of all, and which spread as all do.

    Kernel herding: each row in turn is the one that brings them nearest. The seed picks the candidates.
    """
    if len(data[0]) <= count:
        return tuple(range(len(data[0])))
    rng = np.random.default_rng(seed)
    samples = rng.permutation(len(data[0]))[:_COMPARED_SAMPLES]
    values = np.hstack([_standardised(tensor, samples, rng) for tensor in data])
    candidates = slice((len(samples) + count) // 2)
    lengths, products = np.square(values).sum(1), values[candidates] @ values.T
    distances = np.sqrt(np.maximum(lengths[candidates, None] + lengths - 2 * products, 0))
    kernel = products - _SPREAD * distances  # the products match the means, and the distances the spread
    to_all, rows = kernel.mean(1), list[int]()
    for _ in range(2 * count):  # twice round, as the first rows were chosen without knowing the last
        others = rows[1:] if len(rows) == count else rows
        discrepancy = kernel.diagonal() / 2 + kernel[:, others].sum(1) - (len(others) + 1) * to_all
        discrepancy[others] = np.inf
        rows = [*others, int(discrepancy.argmin())]
    return tuple(sorted(samples[rows].tolist()))


def _standardised(batch: Tensor, samples: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.float64]:
    """Some cells' values, and whether they are missing, in their own deviations. Each input tensor weighs the same."""
    cells = rng.permutation(batch[0].numel())[:_COMPARED_CELLS]
    values = batch.reshape(len(batch), -1)[torch.from_numpy(samples[:, None]), torch.from_numpy(cells)].cpu().double()
    known = values.isfinite()
    centred = (values - values.where(known, torch.nan).nanmean(0)).where(known, 0)
    columns = np.hstack([centred.numpy(), known.numpy() - known.numpy().mean(0)])
    deviations = columns.std(0)
    columns = columns[:, deviations > 0] / deviations[deviations > 0]
    return columns / max(columns.shape[1], 1) ** 0.5
