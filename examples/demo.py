"""Train a small model while logging its explanations, then explain test samples and write a report."""

import argparse
import shlex
from dataclasses import replace
from pathlib import Path

import lightning as L
import numpy as np
import torch
import ts_files
from lightning.pytorch.loggers import TensorBoardLogger
from small_model import Learner, quiet_trainer, small_network
from torch.utils.data import DataLoader, Subset

from captum_cgs import CGSMaskAttribution, Summary
from captum_cgs.callbacks import CGSMaskCallback

parser = argparse.ArgumentParser(description=__doc__)
ts_files.add_options(parser)
parser.add_argument("--hertz", type=float, help="steps in a second; BasicMotions has 10")
parser.add_argument("--epochs", type=int, default=20)
parser.add_argument("--samples", type=int, default=40, help="the most test samples to explain")
parser.add_argument("--out", type=Path, default=Path("out/demo"))
options = parser.parse_args()
if min(options.epochs, options.samples) < 1:
    parser.error("--epochs and --samples must be at least 1")
if options.hertz is not None and not 0 < options.hertz <= 1e9:
    parser.error("--hertz must be above 0, and at most 1e9")
data = ts_files.from_options(parser, options)
names = {"feature_names": data.feature_names, "class_names": data.class_names}
hertz = options.hertz or (10 if data.feature_names == ts_files.WATCH_SIGNALS else None)
steps = data.test.tensors[0].shape[-1]
times = (np.arange(steps) * 1e9 / hertz).astype("timedelta64[ns]") if hertz else None

L.seed_everything(0, verbose=False)
order = torch.randperm(len(data.test)).tolist()  # files are often sorted by class
model = Learner(small_network(len(data.feature_names), data.outputs))
# The default's short searches give only a rough outline, and so small a model can afford full ones.
callback = CGSMaskCallback(time_dim=-1, max_evals=2000, batch_to_inputs=ts_files.batch_to_inputs, times=times, **names)
trainer = quiet_trainer(max_epochs=options.epochs, callbacks=[callback], logger=TensorBoardLogger(options.out, "logs"))
trainer.fit(model, DataLoader(data.train, 16, shuffle=True), DataLoader(Subset(data.test, order), 64))
measure = "val_accuracy" if data.class_names else "val_loss"
print(f"Trained on {len(data.train)} samples; {measure} is {trainer.callback_metrics[measure]:.2f}.")

chosen = order[: options.samples]
inputs, labels, known = data.test[chosen]
cgs = CGSMaskAttribution(model, time_dim=-1)
explanations = cgs.explain(inputs, maskable=known, times=times, show_progress=True, **names)
explanations = [replace(why, sample=index) for why, index in zip(explanations, chosen, strict=True)]
summary = Summary(explanations, labels if data.class_names else None)
for why, label in zip(explanations[:2], summary.labels, strict=False):
    picture = options.out / f"sample_{why.sample}.png"
    why.plot().savefig(picture, dpi=110)
    print(f"\nTest sample {why.sample}{f', labelled {label}' if label else ''} (picture in {picture})\n{why}")

summary.to_html(options.out / "report.html")
print(f"\n{summary}\n\nOpen the report in a browser:\n  {(options.out / 'report.html').resolve().as_uri()}")
# By default TensorBoard keeps 10 pictures of each kind.
command = ["tensorboard", "--logdir", str(options.out / "logs"), "--samples_per_plugin", f"images={options.epochs}"]
print(f"To see how the masks changed in training:\n  {shlex.join(command)}")
