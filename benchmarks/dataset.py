"""How a data-set run scales with processes, and its memory with samples. Each run is a program of its own."""

import os
import subprocess
import sys
import tempfile
import time

import torch
from lightning.pytorch.utilities import rank_zero_only
from torch.utils.data import DataLoader

from benchmarks import synthetic, tasks
from benchmarks.measure import header, peak_megabytes, row
from captum_cgs.callbacks import explain_dataset
from examples.small_model import small_network


def explain(folder: str, samples: int, devices: int) -> None:
    torch.manual_seed(0)
    loader, started = DataLoader(synthetic.smooth(samples, 6, 100), 10), time.perf_counter()
    explain_dataset(
        small_network(6, 4),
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
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "benchmarks.dataset", "--explain", folder, str(samples), str(devices)]
        output = subprocess.check_output(command, env={**os.environ, "OMP_NUM_THREADS": "1"}, stderr=subprocess.DEVNULL)
    return [float(word) for word in output.split()[-2:]]


if __name__ == "__main__":
    parser = tasks.options(__doc__, samples=1000)
    parser.add_argument("--explain", nargs=3, metavar=("FOLDER", "SAMPLES", "DEVICES"), help="make one run")
    options = parser.parse_args()
    if options.explain:
        explain(options.explain[0], *map(int, options.explain[1:]))
    else:
        header("Samples", "One-thread processes", "Seconds", "Peak MB of a process")
        many = options.samples
        for samples, devices in [(4, 1)] if options.quick else [(many // 10, 1), (many, 1), (many, 2)]:
            row(f"{samples:,}", devices, *run(samples, devices))
