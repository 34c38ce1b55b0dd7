"""The measures as torchmetrics classes, which accumulate over batches and processes."""

from collections.abc import Sequence
from typing import Any

import torch
from matplotlib.axes import Axes
from torch import Tensor
from torchmetrics import Metric

from captum_cgs._inputs.batch import Tensors
from captum_cgs._inputs.layout import TimeDim
from captum_cgs.metrics._functions import aup, aur, discreteness, entropy

_FRACTION = 2**32  # a sum's fractional part is counted in units of 1 / _FRACTION


class _MeanOverSamples(Metric):
    """Its sums are integers, because true half precision casts every floating-point state of a module."""

    is_differentiable = False
    full_state_update = False
    plot_lower_bound = 0.0

    def __init__(self, time_dim: TimeDim = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.time_dim = time_dim
        # A MetricCollection merges metrics whose states have equal names and values, so each has its own name.
        self._state = f"{type(self).__name__}_{time_dim}_total_and_count"
        self.add_state(self._state, torch.zeros(3, dtype=torch.int64), dist_reduce_fx="sum")

    def compute(self) -> Tensor:
        whole, fraction, count = getattr(self, self._state).float()
        return (whole + fraction / _FRACTION) / count

    def plot(self, val: Tensor | Sequence[Tensor] | None = None, ax: Axes | None = None) -> Any:
        return self._plot(val, ax)

    def _add(self, values: Tensor) -> None:
        state, known = getattr(self, self._state), values.nan_to_num(0)
        sums = known.long().sum(), (known.frac() * _FRACTION).long().sum(), (~values.isnan()).sum()
        # Not in place: a state that was reset under inference mode would refuse that.
        setattr(self, self._state, state + torch.stack(sums).to(state))


class MaskDiscreteness(_MeanOverSamples):
    """The mean of `discreteness`. Update it with masks."""

    higher_is_better = False

    def update(self, masks: Tensors) -> None:
        self._add(discreteness(masks, time_dim=self.time_dim, per_sample=True))


class MaskEntropy(_MeanOverSamples):
    """The mean of `entropy`. Update it with masks."""

    higher_is_better = False

    def update(self, masks: Tensors) -> None:
        self._add(entropy(masks, per_sample=True))


class MaskAUP(_MeanOverSamples):
    """The mean of `aup`. Update it with masks and the truth."""

    higher_is_better = True
    plot_upper_bound = 1.0

    def update(self, masks: Tensors, truth: Tensors) -> None:
        self._add(aup(masks, truth, per_sample=True))


class MaskAUR(_MeanOverSamples):
    """The mean of `aur`. Update it with masks and the truth."""

    higher_is_better = True
    plot_upper_bound = 1.0

    def update(self, masks: Tensors, truth: Tensors) -> None:
        self._add(aur(masks, truth, per_sample=True))
