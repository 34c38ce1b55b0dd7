"""The programs that test_processes.py starts."""

import json
import os
import signal
import sys
from pathlib import Path

import planted
import pytest
import torch
from lightning.pytorch.utilities import rank_zero_only
from torch.utils.data import DataLoader, TensorDataset
from training import Model, callback, loader, trainer

from captum_cgs.callbacks import explain_dataset
from captum_cgs.metrics import MaskDiscreteness

QUIET = {"accelerator": "cpu", "enable_progress_bar": False}
FORKED = {"devices": 2, "strategy": "ddp_fork", **QUIET}


class Reporting(Model):
    def on_train_end(self):
        metric = MaskDiscreteness(time_dim=-1)
        metric.update(planted.truth(2) if self.global_rank == 0 else planted.truth(1)[:, [1, 1, 1]])
        seen = {"callback": self.trainer.callback_metrics["cgs/discreteness"].item(), "metric": metric.compute().item()}
        Path(self.trainer.default_root_dir, f"rank{self.global_rank}.json").write_text(json.dumps(seen))


def watch(folder, strategy, samples):
    run = trainer(folder, callback(num_samples=int(samples)), devices=2, strategy=strategy)
    run.fit(Reporting(), loader(), loader(5, 2))


def accuse(folder):
    """The labels alternate, so each process is given one class."""
    x, labels = planted.series(80), torch.arange(80) % 2
    x[:, 1] += 4 * labels[:, None]
    watcher = callback(baselines=None, forward_func=lambda _, x: planted.model(x)[:, None] - 35, output="logits")
    run = trainer(folder, watcher, devices=2, strategy="ddp")
    run.validate(Model(), DataLoader(TensorDataset(x, labels), 8), verbose=False)
    Path(folder, f"rank{run.global_rank}.txt").write_text(watcher.alarm)


def explain(folder, devices, strategy="auto", die_at=0, nodes=1):
    """Explain 21 samples, and note the calls of each process. With `die_at`, a process kills itself there."""
    data = DataLoader(TensorDataset(planted.series(21), torch.arange(21) % 3), batch_size=4, shuffle=True)
    settings = {"devices": int(devices), "num_nodes": int(nodes), "strategy": strategy, **QUIET}
    found = explain_dataset(Counting(folder, int(die_at)), data, folder, time_dim=-1, max_evals=150, **settings)
    assert len(found) == 21


def explain_on_nodes(folder):
    """Runs that cannot work are refused on each node, and leave both able to go on."""
    rank, series = int(os.environ["RANK"]), planted.series(4)
    for model, data, place, message in [
        (planted.model, list(series[rank::2].split(1)), folder, "gives each process other data"),
        (lambda x: planted.model(x) + rank, [series], folder, "Another process of this run has another model"),
        (planted.model, [series], "memory://masks", "a folder that all processes and nodes share"),
    ]:
        with pytest.raises(ValueError, match=message):
            explain_dataset(model, data, place, time_dim=-1, devices=1, num_nodes=2, **QUIET)
    explain(folder, 1, nodes=2)


def explain_forked(url):
    explain_dataset(planted.model, planted.series(4).split(1), url, time_dim=-1, max_evals=50, **FORKED)


class Counting(torch.nn.Module):
    def __init__(self, folder, die_at):
        super().__init__()
        self.net, self.folder, self.die_at = planted.network(), Path(folder), die_at

    def forward(self, x):
        with self.folder.with_suffix(f".rows{rank_zero_only.rank}").open("a") as log:
            log.write("." * len(x))
        if self.die_at and len(list(self.folder.glob("*.parquet"))) >= self.die_at:
            os.kill(os.getpid(), signal.SIGKILL)
        return self.net(x)


if __name__ == "__main__":
    torch.set_num_threads(1)
    globals()[sys.argv[1]](*sys.argv[2:])
