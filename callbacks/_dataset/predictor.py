"""The module and the writer that `explain_dataset` gives to `trainer.predict`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import BasePredictionWriter
from torch import nn

from captum_cgs import Explanation
from captum_cgs._model.errors import UnfitModelError
from captum_cgs._model.state import module_behind
from captum_cgs.storage._claims import Claim
from captum_cgs.storage._files import Location
from captum_cgs.storage._run import Run
from captum_cgs.storage._shards import find_shards, write_shard

from .._explainer import Explainer
from .._processes import in_all, in_first, refuse_sharded_models
from .._samples import Samples
from .identity import describe_run
from .parts import Parts, sampled_indices
from .stock import Stock


class Predictor(LightningModule):
    """Each step explains one part of the data. The missing parts are dealt out to the processes in turn."""

    def __init__(
        self, model: Callable[..., Any], explainer: Explainer, loader: Iterable[Any], times: Any, claim: Claim
    ) -> None:
        super().__init__()
        module = module_behind(model)
        self.held = nn.ModuleList([] if module is None else [module])  # for Lightning to move and share
        self.model, self.explainer, self.loader, self.times, self.claim = model, explainer, loader, times, claim
        self.allow_zero_length_dataloader_with_multiple_devices = True

    def setup(self, stage: str) -> None:
        refuse_sharded_models(self.trainer)
        # A module with weights has been set up, and many would replace their trained layers if asked again.
        if next(self.parameters(), None) is None and self._hooks is not self:
            self._hooks.setup(stage)

    def configure_model(self) -> None:
        weights = set(self.parameters())
        if self._hooks is not self:
            self._hooks.configure_model()
        if weights - set(self.parameters()):
            raise ValueError(
                "The model's configure_model replaced layers that had weights, so other weights would be explained. "
                "Have it return early once they are built, as Lightning asks."
            )

    def predict_dataloader(self) -> "_Steps":
        trainer, seed = self.trainer, self.explainer.settings.seed
        for module in self.held:  # a LightningModule of the other namespace has not heard of the move
            module.to(self.device)
        earlier = in_first(trainer, lambda: find_shards(self.claim.folder)[0])
        indices = set[int]().union(*in_all(trainer, lambda: sampled_indices(self.loader, seed)))
        parts = Parts(self.loader, indices, earlier.shard_size if earlier else None)

        self._stock = Stock(parts, self._read, self.times)
        self.explainer = self._stock.take(trainer, self.model, self.explainer, try_model=earlier is None)
        run, *others = in_all(trainer, lambda: describe_run(trainer, self.model, self.explainer, self._stock))
        if difference := next(filter(None, map(run.difference, others)), None):
            raise ValueError(f"Another process of this run has {difference}. Make the same call in each.")
        proof, done = in_first(trainer, lambda: self.claim.stake(run))
        in_all(trainer, lambda: _check_visible(proof))
        self.run: Run = earlier or run
        missing = [number for number in range(len(self._stock)) if number not in done]
        return _Steps(parts, set(missing[trainer.global_rank :: trainer.world_size]))

    def predict_step(self, step: "_Step") -> list[Explanation]:
        samples, numbers = self._stock.read_again(step.number, step.batch)
        try:
            found = [each.explanation for each in self.explainer.explain(self.trainer, self.model, samples)]
        except UnfitModelError as error:
            raise UnfitModelError(f"In the batch of the data set's samples {list(numbers)!r:.200}: {error}") from None
        if (draws := self._stock.draws) and not samples.has_baselines:
            found = [replace(why, draws=tuple(draws[row] for row in why.draws)) for why in found]
        return [replace(why, sample=number) for why, number in zip(found, numbers, strict=True)]

    def teardown(self, stage: str) -> None:
        self.trainer.strategy.barrier()  # no process returns before all shards are there

    def on_predict_model_eval(self) -> None:
        """The explainer sets eval mode itself, and restores it."""

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Lightning would clear the model's gradients."""

    @property
    def _hooks(self) -> Any:
        """The model if it is a LightningModule, of either namespace."""
        return self.held[0] if self.held and hasattr(self.held[0], "on_after_batch_transfer") else self

    def _read(self, batch: Any) -> Samples:
        """Read a batch as the model's own steps would get it."""
        hooks = self._hooks
        batch = hooks.on_before_batch_transfer(self.trainer.precision_plugin.convert_input(batch), 0)
        batch = hooks.transfer_batch_to_device(batch, self.device, 0)
        return self.explainer.read(hooks.on_after_batch_transfer(batch, 0))


def _check_visible(file: Location) -> None:
    if not file.exists():
        raise ValueError(f"A process cannot see {file}; expected a folder that all processes and nodes share.")


class ShardWriter(BasePredictionWriter):
    def write_on_batch_end(
        self, trainer: Trainer, module: Any, explanations: Any, indices: Any, step: Any, *_: Any
    ) -> None:
        write_shard(module.claim.folder, step.number, module.run, explanations)


class _Step:
    """Opaque to Lightning, which would move the batch without the model's hooks."""

    def __init__(self, number: int, batch: Any) -> None:
        self.number, self.batch = number, batch


class _Steps:
    def __init__(self, parts: Parts, numbers: set[int]) -> None:
        self._parts, self._numbers = parts, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[_Step]:
        return (_Step(*part) for part in self._parts.batches(self._numbers.__contains__))
