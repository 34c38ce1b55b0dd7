"""What gets explained."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor


class Reason(NamedTuple):
    """What about the true cells matters."""

    aspect: str
    period: float | None = None  # in steps


@dataclass(frozen=True)
class Task:
    name: str
    model: Callable[[Tensor], Tensor]
    inputs: Tensor  # (batch, features, time)
    objective: str = "squared_error"  # "cross_entropy" for a classifier's logits
    area: float = 0.1
    truth: Tensor | None = None
    ordinary: Tensor | None = None  # training inputs
    skill: float = math.nan  # the model's on test data: accuracy, ROC AUC or R squared
    strip_length: tuple[int, int] | None = None  # this and the next: settings of the paper's algorithm
    genetic: dict[str, float] = field(default_factory=dict)
    reasons: tuple[Reason, ...] = ()

    @property
    def cells(self) -> int:
        return round(self.area * self.inputs[0].numel())

    @torch.no_grad()
    def error(self, masks: Tensor) -> Tensor:
        """Each sample's perturbation error under zero, less that of an empty mask. Written apart from the library's."""
        before, after = (self.model(x).double() for x in (self.inputs, self.inputs.masked_fill(masks, 0)))
        if self.objective == "cross_entropy":
            return (before.softmax(1) * (before.log_softmax(1) - after.log_softmax(1))).sum(1)
        return (before - after).reshape(len(masks), -1).square().sum(1)
