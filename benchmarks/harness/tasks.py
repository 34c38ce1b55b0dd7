"""What gets explained: networks trained here on real data, and cached."""

import argparse
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import lightning as L
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from benchmarks.harness.networks import NETWORKS
from examples import ts_files
from examples.small_model import Learner, quiet_trainer

CACHE = Path(".cache/benchmarks")
BUNDLED = ["BasicMotions:inception", "JapaneseVowels:gru", "OSULeaf:cnn", "GunPoint:transformer", "Covid3Month:cnn"]

# The paper's network, strips, their lengths and generations; and our epochs.
PAPER = {
    "ICU": ("gru", 35, (2, 6), 100, 6),
    "LSST": ("inception", 7, (2, 4), 100, 15),
    "NATOPS": ("inception", 40, (2, 4), 200, 30),
    "AppliancesEnergy": ("inception", 115, (2, 4), 200, 40),
}


@dataclass(frozen=True)
class Task:
    name: str
    model: Callable[[Tensor], Tensor]
    inputs: Tensor  # (batch, features, time), with a baseline of zero
    objective: str | None = "squared_error"
    area: float = 0.1
    target: int | None = None
    truth: Tensor | None = None
    background: Tensor | None = None  # training inputs, for the peers that need them
    strip_length: tuple[int, int] | None = None  # this and the next: settings of the paper's algorithm
    genetic: dict[str, float] = field(default_factory=dict)

    @property
    def cells(self) -> int:
        return round(self.area * self.inputs[0].numel())

    @torch.no_grad()
    def error(self, masks: Tensor, baselines: Tensor | float = 0.0) -> Tensor:
        """Each sample's perturbation error, less that of an empty mask. Written apart from the library's."""
        before, after = (self.model(x).double() for x in (self.inputs, torch.where(masks, baselines, self.inputs)))
        if self.objective == "cross_entropy":
            return (before.softmax(1) * (before.log_softmax(1) - after.log_softmax(1))).sum(1)
        if self.target is not None:
            return (before - after)[:, self.target]
        return (before - after).reshape(len(masks), -1).square().sum(1)


def options(description: str | None, data: list[str] | None = None, samples: int = 8) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    if data is not None:
        parser.add_argument(
            "data",
            nargs="*",
            default=data,
            help="folders of .ts files or names of aeon's bundled sets, each perhaps with :network "
            f"({', '.join(NETWORKS)})",
        )
    parser.add_argument("--samples", type=int, default=samples)
    parser.add_argument("--quick", action="store_true", help="a smoke test, whose figures mean nothing")
    return parser


def real_tasks(chosen: argparse.Namespace) -> Iterator[Task]:
    for source in chosen.data[:1] if chosen.quick else chosen.data:
        name, network, data = load(source)
        network = "cnn" if chosen.quick else network
        _, strips, lengths, generations, epochs = PAPER.get(name, (None, None, None, 100, 60))
        model = trained(f"{name}-{network}", network, data, 1 if chosen.quick else epochs)
        order = torch.randperm(len(data.test), generator=torch.Generator().manual_seed(0))
        yield Task(
            f"{name}:{network}",
            model,
            data.test[order[: 2 if chosen.quick else chosen.samples]][0],
            "cross_entropy" if data.class_names else "squared_error",
            background=data.train.tensors[0],
            strip_length=lengths,
            genetic={"strips": strips, "generations": 1 if chosen.quick else generations},
        )


def load(source: str) -> tuple[str, str, ts_files.Data]:
    folder, _, network = source.rpartition(":")
    if network not in NETWORKS:
        folder, network = source, PAPER.get(Path(source).name, ("inception",))[0]
    data = ts_files.load(folder)
    if Path(folder).name == "LSST":  # its tails are too heavy to learn from
        for samples in (data.train, data.test):
            inputs = samples.tensors[0]
            inputs.copy_(((inputs - inputs.median()) * 100).arcsinh() / 1.5)
    return Path(folder).name, network, data


def fit(net: nn.Module, data: ts_files.Data, epochs: int, **settings: object) -> L.Trainer:
    trainer = quiet_trainer(max_epochs=epochs, accelerator="cpu", **settings)
    size = 64 if len(data.train) > 1000 else 16
    trainer.fit(Learner(net, 1e-3), DataLoader(data.train, size, shuffle=True), DataLoader(data.test, 128))
    return trainer


def trained(name: str, network: str, data: ts_files.Data, epochs: int) -> nn.Module:
    L.seed_everything(0, verbose=False)
    net = NETWORKS[network](len(data.feature_names), data.outputs)
    path = CACHE / f"{name}-{epochs}-{data.train.tensors[0].abs().double().sum():.0f}.pt"
    if not path.exists():
        scores = fit(net, data, epochs, check_val_every_n_epoch=epochs).callback_metrics
        print(f"Trained {name}:", ", ".join(f"{key} {value:.2f}" for key, value in scores.items()), file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        torch.save(net.state_dict(), path)
    net.load_state_dict(torch.load(path))
    return net.eval().requires_grad_(False)
