"""The programs that test_processes.py starts."""

import json
import sys
from pathlib import Path

import planted
import torch
from captum_cgs.callbacks import CGSMaskCallback
from training import Model, loader, trainer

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


if __name__ == "__main__":
    torch.set_num_threads(1)
    globals()[sys.argv[1]](*sys.argv[2:])
