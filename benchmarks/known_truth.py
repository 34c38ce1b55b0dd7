"""The paper's four tasks with known salient cells: our search, the paper's algorithm and its ablations."""

from functools import partial
from statistics import fmean

import torch
from torch import Tensor

from benchmarks.harness import formulas, ours
from benchmarks.harness.measure import measure
from benchmarks.harness.options import option_parser
from benchmarks.harness.tables import header, row, shares
from captum_cgs.metrics import aup, aur, discreteness

# AUP, AUR and discreteness in Lu et al. (arXiv 2312.09513).
PUBLISHED = {
    "rare feature": (1.00, 0.81, 14.3),
    "rare time": (0.99, 0.82, 34.8),
    "mixture": (0.99, 0.82, 58.5),
    "random": (0.96, 0.79, 69.7),
}
METHODS = {
    ours.NAME: ours.fixed_area,
    f"{ours.NAME}, not told the area": ours.default,
    "the same, with `aspects=False`": partial(ours.default, aspects=False),
    ours.ALGORITHM_1: ours.algorithm_1,
    "without strips": partial(ours.algorithm_1, ablation="no_strips"),
    "without the grid": partial(ours.algorithm_1, ablation="no_grid"),
    "without translation": partial(ours.algorithm_1, ablation="no_translation"),
}


def cell(precision: float, recall: float, edges: float) -> str:
    return f"{shares(precision, recall)} ({edges:.0f})"


def scored(masks: Tensor, truth: Tensor) -> str:
    return cell(aup(masks, truth).item(), aur(masks, truth).item(), discreteness(masks, time_dim=-1).item())


if __name__ == "__main__":
    options = option_parser(__doc__, samples=4).parse_args()
    samples, generations = (1, 2) if options.quick else (options.samples, 500)
    columns = [[formulas.known_truth(name, seed, generations) for seed in range(samples)] for name in PUBLISHED]
    truths = [torch.cat([task.truth for task in column]) for column in columns]
    titles = (f"{name} ({discreteness(truth, time_dim=-1):.0f})" for name, truth in zip(PUBLISHED, truths, strict=True))
    header("AUP / AUR (edges)", *titles, "Rows", "ms")
    row("as published", *(cell(*figures) for figures in PUBLISHED.values()), "50,000", "")
    for label, method in METHODS.items():
        runs = [[measure(task, method) for task in column] for column in columns]
        masks = [torch.cat([run.found for run in column]) for column in runs]
        every = [run for column in runs for run in column]
        row(label, *map(scored, masks, truths), fmean(r.rows for r in every), 1000 * fmean(r.seconds for r in every))
