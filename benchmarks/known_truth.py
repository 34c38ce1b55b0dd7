"""The paper's four tasks with known salient cells: the default search, the paper's algorithm and its ablations."""

from statistics import fmean

import torch

from benchmarks.harness import synthetic, tasks
from benchmarks.harness.measure import cgs, genetic, header, measure, row, spread
from captum_cgs.metrics import aup, aur, discreteness, entropy

# AUP, AUR and discreteness in Lu et al. (arXiv 2312.09513).
PUBLISHED = {
    "rare feature": (1.00, 0.81, 14.3),
    "rare time": (0.99, 0.82, 34.8),
    "mixture": (0.99, 0.82, 58.5),
    "random": (0.96, 0.79, 69.7),
}
METHODS = {
    "captum-cgs": cgs(),
    "paper preset": genetic(),
    "no strips": genetic("no_strips"),
    "no grid": genetic("no_grid"),
    "no translation": genetic("no_translation"),
}

if __name__ == "__main__":
    options = tasks.options(__doc__).parse_args()
    samples, generations = (1, 2) if options.quick else (options.samples, 500)
    header("Task (true edges)", "Method", "AUP", "AUR", "Edges", "Entropy", "Rows", "Seconds")
    for name, published in PUBLISHED.items():
        drawn = [synthetic.known_truth(name, seed, generations) for seed in range(samples)]
        truth = torch.cat([task.truth for task in drawn])
        row(f"{name} ({discreteness(truth, time_dim=-1):.0f})", "as published", *published, "", "50,000", "")
        for label, method in METHODS.items():
            runs = [measure(task, method) for task in drawn]
            masks = torch.cat([run.masks for run in runs])
            found = (spread(metric(masks, truth, per_sample=True)) for metric in (aup, aur))
            shape = discreteness(masks, time_dim=-1).item(), entropy(masks).item()
            row("", label, *found, *shape, fmean(run.rows for run in runs), fmean(run.seconds for run in runs))
