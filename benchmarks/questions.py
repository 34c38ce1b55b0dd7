"""The other questions: the least change, one class against another, a change in the inputs, and a long recording."""

import time
from multiprocessing import get_context
from statistics import mean, median

import torch
from torch import Tensor

from benchmarks.harness import datasets
from benchmarks.harness.measure import peak_megabytes
from benchmarks.harness.networks import ReconstructionError
from benchmarks.harness.options import option_parser
from benchmarks.harness.tables import header, row
from benchmarks.harness.task import Task
from benchmarks.harness.training import trained
from captum_cgs import CGSMaskAttribution
from captum_cgs.baselines import Background

WINDOW = 96


def greedy_cells(task: Task, sample: Tensor, donors: Tensor) -> int | None:
    """Swap whole features, the most useful first, until the class changes: the fewest cells under any donor."""
    own = task.model(sample[None]).argmax(1)

    def lead(rows: Tensor) -> Tensor:
        logits = task.model(rows)
        return logits[:, own[0]] - logits.index_fill(1, own, -torch.inf).amax(1)

    fewest, single = None, torch.eye(len(sample), dtype=torch.bool)
    for donor in donors[lead(donors) < 0]:
        swapped = torch.zeros(len(sample), dtype=torch.bool)
        for count in range(1, fewest or len(sample) + 1):
            plans = (swapped | single)[~swapped]
            least, best = lead(torch.where(plans[..., None], donor, sample)).min(0)
            swapped = plans[best]
            if least < 0:
                fewest = count
                break
    return fewest and fewest * sample.shape[1]


def least_change(task: Task) -> None:
    background = Background(task.ordinary)
    found = CGSMaskAttribution(task.model, time_dim=-1).least_change(task.inputs, background)
    classes = task.model(torch.stack([why.masked_inputs for why in found])).argmax(1)
    flips = (classes != task.model(task.inputs).argmax(1)).tolist()
    greedy = [greedy_cells(task, sample, task.ordinary[list(background.rows)]) for sample in task.inputs]
    both = [(why, cells) for why, cells, flipped in zip(found, greedy, flips, strict=True) if cells and flipped]
    ratios = [float(why.mask.sum()) / cells for why, cells in both] or [float("nan")]
    row(
        f"{task.name} ({task.skill:.2f})",
        f"{sum(flips)} / {sum(map(bool, greedy))} of {len(found)}",
        f"{median([int(why.mask.sum()) for why, _ in both] or [0]):g} / {median([n for _, n in both] or [0]):g}",
        f"{mean(ratios):.2f}, at worst {max(ratios):.2f}",
        float(median(len(why.strips) for why in found)),
        float(mean(why.rows for why in found)),
    )


def over_the_fewest(seed: int) -> float:
    """The cells that change on an additive model, over the fewest that could: the largest falls, under any draw."""
    generator = torch.Generator().manual_seed(seed)
    weights, inputs, data = (torch.randn(count, 3, 6 + seed % 40, generator=generator) for count in (1, 1, 8))
    falls = (weights * (inputs - data)).flatten(1).sort(descending=True).values.cumsum(1)
    needed = float(falls.max() * (0.1 + 0.8 * torch.rand(1, generator=generator)))
    cgs = CGSMaskAttribution(lambda x: (weights * x).sum((1, 2)), time_dim=-1)
    (why,) = cgs.least_change(inputs, Background(data), below=float((weights * inputs).sum()) - needed)
    return float(why.mask.sum() / (1 + (falls > needed).any(0).long().argmax())) if why.strips else float("inf")


