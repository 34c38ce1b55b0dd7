"""Explain the batches of a Lightning run. The callback and `explain_dataset` hold their settings in this form."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from lightning.pytorch import Trainer
from torch import Tensor

from captum_cgs import Explanation
from captum_cgs._engine.explain import explain_batch
from captum_cgs._engine.predict import output_kind, predict_batch
from captum_cgs._engine.settings import Settings
from captum_cgs._inputs.names import FeatureNames, Units, checked_units
from captum_cgs._model.state import EvalMode, kept_random_state

from ._donors import Donors
from ._samples import Baselines, Key, Reader, Samples, check_reader, part_of

_SETTLING_SAMPLES = 8


class Found(NamedTuple):
    explanation: Explanation
    memory: Tensor
    true_cells: Tensor | None


@dataclass(frozen=True)
class Explainer:
    settings: Settings
    baselines: Baselines
    feature_names: FeatureNames
    class_names: Sequence[str] | None
    batch_to_inputs: Reader
    forward_func: Callable[..., Any] | str | None
    output_key: Key | None = None
    times: Any = None
    units: Units = None
    output_name: str = ""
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
            return Samples.read(batch, self.batch_to_inputs, self.settings.time_dim, self.baselines, self.times)

    def with_settings(self, **changes: Any) -> "Explainer":
        return replace(self, settings=replace(self.settings, **changes))

    def with_donors(self, shares: Sequence[Donors]) -> "Explainer":
        """Take the default baseline from what each process was offered."""
        return replace(self, donors=Donors.chosen(shares))

    def settled(self, trainer: Trainer, module: Any, samples: Samples) -> "Explainer":
        """Try the module on a few of `samples`, and keep the kind of its output for the whole run."""
        some = self._with_baselines(samples.spread(_SETTLING_SAMPLES))
        with self.calling(trainer, module) as forward:
            try:
                output = output_kind(
                    forward, self.settings, some.batch, some.target, some.labels, self.class_names, self.rows_per_call
                )
            except (NotImplementedError, TypeError) as error:
                raise TypeError(
                    f"Calling {'forward_func' if self.forward_func else type(module).__name__} on the inputs failed: "
                    f'{error}\nSet forward_func="net" to call a method or submodule, and output_key=0 or "logits" to '
                    'pick from its output. More arguments go in batch_to_inputs, under "additional_forward_args".'
                ) from error
        return self.with_settings(output=output)

    def predict(self, trainer: Trainer, module: Any, samples: Samples, finite: bool = True) -> Tensor:
        with self.calling(trainer, module) as forward:
            return predict_batch(forward, samples.batch, self.rows_per_call, finite)

    def explain(
        self, trainer: Trainer, module: Any, samples: Samples, memories: Sequence[Tensor | None] | None = None
    ) -> list[Found]:
        samples = self._with_baselines(samples)
        batch, classes = samples.batch, self.class_names
        names = batch.layout.checked_names(self.feature_names)
        units, output_unit = checked_units(self.units, names, self.output_name)
        captions: dict[str, Any] = {"units": units, "output_name": self.output_name, "output_unit": output_unit}
        with self.calling(trainer, module) as forward:
            results = explain_batch(
                forward,
                self.settings,
                batch,
                samples.target,
                None,
                False,
                class_names=classes,
                memories=memories,
                labels=samples.labels,
                rows_per_call=self.rows_per_call,
            )
        explanations = [result.explanation(batch, names, classes) for result in results]
        labels = samples.label_names(results[0].measured.output, explanations[0].prediction.shape, classes)
        return [
            Found(
                replace(why, label=labels[row] if labels else None, times=samples.times[row], **captions),
                results[row].memory,
                None if samples.true_cells is None else samples.true_cells[row],
            )
            for row, why in enumerate(explanations)
        ]

    @contextmanager
    def calling(self, trainer: Trainer, module: Any) -> Iterator[Callable[..., Any]]:
        """The function to explain, in eval mode and at the trainer's precision."""
        if isinstance(self.forward_func, str):
            function = part_of(module, self.forward_func, "forward_func")
        else:
            function = module if self.forward_func is None else partial(self.forward_func, module)

        def forward(*args: Any) -> Any:
            with trainer.precision_plugin.forward_context():  # hooks run outside Lightning's autocast
                output = function(*args)
            return output if self.output_key is None else part_of(output, self.output_key, "output_key")

        device = trainer.strategy.root_device
        with torch.no_grad(), kept_random_state([device]), EvalMode() as eval_mode, eval_mode.discovering(module):
            yield forward

    def _with_baselines(self, samples: Samples) -> Samples:
        """Before the donors are chosen, the samples stand in for them: zero may be no valid input."""
        if samples.has_baselines:
            return samples
        if (donors := self.donors) is None:
            (own := Donors()).offer(samples)
            donors = Donors.chosen([own])
        return samples.with_baselines(donors.background(samples.batch.layout))
