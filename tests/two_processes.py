"""The programs that test_processes.py starts."""

import json
import os
import signal
import sys
from pathlib import Path

import planted
import torch
from lightning.pytorch.utilities import rank_zero_only
from torch.utils.data import DataLoader, TensorDataset
from training import Model, loader, trainer

from captum_cgs.callbacks import CGSMaskCallback, explain_dataset
from captum_cgs.metrics import MaskDiscreteness


class Reporting(Model):
    def on_train_end(self):
        metric = MaskDiscreteness(time_dim=-1)
        metric.update(planted.truth(2) if self.global_rank == 0 else planted.truth(1)[:, [1, 1, 1]])
        seen = {"callback": self.trainer.callback_metrics["cgs/discreteness"].item(), "metric": metric.compute().item()}
        Path(self.trainer.default_root_dir, f"rank{self.global_rank}.json").write_text(json.dumps(seen))


def watch(folder, strategy, samples):
    run = trainer(folder, CGSMaskCallback(time_dim=-1, num_samples=int(samples)), devices=2, strategy=strategy)
    run.fit(Reporting(), loader(), loader(5, 2))


def explain(folder, devices, strategy="auto", die_at=0):
    """Explain 11 samples, and note the calls of each process. With `die_at`, a process kills itself there."""
    data = DataLoader(TensorDataset(planted.series(11), torch.arange(11) % 3), batch_size=2, shuffle=True)
    settings = {"devices": int(devices), "strategy": strategy, "accelerator": "cpu", "enable_progress_bar": False}
    found = explain_dataset(Counting(folder, int(die_at)), data, folder, time_dim=-1, max_evals=60, **settings)
    assert len(found) == 11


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
