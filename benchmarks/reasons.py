"""Where the evidence does not stand out in the data, does the default answer find it, name it, and how fast?

Captum's methods and the detector with no model are told the true size, and their best setting on each task counts.
"Smoothed" also gives Captum's scores the moving average that fits the truth best, which shows how well the network
keeps to the true cells. The frequency peer runs after `pip install --no-deps cross-domain-saliency-maps`.
"""

from argparse import Namespace
from functools import partial
from importlib.util import find_spec
from statistics import fmean, geometric_mean, median
from typing import NamedTuple

from torch import Tensor

from benchmarks.harness import controls, ours, peers, planted, scoring
from benchmarks.harness.measure import Run, measure
from benchmarks.harness.options import option_parser
from benchmarks.harness.tables import header, row, shape, shares
from benchmarks.harness.task import Task
from captum_cgs.baselines import Background

GOOD, BAD = 0.8, 0.2  # the F1 of one answer
OUR_COLUMNS = "F1", "Aspect", "Period", "Strips", "Rows", "Doubts", "ms"
PEER_COLUMNS = "x Occlusion's time", "Captum's best", "Smoothed", "No model", "Shuffled weights"


class Answers(NamedTuple):
    """Ours on one task, with an entry for each sample."""

    run: Run
    f1: list[float]
    aspect: list[bool]
    period: list[bool]  # empty where no reason has one
    strips: list[int]
    doubted: list[bool]


class Rivals(NamedTuple):
    time_over_occlusion: float
    captum: float
    smoothed: float
    no_model: float
    shuffled: float


def answers(task: Task, options: Namespace) -> Answers:
    baselines = Background(task.ordinary) if options.background else None
    run = measure(task, partial(ours.explanations, baselines=baselines, seed=options.seed))
    return Answers(
        run,
        [scoring.f1(why.mask.bool()[None], truth[None]) for why, truth in zip(run.found, task.truth, strict=True)],
        [scoring.names_aspects(why, task.reasons) for why in run.found],
        [scoring.names_periods(why, task.reasons) for why in run.found if true_period(task)],
        [len(why.strips) + len(why.against) for why in run.found],
        [bool(why.doubts) for why in run.found],
    )


def true_period(task: Task) -> float | None:
    return next((reason.period for reason in task.reasons if reason.period), None)


def wide_occlusion(task: Task) -> Tensor:
    """The usual windows are too short for much of this evidence."""
    steps = task.inputs.shape[2] // 8
    return peers.occlusion(task, steps, stride=max(1, steps // 8))


def rivals(task: Task, own: Answers, options: Namespace) -> Rivals:
    """Occlusion is timed at its narrowest window."""
    centred = peers.centred(task)
    runs = {
        peer: [measure(centred, method) for method in peers.settings(task, peer, options.quick)]
        for peer in peers.CAPTUM
    }
    runs["Occlusion"].append(measure(centred, wide_occlusion))
    scores = [run.found for each in runs.values() for run in each]
    return Rivals(
        own.run.seconds / runs["Occlusion"][0].seconds,
        max(scoring.f1_at_true_size(each, task.truth) for each in scores),
        max(scoring.f1_when_smoothed(each, task.truth) for each in scores),
        controls.f1_without_a_model(task),
        fmean(answers(controls.shuffled(task), options).f1),
    )


def our_cells(results: list[Answers]) -> list[object]:
    """The mean over these tasks."""

    def share(field: str) -> str:
        means = [fmean(values) for each in results if (values := getattr(each, field))]
        return shares(fmean(means)) if means else ""

    strips, rows = fmean(median(each.strips) for each in results), fmean(each.run.rows for each in results)
    milliseconds = 1000 * geometric_mean(each.run.seconds for each in results)
    return [share("f1"), share("aspect"), share("period"), strips, rows, share("doubted"), milliseconds]


def rival_cells(results: list[Rivals]) -> list[str]:
    if not results:
        return []
    times, *scores = zip(*results, strict=True)
    return [f"{geometric_mean(times):.2f}", *(shares(fmean(each)) for each in scores)]


def reasons_table(tasks: list[Task], options: Namespace) -> list[Answers]:
    header("Task", "Reasons", "Network (skill)", *OUR_COLUMNS, *(() if options.alone else PEER_COLUMNS))
    own, others = [], []
    for task in tasks:
        own.append(answers(task, options))
        if not options.alone:
            others.append(rivals(task, own[-1], options))
        row(
            f"{task.name}, {shape(*task.inputs.shape[1:])}",
            " and ".join(reason.aspect for reason in task.reasons),
            f"{planted.RECIPES[task.name].network} ({task.skill:.2f})",
            *our_cells(own[-1:]),
            *rival_cells(others[-1:]),
        )
    row("Mean", "", "", *our_cells(own), *rival_cells(others))
    return own


def print_doubts(results: list[Answers]) -> None:
    judged = [pair for each in results for pair in zip(each.f1, each.doubted, strict=True)]
    good, bad = [doubted for f1, doubted in judged if f1 >= GOOD], [doubted for f1, doubted in judged if f1 <= BAD]
    print(f"\nOf {len(judged)} answers, {sum(good)} of {len(good)} good ones carry a doubt", end=", ")
    print(f"and {sum(bad)} of {len(bad)} bad ones.")


def frequency_table(tasks: list[Task], results: list[Answers]) -> None:
    """The peer gives a spectrum, so it cannot say when."""
    header("Period right", ours.NAME, "ms", "Fourier Integrated Gradients", "ms")
    for task, own in zip(tasks, results, strict=True):
        if period := true_period(task):
            run = measure(peers.centred(task), peers.frequency_periods)
            right = fmean(scoring.is_near(each, period) for each in run.found.tolist())
            row(task.name, shares(fmean(own.period)), 1000 * own.run.seconds, shares(right), 1000 * run.seconds)


if __name__ == "__main__":
    groups = planted.REASON_GROUPS
    known = [*groups, *(name for group in groups.values() for name in group)]
    parser = option_parser(__doc__, samples=16)
    parser.add_argument("names", nargs="*", default=["tuned"], help=f"sets or tasks: {', '.join(known)}")
    parser.add_argument("--alone", action="store_true", help="leave out the peers and the controls")
    parser.add_argument("--background", action="store_true", help="give training samples as the baseline")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"{unknown[0]!r} is none of: {', '.join(known)}")
    tasks = planted.tasks(
        [name for each in options.names for name in groups.get(each, [each])], options.samples, options.quick
    )
    measure(tasks[0], ours.explanations)  # the first call pays for loading code
    results = reasons_table(tasks, options)
    print_doubts(results)
    if not options.alone and find_spec("cross_domain_saliency_maps"):
        frequency_table(tasks, results)
