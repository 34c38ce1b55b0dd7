"""The kind of output that a model gives, and how to read it as classes."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from captum_cgs._inputs.labels import are_classes
from captum_cgs._inputs.targets import selected_outputs, target_mismatch

KINDS = ("logits", "log_probabilities", "probabilities", "label_logits", "label_probabilities", "values")

_LEAST_PROBABILITY = torch.finfo(torch.float32).tiny
_UNDERFLOW = 104  # exp(-104) is zero in float32
_VOTES = 3000  # a multiple of the usual numbers of trees or neighbours
_UNANIMOUS = 7  # the log-odds of all votes against none: just over 99.9%


@dataclass(frozen=True)
class Output:
    """What a model's outputs mean. Pass one as `output=`, or just its kind's name.

    Args:
        kind: "logits", "log_probabilities" or "probabilities" of classes that exclude each other, where a single
            output is the second of two classes; "label_logits" or "label_probabilities" of independent labels;
            or plain "values".
        class_axis: The axis of the classes or labels, counted with the batch axis. By default it is worked out.

    >>> Output("probabilities").logits(torch.tensor([0.2])).softmax(-1)
    tensor([[[0.8000, 0.2000]]])
    """

    kind: str
    class_axis: int | None = None

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"output is {self.kind!r}; expected one of {', '.join(map(repr, KINDS))}, or an Output.")
        if self.class_axis is not None and (type(self.class_axis) is not int or self.class_axis == 0):
            raise ValueError(f"class_axis is {self.class_axis!r}; expected an axis after the batch, such as 1 or -1.")

    @property
    def is_classifier(self) -> bool:
        return self.kind != "values"

    @property
    def is_independent(self) -> bool:
        """Whether each output is a label of its own."""
        return self.kind.startswith("label_")

    def logits(self, outputs: Tensor) -> Tensor:
        """A batch of outputs as (rows, decisions, classes), whose softmax over the classes gives the probabilities.

        A lone output is a decision between no and yes, and so is each independent label, in the outputs' flat order.
        """
        precision = torch.finfo(outputs.dtype if outputs.is_floating_point() else torch.float32)
        values = outputs if outputs.dtype == torch.float64 else outputs.float()
        classes = 1 if self.is_independent or values.ndim == 1 else values.shape[self._axis]
        values = (values if classes == 1 else values.movedim(self._axis, -1)).reshape(len(values), -1, classes)
        is_binary = classes == 1
        least_complement = precision.eps / 4  # a probability any nearer to 1 rounds to it
        if self.kind in ("probabilities", "label_probabilities"):
            if is_binary:
                values = torch.cat([(1 - values).clamp(min=least_complement), values], -1)
            return values.clamp(min=max(precision.tiny * precision.eps, _LEAST_PROBABILITY)).log()
        if is_binary and self.kind == "log_probabilities":
            values = torch.cat([(-values.expm1()).clamp(min=_LEAST_PROBABILITY).log(), values], -1)
        elif is_binary:
            values = torch.cat([torch.zeros_like(values), values], -1)
        # A class that is ruled out by minus infinity gets a finite logit, far below the others.
        return values.maximum(values.nan_to_num(neginf=0).amin(-1, keepdim=True) - _UNDERFLOW)

    def are_votes(self, outputs: Tensor) -> Tensor:
        """For each row, whether it holds hard labels or shares of votes, in which a 0 is no tiny probability."""
        shares = outputs.reshape(len(outputs), -1).double()
        nearest = (shares * _VOTES).round() / _VOTES
        are_round = torch.where(nearest == 0, shares == 0, (shares - nearest).abs() < 1e-7)
        if shares.shape[1] == 1:  # a sigmoid gives 0.5 for no evidence, and soon rounds to 1
            are_round &= shares != 0.5
        return are_round.all(1) & (self.kind in ("probabilities", "label_probabilities"))

    def probabilities_like(self, logits: Tensor, shape: tuple[int, ...]) -> Tensor:
        """One sample's (decisions, classes) logits as probabilities, in the `shape` of its output."""
        shares = logits.softmax(-1)
        if shares.numel() > prod(shape):  # each output is the yes of a decision
            return shares[:, 1].reshape(shape)
        moved = torch.empty(1, *shape).movedim(self._axis, -1).shape
        return shares.reshape(moved).movedim(-1, self._axis)[0]

    def classes(self, shape: tuple[int, ...]) -> int:
        """How many classes a label may name, for one sample's output of `shape`. One plain value may score two."""
        if prod(shape) == 1:
            return 2
        return max((1, *shape)[self._axis], 2) if self.is_classifier else 0

    def chosen_classes(self, target: Any, shape: tuple[int, ...]) -> Tensor:
        """A checked `target` as booleans (samples, decisions, classes), for a batch of outputs of `shape`.

        An integer is a class, at every step if there are steps; a tuple indexes the output; a tensor holds a class
        for each step, or is shaped like the output and marks classes with 1. Independent labels are chosen as yes,
        and a sample with none marked as no to all.
        """
        full = list(shape if len(shape) > 1 else (*shape, 1))
        is_binary = prod(shape[1:]) == 1 if self.is_independent else full[self._axis] == 1
        if is_binary:
            full[self._axis] = 2
        try:
            chosen = _marked(target, tuple(full), self._axis % len(full), is_binary)
        except (IndexError, ValueError) as error:
            expected = "a binary classifier, whose labels are 0 and 1" if is_binary else f"{full[self._axis]} classes"
            raise ValueError(
                f"{target_mismatch(target, shape)}: {expected}. Expected a class for all samples, one for each sample "
                "or each step, or zeros and ones shaped like the output."
            ) from error
        if is_binary or not self.is_independent:
            return chosen.movedim(self._axis, -1).reshape(shape[0], -1, full[self._axis])
        yes = chosen.flatten(1)
        return torch.stack([~yes.any(1, keepdim=True).expand_as(yes), yes], -1)

    @property
    def _axis(self) -> int:
        return self.class_axis or -1


OutputSetting = str | Output | None


def as_votes(logits: Tensor) -> Tensor:
    """With a class of no votes a little below one of few, and not as far below as floats reach."""
    return logits.maximum(logits.amax(-1, keepdim=True) - _UNANIMOUS)


def checked_output(output: OutputSetting) -> Output | None:
    return output if output is None or isinstance(output, Output) else Output(output)


def _marked(target: Any, shape: tuple[int, ...], axis: int, is_binary: bool) -> Tensor:
    """Booleans of `shape`, true at the classes that `target` names."""
    if isinstance(target, tuple) or (isinstance(target, list) and isinstance(target[0], tuple)):
        selected = torch.from_numpy(selected_outputs(target, shape, axis))
        return torch.zeros(shape, dtype=torch.bool, device="cpu").flatten(1).scatter(1, selected, True).reshape(shape)
    classes = torch.arange(shape[axis], device="cpu").reshape(-1, *[1] * (len(shape) - axis - 1))
    if not isinstance(target, Tensor):
        if is_binary and -1 in np.ravel(target):
            raise ValueError("As an index, -1 is yes; as a label, it is no.")
        labels = classes.flatten()[target].reshape(-1, *[1] * (len(shape) - 1))
        return (labels == classes).expand(shape)
    if target.shape == shape and are_classes(target, 2):
        return target == 1
    labels = target.unsqueeze(axis) if target.ndim < len(shape) else target
    if labels.shape != (*shape[:axis], 1, *shape[axis + 1 :]) or not are_classes(labels, shape[axis]):
        raise ValueError("Labels for each step must be classes, and match the output less its class axis.")
    return labels == classes
