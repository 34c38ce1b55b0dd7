"""The module and the writer that `explain_dataset` gives to `trainer.predict`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import BasePredictionWriter
from torch import nn

from captum_cgs._model.probe import NonFiniteOutputError
from captum_cgs._model.state import module_behind
from captum_cgs._results.explanation import Explanation
from captum_cgs.storage._shards import Folder, write_shard

from .._explainer import Explainer, Samples
from .._fingerprints import fingerprint
from .._processes import in_all, in_first, refuse_sharded_models
from .identity import Data, describe_run, fingerprint_samples
from .parts import Parts


class Predictor(LightningModule):
    """Each step explains one part of the data. The missing parts are dealt out to the processes in turn."""

    def __init__(self, model: Callable[..., Any], explainer: Explainer, loader: Iterable[Any], folder: Path) -> None:
        super().__init__()
        module = module_behind(model)
        self.held = nn.ModuleList([] if module is None else [module])  # for Lightning to move and share
        self.model, self.explainer, self.loader, self.folder = model, explainer, loader, folder
        self.allow_zero_length_dataloader_with_multiple_devices = True

    def setup(self, stage: str) -> None:
        refuse_sharded_models(self.trainer)

    def predict_dataloader(self) -> "_Steps":
        trainer = self.trainer
        for module in self.held:  # a LightningModule of the other namespace has not heard of the move
            module.to(self.device)
        found = in_first(trainer, lambda: Folder.read(self.folder))
        self._parts = Parts(self.loader, found.run.shard_size if found.run else None)
        _, first = next(self._parts.batches(lambda number: number == 0), (0, None))
        if first is None:
            raise ValueError("loader is empty; expected at least one sample.")
        self.explainer = self.explainer.settled(trainer, self.model, samples := self._read(first))

        shares = in_all(trainer, lambda: self._take_stock(try_model=not found.sizes))
        _, sizes, self._fingerprints = zip(*sorted(chain(*shares)), strict=True)
        self._firsts = [0, *accumulate(sizes)]
        data = Data(fingerprint(self._fingerprints), sum(sizes), self._parts.size)
        self.run = in_first(trainer, lambda: describe_run(trainer, self.model, self.explainer, samples, data))
        in_first(trainer, lambda: found.prepare_for(self.run))
        self.run = found.run or self.run
        missing = [number for number in range(len(sizes)) if number not in found.sizes]
        return _Steps(self._parts, set(missing[trainer.global_rank :: trainer.world_size]))

    def predict_step(self, step: "_Step") -> list[Explanation]:
        samples = self._read(step.batch)
        if fingerprint_samples(samples) != self._fingerprints[step.number]:
            raise ValueError(
                "loader gives other data each time that it is read, so its samples cannot be told apart. "
                "Turn off its augmentation, and for an IterableDataset or a batch_sampler its shuffling."
            )
        numbers = self._parts.sample_numbers(self._firsts[step.number], len(samples))
        found = self.explainer.explain(self.trainer, self.model, samples)
        return [replace(each.explanation, sample=number) for each, number in zip(found, numbers, strict=True)]

    def teardown(self, stage: str) -> None:
        self.trainer.strategy.barrier()  # no process returns before all shards are there

    def on_predict_model_eval(self) -> None:
        """The explainer sets eval mode itself, and restores it."""

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Lightning would clear the model's gradients."""

    def _take_stock(self, try_model: bool) -> list[tuple[int, int, str]]:
        """The number, size and fingerprint of each part in this process's share."""
        trainer, share = self.trainer, []
        for number, batch in self._parts.batches(lambda number: number % trainer.world_size == trainer.global_rank):
            samples = self._read(batch)
            share.append((number, len(samples), fingerprint_samples(samples)))
            if try_model:  # now, as mending a sample later would make this another data set
                try:
                    self.explainer.predict(trainer, self.model, samples)
                except NonFiniteOutputError as error:
                    raise NonFiniteOutputError(self._parts.name_of(number, int(error.sample))) from None
        return share

    def _read(self, batch: Any) -> Samples:
        """Read a batch as the model's own steps would get it."""
        hooks: Any = self.held[0] if self.held and hasattr(self.held[0], "on_after_batch_transfer") else self
        batch = hooks.on_before_batch_transfer(self.trainer.precision_plugin.convert_input(batch), 0)
        batch = hooks.transfer_batch_to_device(batch, self.device, 0)
        return self.explainer.read(hooks.on_after_batch_transfer(batch, 0))


class ShardWriter(BasePredictionWriter):
    def write_on_batch_end(
        self, trainer: Trainer, module: Any, explanations: Any, indices: Any, step: Any, *_: Any
    ) -> None:
        write_shard(module.folder, step.number, module.run, explanations)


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
