"""Explain the batches of a Lightning run. The callback and `explain_dataset` hold their settings in this form."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from lightning.pytorch import Trainer
from torch import Tensor

from captum_cgs._engine.explain import explain_batch
from captum_cgs._engine.settings import Settings
from captum_cgs._inputs.batch import Baselines, Batch
from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.probe import checked_predictions
from captum_cgs._model.state import EvalMode, kept_random_state
from captum_cgs._results.explanation import Explanation

from ._donors import Donors
from ._samples import Key, Reader, Samples, check_reader, part_of


class Found(NamedTuple):
    explanation: Explanation
    memory: Tensor
    true_cells: Tensor | None


@dataclass(frozen=True)
class Explainer:
    settings: Settings
    baselines: Baselines
    feature_names: Sequence[str] | None
    class_names: Sequence[str] | None
    batch_to_inputs: Reader
    forward_func: Callable[..., Any] | str | None
    output_key: Key | None = None
    times: Any = None
    units: Any = None
    rows_per_call: int | None = None
    donors: Donors | None = None  # the baseline of samples that come without one

    def __post_init__(self) -> None:
        check_reader(self.batch_to_inputs)
        if not (self.forward_func is None or isinstance(self.forward_func, str) or callable(self.forward_func)):
            raise TypeError(f"forward_func is {self.forward_func!r}; expected a function, or a method's name.")
        if not isinstance(self.output_key, str | int | None):
            raise TypeError(f'output_key is {self.output_key!r}; expected an index or a name, such as 0 or "logits".')

    def read(self, batch: Any) -> Samples:
        with kept_random_state([]):
            return Samples.read(batch, self.batch_to_inputs, self.settings.time_dim, self.baselines)

    def with_donors(self, shares: Sequence[Donors], samples: Samples) -> "Explainer":
        """Take the default baseline from what each process was offered. `samples` are the same in all of them."""
        return replace(self, donors=Donors.chosen(shares, samples.batch.layout, self.settings.seed))

    def settled(self, trainer: Trainer, module: Any, samples: Samples) -> "Explainer":
        """Try the module on `samples`, and choose cross-entropy if their labels are its classes."""
        with self.calling(trainer, module) as forward:
            try:
                output = BlackBox(forward, samples.batch, None).predict(torch.arange(1))
            except (NotImplementedError, TypeError) as error:
                raise TypeError(
                    f"Calling {'forward_func' if self.forward_func else type(module).__name__} on the inputs failed: "
                    f"{error}\nSet forward_func=lambda module, x: module.net(x), a function that returns one tensor. "
                    'For more arguments, have batch_to_inputs return them under "additional_forward_args".'
                ) from error
        if self.settings.objective is not None or (labels := samples.labels) is None:
            return self
        binary = output.numel() == 1 and labels.min() >= 0 and labels.max() <= 1
        if binary or output.numel() > labels[0].numel():
            return self.with_settings(objective="cross_entropy")
        return self

    def predict(self, trainer: Trainer, module: Any, samples: Samples) -> Tensor:
        with self.calling(trainer, module) as forward:
            return checked_predictions(BlackBox(forward, samples.batch, None), max_evals=1).outputs

    def with_settings(self, **changes: Any) -> "Explainer":
        return replace(self, settings=replace(self.settings, **changes))

    def explain(
        self, trainer: Trainer, module: Any, samples: Samples, memories: Sequence[Tensor | None] | None = None
    ) -> list[Found]:
        batch, classes = self._with_baselines(samples), self.class_names
        names = batch.layout.checked_names(self.feature_names)
        with self.calling(trainer, module) as forward:
            results = explain_batch(
                forward, self.settings, batch, samples.target, None, False, class_names=classes, memories=memories
            )
        return [
            Found(
                replace(result.explanation(batch, names, classes), label=self._label(samples, row)),
                result.memory,
                None if samples.true_cells is None else samples.true_cells[row],
            )
            for row, result in enumerate(results)
        ]

    @contextmanager
    def calling(self, trainer: Trainer, module: Any) -> Iterator[Callable[..., Any]]:
        """The function to explain, in eval mode and at the trainer's precision."""

        def forward(*args: Any) -> Any:
            with trainer.precision_plugin.forward_context():  # hooks run outside Lightning's autocast
                output = function(*args)
            return output if self.output_key is None else part_of(output, self.output_key, "output_key")

        if isinstance(self.forward_func, str):
            function = part_of(module, self.forward_func, "forward_func")
        else:
            function = module if self.forward_func is None else partial(self.forward_func, module)

        device = trainer.strategy.root_device
        with torch.no_grad(), kept_random_state([device]), EvalMode() as eval_mode, eval_mode.discovering(module):
            yield forward

    def _with_baselines(self, samples: Samples) -> Batch:
        batch = samples.batch
        if samples.has_baselines or self.donors is None or (background := self.donors.background(batch.layout)) is None:
            return batch
        return replace(batch, baselines=Batch.checked(batch.inputs, self.settings.time_dim, background).baselines)

    def _label(self, samples: Samples, row: int) -> str | None:
        if samples.labels is None or samples.labels[row].numel() != 1:
            return None
        label, names = int(samples.labels[row]), () if self.class_names is None else self.class_names
        return str(names[label] if 0 <= label < len(names) else label)
