"""Which past stretches drive the forecast of a pretrained model? It downloads 35 MB from Hugging Face."""

import argparse
from pathlib import Path

import torch
from aeon.datasets import load_airline
from chronos import BaseChronosPipeline

from captum_cgs import CGSMaskAttribution
from captum_cgs.plots import plot_before_after

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="amazon/chronos-bolt-tiny", help="a name on Hugging Face, or a folder")
parser.add_argument("--out", type=Path, default=Path("out/chronos.png"))
options = parser.parse_args()

pipeline = BaseChronosPipeline.from_pretrained(options.model)
passengers = torch.tensor(load_airline(), dtype=torch.float32)[None]  # by month, 1949 to 1960

cgs = CGSMaskAttribution(lambda past: pipeline.predict_quantiles(past, 24, [0.5])[0])
# Chronos takes NaN as "not observed", which is a true removal; zero passengers would be a shock.
(why,) = cgs.explain(passengers, baselines=torch.nan, feature_names=["passengers"])
options.out.parent.mkdir(parents=True, exist_ok=True)
plot_before_after(why).savefig(options.out, dpi=100)
print(f"{why}\nThe picture is in {options.out}")
