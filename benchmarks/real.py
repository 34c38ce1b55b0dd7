"""The paper's question on recorded data: the error at 10% area, beside the paper's algorithm and every peer."""

from statistics import geometric_mean

from benchmarks.harness import datasets, ours, peers, scoring
from benchmarks.harness.measure import Method, Run, measure
from benchmarks.harness.options import option_parser
from benchmarks.harness.tables import header, number, row
from benchmarks.harness.task import Task

PEERS = [
    "IntegratedGradients",
    "GradientShap",
    "DeepLift",
    "Occlusion",
    "FeaturePermutation",
    "KernelShap",
    "ShapleyValueSampling",
    "RISE",
    "Dynamask",
    "ExtremalMask",
    "FIT",
]


def best(task: Task, methods: list[Method]) -> tuple[scoring.Damage, Run]:
    runs = [measure(task, method) for method in methods]
    return max(((scoring.damage(task, run.found), run) for run in runs), key=lambda pair: pair[0])


if __name__ == "__main__":
    options = option_parser(__doc__, datasets.BUNDLED).parse_args()
    tasks = list(datasets.tasks(options))
    measure(tasks[0], ours.fixed_area)  # the first call pays for loading code
    methods = {ours.NAME: [ours.fixed_area], ours.ALGORITHM_1: [ours.algorithm_1]}
    header("Error (edges)", *(f"{task.name} ({task.skill:.2f})" for task in tasks), "Our error, x its", "Rows", "ms")
    errors = {}
    for name in [*methods, *PEERS]:
        results = [best(task, methods.get(name) or peers.settings(task, name, options.quick)) for task in tasks]
        errors[name] = geometric_mean(max(damage.error, 1e-12) for damage, _ in results)
        row(
            name,
            *(f"{number(damage.error)} ({damage.edges:.0f})" for damage, _ in results),
            errors[ours.NAME] / errors[name],
            geometric_mean(run.rows for _, run in results),
            1000 * geometric_mean(run.seconds for _, run in results),
        )
