"""What other settings do to the default mask on the planted events, and whether it follows the model."""

from functools import partial
from statistics import fmean

from torch import Tensor

from benchmarks.harness import controls, ours, planted, scoring
from benchmarks.harness.measure import measure
from benchmarks.harness.options import option_parser
from benchmarks.harness.tables import header, row, shares
from benchmarks.harness.task import Task
from captum_cgs.baselines import Background


def with_background(task: Task) -> Tensor:
    return ours.default(task, Background(task.ordinary))


VARIANTS = {
    "the default": ours.default,
    "`seed=1`": partial(ours.default, seed=1),
    "`Background` of 48 training samples": with_background,
    "`max_evals=150`": partial(ours.default, max_evals=150),
    "`max_evals=2000`": partial(ours.default, max_evals=2000),
    "`area=0.1, baselines=0`": partial(ours.default, baselines=0, area=0.1),
}

if __name__ == "__main__":
    options = option_parser(__doc__).parse_args()
    groups = ["timex"] if options.quick else planted.GROUPS
    tasks = planted.tasks([name for group in groups for name in planted.GROUPS[group]], options.samples, options.quick)
    header("Mean F1 with", *groups, "Overlap with the default's mask", "Rows")
    defaults = [ours.default(task) for task in tasks]
    variants = {name: (tasks, method) for name, method in VARIANTS.items()}
    variants["the network's weights shuffled"] = [controls.shuffled(task) for task in tasks], ours.default
    for name, (explained, method) in variants.items():
        runs = [measure(task, method) for task in explained]
        f1s = {task.name: scoring.f1(run.found, task.truth) for task, run in zip(tasks, runs, strict=True)}
        means = [fmean(f1 for task, f1 in f1s.items() if task in planted.GROUPS[group]) for group in groups]
        overlap = fmean(map(scoring.overlap, defaults, (run.found for run in runs)))
        row(name, *map(shares, [*means, overlap]), fmean(run.rows for run in runs))
