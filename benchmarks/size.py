"""Time and memory on very large inputs. The model sums the squares of one stretch, or of all cells."""

from multiprocessing import get_context

import torch

from benchmarks.harness import ours
from benchmarks.harness.measure import Method, measure, peak_megabytes
from benchmarks.harness.options import option_parser
from benchmarks.harness.tables import header, number, row, shape
from benchmarks.harness.task import Task

# Features, steps, and how many steps of one feature the model reads.
CASES = [(1, 200_000, 20), (1, 200_000, 200_000), (1, 2_000_000, 2000), (2000, 1000, 100)]


def reading(features: int, steps: int, read: int) -> Task:
    inputs = torch.randn(1, features, steps, generator=torch.Generator().manual_seed(0))
    start = (steps - read) // 3
    stretch = slice(None), features // 3, slice(start, start + read)
    truth = torch.zeros_like(inputs, dtype=torch.bool)
    truth[stretch] = True
    return Task("", lambda x: x[stretch].square().sum(1), inputs, truth=truth)


def figures(case: tuple[int, int, int], method: Method) -> str:
    measure(reading(2, 100, 10), method)  # the first call pays for loading code
    task, before = reading(*case), peak_megabytes()
    run = measure(task, method)
    added = peak_megabytes() - before
    found = (run.found & task.truth).sum()
    return f"{run.seconds:.2g} s, {number(run.rows)} rows, {added:,.0f} MB; {found:,} of {run.found.sum():,}"


if __name__ == "__main__":
    cases = [(1, 2000, 20)] if option_parser(__doc__).parse_args().quick else CASES
    torch.set_num_threads(1)  # a pool of threads does not survive a fork
    header("Features x steps", "Cells read", "Default", "`area=0.1`")
    with get_context("fork").Pool(1, maxtasksperchild=1) as pool:  # each call has its own peak of memory
        for case in cases:
            cells = (pool.apply(figures, (case, method)) for method in (ours.default, ours.fixed_area))
            row(shape(*case[:2]), f"{case[2]:,}", *cells)
