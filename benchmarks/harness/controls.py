"""What can be scored without a trained model. Where that is high, a task cannot tell the model from the data."""

from copy import deepcopy
from dataclasses import replace

import torch

from benchmarks.harness import scoring
from benchmarks.harness.task import Task


def f1_without_a_model(task: Task) -> float:
    """Of the cells farthest from their feature's median for its spread, told the true size."""
    distance = (task.inputs - task.inputs.median(2, keepdim=True).values).abs()
    return scoring.f1_when_smoothed(distance / task.inputs.std(2, keepdim=True).clamp(min=1e-30), task.truth)


def shuffled(task: Task) -> Task:
    """The same task, with the entries of each of the network's parameters in a random order."""
    model, generator = deepcopy(task.model), torch.Generator().manual_seed(0)
    for weights in model.parameters():
        weights.copy_(weights.flatten()[torch.randperm(weights.numel(), generator=generator)].view_as(weights))
    return replace(task, model=model)
