"""Explain a checked batch from start to end."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor

from captum_cgs._engine.area import AreaGroup
from captum_cgs._engine.cohorts import check_room
from captum_cgs._engine.evidence import explain_evidence
from captum_cgs._engine.progress import ProgressBar
from captum_cgs._engine.result import Result
from captum_cgs._engine.settings import Settings
from captum_cgs._inputs import checks
from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.labels import read_labels
from captum_cgs._inputs.targets import checked_target
from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.probe import probed
from captum_cgs._objectives.choose import Choice
from captum_cgs._objectives.settle import settled_output

# Samples and values searched side by side. More fill larger calls, and each holds a surrogate in memory.
_TOGETHER_ON_CPU = 32, 2**15
_TOGETHER_ON_ACCELERATOR = 128, 2**20
_ROWS_PER_DRAW = 40  # a tighter budget uses fewer of a Background's draws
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
    masks_only: bool = False,
) -> list[Result]:
    """Explain each sample, from its entry in `memories` if it has one. `masks_only` skips rows that change no mask."""
    if perturbations_per_eval is not None:
        perturbations_per_eval = checks.whole_number("perturbations_per_eval", perturbations_per_eval)
    target = checked_target(target, len(batch))
    check_room(batch, settings)
    if settings.max_evals is not None:
        batch = replace(batch, baselines=batch.baselines.thinned(max(settings.max_evals // _ROWS_PER_DRAW, 1)))
    box = BlackBox(forward_func, batch, perturbations_per_eval, rows_per_call)
    with probed(box, settings.max_evals, settings.seed) as predictions:
        output = settled_output(
            box,
            predictions,
            settings.output,
            objective=settings.objective,
            target=target,
            class_names=class_names,
            labels=read_labels(labels, len(batch)),
        )
        # An area keeps its meaning whatever the model is, unless the caller speaks of classes.
        prefer_classes = settings.area is None or settings.output is not None or labels is not None
        choice = Choice(settings.objective, target, predictions, output, prefer_classes)

        most, values = _TOGETHER_ON_CPU if batch.inputs[0].is_cpu else _TOGETHER_ON_ACCELERATOR
        size = batch.layout.cells + predictions.outputs[0].numel()
        together = len(batch) if box.whole_batches else min(max(values // size, 1), most)
        results: list[Result] = []
        with ProgressBar(
            total=len(batch), desc="CGS-Mask attribution", disable=not show_progress, bar_format=_BAR
        ) as bar:

            def show(unfinished: float) -> None:
                bar.update(len(results) + unfinished - bar.n)

            for first in range(0, len(batch), together):
                samples = slice(first, min(first + together, len(batch)))
                if settings.area is None:
                    results += explain_evidence(box, choice, settings, samples, masks_only, show)
                else:
                    warm = (memories or [None] * len(batch))[samples]
                    results += AreaGroup(box, choice, settings, samples).explain(warm, masks_only, show)
                show(0)
    return results
