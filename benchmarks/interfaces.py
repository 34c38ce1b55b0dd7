"""Seconds through each interface, on a small input and a large one. The model is a small network."""

import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from captum.attr import NoiseTunnel
from lightning.pytorch.loggers import TensorBoardLogger
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.harness.measure import Counted
from benchmarks.harness.options import option_parser
from benchmarks.harness.series import smooth_batch
from benchmarks.harness.tables import header, row
from captum_cgs import CGSMaskAttribution, Summary, metrics, plots
from captum_cgs.callbacks import CGSMaskCallback, explain_dataset
from captum_cgs.storage import export_strips, load_explanations
from examples.small_model import Learner, quiet_trainer, small_network

Step = tuple[str, Callable[[], object]]


def steps(x: torch.Tensor, model: Counted, folder: Path) -> Iterator[Step]:
    cgs = CGSMaskAttribution(model, time_dim=-1, objective="cross_entropy")
    loader = DataLoader(TensorDataset(x, torch.arange(len(x)) % 4), 8)
    trainer = quiet_trainer(callbacks=[CGSMaskCallback(time_dim=-1)], logger=TensorBoardLogger(folder))
    yield "`attribute`, one sample", lambda: cgs.attribute(x[:1])
    yield "`attribute`", lambda: cgs.attribute(x)
    yield "`explain`", lambda: cgs.explain(x)
    yield "NoiseTunnel, one sample x 5", lambda: NoiseTunnel(cgs).attribute(x[:1], nt_samples=5, stdevs=0.1)
    yield "validation with the callback", lambda: trainer.validate(Learner(model), loader, verbose=False)
    yield "`explain_dataset`", lambda: explain_dataset(model, loader, folder, time_dim=-1, enable_progress_bar=False)
    yield "the same, all done", lambda: explain_dataset(model, loader, folder, time_dim=-1, enable_progress_bar=False)
    yield "`load_explanations`", lambda: list(load_explanations(folder))
    found = list(load_explanations(folder))
    masks, summary = torch.stack([why.mask for why in found]), Summary(found)
    yield "`Summary`", lambda: Summary(found).least_typical()
    yield "`export_strips`", lambda: export_strips(found, folder / "strips.csv")
    soft = x.sigmoid()
    yield (
        "all four metrics",
        lambda: [
            metrics.discreteness(soft, time_dim=-1),
            metrics.entropy(soft),
            metrics.aup(soft, masks),
            metrics.aur(soft, masks),
        ],
    )
    for plot, subject in (
        (plots.plot_strips, found[0]),
        (plots.plot_before_after, found[0]),
        (plots.plot_frequency, summary),
    ):
        yield f"`{plot.__name__}`, saved", lambda plot=plot, subject=subject: plot(subject).savefig(io.BytesIO())


def timed(shape: tuple[int, int, int]) -> dict[str, str]:
    torch.manual_seed(0)
    x, model, times = smooth_batch(*shape), Counted(small_network(shape[1], 4)), {}
    CGSMaskAttribution(model, time_dim=-1, max_evals=60).attribute(x[:1])  # the first call pays for loading code
    with tempfile.TemporaryDirectory() as folder:
        for name, step in steps(x, model, Path(folder)):
            started, model.seconds = time.perf_counter(), 0.0
            step()
            times[name] = f"{time.perf_counter() - started:.2g}" + (f" ({model.seconds:.2g})" if model.seconds else "")
    return times


def import_seconds(before: str, module: str) -> float:
    program = f"import time, {before}; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    return float(subprocess.check_output([sys.executable, "-c", program]))


if __name__ == "__main__":
    quick = option_parser(__doc__).parse_args().quick
    shapes = [(4, 2, 12)] if quick else [(8, 3, 60), (8, 40, 1500)]
    columns = [timed(shape) for shape in shapes]
    header("Seconds (inside the model)", *(" x ".join(f"{n:,}" for n in shape) for shape in shapes))
    for name in columns[0]:
        row(name, *(column[name] for column in columns))
    if not quick:
        header("Import", "After", "Seconds")
        for module, before in (
            ("captum.attr", "sys"),
            ("captum_cgs", "captum.attr"),
            ("captum_cgs.callbacks", "captum_cgs, lightning"),
        ):
            row(module, before, import_seconds(before, module))
