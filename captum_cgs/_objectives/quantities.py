"""What is explained: one number for each row, whose way from the reference the strips share."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from captum_cgs._objectives.views import Classes, Values

_LEAST_LOG_ODDS = 0.01  # odds that change by under 1% have hardly moved


class Quantity(NamedTuple):
    name: str
    measure: Callable[[Tensor, Tensor, Tensor], Tensor]  # from a view's coordinates, the scores and the samples
    sign: Tensor  # for each sample, 1 if strips raise it and -1 if they lower it
    noise: Callable[[Tensor], Tensor]  # for each sample, from the noise of the view's coordinates
    targets: list[int | None]  # for each sample, the class or the flat output that it measures, if there is just one
    least: float = 0.0  # a change that is worth showing


def log_odds(view: Classes, chosen: Tensor | None) -> Quantity:
    """Of the `chosen` classes, or else of those predicted, as a mean over the decisions that have one."""
    original = view.by_decision(view.original)
    if chosen is None:
        chosen = torch.zeros_like(original, dtype=torch.bool).scatter(2, original.argmax(2, keepdim=True), True)
        if view.output.is_independent:  # the labels that are predicted, unless there are none
            chosen[..., 0] &= ~chosen[..., 1].any(1, keepdim=True)
    counts = chosen.any(2) & ~chosen.all(2)
    weights = counts / counts.sum(1, keepdim=True).clamp(min=1).to(original)

    def measure(logits: Tensor, scores: Tensor, samples: Tensor) -> Tensor:
        logits, own = view.by_decision(logits), chosen[samples]
        odds = logits.masked_fill(~own, -torch.inf).logsumexp(2) - logits.masked_fill(own, -torch.inf).logsumexp(2)
        return (odds.where(counts[samples], 0) * weights[samples]).sum(1)

    def noise(of_logits: Tensor) -> Tensor:
        each = view.by_decision(of_logits) * (
            original.masked_fill(chosen, -torch.inf).softmax(2).nan_to_num(0) + chosen
        )
        return (each.sum(2) * weights).sum(1)

    marked = chosen.flatten(1)
    targets = [
        index if count == 1 else None
        for count, index in torch.stack([marked.sum(1), marked.long().argmax(1)], 1).tolist()
    ]
    return Quantity("log_odds", measure, torch.ones_like(weights[:, 0]), noise, targets, _LEAST_LOG_ODDS)


def weighted_mean(view: Values, reference: Tensor | None) -> Quantity:
    """Of the outputs in view: all alike and upward, or each by how far it is from the `reference`, and that way."""
    way = torch.ones_like(view.original)
    if reference is not None:
        moved = view.original - reference.nan_to_num(0, 0, 0)
        way = moved.where(moved.any(1, keepdim=True), way)
    sign = torch.where(way.sum(1) < 0, -1, 1).to(way)
    weights = sign[:, None] * way / way.abs().sum(1, keepdim=True)
    targets: list[int | None] = [None] * len(way)
    if is_single := way.shape[1] == 1:
        targets = [0] * len(way) if view.selected is None else view.selected[:, 0].tolist()
    return Quantity(
        "output" if is_single else "weighted_mean",
        lambda values, scores, samples: (values * weights[samples]).sum(1),
        sign,
        lambda noise: (noise * weights.abs()).sum(1),
        targets,
    )


def lost_score(view: Values, noise: Tensor) -> Quantity:
    """A custom score with its sign turned, so that it is zero as given and falls as evidence is masked."""
    return Quantity(
        "custom", lambda values, scores, samples: -scores, torch.ones_like(noise), lambda _: noise, [None] * len(noise)
    )