def versus_and_change(task: Task) -> None:
    inputs, logits = task.inputs, task.model(task.inputs)
    pairs = torch.stack([logits.argmax(1), logits.argmin(1)], 1)
    at_area = CGSMaskAttribution(task.model, time_dim=-1, area=0.05, output="logits")
    masks = [at_area.attribute(inputs, 0, versus=rivals) > 0 for rivals in (pairs[:, 1], None)]
    falls = [(task.model(inputs.masked_fill(mask, 0)) - logits).gather(1, pairs).diff().mean() for mask in masks]

    revised, third = inputs.clone(), slice(inputs.shape[2] * 2 // 3, None)
    revised[..., third] = inputs.roll(1, 0)[..., third]
    found = CGSMaskAttribution(task.model, time_dim=-1, output="logits").explain_change(inputs, revised)
    undone = median((why.value - why.masked_value) / (why.value - why.reference) for why in found)
    cells = median(float(why.mask.sum() / (why.inputs != why.baselines).sum()) for why in found)
    row(task.name, " / ".join(f"{fall:.1f}" for fall in falls), f"{undone:.0%} with {cells:.0%} of the cells")


def machine(steps: int) -> Tensor:
    cycle = torch.arange(48) * torch.pi / 24
    signals = torch.stack([(2 * cycle).sin(), cycle.cos(), 0 * cycle]).repeat(1, steps // 48 + 1)[:, :steps]
    return signals + 0.15 * torch.randn(3, steps, generator=torch.Generator().manual_seed(steps))


def recording(steps: int, training_steps: int) -> list[object]:
    """An offset, a dropout, and a rattle that outlasts two windows; four of each, unless the recording is short."""
    ordinary = machine(20_000).unfold(1, WINDOW, 7).transpose(0, 1)
    data = ordinary, torch.zeros(len(ordinary))
    model = trained("machine-autoencoder", lambda: ReconstructionError(3, 1, WINDOW), lambda: data, training_steps)
    series, count = machine(steps), min(steps // 1000, 12)
    faults = [(n % 3, steps * (2 * n + 1) // (2 * count) + 7 * n, (40, 250, 30)[n % 3]) for n in range(count)]
    for feature, start, length in faults:
        stretch = series[feature, start : start + length]
        stretch += (-stretch, 0.7 * torch.randn(length), 1.5)[feature]

    before, started = peak_megabytes(), time.process_time()
    cgs = CGSMaskAttribution(model, time_dim=-1)
    why = cgs.explain_recording(series, window=WINDOW, stride=24, above=1.8 * float(model(ordinary).mean()))
    cost = f"{time.process_time() - started:.2g} s, {peak_megabytes() - before:,.0f} MB"
    events, hit = why.question.events, sum(float(why.mask[f, start : start + n].sum()) for f, start, n in faults)
    once = sum(sum(each.start < start + n and start < each.stop for each in events) == 1 for _, start, n in faults)
    f1 = 2 * hit / (float(why.mask.sum()) + sum(length for *_, length in faults))
    beyond = why.rows - len(why.question.scores)
    return [f"3 x {steps:,}", f"{once} of {count}", len(events), len(why.strips), f1, f"{beyond:,}", cost]


if __name__ == "__main__":
    options = option_parser(__doc__, datasets.BUNDLED[:2], samples=16).parse_args()
    torch.set_num_threads(1)  # a pool of threads does not survive a fork
    header("Recording", "Faults told once", "Events", "Strips", "F1", "Rows beyond one pass", "Time, added memory")
    with get_context("fork").Pool(1, maxtasksperchild=1) as pool:  # each call has its own peak of memory
        for steps in [3000] if options.quick else [108_000, 10_000_000]:
            row(*pool.apply(recording, (steps, 10 if options.quick else 1000)))

    ratios = [over_the_fewest(seed) for seed in range(2 if options.quick else 100)]
    header("Additive models", "Cells, x the fewest", "At worst")
    row(len(ratios), mean(ratios), max(ratios))

    classifiers = [task for task in datasets.tasks(options) if task.objective == "cross_entropy"]
    header("Least change", "Flips: ours / greedy", "Cells: ours / greedy", "x greedy's cells", "Strips", "Rows")
    for task in classifiers:
        least_change(task)
    header("Data", "Log-odds lost at 5% area: `versus` / without", "`explain_change` undoes")
    for task in classifiers:
        versus_and_change(task)
