"""Tasks made from formulas: the paper's four with known truth, and others that strain a search."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.signal import lfilter
from sklearn.ensemble import RandomForestClassifier
from torch import Tensor, nn

from benchmarks.harness.tasks import Task

# The paper's strips and their lengths.
KNOWN_TRUTH = {
    "rare feature": (14, (6, 10)),
    "rare time": (25, (3, 5)),
    "mixture": (45, (2, 8)),
    "random": (55, (1, 6)),
}


def autoregressive(*shape: int, seed: int = 0) -> Tensor:
    noise = np.random.default_rng(seed).normal(size=shape)
    return torch.tensor(lfilter([1], [1, -0.25, -0.1, -0.05], noise), dtype=torch.float32)


def smooth(*shape: int, seed: int = 0) -> Tensor:
    noise = np.random.default_rng(seed).normal(size=shape)
    return torch.tensor(lfilter([0.44], [1, -0.9], noise), dtype=torch.float32)


def scattered(features: int, steps: int, cells: int, lengths: range, seed: int = 0) -> Tensor:
    """A mask of exactly `cells` cells, in random strips."""
    rng, truth = np.random.default_rng(seed), torch.zeros(features, steps, dtype=torch.bool)
    while missing := cells - int(truth.sum()):
        length = min(int(rng.choice(lengths)), missing)
        truth[rng.integers(features)].narrow(0, rng.integers(steps - length + 1), length).fill_(True)
    return truth


def energy_task(name: str, truth: Tensor, inputs: Tensor, **settings: object) -> Task:
    """The output at each step is the sum of squares of that step's salient cells."""
    settings = {"area": truth.float().mean().item(), **settings}
    return Task(name, lambda x: (x * x * truth).sum(1), inputs, truth=truth.expand_as(inputs), **settings)


def known_truth(name: str, seed: int, generations: int = 500) -> Task:
    rng, truth = np.random.default_rng([seed, 1]), torch.zeros(50, 50, dtype=torch.bool)
    few, many, _ = np.split(rng.permutation(50), [5, 30])
    for features, length, wanted in ((few, 25, "rare feature"), (many, 5, "rare time")):
        if name in (wanted, "mixture"):
            truth.narrow(1, rng.integers(51 - length), length)[features] = True
    if name == "random":
        truth = scattered(50, 50, 250, range(3, 7), seed)
    strips, lengths = KNOWN_TRUTH[name]
    genetic = {"strips": strips, "generations": generations, "crossover": 0.75}
    return energy_task(name, truth, autoregressive(1, 50, 50, seed=seed), strip_length=lengths, genetic=genetic)


def strains(samples: int) -> Iterator[Task]:
    """Outputs and effects unlike a classifier's."""
    torch.manual_seed(0)
    x = smooth(samples, 6, 64)
    body = nn.Sequential(nn.Conv1d(6, 16, 7, padding=3), nn.GELU(), nn.Conv1d(16, 16, 5, padding=2), nn.GELU())
    classifier = nn.Sequential(body, nn.AdaptiveAvgPool1d(2), nn.Flatten(), nn.Linear(32, 5))
    recurrent, horizon = nn.LSTM(6, 32, batch_first=True), nn.Linear(32, 72)
    autoencoder = nn.Sequential(body, nn.Conv1d(16, 6, 3, padding=1))
    train = smooth(600, 6, 64, seed=1)
    labels = train[:, 1, 10:22].mean(1) + train[:, 4, 40:50].mean(1) > 0
    forest = RandomForestClassifier(40, random_state=0).fit(train.flatten(1), labels)

    def trees(rows: Tensor) -> Tensor:
        return torch.from_numpy(forest.predict_proba(rows.flatten(1).numpy()))

    def either(rows: Tensor) -> Tensor:
        return torch.maximum(rows[:, 0, 5:20].abs().mean(1), rows[:, 3, 40:55].abs().mean(1))

    yield Task("a target logit", classifier, x, None, target=2)
    yield Task("a target probability", lambda rows: (30 * classifier(rows)).softmax(1), x, None, target=2)
    yield Task("a 12-step forecast", lambda rows: horizon(recurrent(rows.mT)[0][:, -1]).view(-1, 12, 6), x)
    yield Task("a reconstruction", autoencoder, x)
    yield Task("an anomaly score", lambda rows: (autoencoder(rows) - rows).square().mean((1, 2)), x)
    yield Task("a dense layer over all cells", nn.Sequential(nn.Flatten(), nn.Linear(384, 4)), x)
    yield Task("a tree ensemble", trees, x)
    yield Task("two strips at once", either, x)
    yield Task("a maximum over time", lambda rows: rows.amax(2).sum(1), x)
    yield Task("a network with max pooling", lambda rows: body(rows).amax(2), x)
    yield Task("a sum of squares", lambda rows: rows.square().sum((1, 2)), autoregressive(samples, 6, 64))
