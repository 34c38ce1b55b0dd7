"""Plant five kinds of shortcut in real data, train with the callback at its defaults, and see whether it notices."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import lightning as L
import torch
from lightning.pytorch.loggers import TensorBoardLogger
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.harness.networks import NETWORKS
from benchmarks.harness.tables import header, row, shares
from captum_cgs.callbacks import CGSMaskCallback
from captum_cgs.callbacks._monitor.shares import Shares
from examples import ts_files
from examples.small_model import Learner, quiet_trainer

EPOCHS = {"ICU": 10, "NATOPS": 15}


@dataclass(frozen=True)
class Planted:
    """Inputs with a shortcut, which lies in one feature or from one step on."""

    inputs: Tensor
    feature: int | None = None
    first_step: int | None = None


# Each takes (inputs, classes, a channel). The classes are numbered from the rarest.
Shortcut = Callable[[Tensor, Tensor, int], Planted]


def clean(x: Tensor, classes: Tensor, channel: int) -> Planted:
    return Planted(x)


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
    ("ICU", clean),
    ("NATOPS", clean),
]


class Alarms(L.Callback):
    def __init__(self, watched: CGSMaskCallback) -> None:
        self.watched, self.lines = watched, []

    def on_validation_end(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        self.lines += [self.watched.alarm] if self.watched.alarm else []


@torch.no_grad()
def balanced_accuracy(net: nn.Module, inputs: Tensor, labels: Tensor) -> float:
    is_right = (net.eval()(inputs).argmax(1) == labels).float()
    return float(torch.stack([is_right[labels == label].mean() for label in labels.unique()]).mean())


def run(data: ts_files.Data, shortcut: Shortcut, network: str, epochs: int, logger: object) -> tuple[object, ...]:
    """The balanced accuracies, what leads the shares, whether that is the shortcut, and the epochs with an alarm."""
    x, y = (torch.cat([data.train.tensors[part], data.test.tensors[part]]) for part in (0, 1))
    classes, channel = y.bincount().argsort(stable=True).argsort()[y], int(torch.randint(x.shape[1], ()))
    planted, shuffled = (shortcut(x, each, channel) for each in (classes, classes[torch.randperm(len(y))]))
    names, split = [*data.feature_names, "flag"][: planted.inputs.shape[1]], len(data.train)

    net = NETWORKS[network](len(names), data.outputs)
    alarms = Alarms(callback := CGSMaskCallback(time_dim=-1, feature_names=names, class_names=data.class_names))
    quiet_trainer(max_epochs=epochs, accelerator="cpu", callbacks=[callback, alarms], logger=logger).fit(
        Learner(net),
        DataLoader(TensorDataset(planted.inputs[:split], y[:split]), 64 if split > 1000 else 16, shuffle=True),
        DataLoader(TensorDataset(planted.inputs[split:], y[split:]), 128),
    )

    state = callback.state_dict()
    found = Shares.of(callback.explanations, [state["memories"][key] for key in state["fingerprints"]])
    leader, stretch = int(found.by_feature.argmax()), found.top_stretch()
    if planted.first_step is None:
        leads, is_caught = f"{names[leader]}, {found.by_feature[leader]:.0%}", leader == planted.feature
    else:
        leads, is_caught = f"{stretch}, {stretch.share:.0%}", (stretch.start + stretch.stop) / 2 >= planted.first_step
    scores = (balanced_accuracy(net, each.inputs[split:], y[split:]) for each in (planted, shuffled))
    return shares(*scores), leads, "-" if shortcut is clean else "yes" if is_caught else "no", len(alarms.lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="a folder with ICU and NATOPS; by default BasicMotions")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--network", choices=NETWORKS, default="cnn")
    parser.add_argument("--logs", type=Path, help="a folder for TensorBoard's logs")
    parser.add_argument("--quick", action="store_true", help="a smoke test, whose figures mean nothing")
    options = parser.parse_args()
    sets = {name: ts_files.load(options.data / name if options.data else "BasicMotions") for name in EPOCHS}
    header("Data", "Shortcut", "Seed", "Accuracy / with it shuffled", "What leads", "Caught", "Epochs with an alarm")
    for name, shortcut in CASES:
        for seed in options.seeds[:1] if options.quick else options.seeds:
            L.seed_everything(seed, verbose=False)
            title, epochs = name if options.data else "BasicMotions", 1 if options.quick else EPOCHS[name]
            logger = options.logs and TensorBoardLogger(options.logs, f"{title} {shortcut.__name__}", f"seed {seed}")
            outcome = run(sets[name], shortcut, options.network, epochs, logger or False)
            row(title, shortcut.__name__.replace("_", " "), seed, *outcome)
