"""A Captum script before and after the swap, with both pictures. Only the line that names the method changes."""

import argparse
from pathlib import Path

import lightning as L
import ts_files
from captum.attr import FeatureAblation
from small_model import Learner, quiet_trainer, small_network
from torch.utils.data import DataLoader

from captum_cgs import CGSMaskAttribution
from captum_cgs.plots import plot_comparison

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("out/swap.png"))
out = parser.parse_args().out

L.seed_everything(0, verbose=False)
data = ts_files.load("BasicMotions")
model = Learner(small_network(6, data.outputs))
quiet_trainer(max_epochs=20, limit_val_batches=0).fit(model, DataLoader(data.train, 16, shuffle=True))
inputs, labels, _ = data.test[[31]]

method = FeatureAblation(model)
before = method.attribute(inputs, baselines=0.0, target=labels)

method = CGSMaskAttribution(model, time_dim=-1)
after = method.attribute(inputs, baselines=0.0, target=labels)

print(f"FeatureAblation scores {before.count_nonzero()} cells; CGSMaskAttribution marks {after.count_nonzero()}.")
(why,) = method.explain(inputs, 0.0, labels, feature_names=data.feature_names, class_names=data.class_names)
out.parent.mkdir(parents=True, exist_ok=True)
plot_comparison(why, {"FeatureAblation": before}).savefig(out, dpi=100)
print(f"{why}\nBoth pictures are in {out}")
