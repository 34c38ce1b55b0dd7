"""What a mask of a given area maximises. Each score is zero for the empty mask."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from captum_cgs._objectives.view import View

ScoreFunction = Callable[[Tensor, Tensor], Tensor]
Scored = tuple[Tensor, Tensor, Tensor]  # the scores, goals and slopes of a `Reading`

_MOST_RIVALS = 256
_NO_RIVAL = -1e12


class Score(NamedTuple):
    name: str
    view: View
    measure: Callable[[Tensor, Tensor, Tensor], Scored]  # from outputs, the same in `view`, and the sample of each row


def drop(view: View) -> Score:
    return Score("drop", view, lambda _, values, samples: one_goal((view.original[samples] - values).sum(1)))


def squared_error(view: View) -> Score:
    def measure(_: Tensor, values: Tensor, samples: Tensor) -> Scored:
        changes = values - view.original[samples]
        scores, shift = changes.square().sum(1), changes.sum(1) / changes.shape[1] ** 0.5
        # All up, all down, or for several outputs any way at all.
        goals = torch.stack([shift, -shift, scores.sqrt()] if changes.shape[1] > 1 else [shift, -shift], 1)
        return scores, goals, torch.zeros_like(goals).scatter_(1, goals.argmax(1, keepdim=True), 1)

    return Score("squared_error", view, measure)


def cross_entropy(view: View, chosen: Tensor | None, *, as_drop: bool) -> Score:
    """Against the original probabilities, or the `chosen` classes. `as_drop` scores the fall in their probability."""
    log_p = _log_softmax(view.original)
    weights = log_p.exp() if chosen is None else log_p.masked_fill(~chosen, -torch.inf).softmax(2).nan_to_num(0)

    def measure(_: Tensor, logits: Tensor, samples: Tensor) -> Scored:
        before, log_q, own = log_p[samples], _log_softmax(logits), weights[samples]
        terms = (own > 0) * (before.expm1() - log_q.expm1()) if as_drop else own * (before - log_q)
        scores, (decisions, classes) = terms.sum((1, 2)), log_q.shape[1:]
        if decisions > 1 or classes > _MOST_RIVALS:
            return one_goal(scores)
        # The score is the log of the sum of the exponentials of these margins, which unlike it do not saturate.
        log_q, own = log_q[:, 0], own[:, 0]
        margins, is_explained = log_q - (own * log_q).sum(1, keepdim=True), own >= 0.95
        slopes = log_q.masked_fill(is_explained, -torch.inf).softmax(1)
        return scores, margins.masked_fill_(is_explained, _NO_RIVAL), slopes

    return Score("drop" if as_drop else "cross_entropy", view, measure)


def custom(view: View, function: ScoreFunction) -> Score:
    def call(outputs: Tensor, samples: Tensor) -> Tensor:
        pair = [view.outputs[samples], outputs.clone()]
        scores = function(*(pair if view.selected is None else [view.pick(side, samples).squeeze(1) for side in pair]))
        if not isinstance(scores, Tensor) or scores.numel() != len(outputs):
            got = f"shape {tuple(scores.shape)}" if isinstance(scores, Tensor) else type(scores).__name__
            raise ValueError(
                f"objective returned {got} for {len(outputs)} row(s); expected objective(original, perturbed) "
                "to return a tensor with one score for each row."
            )
        return scores.detach().reshape(-1).to(view.original)

    unmasked = call(view.outputs, view.everyone)
    if len(broken := unmasked[~unmasked.isfinite()]):
        raise ValueError(f"objective returned {broken[0]} for the unmasked input; expected a finite score.")
    return Score("custom", view, lambda outputs, _, samples: one_goal(call(outputs, samples) - unmasked[samples]))


def one_goal(scores: Tensor) -> Scored:
    goals = scores[:, None]
    return scores, goals, torch.ones_like(goals)


def _log_softmax(logits: Tensor) -> Tensor:
    """Over the last axis. Unlike torch's, it keeps the tiny logarithm of a probability that rounds to 1."""
    largest, place = logits.max(-1, keepdim=True)
    shifted = logits - largest
    return shifted - shifted.exp().scatter_(-1, place, 0).sum(-1, keepdim=True).log1p()
