"""What a mask of a given area maximises. Each score is zero for the empty mask, and serves a batch of samples."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from captum_cgs._objectives.views import Classes, Values

ScoreFunction = Callable[[Tensor, Tensor], Tensor]

_MOST_RIVALS = 256
_NO_RIVAL = -1e12


class Scored(NamedTuple):
    """As in a `Reading` of the search."""

    scores: Tensor
    goals: Tensor
    slopes: Tensor

    @classmethod
    def directly(cls, scores: Tensor) -> "Scored":
        return cls(scores, scores[:, None], torch.ones_like(scores[:, None]))


Score = Callable[[Tensor, Tensor, Tensor], Scored]
"""From outputs, the same in the coordinates of a view, and the sample of each row."""


def drop(view: Values) -> Score:
    return lambda outputs, values, samples: Scored.directly((view.original[samples] - values).sum(1))


def squared_error(view: Values) -> Score:
    def score(outputs: Tensor, values: Tensor, samples: Tensor) -> Scored:
        changes = values - view.original[samples]
        scores, shift = changes.square().sum(1), changes.sum(1) / changes.shape[1] ** 0.5
        # All up, all down, or any way at all; the last is one of the first two for a single output.
        goals = torch.stack([shift, -shift] + [scores.sqrt()] * (changes.shape[1] > 1), 1)
        return Scored(scores, goals, torch.zeros_like(goals).scatter(1, goals.argmax(1, keepdim=True), 1))

    return score


def cross_entropy(view: Classes, chosen: Tensor | None, *, as_drop: bool = False) -> Score:
    """Against the original probabilities, or the `chosen` classes. `as_drop` scores the fall in their probability."""
    log_p = _log_softmax(view.by_decision(view.original))
    weights = log_p.exp() if chosen is None else log_p.masked_fill(~chosen, -torch.inf).softmax(2).nan_to_num(0)

    def score(outputs: Tensor, logits: Tensor, samples: Tensor) -> Scored:
        log_q, before, own = _log_softmax(view.by_decision(logits)), log_p[samples], weights[samples]
        scores = ((own > 0) * (before.expm1() - log_q.expm1()) if as_drop else own * (before - log_q)).sum((1, 2))
        if log_q.shape[1] > 1 or log_q.shape[2] > _MOST_RIVALS:
            return Scored.directly(scores)
        # The score is the log of the sum of the exponentials of these margins, which unlike it do not saturate.
        margins, is_rival = (log_q - (own * log_q).sum(2, keepdim=True))[:, 0], own[:, 0] < 0.95
        return Scored(scores, margins.where(is_rival, _NO_RIVAL), log_q[:, 0].where(is_rival, -torch.inf).softmax(1))

    return score


def custom(view: Values, original: Tensor, function: ScoreFunction) -> Score:
    def call(outputs: Tensor, samples: Tensor) -> Tensor:
        pair = [original[samples], outputs.clone()]
        scores = function(*(pair if view.selected is None else [view.pick(side, samples).squeeze(1) for side in pair]))
        if not isinstance(scores, Tensor) or scores.numel() != len(outputs):
            got = f"shape {tuple(scores.shape)}" if isinstance(scores, Tensor) else type(scores).__name__
            raise ValueError(
                f"objective returned {got} for {len(outputs)} row(s); expected objective(original, perturbed) "
                "to return a tensor with one score for each row."
            )
        return scores.detach().reshape(-1).to(view.original)

    unmasked = call(original, torch.arange(len(original), device=original.device))
    if len(broken := unmasked[~unmasked.isfinite()]):
        raise ValueError(f"objective returned {broken[0]} for the unmasked input; expected a finite score.")
    return lambda outputs, values, samples: Scored.directly(call(outputs, samples) - unmasked[samples])


def _log_softmax(logits: Tensor) -> Tensor:
    """Over the last axis. Unlike torch's, it keeps the tiny logarithm of a probability that rounds to 1."""
    largest, place = logits.max(-1, keepdim=True)
    shifted = logits - largest
    return shifted - shifted.exp().scatter(-1, place, 0).sum(-1, keepdim=True).log1p()
