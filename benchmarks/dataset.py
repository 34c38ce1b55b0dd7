"""How a data-set run scales with processes, and its memory with samples. Each run is a program of its own."""

import os
import subprocess
import sys
import tempfile
import time

import torch
from lightning.pytorch.utilities import rank_zero_only
from torch.utils.data import DataLoader

from benchmarks.harness.measure import peak_megabytes
from benchmarks.harness.options import option_parser
from benchmarks.harness.series import smooth_batch
from benchmarks.harness.tables import header, row
from captum_cgs.callbacks import explain_dataset
from examples.small_model import small_network


def explain(folder: str, samples: int, devices: int) -> None:
    torch.manual_seed(0)
    loader, started = DataLoader(smooth_batch(samples, 6, 100), 10), time.perf_counter()
    explain_dataset(
        small_network(6, 4, width=64),
        loader,
        folder,
        time_dim=-1,
        objective="cross_entropy",
        accelerator="cpu",
        devices=devices,
        enable_progress_bar=False,
    )
    if rank_zero_only.rank == 0:
        print(time.perf_counter() - started, peak_megabytes())


def run(samples: int, devices: int) -> list[float]:
    """The seconds, and the first process's peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "benchmarks.dataset", "--explain", folder, str(samples), str(devices)]
        done = subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return [float(word) for word in done.stdout.split()[-2:]]


if __name__ == "__main__":
    parser = option_parser(__doc__, samples=1000)
    parser.add_argument("--explain", nargs=3, metavar=("FOLDER", "SAMPLES", "DEVICES"), help="make one run")
    options = parser.parse_args()
    if options.explain:
        explain(options.explain[0], *map(int, options.explain[1:]))
    else:
        header("Samples", "One-thread processes", "Seconds", "Peak MB of a process")
        many = options.samples
        for samples, devices in [(4, 1)] if options.quick else [(many // 10, 1), (many, 1), (many, 2)]:
            row(f"{samples:,}", devices, *run(samples, devices))
