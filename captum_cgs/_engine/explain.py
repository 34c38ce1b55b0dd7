"""Explain a checked batch from start to end."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from captum_cgs._engine.job import Job, run_together
from captum_cgs._engine.result import Result
from captum_cgs._engine.settings import Settings
from captum_cgs._engine.units import Units
from captum_cgs._inputs import checks
from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.labels import read_labels
from captum_cgs._inputs.targets import checked_target
from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.probe import checked_predictions, drowned_in_noise
from captum_cgs._model.state import EvalMode, kept_random_state
from captum_cgs._objectives.choose import objectives
from captum_cgs._objectives.scores import Objective
from captum_cgs._objectives.settle import settled_output
from captum_cgs.search import Archive

MAX_OUTPUTS = 4_000_000

# Samples and values searched side by side. More fill larger calls, and each holds a surrogate in memory.
_TOGETHER_ON_CPU = 16, 2**17
_TOGETHER_ON_ACCELERATOR = 128, 2**20
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {n:.0f}/{total} samples [{elapsed}<{remaining}]"


def explain_batch(
    forward_func: Callable[..., Any],
    settings: Settings,
    batch: Batch,
    target: Any,
    perturbations_per_eval: int | None,
    show_progress: bool,
    *,
    class_names: Sequence[str] | None = None,
    memories: Sequence[Tensor | None] | None = None,
    labels: object = None,
    rows_per_call: int | None = None,
) -> list[Result]:
    if perturbations_per_eval is not None:
        perturbations_per_eval = checks.whole_number("perturbations_per_eval", perturbations_per_eval)
    target = checked_target(target, len(batch))
    _check_room(settings, batch)
    box = BlackBox(forward_func, batch, perturbations_per_eval, rows_per_call)
    devices = [inputs.device for inputs in batch.inputs]
    with torch.no_grad(), kept_random_state(devices, settings.seed), EvalMode() as eval_mode:
        with eval_mode.discovering(forward_func):
            predictions = checked_predictions(box, settings.max_evals)
        if (outputs := predictions.outputs[0].numel()) > MAX_OUTPUTS:
            raise ValueError(
                f"forward_func returns {outputs:,} values for each sample; the limit is {MAX_OUTPUTS:,}. "
                "Wrap it to return the part to explain."
            )
        output, predictions = settled_output(
            box,
            predictions,
            settings.output,
            objective=settings.objective,
            target=target,
            class_names=class_names,
            labels=read_labels(labels, len(batch)),
        )
        if predictions.is_random:
            raise drowned_in_noise(0)

        def job(sample: int, objective: Objective) -> Job:
            units = Units.of(batch, sample, settings.area or 0.1, settings.strip_length)
            budget = predictions.budget
            memory = memories[sample] if memories else None
            earlier = None if memory is None else memory.double().numpy()[:, units.first_cell]
            return Job(
                units, objective, Archive(units.space, objective, budget, earlier), settings.search, settings.seed
            )

        samples, values = _TOGETHER_ON_CPU if batch.inputs[0].is_cpu else _TOGETHER_ON_ACCELERATOR
        together = (
            len(batch) if box.whole_batches else int(np.clip(values // (batch.layout.cells + outputs), 1, samples))
        )
        waiting: Iterator[tuple[int, Objective]] = enumerate(
            objectives(settings.objective, target, predictions, output)
        )
        results: list[Result] = []
        with tqdm(total=len(batch), desc="CGS-Mask attribution", disable=not show_progress, bar_format=_BAR) as bar:
            while jobs := {sample: job(sample, objective) for sample, objective in islice(waiting, together)}:
                for done in run_together(box, jobs):
                    bar.update(len(results) + done - bar.n)
                results += [
                    Result.of(sample, done, predictions, output, int(box.rows[sample])) for sample, done in jobs.items()
                ]
    return results


def _check_room(settings: Settings, batch: Batch) -> None:
    """Refuse settings under which no sample could have any strip."""
    steps = int(batch.layout.steps.max())
    if settings.strip_length and settings.strip_length[1] > steps:
        raise ValueError(
            f"strip_length is {settings.strip_length}, but the series has {steps} steps. "
            "Expected both ends at most that; check time_dim too."
        )
    if not settings.strip_length and batch.groups is None:
        return
    for sample in range(len(batch)):
        space = Units.of(batch, sample, settings.area or 0.1, settings.strip_length).space
        if not len(space):
            return
        room = space.stretches[1] - space.stretches[0]
        smallest = int((space.cost * np.minimum(room, space.shortest)).min())
        if smallest <= max(space.area, 1):
            return
    raise ValueError(
        f"area={settings.area or 0.1} allows {space.area} cells, but by strip_length and feature_mask the smallest strip "
        f"has {smallest}. Raise area to at least {min(smallest / space.cost.sum() + 0.005, 1):.2f}, or shrink that."
    )
