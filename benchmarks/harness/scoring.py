"""Judge masks and cell scores, against a known event or by the error that they cause."""

from dataclasses import dataclass
from statistics import fmean

import torch
from sklearn.metrics import average_precision_score
from torch import Tensor, nn

from benchmarks.harness.task import Reason, Task
from captum_cgs import Explanation
from captum_cgs.metrics import aup, aur, discreteness

PERIOD_TOLERANCE = 0.1


@dataclass(frozen=True, order=True)
class Ranking:
    auprc: float
    aup: float
    aur: float


@dataclass(frozen=True, order=True)
class Damage:
    error: float
    edges: float


def f1(masks: Tensor, truth: Tensor) -> float:
    return (2 * (masks & truth).sum((1, 2)) / (masks.sum((1, 2)) + truth.sum((1, 2)))).mean().item()


def overlap(first: Tensor, second: Tensor) -> float:
    """Intersection over union."""
    return ((first & second).sum((1, 2)) / (first | second).sum((1, 2)).clamp(min=1)).mean().item()


def top_cells(scores: Tensor, counts: Tensor | int) -> Tensor:
    ranks = scores.flatten(1).argsort(dim=1, descending=True, stable=True).argsort(1)
    return (ranks < torch.as_tensor(counts).reshape(-1, 1)).view(scores.shape)


def f1_at_true_size(scores: Tensor, truth: Tensor) -> float:
    """By the signed scores or by their sizes, whichever does better."""
    return max(f1(top_cells(each, truth.sum((1, 2))), truth) for each in (scores, scores.abs()))


def f1_when_smoothed(scores: Tensor, truth: Tensor) -> float:
    """At the true size and the best of several smoothings, since the scores of a rhythm swing with it."""
    widths = [1, 5, 2 * (scores.shape[2] // 32) + 1, 2 * (scores.shape[2] // 8) + 1]
    return max(
        f1_at_true_size(nn.functional.avg_pool1d(each.float(), width, 1, width // 2, count_include_pad=False), truth)
        for each in (scores, scores.abs())
        for width in widths
    )


def is_near(period: float, true_period: float) -> bool:
    return abs(period / true_period - 1) < PERIOD_TOLERANCE


def names_aspects(why: Explanation, reasons: tuple[Reason, ...]) -> bool:
    """Whether the leading strips, one for each reason, have the reasons' aspects."""
    return sorted(strip.aspect for strip in why.strips[: len(reasons)]) == sorted(each.aspect for each in reasons)


def names_periods(why: Explanation, reasons: tuple[Reason, ...]) -> bool:
    """Whether each reason's period is that of one of the leading strips."""
    leading = why.strips[: len(reasons)]
    return all(any(is_near(strip.period, each.period) for strip in leading) for each in reasons if each.period)


def ranking(scores: Tensor, truth: Tensor) -> Ranking:
    """By the signed scores or by their sizes, whichever has the higher AUPRC."""
    return max(_ranking(each.float(), truth) for each in (scores, scores.abs()))


def _ranking(scores: Tensor, truth: Tensor) -> Ranking:
    scaled = scores.clamp(min=0) / scores.amax((1, 2), keepdim=True).clamp(min=1e-30)
    auprc = fmean(map(average_precision_score, truth.flatten(1), scores.flatten(1)))
    return Ranking(auprc, aup(scaled, truth).item(), aur(scaled, truth).item())


def damage(task: Task, found: Tensor) -> Damage:
    masks = found if found.dtype == torch.bool else _most_damaging_cut(task, found)
    if masks.sum((1, 2)).max() > task.cells:
        raise ValueError(f"a mask on {task.name} covers more than {task.cells} cells")
    return Damage(task.error(masks).mean().item(), discreteness(masks, time_dim=-1).item())


def _most_damaging_cut(task: Task, scores: Tensor) -> Tensor:
    """For each sample, the highest scores or the lowest, on as many tenths of the area as give the most error."""
    counts = [task.cells * tenths // 10 for tenths in range(1, 11)]
    cuts = torch.stack([top_cells(sign * scores, count) for count in counts for sign in (1, -1)])
    best = torch.stack([task.error(cut) for cut in cuts]).argmax(0)
    return cuts[best, torch.arange(len(scores))]
