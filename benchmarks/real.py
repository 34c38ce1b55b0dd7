"""The default search beside the paper's algorithm and every peer, on trained models at 10% area."""

from collections import defaultdict

import torch

from benchmarks.harness import peers, tasks
from benchmarks.harness.measure import Run, cgs, genetic, header, measure, row, spread, typical
from captum_cgs.metrics import discreteness, entropy
from captum_cgs.search import guided

OURS, PAPER = "captum-cgs", "Paper's algorithm"
FREE = f"{OURS}, edge_price=0"


def own_entropy(run: Run) -> float:
    """Of a method's own output, rescaled to run from 0 to 1, before it is cut to the area."""
    sizes = run.scores.float().abs()
    return entropy(sizes / sizes.amax((1, 2), keepdim=True).clamp(min=1e-30)).item()


def at_edges(task: tasks.Task, edges: float) -> Run:
    """Our search, with edges made dearer until it has no more than `edges`."""
    for price in (0.25, 1, 2, 4, 8, 16):
        if (run := measure(task, cgs(search=guided(edge_price=price)))).edges <= edges:
            break
    return run


def compare(task: tasks.Task, quick: bool) -> dict[str, Run]:
    tried = {OURS: {"": measure(task, cgs())}, PAPER: {"": measure(task, genetic())}}
    tried |= {peer: peers.try_all(task, methods) for peer, methods in peers.settings(task, quick).items()}
    wide = tried["Occlusion"][f"window {peers.wide_window(task)}"]
    extra = {"Occlusion, wide": {"": wide}, f"{OURS}, at its edges": {"": at_edges(task, wide.edges)}}
    extra[FREE] = {"": measure(task, cgs(search=guided(edge_price=0)))}
    header(task.name, "Best setting", "Error", "Edges", "Entropy", "Rows", "Seconds")
    chosen = {}
    for method, runs in (tried | extra).items():
        setting, chosen[method] = _, run = peers.best(runs)
        edges = discreteness(run.masks, time_dim=-1, per_sample=True)
        row(method, setting, spread(run.errors), spread(edges), own_entropy(run), run.rows, run.seconds)
    return chosen


if __name__ == "__main__":
    options = tasks.options(__doc__, tasks.BUNDLED).parse_args()
    results = [compare(task, options.quick) for task in tasks.real_tasks(options)]
    pairs = defaultdict(list)
    for runs in results:
        ours, at_its_edges, wide = runs.pop(OURS), runs.pop(f"{OURS}, at its edges"), runs.pop("Occlusion, wide")
        del runs[FREE]
        for method, run in runs.items():
            pairs[method].append((ours, run))
        pairs["Each task's best peer"].append((ours, peers.best({k: v for k, v in runs.items() if k != PAPER})[1]))
        pairs["Wide Occlusion, at its edges"].append((at_its_edges, wide))
    header("Ours, beside", "Error", "On the worst task", "Samples won", "Edges", "Fewer rows", "Faster")
    for method, both in pairs.items():
        errors = [ours.error / max(other.error, 1e-12) for ours, other in both]
        won = torch.cat([ours.errors > other.errors for ours, other in both]).float().mean()
        edges = typical(ours.edges / max(other.edges, 1) for ours, other in both)
        rows, seconds = (
            typical(getattr(other, key) / getattr(ours, key) for ours, other in both) for key in ("rows", "seconds")
        )
        row(method, typical(errors), min(errors), f"{won:.0%}", edges, rows, seconds)
