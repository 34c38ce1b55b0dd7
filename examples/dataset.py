"""Explain a whole test set, and draw what each class depends on. Run it again, and it resumes."""

import argparse
from pathlib import Path

import lightning as L
import torch
import ts_files
from lightning.pytorch.utilities import rank_zero_only
from small_model import Learner, quiet_trainer, small_network
from torch.utils.data import DataLoader

from captum_cgs import CGSMaskAttribution, Summary, plots
from captum_cgs.callbacks import explain_dataset
from captum_cgs.storage import export_strips

parser = argparse.ArgumentParser(description=__doc__)
ts_files.add_options(parser)
parser.add_argument("--devices", type=int, default=1, help="how many processes explain")
parser.add_argument("--out", type=Path, help="by default, a folder for the data set in out/dataset")
options = parser.parse_args()
data = ts_files.from_options(parser, options)
out = options.out or Path("out/dataset", Path(options.train or options.data).stem)
names = {"feature_names": data.feature_names, "class_names": data.class_names}

# With several devices, Lightning starts this script again in each further process. They find the weights saved.
L.seed_everything(0, verbose=False)
model, weights = Learner(small_network(len(data.feature_names), data.outputs)), out / "weights.pt"
if not weights.exists():
    quiet_trainer(max_epochs=30, limit_val_batches=0).fit(model, DataLoader(data.train, 16, shuffle=True))
    out.mkdir(parents=True, exist_ok=True)
    torch.save(model.state_dict(), weights)
model.load_state_dict(torch.load(weights))

explanations = explain_dataset(
    model,
    DataLoader(data.test, batch_size=8),
    out / "shards",
    time_dim=-1,
    batch_to_inputs=ts_files.batch_to_inputs,
    devices=options.devices,
    **names,
)

if rank_zero_only.rank == 0:
    summary = Summary(explanations)
    print(summary)
    for label in summary.classes:
        print(f"Class {label} depends most on:", ", ".join(rank.name for rank in summary.feature_ranking(label)[:3]))
    export_strips(explanations, out / "strips.csv")
    summary.to_html(out / "report.html")

    odd = explanations[summary.least_typical(1)[0].sample]
    inputs, _, known = data.test[[odd.sample]]
    objective = "cross_entropy" if data.class_names else None
    by_area = [
        CGSMaskAttribution(model, time_dim=-1, objective=objective, area=area).explain(inputs, maskable=known)[0]
        for area in (0.02, 0.05, 0.1, 0.2, 0.4, 0.6)
    ]
    for name, figure in {
        "frequency": plots.plot_frequency(summary),
        "feature_ranking": plots.plot_feature_ranking(summary),
        "strip_lengths": plots.plot_strip_lengths(summary),
        "least_typical": plots.plot_least_typical(summary),
        "odd_before_after": plots.plot_before_after(odd),
        "odd_waterfall": plots.plot_waterfall(odd),
        "odd_error_by_area": plots.plot_error_by_area(by_area),
    }.items():
        figure.savefig(out / f"{name}.png", dpi=100)
    print(f"The report, pictures (the odd one is sample {odd.sample}) and the table of strips are in {out}")
