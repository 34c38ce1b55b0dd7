"""The paper's four tasks with known salient cells, whose model is a formula."""

import numpy as np
import torch
from torch import Tensor

from benchmarks.harness.series import autoregressive
from benchmarks.harness.task import Task

# The paper's strips and their lengths.
KNOWN_TRUTH = {
    "rare feature": (14, (6, 10)),
    "rare time": (25, (3, 5)),
    "mixture": (45, (2, 8)),
    "random": (55, (1, 6)),
}


def scattered(features: int, steps: int, cells: int, lengths: range, seed: int) -> Tensor:
    """A mask of exactly `cells` cells, in random strips."""
    rng, truth = np.random.default_rng(seed), torch.zeros(features, steps, dtype=torch.bool)
    while missing := cells - int(truth.sum()):
        length = min(int(rng.choice(lengths)), missing)
        truth[rng.integers(features)].narrow(0, rng.integers(steps - length + 1), length).fill_(True)
    return truth


def known_truth(name: str, seed: int, generations: int) -> Task:
    """The output at each step is the sum of squares of that step's salient cells."""
    rng, truth = np.random.default_rng([seed, 1]), torch.zeros(50, 50, dtype=torch.bool)
    few, many, _ = np.split(rng.permutation(50), [5, 30])
    for features, length, wanted in ((few, 25, "rare feature"), (many, 5, "rare time")):
        if name in (wanted, "mixture"):
            truth.narrow(1, rng.integers(51 - length), length)[features] = True
    if name == "random":
        truth = scattered(50, 50, 250, range(3, 7), seed)
    strips, lengths = KNOWN_TRUTH[name]
    genetic = {"strips": strips, "generations": generations, "crossover": 0.75}
    inputs = torch.from_numpy(autoregressive(np.random.default_rng(seed), 1, 50, 50)).float()
    return Task(
        name,
        lambda x: (x * x * truth).sum(1),
        inputs,
        area=truth.float().mean().item(),
        truth=truth[None],
        strip_length=lengths,
        genetic=genetic,
    )
