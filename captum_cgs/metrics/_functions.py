"""The measures. With `per_sample=True` each returns a value for each sample, in place of the mean."""

import torch
from torch import Tensor

from captum_cgs._inputs import checks
from captum_cgs._inputs.batch import Tensors, as_tuple
from captum_cgs._inputs.layout import Layout, TimeDim


def discreteness(masks: Tensors, *, time_dim: TimeDim = None, per_sample: bool = False) -> Tensor:
    """How often a mask changes from one step to the next, over all features. Lower reads more easily.

    >>> discreteness(torch.tensor([[0, 1, 1, 0, 1]]))
    tensor(3.)
    """
    tensors = _checked("masks", masks)
    grids = (part.to_grid(mask) for part, mask in zip(Layout.of(tensors, time_dim).parts, tensors, strict=True))
    edges = torch.stack([(grid[..., 1:] != grid[..., :-1]).sum((1, 2)) for grid in grids]).sum(0)
    return _reduced(edges.float(), per_sample)


def entropy(masks: Tensors, *, time_dim: TimeDim = None, per_sample: bool = False) -> Tensor:
    """-sum(m ln m + (1 - m) ln(1 - m)), which is 0 for every binary mask and for any `time_dim`.

    >>> entropy(torch.tensor([[0.0, 0.5, 1.0]]))
    tensor(0.6931)
    """
    cells = _cells(_checked("masks", masks))
    return _reduced((torch.special.entr(cells) + torch.special.entr(1 - cells)).sum(1).abs(), per_sample)


def aup(masks: Tensors, truth: Tensors, *, time_dim: TimeDim = None, per_sample: bool = False) -> Tensor:
    """The precision of `masks >= a`, integrated exactly over a from 0 to 1. Selecting nothing has precision 0.

    >>> aup(torch.tensor([[1.0, 0.5, 0.0]]), torch.tensor([[1, 0, 0]]))
    tensor(0.7500)
    """
    cells, salient = _with_truth(masks, truth)
    levels, order = cells.sort(1, descending=True)
    hits = salient.gather(1, order).long().cumsum(1)  # deterministic CUDA sums only integers like this
    precision = hits.to(cells) / torch.arange(1, cells.shape[1] + 1, device=cells.device)
    widths = -levels.diff(dim=1, append=levels.new_zeros(len(levels), 1))
    return _reduced((precision * widths).sum(1), per_sample)


def aur(masks: Tensors, truth: Tensors, *, time_dim: TimeDim = None, per_sample: bool = False) -> Tensor:
    """The recall of `masks >= a`, integrated likewise. A sample with no salient cell is NaN, and left out of the mean.

    >>> aur(torch.tensor([[1.0, 0.5, 0.0]]), torch.tensor([[1, 1, 0]]))
    tensor(0.7500)
    """
    cells, salient = _with_truth(masks, truth)
    return _reduced((cells * salient).sum(1) / salient.sum(1), per_sample)


def _checked(name: str, masks: Tensors) -> list[Tensor]:
    tensors = [checks.tensor(name, mask) for mask in as_tuple(masks)]
    if all(mask.ndim < 2 for mask in tensors):
        shapes = ", ".join(str(tuple(mask.shape)) for mask in tensors)
        raise ValueError(f"{name} has shape {shapes}; expected a batch. For one mask pass {name}[None].")
    for mask in tensors:
        if not ((mask >= 0) & (mask <= 1)).all():
            raise ValueError(
                f"{name} holds values from {mask.min():.3g} to {mask.max():.3g}; expected 0 to 1. "
                "Rescale attributions first, as in scores.abs() / scores.abs().max()."
            )
    return tensors


def _cells(tensors: list[Tensor]) -> Tensor:
    flat = torch.cat([mask[..., None].flatten(1) for mask in tensors], 1)
    return flat.to(torch.promote_types(flat.dtype, torch.float32))


def _with_truth(masks: Tensors, truth: Tensors) -> tuple[Tensor, Tensor]:
    given, known = _checked("masks", masks), _checked("truth", truth)
    shapes, true_shapes = ([tuple(mask.shape) for mask in side] for side in (given, known))
    if shapes != true_shapes:
        raise ValueError(f"truth has shape {true_shapes}, but masks has {shapes}; expected the same.")
    cells, salient = _cells(given), _cells(known)
    if (salient != salient.round()).any():
        raise ValueError("truth holds fractions; expected 0 or 1 in each cell. The masks come first, then the truth.")
    return cells, salient.to(cells)


def _reduced(values: Tensor, per_sample: bool) -> Tensor:
    return values if per_sample else values.nanmean()
