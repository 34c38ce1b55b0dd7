"""What is explained: one number for each row, whose way from the reference the strips share."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from captum_cgs._objectives.scores import Score, Scored, one_goal
from captum_cgs._objectives.view import View

_MOSTLY_FALLING = -0.5  # outputs that go both ways, as logits do, are told by those that rise
_LEAST_LOG_ODDS = 0.01  # odds that change by under 1% have hardly moved


class Quantity(NamedTuple):
    name: str
    view: View
    measure: Callable[[Tensor, Tensor, Tensor], Tensor]  # from outputs in `view`, their scores and their samples
    noise: Callable[[], Tensor]  # for each sample
    sign: Tensor  # for each sample, 1 if strips raise it and -1 if they lower it
    targets: list[int | None]  # for each sample, the class or the flat output that it measures, if there is just one
    least: float = 0.0  # a change that is worth showing
    is_directed: bool = True  # whether a class, a target or an objective says which way the evidence points
    is_change: bool = False  # whether it is explained from an earlier value, so that its own sign says nothing


def log_odds(view: View, chosen: Tensor | None, rivals: Tensor | None = None) -> Quantity:
    """Of the `chosen` classes, or else of those predicted, as a mean over the decisions that have one.

    They are against the `rivals`, or else against all other classes.
    """
    original = view.original
    if chosen is None:
        chosen = torch.zeros_like(original, dtype=torch.bool).scatter(2, original.argmax(2, keepdim=True), True)
        if view.classes and view.classes.is_independent:  # the labels that are predicted, unless there are none
            chosen[..., 0] &= ~chosen[..., 1].any(1, keepdim=True)
    has_odds = chosen.any(2) & ~chosen.all(2)
    weights = has_odds / has_odds.sum(1, keepdim=True).clamp(min=1).to(original)
    # For the chosen classes and then for the others, what their sum leaves out.
    no_rivals = chosen if rivals is None else ~rivals
    left_out = torch.stack([~chosen, no_rivals], 1) & has_odds[:, None, :, None]

    def measure(logits: Tensor, _: Tensor, samples: Tensor) -> Tensor:
        own, others = torch.where(left_out[samples], -torch.inf, logits[:, None]).logsumexp(3).unbind(1)
        return ((own - others) * weights[samples]).sum(1)

    def noise() -> Tensor:
        slopes = chosen + original.masked_fill(no_rivals, -torch.inf).softmax(2).nan_to_num(0)
        return ((view.noise * slopes).sum(2) * weights).sum(1)

    marked = chosen.flatten(1)
    targets = marked.long().argmax(1).where(marked.sum(1) == 1, -1).tolist()
    targets = [None if index < 0 else index for index in targets]
    return Quantity("log_odds", view, measure, noise, torch.ones_like(weights[:, 0]), targets, _LEAST_LOG_ODDS)


def mean(view: View) -> Quantity:
    """Of the outputs in view, all alike and upward."""
    return weighted_mean(view, None)._replace(is_directed=True)


def weighted_mean(view: View, way: Tensor | None) -> Quantity:
    """Of the outputs in view, each by its part of the `way`, for those outputs or for all. A change counts that way."""
    ones = torch.ones_like(view.original)
    if way is not None and way.shape != ones.shape:
        way = view.pick(way.to(ones.device), view.everyone)
    way = ones if way is None else way.to(ones.dtype).to(ones.device)
    way = way.where(way.any(1, keepdim=True), ones)
    way = way / way.abs().sum(1, keepdim=True)
    sign = torch.where(way.sum(1) < _MOSTLY_FALLING, -1, 1).to(way)
    weights = sign[:, None] * way
    # With signed weights alone, the value would be no number that the outputs come near.
    offset = ((weights.abs() - weights) * view.original).sum(1)
    targets: list[int | None] = [None] * len(way)
    if is_single := way.shape[1] == 1:
        targets = [0] * len(way) if view.selected is None else view.selected[:, 0].tolist()
    return Quantity(
        name="output" if is_single else "weighted_mean",
        view=view,
        measure=lambda values, _, samples: (values * weights[samples]).sum(1) + offset[samples],
        noise=lambda: (view.noise * weights.abs()).sum(1),
        sign=sign,
        targets=targets,
        is_directed=False,
    )


def moved_from(quantity: Quantity, outputs: Tensor) -> Quantity:
    """With strips that go the way in which it has moved since these earlier `outputs`."""
    view, no_scores = quantity.view, torch.zeros_like(quantity.sign)
    was, now = (
        quantity.measure(view(each, view.everyone), no_scores, view.everyone) for each in (outputs, view.outputs)
    )
    return quantity._replace(sign=torch.where(now < was, -1, 1).to(now), is_change=True)


def fall_of(quantity: Quantity) -> Score:
    """How far a mask lowers it."""
    view, no_scores = quantity.view, torch.zeros_like(quantity.sign)
    given = quantity.measure(view.original, no_scores, view.everyone)

    def measure(_: Tensor, seen: Tensor, samples: Tensor) -> Scored:
        return one_goal(given[samples] - quantity.measure(seen, no_scores[samples], samples))

    return Score("drop", view, measure)


def lost_score(score: Score) -> Quantity:
    """A custom score with its sign turned, so that it is zero as given and falls as evidence is masked."""
    view = score.view

    def noise() -> Tensor:
        noisy = (view.outputs + view.predictions.noise[view.samples]).to(view.outputs)
        return score.measure(noisy, view.original, view.everyone)[0].abs().nan_to_num(0, 0)

    sign = torch.ones_like(view.original[:, 0])
    return Quantity("custom", view, lambda _, scores, samples: -scores, noise, sign, [None] * len(sign))
