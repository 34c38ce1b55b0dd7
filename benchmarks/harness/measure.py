"""Run a method on a task, counting rows and seconds around the model, and print tables."""

import resource
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from statistics import geometric_mean

import torch
from torch import Tensor, nn

from benchmarks.harness.tasks import Task
from captum_cgs import CGSMaskAttribution
from captum_cgs.metrics import discreteness
from captum_cgs.search import paper

Method = Callable[[Task], Tensor]  # returns boolean masks, or a score for each cell


@dataclass(frozen=True)
class Run:
    """Rows and seconds are per sample."""

    masks: Tensor
    scores: Tensor  # as the method returned them
    errors: Tensor
    rows: float
    seconds: float
    model_seconds: float

    @property
    def error(self) -> float:
        return self.errors.mean().item()

    @property
    def edges(self) -> float:
        return discreteness(self.masks, time_dim=-1).item()


class Counted(nn.Module):
    def __init__(self, model: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.model, self.rows, self.seconds = model, 0, 0.0
        self.training = False

    def forward(self, x: Tensor) -> Tensor:
        started = time.perf_counter()
        output = self.model(x)
        self.rows, self.seconds = self.rows + len(x), self.seconds + time.perf_counter() - started
        return output


def measure(task: Task, method: Method) -> Run:
    model, count = Counted(task.model), len(task.inputs)
    started = time.perf_counter()
    scores = method(replace(task, model=model)).detach()
    seconds = time.perf_counter() - started
    masks = scores if scores.dtype == torch.bool else top_cells(task, scores)
    assert masks.flatten(1).sum(1).max() <= task.cells
    return Run(masks, scores, task.error(masks), model.rows / count, seconds / count, model.seconds / count)


def top_cells(task: Task, scores: Tensor) -> Tensor:
    """Fill the area with the highest scores or the lowest, whichever gives each sample more error."""
    high, low = (
        torch.zeros(flat.shape, dtype=torch.bool).scatter(1, flat.topk(task.cells).indices, True).view(scores.shape)
        for flat in (scores.flatten(1), -scores.flatten(1))
    )
    return torch.where((task.error(high) >= task.error(low))[:, None, None], high, low)


def cgs(**settings: object) -> Method:
    def method(task: Task) -> Tensor:
        explainer = CGSMaskAttribution(task.model, time_dim=-1, area=task.area, objective=task.objective, **settings)
        return explainer.attribute(task.inputs, target=task.target).bool()

    return method


def genetic(ablation: str | None = None, max_evals: int | None = None, **overrides: float) -> Method:
    """The paper's algorithm at the task's settings."""

    def method(task: Task) -> Tensor:
        search = paper(ablation=ablation, **task.genetic | overrides)
        lengths = None if ablation == "no_strips" else task.strip_length
        return cgs(search=search, strip_length=lengths, max_evals=max_evals)(task)

    return method


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10)


def overlap(first: Tensor, second: Tensor) -> float:
    return ((first & second).sum((1, 2)) / (first | second).sum((1, 2)).clamp(min=1)).mean().item()


def spread(values: Tensor) -> str:
    """The mean, and the standard deviation over samples."""
    return f"{values.double().mean():.3g} ± {values.double().std(correction=0):.2g}"


def typical(ratios: Iterable[float]) -> float:
    return geometric_mean(max(ratio, 1e-9) for ratio in ratios)


def header(*columns: str) -> None:
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    """A row of a Markdown table."""
    texts = (f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}" for cell in cells if isinstance(cell, float))
    print("|", " | ".join(next(texts) if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
