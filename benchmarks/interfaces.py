"""CPU seconds through each interface, on a small input and a large one. The model is a small network."""

import io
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
from benchmarks.harness.tables import header, row, shape
from captum_cgs import CGSMaskAttribution, Summary
from captum_cgs.callbacks import CGSMaskCallback, explain_dataset
from captum_cgs.storage import export_strips, load_explanations
from examples.small_model import Learner, quiet_trainer, small_network

Step = tuple[str, Callable[[], object]]


def steps(x: torch.Tensor, model: Counted, folder: Path) -> Iterator[Step]:
    cgs = CGSMaskAttribution(model, time_dim=-1, objective="cross_entropy")
    loader = DataLoader(TensorDataset(x, torch.arange(len(x)) % 4), 8)
    trainer = quiet_trainer(callbacks=[CGSMaskCallback(time_dim=-1)], logger=TensorBoardLogger(folder))
    yield "`explain`", lambda: cgs.explain(x)
    yield "NoiseTunnel, one sample x 5", lambda: NoiseTunnel(cgs).attribute(x[:1], nt_samples=5, stdevs=0.1)
    yield "validation with the callback", lambda: trainer.validate(Learner(model), loader, verbose=False)
    yield "`explain_dataset`", lambda: explain_dataset(model, loader, folder, time_dim=-1, enable_progress_bar=False)
    yield "the same, all done", lambda: explain_dataset(model, loader, folder, time_dim=-1, enable_progress_bar=False)
    found = list(load_explanations(folder))
    yield "load and `export_strips`", lambda: export_strips(load_explanations(folder), folder / "strips.csv")
    yield "`plot`, saved", lambda: found[0].plot().savefig(io.BytesIO())
    yield "`Summary.to_html`", lambda: Summary(found).to_html(folder / "report.html")


def timed(sizes: tuple[int, int, int]) -> dict[str, str]:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    x, model, times = smooth_batch(*sizes), Counted(small_network(sizes[1], 4)), {}
    CGSMaskAttribution(model, time_dim=-1, max_evals=60).attribute(x[:1])  # the first call pays for loading code
    with tempfile.TemporaryDirectory() as folder:
        for name, step in steps(x, model, Path(folder)):
            started, model.seconds = time.process_time(), 0.0
            step()
            times[name] = f"{time.process_time() - started:.2g}" + (f" ({model.seconds:.2g})" if model.seconds else "")
    return times


if __name__ == "__main__":
    quick = option_parser(__doc__).parse_args().quick
    shapes = [(4, 2, 12)] if quick else [(8, 3, 60), (8, 40, 1500)]
    columns = [timed(sizes) for sizes in shapes]
    header("Seconds (inside the model)", *(shape(*sizes) for sizes in shapes))
    for name in columns[0]:
        row(name, *(column[name] for column in columns))
