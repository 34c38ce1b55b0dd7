"""Networks trained on recorded data."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import lightning as L
import torch
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score
from torch import Tensor, nn
from torch.utils.data import DataLoader

from benchmarks.harness.networks import NETWORKS
from benchmarks.harness.task import Task
from benchmarks.harness.training import trained
from examples import ts_files
from examples.small_model import Learner, quiet_trainer

BUNDLED = [
    "BasicMotions:small-inception",
    "JapaneseVowels:small-gru",
    "OSULeaf:cnn",
    "GunPoint:transformer",
    "ArrowHead:cnn",
]
# The paper's network, strips, their lengths and generations.
PAPER = {
    "ICU": ("gru", 35, (2, 6), 100),
    "LSST": ("inception", 7, (2, 4), 100),
    "NATOPS": ("inception", 40, (2, 4), 200),
    "AppliancesEnergy": ("inception", 115, (2, 4), 200),
}
TRAINING_STEPS = 600


def tasks(options: argparse.Namespace) -> Iterator[Task]:
    for source in options.data[:1] if options.quick else options.data:
        yield task(source, 2 if options.quick else options.samples, options.quick)


def task(source: str, samples: int, quick: bool = False) -> Task:
    """Test samples at random, at the paper's area."""
    name, network, data = load(source)
    network = "cnn" if quick else network
    _, strips, lengths, generations = PAPER.get(name, (None, None, None, 100))
    fingerprint = f"{data.train.tensors[0].abs().double().sum():.0f}"  # other data of this name get their own weights
    build = partial(NETWORKS[network], len(data.feature_names), data.outputs)
    steps = 10 if quick else TRAINING_STEPS
    model = trained(f"{name}-{fingerprint}-{network}", build, lambda: data.train.tensors, steps, rate=3e-3)
    inputs, labels, _ = data.test[torch.randperm(len(data.test), generator=torch.Generator().manual_seed(0))[:1000]]
    return Task(
        name,
        model,
        inputs[:samples],
        "cross_entropy" if data.class_names else "squared_error",
        ordinary=data.train.tensors[0],
        skill=_skill(model(inputs), labels),
        strip_length=lengths,
        genetic={"strips": strips, "generations": 1 if quick else generations},
    )


def _skill(outputs: Tensor, labels: Tensor) -> float:
    if labels.is_floating_point():
        return r2_score(labels, outputs)
    if outputs.shape[1] == 2:  # accuracy says little where one class is rare
        return roc_auc_score(labels, outputs.diff())
    return accuracy_score(labels, outputs.argmax(1))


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
