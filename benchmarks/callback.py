"""What the callback adds to training at its defaults, and how good its masks are beside a full search's."""

import tempfile
import time

import lightning as L
import torch
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.profilers import SimpleProfiler

from benchmarks.harness import datasets
from benchmarks.harness.networks import NETWORKS
from benchmarks.harness.options import option_parser
from benchmarks.harness.tables import header, row
from captum_cgs import CGSMaskAttribution
from captum_cgs.callbacks import CGSMaskCallback


class FullSearch(L.Callback):
    """After each explanation, notes its error over that of a full search on the same weights."""

    def __init__(self, watched: CGSMaskCallback) -> None:
        self.watched, self.ratios = watched, []

    def on_validation_end(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        if found := self.watched.explanations:
            cgs = CGSMaskAttribution(module, time_dim=-1, objective=found[0].objective)
            full = cgs.explain(torch.stack([why.inputs for why in found]))
            self.ratios.append(sum(why.score for why in found) / sum(why.score for why in full))


def seconds_in(profiler: SimpleProfiler, callback: type) -> float:
    durations = profiler.recorded_durations.items()
    return sum(sum(times) for action, times in durations if action.startswith(f"[Callback]{callback.__name__}"))


if __name__ == "__main__":
    parser = option_parser(__doc__, ["JapaneseVowels:inception"])
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()
    header(
        "Task", "Seconds an epoch", "Added by the callback", "Error, x a full search's", "In the first epoch", "Worst"
    )
    for source in options.data:
        name, network, data = datasets.load(source)
        L.seed_everything(0, verbose=False)
        net, epochs = NETWORKS[network](len(data.feature_names), data.outputs), 1 if options.quick else options.epochs
        callback, profiler = (
            CGSMaskCallback(time_dim=-1, batch_to_inputs=lambda batch: {"inputs": batch[0], "labels": batch[1]}),
            SimpleProfiler(),
        )
        profiler.summary = str  # its own report would bury ours
        check, started = FullSearch(callback), time.perf_counter()
        with tempfile.TemporaryDirectory() as logs:
            datasets.fit(
                net, data, epochs, callbacks=[callback, check], logger=TensorBoardLogger(logs), profiler=profiler
            )
        added = seconds_in(profiler, CGSMaskCallback)
        plain = time.perf_counter() - started - added - seconds_in(profiler, FullSearch)
        quality = sum(check.ratios) / len(check.ratios), check.ratios[0], min(check.ratios)
        row(f"{name}:{network}", plain / epochs, f"{added / plain:.1%}", *quality)
