"""A leak hides behind good accuracy, and the callback gives it away.

The watch's firmware stamps each recording with a short pulse in an otherwise idle status channel, and
the pulse's height happens to follow the label. The validation set shares the fault.
"""

import argparse
import shlex
from pathlib import Path

import lightning as L
import torch
import ts_files
from lightning.pytorch.loggers import TensorBoardLogger
from small_model import Learner, quiet_trainer, small_network
from torch.utils.data import DataLoader, TensorDataset

from captum_cgs.callbacks import CGSMaskCallback

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("out/leak"))
out = parser.parse_args().out

L.seed_everything(0, verbose=False)
data = ts_files.load("BasicMotions")


def with_status_channel(samples: TensorDataset, leak: bool) -> DataLoader:
    x, y, _ = samples[torch.randperm(len(samples))]
    status = 0.1 * torch.randn_like(x[:, :1])
    status[:, 0, 40:60] += torch.tensor([-12.0, -4, 4, 12])[y if leak else y[torch.randperm(len(y))], None]
    return DataLoader(TensorDataset(torch.cat([x, status], 1), y), 8)


for run in ("clean", "leaky"):
    names = [*data.feature_names, "status"]
    callback = CGSMaskCallback(time_dim=-1, feature_names=names, class_names=data.class_names)
    trainer = quiet_trainer(max_epochs=15, callbacks=[callback], logger=TensorBoardLogger(out, run))
    loaders = (with_status_channel(samples, run == "leaky") for samples in (data.train, data.test))
    trainer.fit(Learner(small_network(len(names), data.outputs)), *loaders)
    accuracy, share = (trainer.callback_metrics[tag] for tag in ("val_accuracy", "cgs/share/status"))
    print(f"{run}: validation accuracy {accuracy:.0%}; the status channel holds {share:.0%} of the evidence")
    print(f"  {callback.alarm or 'No alarm.'}")

command = ["tensorboard", "--logdir", str(out), "--samples_per_plugin", "images=15"]
print(f"Compare the two runs' first cards:\n  {shlex.join(command)}")
