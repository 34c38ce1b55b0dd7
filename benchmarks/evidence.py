"""Does the default mask find a planted event, and how fast? Beside peers that are told the event's size."""

from dataclasses import astuple, dataclass
from functools import partial
from statistics import fmean

from benchmarks.harness import controls, ours, peers, planted, scoring
from benchmarks.harness.measure import measure
from benchmarks.harness.options import option_parser
from benchmarks.harness.tables import header, row, shape, shares
from benchmarks.harness.task import Task

TIMEX_PEERS = [*peers.CAPTUM, "Dynamask", "ExtremalMask"]
CONTROLS = {
    "No model": controls.f1_without_a_model,
    "Shuffled weights": lambda task: scoring.f1(ours.default(controls.shuffled(task)), task.truth),
}


@dataclass(frozen=True)
class Result:
    f1: float
    ranking: scoring.Ranking
    rows: float
    seconds: float

    def __str__(self) -> str:
        return shares(self.f1, *astuple(self.ranking))


def our_result(task: Task, baselines: float | None = None) -> Result:
    run = measure(task, partial(ours.default, baselines=baselines))
    ranking = scoring.ranking(ours.cell_scores(task, baselines), task.truth)
    return Result(scoring.f1(run.found, task.truth), ranking, run.rows, run.seconds)


def peer_result(task: Task, peer: str, quick: bool) -> Result:
    """The best F1 of the peer's settings, with that setting's cost, and the best ranking."""
    runs = [measure(peers.centred(task), method) for method in peers.settings(task, peer, quick)]
    f1, rows, seconds = max((scoring.f1_at_true_size(run.found, task.truth), run.rows, run.seconds) for run in runs)
    return Result(f1, max(scoring.ranking(run.found, task.truth) for run in runs), rows, seconds)


def timex_table(tasks: list[Task], quick: bool) -> None:
    header("F1 / AUPRC / AUP / AUR", *(f"{task.name} ({task.skill:.2f})" for task in tasks), "Rows", "ms")
    methods = {
        ours.NAME: our_result,
        f"{ours.NAME}, with the peers' baseline": lambda task: our_result(peers.centred(task), 0),
        **{peer: partial(peer_result, peer=peer, quick=quick) for peer in TIMEX_PEERS},
    }
    for name, method in methods.items():
        results = [method(task) for task in tasks]
        row(name, *results, fmean(each.rows for each in results), 1000 * fmean(each.seconds for each in results))
    for name, control in CONTROLS.items():
        row(f"{name} (F1)", *(shares(control(task)) for task in tasks), "", "")


def events_table(title: str, tasks: list[Task], quick: bool) -> None:
    beside = "Best peer's F1", "Best peer's AUPRC", *CONTROLS
    header(title, "Network (skill)", "F1 / AUPRC / AUP / AUR", "Rows", "ms", *beside)
    for task in tasks:
        result, rivals = our_result(task), {peer: peer_result(task, peer, quick) for peer in peers.CAPTUM}
        best_f1 = max((each.f1, peer) for peer, each in rivals.items())
        best_auprc = max((each.ranking.auprc, peer) for peer, each in rivals.items())
        row(
            f"{task.name}, {shape(*task.inputs.shape[1:])}",
            f"{planted.RECIPES[task.name].network} ({task.skill:.2f})",
            result,
            result.rows,
            1000 * result.seconds,
            *(f"{value:.2f} {peer}" for value, peer in (best_f1, best_auprc)),
            *(shares(control(task)) for control in CONTROLS.values()),
        )


if __name__ == "__main__":
    parser = option_parser(__doc__, samples=16)
    parser.add_argument("group", nargs="?", default="timex", choices=planted.GROUPS)
    options = parser.parse_args()
    tasks = planted.tasks(list(planted.GROUPS[options.group]), options.samples, options.quick)
    measure(tasks[0], ours.default)  # the first call pays for loading code
    if options.group == "timex":
        timex_table(tasks, options.quick)
    else:
        events_table(options.group.capitalize(), tasks, options.quick)
