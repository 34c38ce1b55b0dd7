"""Explain the batches of a Lightning run. The callback and `explain_dataset` hold their settings in this form."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from lightning.pytorch import Trainer
from torch import Tensor

from captum_cgs._engine.explain import explain_batch
from captum_cgs._engine.settings import Settings
from captum_cgs._inputs.batch import Baselines, Batch
from captum_cgs._inputs.targets import checked_target
from captum_cgs._model.black_box import BlackBox
from captum_cgs._model.probe import checked_predictions
from captum_cgs._model.state import EvalMode, kept_random_state
from captum_cgs._results.explanation import Explanation

_KEYS = ("inputs", "labels", "target", "baselines", "additional_forward_args", "feature_mask", "maskable", "true_masks")
_READER_EXAMPLE = 'batch_to_inputs=lambda batch: {"inputs": batch[0], "labels": batch[-1]}'


@dataclass(frozen=True)
class Samples:
    """A batch, read and checked."""

    batch: Batch
    labels: Tensor | None  # integers only
    target: Any
    true_cells: Tensor | None

    def __len__(self) -> int:
        return len(self.batch)

    def take(self, rows: Sequence[int]) -> "Samples":
        index = torch.tensor(rows)
        target = self.target[index] if isinstance(self.target, Tensor) else self.target
        return Samples(
            self.batch.take(index),
            None if self.labels is None else self.labels[index],
            [target[row] for row in rows] if isinstance(target, list) else target,
            None if self.true_cells is None else self.true_cells[index],
        )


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
    batch_to_inputs: Callable[[Any], Any] | None
    forward_func: Callable[..., Any] | None

    def __post_init__(self) -> None:
        for name in ("batch_to_inputs", "forward_func"):
            if (value := getattr(self, name)) is not None and not callable(value):
                raise TypeError(f"{name} is {value!r}; expected a function.")

    def read(self, batch: Any) -> Samples:
        with kept_random_state([]):
            given = self._arguments(batch)
            checked = Batch.checked(
                given["inputs"],
                self.settings.time_dim,
                given.get("baselines", self.baselines),
                given.get("additional_forward_args"),
                given.get("feature_mask"),
                given.get("maskable"),
            )
        labels, truth = given.get("labels"), given.get("true_masks")
        integers = isinstance(labels, Tensor) and not labels.is_floating_point() and labels.shape[:1] == (len(checked),)
        return Samples(
            checked,
            labels.cpu().long() if integers and labels is not None else None,
            checked_target(given.get("target"), len(checked)),
            None if truth is None else checked.as_cells("true_masks", truth),
        )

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
        batch, classes = samples.batch, self.class_names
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
                return module(*args) if self.forward_func is None else self.forward_func(module, *args)

        device = trainer.strategy.root_device
        with torch.no_grad(), kept_random_state([device]), EvalMode() as eval_mode, eval_mode.discovering(module):
            yield forward

    def _label(self, samples: Samples, row: int) -> str | None:
        if samples.labels is None or samples.labels[row].numel() != 1:
            return None
        label, names = int(samples.labels[row]), () if self.class_names is None else self.class_names
        return str(names[label] if 0 <= label < len(names) else label)

    def _arguments(self, batch: Any) -> Mapping[str, Any]:
        is_pair = isinstance(batch, tuple | list) and len(batch) == 2
        labels = batch[1] if is_pair else None
        if self.batch_to_inputs is None:
            inputs = batch[0] if isinstance(batch, tuple | list) and len(batch) in (1, 2) else batch
            if not isinstance(inputs, Tensor):
                raise TypeError(
                    f"A batch is {_outline(batch)}; expected a tensor, or (inputs, labels). "
                    f"Say how to read it, as in {_READER_EXAMPLE}."
                )
            return {"inputs": inputs, "labels": labels}
        read = self.batch_to_inputs(batch)
        if not isinstance(read, Mapping):
            return {"inputs": tuple(read) if isinstance(read, list) else read, "labels": labels}
        if "inputs" not in read or set(read) - set(_KEYS):
            raise ValueError(
                f'batch_to_inputs returned the keys {list(read)}; expected "inputs" and any of {_KEYS[1:]}.'
            )
        inputs = read["inputs"]  # a DataLoader turns tuples into lists
        return {**read, "inputs": tuple(inputs) if isinstance(inputs, list) else inputs}


def _outline(batch: Any) -> str:
    if isinstance(batch, Mapping):
        return f"a dict with the keys {list(batch)}"
    if isinstance(batch, tuple | list):
        return f"({', '.join(type(item).__name__ for item in batch)})"
    return f"of type {type(batch).__name__}"
