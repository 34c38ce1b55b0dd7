"""A model that reads only feature 1 at steps 10-19 of a 3 x 40 series, so the right mask is known."""

import torch


def series(batch=2, seed=0):
    return 1 + torch.rand(batch, 3, 40, generator=torch.Generator().manual_seed(seed))


def model(x):
    return x[:, 1, 10:20].sum(1)


def classifier(x):
    evidence = model(x) / 2
    return torch.stack([evidence, torch.zeros_like(evidence), -evidence - 1], 1)


def truth(batch=2):
    mask = torch.zeros(batch, 3, 40)
    mask[:, 1, 10:20] = 1
    return mask


def network(features=3, classes=4, seed=0):
    """A small dense network: every cell matters a little."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        nn = torch.nn
        layers = nn.Conv1d(features, 8, 5, padding=2), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.5)
        return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(2), nn.Flatten(), nn.Linear(16, classes)).eval()


class Recorder:
    """Wraps a model and keeps the rows of every call."""

    def __init__(self, function=model):
        self.function, self.calls = function, []

    def __call__(self, x, *args):
        self.calls.append(x.clone())
        return self.function(x, *args)

    @property
    def rows(self):
        return torch.cat(self.calls)
