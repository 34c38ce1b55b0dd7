"""Watch explanations while a model trains."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning_utilities.core.rank_zero import WarningCache

from captum_cgs import Explanation, Output
from captum_cgs._inputs import checks
from captum_cgs._inputs.batch import Baselines
from captum_cgs._inputs.layout import TimeDim
from captum_cgs._model.randomness import kept_random_state
from captum_cgs._runs import Explainer, Key, Reader
from captum_cgs.search import Search

from .._base import EitherCallback
from .._foreign import logging_step
from .._processes import refuse_sharded_models
from .history import History
from .loggers import log_scalars
from .monitors import Monitors
from .peek import peek
from .report import Report, possible_tags
from .watch import Watch

MAX_SAMPLES = 256


class CGSMaskCallback(EitherCallback):
    """Explain the same few validation samples as training goes on, and log what the model relies on.

    `time_dim`, `area`, `objective`, `output`, `strip_length`, `search` and `seed` are those of `CGSMaskAttribution`,
    and `feature_names`, `class_names`, `output_name`, `times` and `units` those of its `explain`.

    Args:
        num_samples: How many samples to follow. They cover the classes, or the target's range, and the last is
            the one that the model got most wrong at the first validation.
        every_n_epochs: Explain at the first validation after every N epochs. The default is every validation.
        every_n_steps: Explain every N optimiser steps instead.
        max_evals: The most rows for each sample and explanation. By default searches in `fit` are short, and
            build on the last; those of `validate` are full ones.
        rows_per_call: The most rows in one call of the model. By default, as many as a validation batch has.
        baselines: By default, a `Background` of validation samples.
        batch_to_inputs: Reads a batch other than `x` or `(x, y)`. It gives the inputs, or a dict with "inputs" and
            any of "labels", "true_masks", "target", "baselines", "times", "additional_forward_args", "feature_mask"
            and "maskable": by keys and indices, as in `{"inputs": "x", "labels": "y"}`, or as a function's result.
        forward_func: The name of a method or submodule to call in place of the module, or a function
            `(module, *inputs, *additional_forward_args)`.
        output_key: The index or name of the part to explain, if the output is a tuple, a dict or an object.
        dataloader_idx: The validation loader to take samples from.
        name: The prefix of all tags. By default "cgs", then "cgs_2" and so on for further instances.

    Attributes:
        explanations: The latest, one for each followed sample.
        alarm: The latest line on a feature or a stretch of time that seems to give the answer away, or None.
    """

    def __init__(
        self,
        *,
        time_dim: TimeDim = None,
        num_samples: int = 4,
        every_n_epochs: int | None = None,
        every_n_steps: int | None = None,
        area: float | None = None,
        objective: str | Callable[..., Any] | None = None,
        output: str | Output | None = None,
        strip_length: tuple[int, int] | None = None,
        max_evals: int | None = None,
        rows_per_call: int | None = None,
        search: str | Search | None = None,
        seed: int = 0,
        aspects: bool = True,
        baselines: Baselines = None,
        feature_names: Sequence[str] | None = None,
        class_names: Sequence[str] | None = None,
        output_name: str = "",
        times: Any = None,
        units: dict[str, str] | Sequence[str] | None = None,
        batch_to_inputs: Reader = None,
        forward_func: Callable[..., Any] | str | None = None,
        output_key: Key | None = None,
        dataloader_idx: int = 0,
        name: str | None = None,
    ) -> None:
        if every_n_epochs is not None and every_n_steps is not None:
            raise ValueError(f"every_n_epochs is {every_n_epochs} and every_n_steps is {every_n_steps}; set only one.")
        self._explainer = Explainer.checked(locals())
        self.num_samples = checks.whole_number("num_samples", num_samples, most=MAX_SAMPLES)
        self.every_n_epochs = 1 if every_n_epochs is None else checks.whole_number("every_n_epochs", every_n_epochs)
        self.every_n_steps = None if every_n_steps is None else checks.whole_number("every_n_steps", every_n_steps)
        self.dataloader_idx = checks.whole_number("dataloader_idx", dataloader_idx, 0)
        self.name = name
        self.explanations: list[Explanation] = []
        self.alarm: str | None = None
        self._history = History()
        self._watch: Watch | None = None
        self._monitors = Monitors([], "")

    @cached_property  # Lightning asks for it at every hook
    def state_key(self) -> str:
        if self.name is not None:
            return self._generate_state_key(name=self.name)
        given = self._explainer.baselines
        settings = self._explainer.settings.described() | {
            "search": None,  # its parts may change between releases
            "samples": (self.num_samples, self.dataloader_idx),
            "every": (self.every_n_epochs, self.every_n_steps),
            "baselines": given if given is None or type(given) in (int, float) else type(given).__name__,
            "output_key": self._explainer.output_key,
        }
        return self._generate_state_key(**{name: value for name, value in settings.items() if value is not None})

    def state_dict(self) -> dict[str, Any]:
        return self._history.state()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._history = History.from_state(state_dict)

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        """Other settings, or those of another release, make another key. Such states are handed out in order."""
        states, instances = checkpoint.get("callbacks", {}), _instances(trainer)
        seekers = [each for each in instances if each.name is None and each.state_key not in states]
        unnamed = re.compile(re.escape(type(self).__qualname__) + r"\{(?!'name')")
        free = [key for key in states if unnamed.match(str(key)) and all(key != each.state_key for each in instances)]
        if key := dict(zip(seekers, free, strict=False)).get(self):
            self.load_state_dict({**states[key], "is_warm": False})

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage in ("fit", "validate"):
            refuse_sharded_models(trainer)
        # Ahead of all others, as `WeightAveraging` takes the validated weights away in the hook that explains.
        trainer.callbacks = sorted(trainer.callbacks, key=lambda each: not isinstance(each, CGSMaskCallback))  # type: ignore[attr-defined]
        unnamed = [each for each in _instances(trainer) if not each.name]
        self._prefix = self.name or ("cgs" if self is unnamed[0] else f"cgs_{unnamed.index(self) + 1}")
        self._monitors = Monitors(trainer.callbacks, self._prefix)  # type: ignore[attr-defined]
        self._watch, self._is_tried, self._warnings = None, False, WarningCache()

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._monitors.release()
        # The next run finds the samples again, as its data, device or precision may be new.
        self._watch, self._monitors = None, Monitors([], "")

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "")

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._last_step = trainer.global_step
        self._last_epoch = trainer.current_epoch - trainer.current_epoch % (trainer.check_val_every_n_epoch or 1)
        self._monitors.publish(trainer, {})
        if not trainer.enable_validation:
            self._warnings.warn("CGSMaskCallback explains validation samples, but this run has no validation.")

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        self._monitors.publish(trainer, {})  # the weights have moved on from the last values
        # With several optimisers or accumulated gradients, a batch moves the step by other than 1.
        last, self._last_step = self._last_step, trainer.global_step
        if self.every_n_steps is None or not _passes(self.every_n_steps, last, trainer.global_step):
            return
        if not self._watching(trainer).has_seen_all and trainer.enable_validation:
            peek(trainer, pl_module, self.dataloader_idx, lambda batch: self._take(trainer, batch))
            self._watching(trainer).end_pass()
        self._report(trainer)

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        loaders = len(trainer.num_sanity_val_batches if trainer.sanity_checking else trainer.num_val_batches)
        if self.dataloader_idx >= loaders:
            raise ValueError(f"dataloader_idx is {self.dataloader_idx}, but there are {loaders} validation loader(s).")
        is_done = self._is_tried if trainer.sanity_checking else self._watching(trainer).has_seen_all
        if dataloader_idx == self.dataloader_idx and not is_done:
            with kept_random_state([pl_module.device]):
                self._take(trainer, batch)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        self._watching(trainer).end_pass()
        if trainer.state.fn == "validate" or self._is_due(trainer):
            self._report(trainer)

    def _is_due(self, trainer: Trainer) -> bool:
        if self.every_n_steps is not None:  # monitors look after validation, and need a value of these weights
            return self._monitors.are_waiting
        last, self._last_epoch = self._last_epoch, trainer.current_epoch + 1
        # An epoch may hold several validations, or none.
        return self._last_epoch % self.every_n_epochs == 0 or _passes(self.every_n_epochs, last, self._last_epoch)

    def _watching(self, trainer: Trainer) -> Watch:
        """Made on first use, which is after a checkpoint's state has been loaded."""
        self._watch = self._watch or Watch(trainer, self._explainer, self._history, self.num_samples)
        return self._watch

    def _take(self, trainer: Trainer, batch: Any) -> None:
        samples = self._explainer.read(batch)
        if not self._is_tried:
            self._watching(trainer).try_settings(samples)
            names = samples.batch.layout.checked_names(self._explainer.feature_names)
            self._monitors.check(possible_tags(self._prefix, names, has_truth=samples.true_cells is not None))
            self._is_tried = True
        if not trainer.sanity_checking:
            self._watching(trainer).offer(samples)

    def _report(self, trainer: Trainer) -> None:
        started, watch = time.perf_counter(), self._watching(trainer)
        if not watch.has_seen_all:
            return
        with kept_random_state([trainer.strategy.root_device]), self._sparing_the_run("explanations"):
            report = Report(self._prefix, watch.examine(), self._history, logging_step(trainer), trainer.current_epoch)
            self.explanations, self.alarm = report.explanations, report.alarm
            loggers = trainer.loggers if trainer.is_global_zero else []
            for logger in loggers:
                with self._sparing_the_run(f"pictures for {type(logger).__name__}"):
                    report.send_pictures(logger)
                with self._sparing_the_run(f"tables for {type(logger).__name__}"):
                    report.send_texts(logger)
            scalars = report.scalars(also=self._monitors.tags, seconds=time.perf_counter() - started)
            self._monitors.publish(trainer, scalars)
            for logger in loggers:
                with self._sparing_the_run(f"scalars for {type(logger).__name__}"):
                    log_scalars(logger, scalars, report.step)

    @contextmanager
    def _sparing_the_run(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever went wrong, training matters more
            self._warnings.warn(f"CGSMaskCallback skips {what} while this lasts: {type(error).__name__}: {error}")


def _passes(every: int, before: int, now: int) -> bool:
    """Whether a count has reached another multiple of `every`."""
    return now // every > before // every


def _instances(trainer: Trainer) -> list[CGSMaskCallback]:
    return [each for each in trainer.callbacks if isinstance(each, CGSMaskCallback)]  # type: ignore[attr-defined]
