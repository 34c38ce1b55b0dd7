"""Explain a checked batch from start to end."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import prod
from typing import Any, TypeVar

from torch import Tensor

from captum_cgs._engine.area import AreaGroup
from captum_cgs._engine.cohorts import check_room
from captum_cgs._engine.evidence import explain_evidence
from captum_cgs._engine.progress import ProgressBar
from captum_cgs._engine.result import Progress, Result
from captum_cgs._engine.settings import Settings
from captum_cgs._inputs import checks
from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.labels import read_labels
from captum_cgs._inputs.targets import checked_target
from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.probe import probed
from captum_cgs._objectives.choose import Choice
from captum_cgs._objectives.settle import settled_output
from captum_cgs._objectives.versus import checked_versus
from captum_cgs._results.questions import Versus

# Samples and values searched side by side. More fill larger calls, and each holds a surrogate in memory.
_TOGETHER_ON_CPU = 32, 2**15
_TOGETHER_ON_ACCELERATOR = 128, 2**20
_ROWS_PER_DRAW = 40  # a tighter budget uses fewer of a Background's draws
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {n:.0f}/{total} samples [{elapsed}<{remaining}]"

Answer = TypeVar("Answer")


def explain_batch(
    forward_func: Callable[..., Any],
    settings: Settings,
    batch: Batch,
    target: Any,
    perturbations_per_eval: int | None,
    show_progress: bool,
    *,
    memories: Sequence[Tensor | None] | None = None,
    masks_only: bool = False,
    **hints: Any,
) -> list[Result]:
    """Explain each sample, from its entry in `memories` if it has one. `masks_only` skips rows that change no mask.

    The `hints` are those of `opened`.
    """
    with opened(forward_func, settings, batch, target, perturbations_per_eval, **hints) as (box, choice):

        def explain(samples: slice, show: Progress) -> list[Result]:
            if settings.area is None:
                return explain_evidence(box, choice, settings, samples, masks_only, show)
            warm = (memories or [None] * len(batch))[samples]
            return AreaGroup(box, choice, settings, samples).explain(warm, masks_only, show)

        results = in_groups(box, explain, show_progress)
    if choice.versus is None:
        return results
    return [
        replace(each, measured=each.measured | {"question": Versus(choice.versus[each.sample])}) for each in results
    ]


@contextmanager
def opened(
    forward_func: Callable[..., Any],
    settings: Settings,
    batch: Batch,
    target: Any,
    perturbations_per_eval: int | None,
    *,
    class_names: Sequence[str] | None = None,
    labels: object = None,
    rows_per_call: int | None = None,
    versus: Any = None,
) -> Iterator[tuple[BlackBox, Choice]]:
    """The model, probed and ready for any question until the block ends, and what is explained of its outputs."""
    if perturbations_per_eval is not None:
        perturbations_per_eval = checks.whole_number("perturbations_per_eval", perturbations_per_eval)
    target = checked_target(target, len(batch))
    versus = checked_versus(versus, len(batch), class_names, settings.objective, settings.output)
    check_room(batch, settings)
    if settings.max_evals is not None:
        batch = replace(batch, baselines=batch.baselines.thinned(max(settings.max_evals // _ROWS_PER_DRAW, 1)))
    box = BlackBox(forward_func, batch, perturbations_per_eval, rows_per_call)
    objective = settings.objective if versus is None else "cross_entropy"  # a rival is a class
    with probed(box, settings.max_evals, settings.seed) as predictions:
        output = settled_output(
            box,
            predictions,
            settings.output,
            objective=objective,
            target=target,
            class_names=class_names,
            labels=read_labels(labels, len(batch)),
        )
        # An area keeps its meaning whatever the model is, unless the caller speaks of classes.
        prefer_classes = settings.area is None or settings.output is not None or labels is not None
        yield box, Choice(objective, target, predictions, output, prefer_classes, versus)


def in_groups(box: BlackBox, ask: Callable[[slice, Progress], list[Answer]], show_progress: bool) -> list[Answer]:
    """Ask about as many samples at a time as suit the device."""
    batch, answers = box.batch, list[Answer]()
    most, values = _TOGETHER_ON_CPU if batch.inputs[0].is_cpu else _TOGETHER_ON_ACCELERATOR
    size = batch.layout.cells + prod(box.output_shape or ())
    together = len(batch) if box.whole_batches else min(max(values // size, 1), most)
    with ProgressBar(total=len(batch), desc="CGS-Mask attribution", disable=not show_progress, bar_format=_BAR) as bar:

        def show(unfinished: float) -> None:
            bar.update(len(answers) + unfinished - bar.n)

        for first in range(0, len(batch), together):
            answers += ask(slice(first, min(first + together, len(batch))), show)
            show(0)
    return answers
