"""Run a method on a task, counting rows and CPU time around the model."""

import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import lightning as L
import torch
from torch import Tensor, nn

from benchmarks.harness.task import Task
from captum_cgs import Explanation

Method = Callable[[Task], Tensor | list[Explanation]]  # a tensor holds boolean masks, or a score for each cell


@dataclass(frozen=True)
class Run:
    """What a method returned, and its cost for each sample."""

    found: Tensor | list[Explanation]
    rows: float
    seconds: float
    model_seconds: float


class Counted(nn.Module):
    def __init__(self, model: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.model, self.rows, self.seconds = model, 0, 0.0
        self.training = False

    def forward(self, x: Tensor) -> Tensor:
        started = time.process_time()
        output = self.model(x)
        self.rows, self.seconds = self.rows + len(x), self.seconds + time.process_time() - started
        return output


def measure(task: Task, method: Method) -> Run:
    torch.set_num_threads(1)  # so that CPU time is the time on an idle machine, whatever else runs
    L.seed_everything(0, verbose=False)  # GradientShap draws from NumPy
    model, count = Counted(task.model), len(task.inputs)
    started = time.process_time()
    found = method(replace(task, model=model))
    found = found.detach() if isinstance(found, Tensor) else found
    return Run(found, model.rows / count, (time.process_time() - started) / count, model.seconds / count)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10)
