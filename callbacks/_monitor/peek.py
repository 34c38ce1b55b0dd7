"""Read validation batches ahead of the first validation, without a trace on the run."""

import copy
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from torch.utils.data import DataLoader

from captum_cgs._model.randomness import kept_random_state

from .._foreign import before_transfer


def peek(trainer: Trainer, module: LightningModule, index: int, take: Callable[[Any], None]) -> None:
    """Pass the batches of validation loader `index` to `take`, as its step would get them."""
    loaders = trainer.val_dataloaders
    loaders = list(loaders.values()) if isinstance(loaders, Mapping) else loaders
    loader = loaders[index] if isinstance(loaders, list | tuple) else loaders
    if not isinstance(loader, DataLoader):  # another iterable may not survive a second reader
        return
    with kept_random_state([module.device]), ExitStack() as stack:
        for generator in filter(None, (loader.generator, getattr(loader.sampler, "generator", None))):
            stack.callback(generator.set_state, generator.get_state())
        for number, batch in enumerate(copy.copy(loader), 1):  # a copy, so that no persistent workers stay
            batch = before_transfer(module, trainer.precision_plugin.convert_input(batch), index)
            take(trainer.strategy.batch_to_device(batch, dataloader_idx=index))
            if number >= trainer.num_val_batches[index]:
                return
