"""Train a small model while logging its explanations, then explain test samples and save a picture."""

import argparse
import shlex
from pathlib import Path

import lightning as L
import torch
import ts_files
from lightning.pytorch.loggers import TensorBoardLogger
from small_model import Learner, quiet_trainer, small_network
from torch.utils.data import DataLoader, Subset

from captum_cgs import CGSMaskAttribution
from captum_cgs.callbacks import CGSMaskCallback

parser = argparse.ArgumentParser(description=__doc__)
ts_files.add_options(parser)
parser.add_argument("--epochs", type=int, default=20)
parser.add_argument("--samples", type=int, default=4, help="how many test samples to explain")
parser.add_argument("--out", type=Path, default=Path("out/demo"))
options = parser.parse_args()
if min(options.epochs, options.samples) < 1:
    parser.error("--epochs and --samples must be at least 1")
data = ts_files.from_options(parser, options)
names = {"feature_names": data.feature_names, "class_names": data.class_names}

L.seed_everything(0, verbose=False)
order = torch.randperm(len(data.test)).tolist()  # files are often sorted by class
model = Learner(small_network(len(data.feature_names), data.outputs))
callback = CGSMaskCallback(time_dim=-1, batch_to_inputs=ts_files.batch_to_inputs, **names)
trainer = quiet_trainer(max_epochs=options.epochs, callbacks=[callback], logger=TensorBoardLogger(options.out, "logs"))
trainer.fit(model, DataLoader(data.train, 16, shuffle=True), DataLoader(Subset(data.test, order), 64))
measure = "val_accuracy" if data.class_names else "val_loss"
print(f"Trained on {len(data.train)} samples; {measure} is {trainer.callback_metrics[measure]:.2f}.")

# The data are standardised, so the default baseline of zero is each feature's training mean.
chosen = order[: options.samples]
inputs, labels, known = data.test[chosen]
cgs = CGSMaskAttribution(model, time_dim=-1, objective="cross_entropy" if data.class_names else None)
for index, label, why in zip(chosen, labels, cgs.explain(inputs, maskable=known, **names), strict=True):
    picture = options.out / f"sample_{index}.png"
    why.plot().savefig(picture, dpi=110)
    truth = f", labelled {data.class_names[label]}" if data.class_names else ""
    print(f"\nTest sample {index}{truth} ({why.rows} model rows; picture in {picture})\n{why}")

print(f"\nTo see how the masks changed in training:\n  tensorboard --logdir {shlex.quote(str(options.out / 'logs'))}")
