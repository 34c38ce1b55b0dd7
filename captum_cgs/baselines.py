"""Baselines: what masked cells are replaced with, and so what a mask means.

Pass a `Background` as `baselines`, or the tensor that a function returns. Missing values (NaN) and cells that are not
`maskable`, such as padding, are left out of every mean.
"""

import torch
from torch import Tensor

from captum_cgs._inputs import checks
from captum_cgs._inputs.background import Background
from captum_cgs._inputs.layout import Layout, Part

__all__ = ["Background", "feature_mean", "moving_average", "training_mean"]


def feature_mean(inputs: Tensor, *, time_dim: int | None = None, maskable: Tensor | None = None) -> Tensor:
    """Each feature's mean over time in its own sample. A mask then shows which movements matter.

    >>> feature_mean(torch.tensor([[1.0, 2.0, 6.0]]))
    tensor([[3., 3., 3.]])
    """
    part, values, known = _known_values("inputs", inputs, time_dim, maskable)
    return _or_inputs(values.sum(-1, keepdim=True) / known.sum(-1, keepdim=True), inputs, part, maskable)


def moving_average(
    inputs: Tensor, window: int = 3, *, time_dim: int | None = None, maskable: Tensor | None = None
) -> Tensor:
    """The mean of the `window` steps on either side, the step itself left out. A mask then shows which spikes matter.

    >>> moving_average(torch.tensor([[1.0, 9.0, 3.0]]), window=1)
    tensor([[9., 2., 9.]])
    """
    part, values, known = _known_values("inputs", inputs, time_dim, maskable)
    window = min(checks.whole_number("window", window), part.steps)

    def around(grid: Tensor) -> Tensor:
        sums = torch.nn.functional.pad(grid, (window + 1, window)).cumsum(-1)
        return sums[..., 2 * window + 1 :] - sums[..., : part.steps] - grid

    counts = around(known.double())
    return _or_inputs(around(values) / counts.where(counts > 0, torch.nan), inputs, part, maskable)


def training_mean(
    data: Tensor, *, time_dim: int | None = None, maskable: Tensor | None = None, per_step: bool = False
) -> Tensor:
    """Each feature's mean over a set of samples. A mask then shows how a sample differs from the usual.

    The result has one sample and one step, so it suits any batch and length. With `per_step`, each
    step has its own mean. A feature with no known value gets zero.

    >>> training_mean(torch.tensor([[1.0, 3.0], [5.0, 7.0]]))
    tensor([[4.]])
    """
    part, values, known = _known_values("data", data, time_dim, maskable)
    mean = values.sum((0, 2), keepdim=True) / known.sum((0, 2), keepdim=True).clamp(min=1)
    if per_step:
        mean = torch.where(known.any(0), values.sum(0) / known.sum(0), mean)
    else:
        part = part.with_steps(1)
    return part.from_cells(mean.flatten(1)).to(data.device, _float_type(data)).contiguous()


def _known_values(
    name: str, inputs: Tensor, time_dim: int | None, maskable: Tensor | None
) -> tuple[Part, Tensor, Tensor]:
    """The layout; (batch, features, steps) values with zero for those left out; and which are not."""
    inputs = checks.tensor(name, inputs)
    (part,) = Layout.of([inputs], time_dim).parts
    known = inputs.isfinite()
    if maskable is not None:
        known &= checks.maskable(maskable, inputs)
    return part, part.to_grid(inputs.where(known, 0)).cpu().double(), part.to_grid(known).cpu()


def _or_inputs(means: Tensor, inputs: Tensor, part: Part, maskable: Tensor | None) -> Tensor:
    """`means` in the inputs' layout. Cells without a mean, and those that may not change, keep their value."""
    baseline = part.from_cells(means.expand(-1, -1, part.steps).flatten(1)).to(inputs.device, _float_type(inputs))
    usable = ~baseline.isnan()
    if maskable is not None:
        usable &= checks.maskable(maskable, inputs)
    return baseline.where(usable, inputs.detach()).contiguous()


def _float_type(inputs: Tensor) -> torch.dtype:
    return inputs.dtype if inputs.is_floating_point() else torch.float64
