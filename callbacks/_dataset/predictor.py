"""The module and the writer that `explain_dataset` gives to `trainer.predict`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import BasePredictionWriter
from torch import nn

from captum_cgs import Explanation
from captum_cgs._inputs.modules import module_behind
from captum_cgs._model.errors import UnfitModelError
from captum_cgs._runs import Explainer, Samples
from captum_cgs._runs.identity import describe_run
from captum_cgs.storage._folder import Folder

from .._processes import in_all, in_first, refuse_sharded_models
from .batches import Batches, sampled_indices
from .inventory import Inventory


class Predictor(LightningModule):
    """Each step explains one batch. The missing batches are dealt out to the processes in turn."""

    def __init__(self, explainer: Explainer, loader: Iterable[Any], folder: Folder) -> None:
        super().__init__()
        module = module_behind(explainer.model)
        self.held = nn.ModuleList([] if module is None else [module])  # for Lightning to move and share
        self.explainer, self.loader, self.folder = explainer, loader, folder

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

    def predict_dataloader(self) -> Iterator[int]:
        """Lightning only counts the batches, as it would move them without the model's hooks.

        A generator, since Lightning patches every DataLoader while this hook runs, and for good if it raises.
        """
        self.trainer.num_predict_batches[0] = steps = self._plan()  # for the progress bar
        yield from range(steps)

    def _plan(self) -> int:
        """Look the data over and claim the folder. Returns how many batches this process will explain."""
        trainer, seed = self.trainer, self.explainer.settings.seed
        for module in self.held:  # a LightningModule of the other namespace has not heard of the move
            module.to(self.device)
        earlier = in_first(trainer, self.folder.owner)
        indices = set[int]().union(*in_all(trainer, lambda: sampled_indices(self.loader, seed)))
        batches = Batches(self.loader, indices, earlier.shard_size if earlier else None)

        inventory = self._inventory = Inventory(batches, self._read, self.explainer.times)
        self.explainer = replace(self.explainer, autocast=trainer.precision_plugin.forward_context, times=None)
        self.explainer = inventory.take(trainer, self.explainer)
        data = {"samples": inventory.samples, "shard_size": batches.size, "data": inventory.fingerprint}
        run, *others = in_all(trainer, lambda: describe_run(self.explainer, trainer.precision, inventory.first, **data))
        if difference := next(filter(None, map(run.difference, others)), None):
            raise ValueError(f"Another process of this run has {difference}. Make the same call in each.")
        proof, done = in_first(trainer, lambda: self.folder.claim(run))
        if not all(in_all(trainer, proof.exists)):
            raise ValueError(f"A process cannot see {proof}; expected a folder that all processes and nodes share.")
        self.run = earlier or run
        missing = [entry.number for entry in inventory.entries if entry.number not in done]
        own = set(missing[trainer.global_rank :: trainer.world_size])
        self._own_batches = batches.load(own.__contains__)
        return len(own)

    def predict_step(self, step: int) -> tuple[int, list[Explanation]]:
        number, batch = next(self._own_batches)
        samples, indices = self._inventory.read_again(number, batch)
        try:
            found = [each.explanation for each in self.explainer.explain(samples)]
        except UnfitModelError as error:
            raise UnfitModelError(f"In the batch of the data set's samples {list(indices)!r:.200}: {error}") from None
        if not samples.has_baselines:
            found = [replace(why, draws=tuple(self._inventory.draws[row] for row in why.draws)) for why in found]
        return number, [replace(why, sample=index) for why, index in zip(found, indices, strict=True)]

    def teardown(self, stage: str) -> None:
        self._own_batches = iter(())  # ends the loader's workers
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


class ShardWriter(BasePredictionWriter):
    def write_on_batch_end(self, trainer: Trainer, module: Any, prediction: Any, *_: Any) -> None:
        number, explanations = prediction
        module.folder.write(number, module.run, explanations)
