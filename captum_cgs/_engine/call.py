"""The one way from a checked batch to its results, for every question and every run."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod
from typing import Any, TypeVar

from torch import Tensor
from tqdm.auto import tqdm

from captum_cgs._engine.area.group import AreaGroup
from captum_cgs._engine.cohorts import check_room
from captum_cgs._engine.evidence import explain_evidence
from captum_cgs._engine.result import Progress, Result
from captum_cgs._engine.settings import Settings
from captum_cgs._inputs import checks
from captum_cgs._inputs.batch import Batch
from captum_cgs._inputs.labels import read_labels
from captum_cgs._inputs.targets import checked_target
from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.probe import probed
from captum_cgs._model.repeatability import Predictions
from captum_cgs._objectives.choose import Choice, ObjectiveSetting
from captum_cgs._objectives.output import Output
from captum_cgs._objectives.settle import settled_output
from captum_cgs._objectives.versus import checked_versus
from captum_cgs._results.questions import Versus

# Samples and values searched side by side. More fill larger calls, and each holds a surrogate in memory.
_TOGETHER_ON_CPU = 32, 2**15
_TOGETHER_ON_ACCELERATOR = 128, 2**20
_ROWS_PER_DRAW = 40  # a tighter budget uses fewer of a Background's draws
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {n:.0f}/{total} samples [{elapsed}<{remaining}]"

Answer = TypeVar("Answer")


class ProgressBar(tqdm):
    """Even a disabled tqdm starts a thread for good, and its lock settles the start method of multiprocessing."""

    monitor_interval = 0


ProgressBar.set_lock(threading.RLock())


@dataclass(frozen=True)
class Call:
    """A model with all that the user said of it. The fields are the public arguments of those names, unchecked."""

    model: Callable[..., Any]
    settings: Settings
    target: Any = None
    perturbations_per_eval: int | None = None
    show_progress: bool = False
    class_names: Sequence[str] | None = None
    versus: Any = None
    labels: object = None  # of a run's batch
    rows_per_call: int | None = None

    def explain(
        self, batch: Batch, *, memories: Sequence[Tensor | None] | None = None, masks_only: bool = False
    ) -> list[Result]:
        """Explain each sample, from its entry in `memories` if it has one. `masks_only` measures nothing else."""
        with self.opened(batch) as (box, choice):
            return self.search(box, choice, memories=memories, masks_only=masks_only)

    @contextmanager
    def opened(self, batch: Batch) -> Iterator[tuple[BlackBox, Choice]]:
        """The model, probed and ready for any question until the block ends, and what is explained of its outputs."""
        settings = self.settings
        if (per_eval := self.perturbations_per_eval) is not None:
            per_eval = checks.whole_number("perturbations_per_eval", per_eval)
        target = checked_target(self.target, len(batch))
        versus = checked_versus(self.versus, len(batch), self.class_names, settings.objective, settings.output)
        objective = settings.objective if versus is None else "cross_entropy"  # a rival is a class
        check_room(batch, settings)
        if settings.max_evals is not None:
            batch = replace(batch, baselines=batch.baselines.thinned(1 + settings.max_evals // _ROWS_PER_DRAW))

        box = BlackBox(self.model, batch, per_eval, self.rows_per_call)
        with probed(box, settings.max_evals, settings.seed) as predictions:
            output = settled_output(
                box,
                predictions,
                settings.output,
                objective=objective,
                target=target,
                class_names=self.class_names,
                labels=read_labels(self.labels, len(batch)),
            )
            yield box, self._choice(objective, target, predictions, output, versus)

    def search(
        self,
        box: BlackBox,
        choice: Choice,
        *,
        memories: Sequence[Tensor | None] | None = None,
        masks_only: bool = False,
    ) -> list[Result]:
        """`explain`, once the model is `opened`."""
        memories = memories or [None] * len(box.batch)

        def ask(group: slice, show: Progress) -> list[Result]:
            if self.settings.area is None:
                return explain_evidence(box, choice, self.settings, group, masks_only, show)
            return AreaGroup(box, choice, self.settings, group).explain(memories[group], masks_only, show)

        results = self.in_groups(box, ask)
        for result, rival in zip(results, choice.versus or (), strict=False):
            result.measured["question"] = Versus(rival)
        return results

    def in_groups(self, box: BlackBox, ask: Callable[[slice, Progress], list[Answer]]) -> list[Answer]:
        """Ask about as many samples at a time as suit the device."""
        batch, answers = box.batch, list[Answer]()
        most, values = _TOGETHER_ON_CPU if batch.inputs[0].is_cpu else _TOGETHER_ON_ACCELERATOR
        size = batch.layout.cells + prod(box.output_shape or ())
        together = len(batch) if box.whole_batches else min(max(values // size, 1), most)
        bar = ProgressBar(
            total=len(batch), desc="CGS-Mask attribution", disable=not self.show_progress, bar_format=_BAR
        )

        def show(done_in_group: float) -> None:
            bar.update(len(answers) + done_in_group - bar.n)

        with bar:
            for first in range(0, len(batch), together):
                answers += ask(slice(first, min(first + together, len(batch))), show)
                show(0)
        return answers

    def _choice(
        self, objective: ObjectiveSetting, target: Any, predictions: Predictions, output: Output, versus: Any
    ) -> Choice:
        # An area keeps its meaning whatever the model is, unless the caller speaks of classes.
        prefer_classes = self.settings.area is None or self.settings.output is not None or self.labels is not None
        return Choice(objective, target, predictions, output, prefer_classes, versus)


class FollowUp(Call):
    """For the questions that follow "why?". A classifier's target is a class, also among logits.

    A lone output needs no target: it is explained upward, or as the yes of a classifier.
    """

    def _choice(
        self, objective: ObjectiveSetting, target: Any, predictions: Predictions, output: Output, versus: Any
    ) -> Choice:
        if target is None and predictions.outputs[0].numel() == 1:
            target = int(output.is_classifier)
        return Choice("cross_entropy" if output.is_classifier else None, target, predictions, output, True)
