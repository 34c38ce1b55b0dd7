"""What other settings do to the default mask on the planted events, and whether it follows the model."""

import copy
from dataclasses import replace
from functools import partial
from statistics import fmean

import torch
from torch import Tensor

from benchmarks.harness import ours, planted, scoring
from benchmarks.harness.measure import measure
from benchmarks.harness.options import option_parser
from benchmarks.harness.tables import header, row, shares
from benchmarks.harness.task import Task
from captum_cgs.baselines import Background


def with_random_weights(task: Task) -> Task:
    torch.manual_seed(1)
    model = copy.deepcopy(task.model)
    for weights in model.parameters():
        weights.copy_(weights.flatten()[torch.randperm(weights.numel())].view_as(weights))
    return replace(task, model=model)


def with_background(task: Task) -> Tensor:
    return ours.default(task, Background(task.ordinary))


VARIANTS = {
    "the default": ours.default,
    "`seed=1`": partial(ours.default, seed=1),
    "`Background` of 48 training samples": with_background,
    "`max_evals=150`": partial(ours.default, max_evals=150),
    "`max_evals=2000`": partial(ours.default, max_evals=2000),
    "`area=0.1, baselines=0`": partial(ours.default, baselines=0, area=0.1),
    "the network's weights shuffled": lambda task: ours.default(with_random_weights(task)),
}

if __name__ == "__main__":
    options = option_parser(__doc__).parse_args()
    groups = ["timex"] if options.quick else planted.GROUPS
    tasks = [(group, task) for group in groups for task in planted.tasks(group, options.samples, options.quick)]
    header("Mean F1 with", *groups, "Overlap with the default's mask", "Rows")
    defaults = [ours.default(task) for _, task in tasks]
    for name, method in VARIANTS.items():
        runs = [measure(task, method) for _, task in tasks]
        f1s = [(group, scoring.f1(run.found, task.truth)) for (group, task), run in zip(tasks, runs, strict=True)]
        means = [fmean(f1 for owner, f1 in f1s if owner == group) for group in groups]
        overlap = fmean(map(scoring.overlap, defaults, (run.found for run in runs)))
        row(name, *map(shares, [*means, overlap]), fmean(run.rows for run in runs))
