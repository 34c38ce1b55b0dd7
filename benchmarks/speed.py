"""A call's time over the model's own time for as many rows, and beside the paper's algorithm on a free model."""

import time
from dataclasses import replace

import torch
from torch import Tensor

from benchmarks.harness import datasets, ours, planted
from benchmarks.harness.measure import Method, Run, measure
from benchmarks.harness.options import option_parser
from benchmarks.harness.series import smooth_batch
from benchmarks.harness.tables import header, number, row, shape
from benchmarks.harness.task import Task

SMALL = ["either enough", "both needed", "SeqComb-MV"]
LARGE = {"gru": "BasicMotions:gru", "inception": "JapaneseVowels:inception"}
PAPER_SHAPES = [(6, 36), (24, 51), (31, 48), (24, 144)]
QUESTIONS = {"Default": ours.default, "`area=0.1`": ours.fixed_area}


@torch.no_grad()
def seconds_a_row(task: Task) -> float:
    """The model alone, in the size of call that suits it best."""
    timings = []
    for rows in (64, 256, 1024) * 3:
        batch = task.inputs[torch.arange(rows) % len(task.inputs)]
        started = time.process_time()
        task.model(batch)
        timings.append((time.process_time() - started) / rows)
    return min(timings)


def fastest(task: Task, method: Method, samples: int) -> Run:
    """Of three runs for one sample, whose time is short and so varies more."""
    task = replace(task, inputs=task.inputs[:samples], area=0.1)
    return min((measure(task, method) for _ in range(3 if samples == 1 else 1)), key=lambda run: run.seconds)


def networks_table(tasks: dict[str, Task], batches: tuple[int, int]) -> None:
    calls = {f"{question}, batch of {n}": (method, n) for question, method in QUESTIONS.items() for n in batches}
    header("x the model's own time (ms a sample)", "µs a row", *calls)
    for network, task in tasks.items():
        runs, own = [fastest(task, *call) for call in calls.values()], seconds_a_row(task)
        cells = (f"{run.seconds / (run.rows * own):.1f} ({number(1000 * run.seconds)})" for run in runs)
        row(f"{network}, {shape(*task.inputs.shape[1:])}", 1e6 * own, *cells)


def free_model(x: Tensor) -> Tensor:
    return x.reshape(len(x), -1, 4).mean(1)


def free_table(shapes: list[tuple[int, int]], batches: tuple[int, int], generations: int) -> None:
    header("On a free model, x faster than Algorithm 1", *(shape(*each) for each in shapes))
    for samples in batches:
        tasks = [
            Task("", free_model, smooth_batch(samples, *each), genetic={"generations": generations}) for each in shapes
        ]
        theirs = [fastest(task, ours.algorithm_1, samples).seconds for task in tasks]
        for question, method in QUESTIONS.items():
            leads = (slow / fastest(task, method, samples).seconds for task, slow in zip(tasks, theirs, strict=True))
            row(f"{question}, batch of {samples}", *(f"{lead:.1f}" for lead in leads))


if __name__ == "__main__":
    options = option_parser(__doc__, samples=32).parse_args()
    quick = options.quick
    batches = 1, 2 if quick else options.samples
    tasks = {
        planted.RECIPES[name].network: planted.task(name, batches[1], quick) for name in SMALL[: 1 if quick else None]
    }
    if not quick:
        tasks |= {network: datasets.task(source, batches[1]) for network, source in LARGE.items()}
    networks_table(tasks, batches)
    free_table(PAPER_SHAPES[: 1 if quick else None], batches, 1 if quick else 100)
