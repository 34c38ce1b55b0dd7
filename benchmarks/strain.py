"""The default search beside the paper's on unusual outputs, other units, budgets and large inputs."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from statistics import median

import torch

from benchmarks.harness import synthetic, tasks
from benchmarks.harness.measure import cgs, genetic, header, measure, peak_megabytes, row, typical


def outputs(samples: int, generations: int) -> None:
    header("Output or effect", "Error, x paper's", "Edges, ours / paper's", "Rows, ours / paper's")
    for task in synthetic.strains(samples):
        ours, theirs = measure(task, cgs()), measure(task, genetic(generations=generations))
        edges, rows = f"{ours.edges:.0f} / {theirs.edges:.0f}", f"{ours.rows:,.0f} / {theirs.rows:,.0f}"
        row(task.name, ours.error / theirs.error, edges, rows)


def units(real: list[tasks.Task]) -> None:
    header("Task", "Error with each feature in another unit, x plain", "With the output x 1e-6")
    for task in real:
        task = replace(task, objective="squared_error")
        unit = 10.0 ** torch.linspace(-3, 3, task.inputs.shape[1])[:, None]
        rescaled = replace(task, model=lambda x, m=task.model, u=unit: m(x / u), inputs=task.inputs * unit)
        shrunk = replace(task, model=lambda x, m=task.model: 1e-6 * m(x))
        plain = measure(task, cgs()).error
        row(task.name, *(task.error(measure(each, cgs()).masks).mean().item() / plain for each in (rescaled, shrunk)))


def budgets(real: list[tasks.Task], limits: list[int]) -> None:
    header("max_evals", "Error, x the default's", "x the paper's at that budget: median task", "worst task")
    default = [measure(task, cgs()).error for task in real]
    for limit in limits:
        ours = [measure(task, cgs(max_evals=limit)).error for task in real]
        theirs = [measure(task, genetic(max_evals=limit, generations=max(10, limit // 20))).error for task in real]
        leads = [a / b for a, b in zip(ours, theirs, strict=True)]
        row(limit, typical(a / b for a, b in zip(ours, default, strict=True)), median(leads), min(leads))


def one_size(samples: int, features: int, steps: int, dense: bool) -> list[object]:
    truth = synthetic.scattered(features, steps, min(features, 12) * steps // 20, range(steps // 20, steps // 10))
    x = synthetic.smooth(samples, features, steps)
    task = synthetic.energy_task("", truth, x, area=min(2 * truth.float().mean().item(), 1))
    if dense:
        task = replace(task, model=lambda rows: (rows.abs() * (truth + 0.01)).sum((1, 2)))
    measure(synthetic.known_truth("rare time", 0), cgs())  # the first call pays for loading code
    before = peak_megabytes()
    run = measure(task, cgs())
    own = (run.seconds - run.model_seconds) * samples
    return [((run.masks & truth).sum() / task.truth.sum()).item(), run.rows, own, peak_megabytes() - before]


def sizes(shapes: list[tuple[int, int, int]]) -> None:
    header("Samples x features x steps", "Other cells", "Planted cells found", "Rows", "Own seconds", "Added MB")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:  # each has its own peak
        for shape in shapes:
            for dense in (False, True):
                figures = pool.submit(one_size, *shape, dense).result()
                row(" x ".join(f"{n:,}" for n in shape), "count 1%" if dense else "ignored", *figures)


if __name__ == "__main__":
    parser = tasks.options(__doc__, tasks.BUNDLED[1:])
    parser.add_argument("--only", choices=["outputs", "units", "budgets", "sizes"])
    chosen = parser.parse_args()
    quick = chosen.quick
    shapes = [(1, 12, 500), (10, 12, 500), (100, 12, 500), (1, 1, 5000), (1, 12, 5000), (1, 500, 100)]
    for name, part in {
        "outputs": lambda: outputs(1, 1) if quick else outputs(chosen.samples, 100),
        "units": lambda: units(list(tasks.real_tasks(chosen))),
        "budgets": lambda: budgets(list(tasks.real_tasks(chosen)), [100] if quick else [100, 300, 1000, 3000, 10000]),
        "sizes": lambda: sizes(shapes[:1] if quick else shapes),
    }.items():
        if chosen.only in (None, name):
            part()
