"""What the callback adds to training at its defaults, and how well its masks overlap a full search's."""

import tempfile
import time
import warnings
from collections import Counter
from statistics import fmean

import lightning as L
import torch
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.profilers import Profiler
from torch import Tensor

from benchmarks.harness import datasets
from benchmarks.harness.networks import NETWORKS
from benchmarks.harness.options import option_parser
from benchmarks.harness.scoring import overlap
from benchmarks.harness.tables import header, row, shares
from captum_cgs import CGSMaskAttribution
from captum_cgs._inputs.batch import Batch
from captum_cgs._runs.fingerprints import sample_keys
from captum_cgs.baselines import Background
from captum_cgs.callbacks import CGSMaskCallback


class FullSearches(L.Callback):
    """After each explanation, runs two full searches with the same weights, samples and baseline."""

    def __init__(self, watched: CGSMaskCallback, validation: Tensor) -> None:
        self.watched, self.by_key = (
            watched,
            dict(zip(sample_keys(Batch.checked(validation, -1)), validation, strict=True)),
        )
        self.with_callback, self.with_each_other, self.last = [], [], watched.explanations

    def on_validation_end(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        if (found := self.watched.explanations) is not self.last:
            self.last = found
            donors = Background(torch.stack([self.by_key[key] for key in self.watched.state_dict()["donors"]]))
            inputs, masks = (torch.stack([getattr(why, name) for why in found]) for name in ("inputs", "mask"))
            searches = (CGSMaskAttribution(module, time_dim=-1, output=found[0].output, seed=seed) for seed in (1, 2))
            first, second = (cgs.attribute(inputs, donors).bool() for cgs in searches)
            self.with_callback.append(fmean(overlap(masks.bool(), full) for full in (first, second)))
            self.with_each_other.append(overlap(first, second))


class CallbackSeconds(Profiler):
    """The CPU time in each class of callback."""

    def __init__(self, logger: TensorBoardLogger) -> None:
        super().__init__()
        self.logger, self.spent = logger, Counter()

    def start(self, action_name: str) -> None:
        self._add(action_name, -time.process_time())

    def stop(self, action_name: str) -> None:
        if action_name.endswith("on_validation_epoch_end"):
            self.logger.experiment.flush()  # another thread writes the pictures
        self._add(action_name, time.process_time())

    def _add(self, action: str, seconds: float) -> None:
        for kind in (CGSMaskCallback, FullSearches):
            if action.startswith(f"[Callback]{kind.__name__}"):
                self.spent[kind] += seconds


class AfterFirstEpoch(L.Callback):
    def on_train_epoch_end(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        if trainer.current_epoch == 0:
            self.spent = trainer.profiler.spent[CGSMaskCallback]


if __name__ == "__main__":
    parser = option_parser(__doc__, ["JapaneseVowels:inception"])
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--every", type=int, help="the callback's every_n_epochs")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The masks of")  # a model early in training gives full searches their doubts
    header("Task", "CPU seconds an epoch", "Added", "In the first epoch", "In each later one", "Overlap / of two seeds")
    for source in options.data:
        name, network, data = datasets.load(source)
        L.seed_everything(0, verbose=False)
        net, epochs = NETWORKS[network](len(data.feature_names), data.outputs), 2 if options.quick else options.epochs
        callback = CGSMaskCallback(
            time_dim=-1, every_n_epochs=options.every, batch_to_inputs={"inputs": 0, "labels": 1}
        )
        full, first = FullSearches(callback, data.test.tensors[0]), AfterFirstEpoch()
        started = time.process_time()
        with tempfile.TemporaryDirectory() as logs:
            clock = CallbackSeconds(logger := TensorBoardLogger(logs))
            datasets.fit(net, data, epochs, callbacks=[callback, full, first], logger=logger, profiler=clock)
        epoch, added = (time.process_time() - started - clock.spent.total()) / epochs, clock.spent[CGSMaskCallback]
        costs = (f"{each / epoch:.1%}" for each in (added / epochs, first.spent, (added - first.spent) / (epochs - 1)))
        overlaps = shares(fmean(full.with_callback[1:]), fmean(full.with_each_other[1:]))
        row(f"{name}:{network}", epoch, *costs, overlaps)
