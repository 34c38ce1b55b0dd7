"""This library's searches, as methods to measure."""

from torch import Tensor

from benchmarks.harness.task import Task
from captum_cgs import CGSMaskAttribution, Explanation
from captum_cgs.search import paper

NAME, ALGORITHM_1 = "captum-cgs", "Algorithm 1"


def default(task: Task, baselines: object = None, **settings: object) -> Tensor:
    """The mask of a user who gives only the time axis."""
    return CGSMaskAttribution(task.model, time_dim=-1, **settings).attribute(task.inputs, baselines).bool()


def explanations(task: Task, baselines: object = None, seed: int = 0) -> list[Explanation]:
    """The answers for a user who also says whether the model is a classifier."""
    output = "logits" if task.objective == "cross_entropy" else None
    return CGSMaskAttribution(task.model, time_dim=-1, output=output, seed=seed).explain(task.inputs, baselines)


def cell_scores(task: Task, baselines: object = None) -> Tensor:
    return CGSMaskAttribution(task.model, time_dim=-1, binary=False).attribute(task.inputs, baselines)


def fixed_area(task: Task, **settings: object) -> Tensor:
    """The paper's question."""
    return default(task, 0, area=task.area, objective=task.objective, **settings)


def algorithm_1(task: Task, ablation: str | None = None, **overrides: float | None) -> Tensor:
    """The paper's algorithm, at the task's settings."""
    search = paper(ablation=ablation, **task.genetic | overrides)
    return fixed_area(task, search=search, strip_length=None if ablation == "no_strips" else task.strip_length)
