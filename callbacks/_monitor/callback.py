"""Watch explanations while a model trains."""

import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule, Trainer

from captum_cgs._engine.settings import Settings
from captum_cgs._inputs import checks
from captum_cgs._inputs.batch import Baselines
from captum_cgs._inputs.layout import TimeDim
from captum_cgs._model.probe import NonFiniteOutputError
from captum_cgs._model.state import kept_random_state
from captum_cgs._objectives.choose import ObjectiveSetting
from captum_cgs._objectives.output import OutputSetting
from captum_cgs._results.explanation import Explanation
from captum_cgs.search import Search

from .._base import EitherCallback
from .._explainer import Explainer, Found
from .._processes import from_all, refuse_sharded_models
from .followed import Candidates, Group, choose
from .history import History
from .loggers import log_pictures, takes_pictures
from .peek import peek
from .pictures import SeriesPicture, mask_picture, shares_picture

MAX_SAMPLES = 256
_TRIAL_ROWS = 4
_FOLLOW_UP_ROWS = 100, 160  # for small and for large samples


class CGSMaskCallback(EitherCallback):
    """Explain the same few validation samples as training goes on, and log pictures and scalars.

    `time_dim`, `area`, `objective`, `strip_length`, `search` and `seed` are those of `CGSMaskAttribution`,
    and `baselines`, `feature_names` and `class_names` those of its `explain`. With integer labels
    the objective defaults to "cross_entropy".

    Args:
        num_samples: How many samples to follow.
        every_n_epochs: Explain after the validation of every Nth epoch. The default is every epoch.
        every_n_steps: Explain every N optimiser steps instead.
        max_evals: The most rows for each sample and explanation. By default the first search is a full one,
            and later ones, which build on the last, get 100 to 160, by the sample's size.
        batch_to_inputs: Reads a batch other than `x` or `(x, y)`. It returns the inputs, or a dict with
            "inputs" and any of "labels", "true_masks", "target", "baselines",
            "additional_forward_args", "feature_mask" and "maskable".
        forward_func: Called as `forward_func(module, *inputs, *additional_forward_args)` in place of the module.
        dataloader_idx: The validation loader to take samples from.
        name: The prefix of all tags. By default "cgs", then "cgs_2" and so on for further instances.
    """

    def __init__(
        self,
        *,
        time_dim: TimeDim = None,
        num_samples: int = 4,
        every_n_epochs: int | None = None,
        every_n_steps: int | None = None,
        area: float | None = None,
        objective: ObjectiveSetting = None,
        output: OutputSetting = None,
        strip_length: tuple[int, int] | None = None,
        max_evals: int | None = None,
        search: str | Search | None = None,
        seed: int = 0,
        baselines: Baselines = None,
        feature_names: Sequence[str] | None = None,
        class_names: Sequence[str] | None = None,
        batch_to_inputs: Callable[..., Any] | None = None,
        forward_func: Callable[..., Any] | None = None,
        dataloader_idx: int = 0,
        name: str | None = None,
    ) -> None:
        if every_n_epochs is not None and every_n_steps is not None:
            raise ValueError(f"every_n_epochs is {every_n_epochs} and every_n_steps is {every_n_steps}; set only one.")
        settings = Settings.checked(
            time_dim=time_dim,
            area=area,
            objective=objective,
            output=output,
            strip_length=strip_length,
            max_evals=max_evals,
            search=search,
            seed=seed,
        )
        self._given = Explainer(settings, baselines, feature_names, class_names, batch_to_inputs, forward_func)
        self.num_samples = checks.whole_number("num_samples", num_samples, most=MAX_SAMPLES)
        self.every_n_epochs = 1 if every_n_epochs is None else checks.whole_number("every_n_epochs", every_n_epochs)
        self.every_n_steps = None if every_n_steps is None else checks.whole_number("every_n_steps", every_n_steps)
        self.dataloader_idx = checks.whole_number("dataloader_idx", dataloader_idx, 0)
        self.name = name
        self.explanations: list[Explanation] = []  # the latest, in the first process
        self._history = History()
        self._start_run(name or "cgs")

    @property
    def state_key(self) -> str:
        if self.name is not None:
            return self._generate_state_key(name=self.name)
        given = self._given
        return self._generate_state_key(
            samples=(self.num_samples, self.dataloader_idx),
            every=(self.every_n_epochs, self.every_n_steps),
            settings={**given.settings.described(), "search": None},  # its parts may change between releases
            baselines=given.baselines if isinstance(given.baselines, int | float) else type(given.baselines).__name__,
        )

    def state_dict(self) -> dict[str, Any]:
        return self._history.state()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._history = History.from_state(state_dict)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage in ("fit", "validate"):
            refuse_sharded_models(trainer)
        callbacks = trainer.callbacks  # type: ignore[attr-defined]
        unnamed = [each for each in callbacks if isinstance(each, CGSMaskCallback) and each.name is None]
        number = unnamed.index(self) + 1 if self.name is None else 0
        self._start_run(self.name or ("cgs" if number == 1 else f"cgs_{number}"))

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._last_step = trainer.global_step
        if not trainer.enable_validation:
            self._warn("CGSMaskCallback explains validation samples, but this run has no validation.")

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
        if dataloader_idx != self.dataloader_idx:
            return
        if trainer.sanity_checking:
            self._try_settings(pl_module, batch)
        elif not self._groups:
            self._collect(pl_module, batch)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        self._choose(trainer, pl_module)
        due = self.every_n_steps is None and (trainer.current_epoch + 1) % self.every_n_epochs == 0
        if due or trainer.state.fn == "validate":
            self._report(trainer, pl_module)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        # With several optimisers or accumulated gradients, a batch moves the step by other than 1.
        last, self._last_step = self._last_step, trainer.global_step
        if self.every_n_steps is None or last // self.every_n_steps == trainer.global_step // self.every_n_steps:
            return
        if not self._groups and trainer.enable_validation:
            peek(trainer, pl_module, self.dataloader_idx, lambda batch: self._collect(pl_module, batch))
            self._choose(trainer, pl_module)
        self._report(trainer, pl_module)

    def _start_run(self, prefix: str) -> None:
        """Each run finds its samples again, as its data, device or precision may be new."""
        self._prefix, self._last_step = prefix, 0
        self._explainer: Explainer | None = None
        self._candidates = Candidates(self.num_samples, [])
        self._groups: list[Group] = []
        self._series: list[SeriesPicture] = []
        self._warned: set[str] = set()

    def _try_settings(self, module: LightningModule, batch: Any) -> None:
        """Raise now whatever a wrong setting would raise later."""
        if self._explainer is None:
            samples = self._given.read(batch)
            self._explainer = self._given.settled(module.trainer, module, samples)
            with suppress(NonFiniteOutputError):
                first = samples.take(range(min(self.num_samples, len(samples))))
                self._explainer.with_settings(max_evals=_TRIAL_ROWS).explain(module.trainer, module, first)

    def _collect(self, module: LightningModule, batch: Any) -> bool:
        self._try_settings(module, batch)
        self._candidates.wanted = self._history.fingerprints
        if not self._candidates.complete:
            self._candidates.offer(self._given.read(batch))
        return self._candidates.complete

    def _choose(self, trainer: Trainer, module: LightningModule) -> None:
        if not self._groups:
            order, self._groups = choose(from_all(trainer, self._candidates), module.device)
            self._candidates = Candidates(self.num_samples, [])
            if order:
                self._history.follow(order)
                self._series = [SeriesPicture() for _ in order]

    def _report(self, trainer: Trainer, module: LightningModule) -> None:
        """The first process explains and logs. All get the scalars, so that their monitors agree."""
        scalars: dict[str, float] = {}
        if trainer.is_global_zero and self._groups:
            try:
                with kept_random_state([module.device]):
                    scalars = self._explain_and_log(trainer, module)
            except Exception as error:  # whatever went wrong, training matters more
                self._warn(f"CGSMaskCallback skips explanations while this lasts: {type(error).__name__}: {error}")
        # Monitors read these. `module.log` would send them to the loggers at another step than the pictures.
        trainer.callback_metrics.update(
            {tag: torch.tensor(value) for tag, value in from_all(trainer, scalars)[0].items()}
        )

    def _explain_and_log(self, trainer: Trainer, module: LightningModule) -> dict[str, float]:
        started, history, step = time.perf_counter(), self._history, trainer.global_step
        explainer = self._explainer or self._given
        settings, found = explainer.settings, dict[str, Found]()
        follow_up = int(np.clip(4 * self._groups[0][1].batch.layout.cells ** 0.5, *_FOLLOW_UP_ROWS))
        max_evals = settings.max_evals or (follow_up if history.memories else None)
        # A new seed each time, so that the searches add to what they know.
        explainer = explainer.with_settings(max_evals=max_evals, seed=settings.seed + step)
        for keys, samples in self._groups:
            memories = [history.memories.get(key) for key in keys]
            found |= zip(keys, explainer.explain(trainer, module, samples, memories), strict=True)
        self.explanations = [found[key].explanation for key in history.fingerprints]
        values = history.record(step, [found[key] for key in history.fingerprints])

        if any(map(takes_pictures, trainer.loggers)):
            pictures = {
                "feature_shares": shares_picture(self.explanations[0].feature_names, history.steps, history.shares)
            }
            for number, (why, series) in enumerate(zip(self.explanations, self._series, strict=True)):
                pictures |= {f"mask/{number}": mask_picture(why), f"series/{number}": series(why)}
            log_pictures(trainer.loggers, {f"{self._prefix}/{tag}": each for tag, each in pictures.items()}, step)
        values["seconds"] = time.perf_counter() - started
        scalars = {f"{self._prefix}/{name}": value for name, value in values.items()}
        for logger in trainer.loggers:
            logger.log_metrics(scalars, step)
        return scalars

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, stacklevel=2)
