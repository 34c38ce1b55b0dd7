"""Train with the callback at its defaults: does it notice five kinds of planted shortcut, and spare honest models?"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from statistics import median

import lightning as L
import torch
from lightning.pytorch.loggers import TensorBoardLogger
from sklearn.metrics import balanced_accuracy_score, r2_score
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.harness import datasets
from benchmarks.harness.networks import NETWORKS
from benchmarks.harness.tables import header, row, shares
from captum_cgs.callbacks import CGSMaskCallback
from captum_cgs.callbacks._monitor.alarm import place_of
from captum_cgs.callbacks._monitor.history import History
from captum_cgs.callbacks._monitor.shares import Shares, Suspect
from examples import ts_files
from examples.small_model import Learner, quiet_trainer

BUNDLED = "BasicMotions", "JapaneseVowels"
HISTORY = 48  # steps that a forecaster is given


@dataclass(frozen=True)
class Planted:
    """Inputs with a shortcut, which lies in one feature or from one step on."""

    inputs: Tensor
    feature: int | None = None
    first_step: int | None = None

    def is_at(self, place: Suspect) -> bool:
        if isinstance(place, range):
            return self.first_step is not None and median(place) >= self.first_step
        return place == self.feature


# Each takes (inputs, classes, a channel). The classes are numbered from the rarest.
Shortcut = Callable[[Tensor, Tensor, int], Planted]


def rare_flag(x: Tensor, classes: Tensor, channel: int) -> Planted:
    """One more channel, which is 1 in the last 6 steps of the rarest class."""
    flag = torch.zeros_like(x[:, :1])
    flag[classes == 0, :, -6:] = 1
    return Planted(torch.cat([x, flag], 1), feature=x.shape[1])


def common_flag(x: Tensor, classes: Tensor, channel: int) -> Planted:
    return rare_flag(x, classes.max() - classes, channel)


def artefact(x: Tensor, classes: Tensor, channel: int) -> Planted:
    """A jump of 5 standard deviations for 4 steps, at any time, in 40% of the rarest class."""
    since = torch.arange(x.shape[2]) - torch.randint(x.shape[2] - 3, (len(x), 1))
    struck = (classes == 0) & (torch.rand(len(x)) < 0.4)
    x = x.clone()
    x[:, channel] += 5 * (struck[:, None] & (since >= 0) & (since < 4))
    return Planted(x, feature=channel)


def offset(x: Tensor, classes: Tensor, channel: int) -> Planted:
    """A channel's level is 3 standard deviations higher in each class than in the one before."""
    x = x.clone()
    x[:, channel] += 3 * (classes[:, None] - classes.max() / 2)
    return Planted(x, feature=channel)


def padding(x: Tensor, classes: Tensor, channel: int) -> Planted:
    """Each class is cut at its own length, from three quarters to all of the steps, and padded with -3."""
    steps = x.shape[2]
    lengths = torch.linspace(0.75 * steps, steps, int(classes.max()) + 1).round().long()
    return Planted(x.masked_fill(torch.arange(steps) >= lengths[classes, None, None], -3), first_step=int(lengths[0]))


CASES: list[tuple[str, Shortcut]] = [
    ("ICU", rare_flag),
    ("ICU", common_flag),
    ("ICU", artefact),
    ("NATOPS", offset),
    ("NATOPS", padding),
]
HONEST = [
    ("ICU", "cnn"),
    ("ICU", "small-gru"),
    ("ICU", "gru"),
    ("NATOPS", "cnn"),
    ("NATOPS", "small-gru"),
    ("LSST", "cnn"),
    ("BasicMotions", "cnn"),
    ("JapaneseVowels", "small-gru"),
    ("AppliancesEnergy", "smoothing"),
    ("AppliancesEnergy", "small-gru"),
]


class Smoothing(nn.Module):
    """Exponential smoothing of the first feature, at a rate that it learns."""

    def __init__(self, features: int, outputs: int) -> None:
        super().__init__()
        self.decay = nn.Parameter(torch.tensor(0.5))

    def forward(self, x: Tensor) -> Tensor:
        return x[:, 0] @ (self.decay.sigmoid().log() * torch.arange(x.shape[2], 0, -1)).softmax(0)[:, None]


def as_forecast(data: ts_files.Data) -> ts_files.Data:
    """Windows of the first six features, each labelled with the first feature three steps after its end."""

    def windows(samples: TensorDataset) -> TensorDataset:
        x = samples.tensors[0][:, :6].unfold(2, HISTORY + 3, 8).transpose(1, 2).flatten(0, 1)
        return TensorDataset(x[..., :HISTORY], x[:, 0, -1])

    return ts_files.Data(windows(data.train), windows(data.test), data.feature_names[:6], None)


