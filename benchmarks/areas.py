"""The paper's question at areas from 10% to 60%: our error over that of other methods."""

from dataclasses import replace
from functools import partial
from statistics import geometric_mean

from benchmarks.harness import datasets, ours, peers, scoring
from benchmarks.harness.measure import Method, measure
from benchmarks.harness.options import option_parser
from benchmarks.harness.tables import header, row
from benchmarks.harness.task import Task


def error(task: Task, methods: list[Method]) -> float:
    return max(1e-12, *(scoring.damage(task, measure(task, method).found).error for method in methods))


if __name__ == "__main__":
    options = option_parser(__doc__, datasets.BUNDLED, samples=4).parse_args()
    areas, tasks = [0.6] if options.quick else [0.1, 0.2, 0.4, 0.6], list(datasets.tasks(options))
    columns = [[replace(task, area=area) for task in tasks] for area in areas]
    our_errors = [geometric_mean(error(task, [ours.fixed_area]) for task in column) for column in columns]
    methods = {ours.ALGORITHM_1: [partial(ours.algorithm_1, strips=None)]}
    header("Our error, x that of", *(f"{area:.0%}" for area in areas))
    for name in [*methods, "IntegratedGradients", "Occlusion", "Dynamask"]:
        theirs = (
            geometric_mean(
                error(task, methods.get(name) or peers.settings(task, name, options.quick)) for task in column
            )
            for column in columns
        )
        row(name, *(our / their for our, their in zip(our_errors, theirs, strict=True)))