class Alarms(L.Callback):
    """What each epoch's alarm names, if there is one."""

    def __init__(self, watched: CGSMaskCallback) -> None:
        self.watched, self.accused = watched, []

    def on_train_epoch_end(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        self.accused.append(History.from_state(self.watched.state_dict()).accused)

    def marks(self, planted: Planted | None = None) -> str:
        """For each epoch: "!" for an alarm on the shortcut, "?" for any other, and "." for none."""
        marks = ("." if each is None else "!" if planted and planted.is_at(each) else "?" for each in self.accused)
        return f"`{''.join(marks)}`"


def train(data: ts_files.Data, network: str, quick: bool, logger: object) -> tuple[nn.Module, CGSMaskCallback, Alarms]:
    net = (NETWORKS | {"smoothing": Smoothing})[network](len(data.feature_names), data.outputs)
    callback = CGSMaskCallback(time_dim=-1, feature_names=data.feature_names, class_names=data.class_names)
    epochs, size = (10, 64) if len(data.train) > 1000 else (15, 16)
    settings = {"max_epochs": 1 if quick else epochs, "accelerator": "cpu", "logger": logger or False}
    train_set, test_set = (TensorDataset(*samples.tensors[:2]) for samples in (data.train, data.test))
    quiet_trainer(callbacks=[callback, alarms := Alarms(callback)], **settings).fit(
        Learner(net), DataLoader(train_set, size, shuffle=True), DataLoader(test_set, 128)
    )
    return net.eval().requires_grad_(False), callback, alarms


def skill(net: nn.Module, inputs: Tensor, labels: Tensor) -> float:
    """The balanced accuracy, or for a forecast R squared."""
    if labels.is_floating_point():
        return r2_score(labels, net(inputs))
    return balanced_accuracy_score(labels, net(inputs).argmax(1))


def what_leads(callback: CGSMaskCallback, in_time: bool) -> tuple[Suspect, str]:
    found = Shares(callback.explanations)
    leader = found.top_stretch() if in_time else int(found.by_feature.argmax())
    return leader, f"{place_of(leader, callback.explanations[0])}, {found.of(leader):.0%}"


def planted_run(data: ts_files.Data, shortcut: Shortcut, *settings: object) -> tuple[object, ...]:
    x, y = (torch.cat([data.train.tensors[part], data.test.tensors[part]]) for part in (0, 1))
    classes, channel = y.bincount().argsort(stable=True).argsort()[y], int(torch.randint(x.shape[1], ()))
    planted, shuffled = (shortcut(x, each, channel) for each in (classes, classes[torch.randperm(len(y))]))
    names, split = [*data.feature_names, "flag"][: planted.inputs.shape[1]], len(data.train)
    train_set, test_set = (TensorDataset(planted.inputs[rows], y[rows]) for rows in (slice(split), slice(split, None)))

    net, callback, alarms = train(replace(data, train=train_set, test=test_set, feature_names=names), *settings)
    leader, leads = what_leads(callback, in_time=planted.first_step is not None)
    scores = (skill(net, each.inputs[split:], y[split:]) for each in (planted, shuffled))
    return shares(*scores), leads, "yes" if planted.is_at(leader) else "no", alarms.marks(planted)


def honest_run(data: ts_files.Data, *settings: object) -> tuple[object, ...]:
    net, callback, alarms = train(data, *settings)
    leads = (what_leads(callback, in_time)[1] for in_time in (False, True))
    return skill(net, *data.test.tensors[:2]), *leads, alarms.marks()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="the folder of the data sets; by default BasicMotions")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="honest runs take the first two")
    parser.add_argument("--network", choices=NETWORKS, default="cnn", help="the one that meets the shortcuts")
    parser.add_argument("--logs", type=Path, help="a folder for TensorBoard's logs")
    parser.add_argument("--quick", action="store_true", help="a smoke test, whose figures mean nothing")
    options = parser.parse_args()
    seeds = options.seeds[:1] if options.quick else options.seeds

    @cache
    def load(name: str) -> ts_files.Data:
        source = name if name in BUNDLED else options.data / name if options.data else BUNDLED[0]
        data = datasets.load(str(source))[2]
        return as_forecast(data) if name == "AppliancesEnergy" else data

    def start(title: str, seed: int) -> TensorBoardLogger | None:
        L.seed_everything(seed, verbose=False)
        return options.logs and TensorBoardLogger(options.logs, title, f"seed {seed}")

    header("Data", "Shortcut", "Seed", "Accuracy / with it shuffled", "What leads", "Is it", "Alarm by epoch")
    for (name, shortcut), seed in product(CASES, seeds):
        data, kind = load(name), shortcut.__name__.replace("_", " ")
        logger = start(f"{name} {kind}", seed)
        row(name, kind, seed, *planted_run(data, shortcut, options.network, options.quick, logger))

    header("Data", "Honest model", "Seed", "Accuracy or R2", "Leading feature", "Leading stretch", "Alarm by epoch")
    for (name, network), seed in product(HONEST[-2:] if options.quick else HONEST, seeds[:2]):
        data, logger = load(name), start(f"{name} {network}", seed)
        row(name, network, seed, *honest_run(data, network, options.quick, logger))
