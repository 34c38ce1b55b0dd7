"""Cut a loader into numbered batches that are the same in every process and every run."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import data

from captum_cgs._model.randomness import RandomState

MAX_SIZE = 32  # a kill loses at most this many samples' work in each process
_KEPT_SETTINGS = ("collate_fn", "num_workers", "worker_init_fn", "multiprocessing_context")


def sampled_indices(loader: Any, seed: int) -> set[int]:
    """What the loader's sampler picks, the same in every run. Nothing if the loader is a stream."""
    if type(loader) is not data.DataLoader or not loader.batch_size or isinstance(loader.dataset, data.IterableDataset):
        return set()
    sampler = copy.copy(loader.sampler)
    if hasattr(sampler, "generator") and isinstance(given := sampler.generator, torch.Generator | None):
        own = torch.Generator(torch.empty(0).device).manual_seed(seed)
        sampler.generator = own if given is None else torch.Generator(given.device).set_state(given.get_state())
        return set(map(int, sampler))
    with RandomState(seed=seed) as random_state:
        if (picks := set(map(int, sampler))) == set(map(int, sampler)):
            return picks
        random_state.seed(random_state.moved())
        return set(map(int, sampler))


class Batches:
    """A loader with `indices` is batched anew, in their order, and a process loads only its own batches.

    Any other loader keeps its batches, and each process reads through all of them.
    """

    def __init__(self, loader: Any, indices: Iterable[int], size: int | None) -> None:
        self._loader, self._indices = loader, sorted(indices)
        # For the workers' seeds, which would otherwise come from the shared one.
        self._generator = torch.Generator(torch.empty(0).device) if self._indices else None
        self.size: int | None = (size or min(loader.batch_size, MAX_SIZE)) if self._indices else None
        self.data_set_size = len(loader.dataset) if self._indices else None

    def load(self, wanted: Callable[[int], bool]) -> Iterator[tuple[int, Any]]:
        loader, size = self._loader, self.size
        if size is None:
            return ((number, batch) for number, batch in enumerate(loader) if wanted(number))
        numbers = list(filter(wanted, range(math.ceil(len(self._indices) / size))))
        own = data.DataLoader(
            loader.dataset,
            batch_sampler=[self._indices[number * size : (number + 1) * size] for number in numbers],
            generator=self._generator,
            **{name: getattr(loader, name) for name in _KEPT_SETTINGS},
        )
        return zip(numbers, own, strict=True)

    def indices(self, first: int, count: int) -> Sequence[int]:
        """The indices in the data set of the samples at these places; in a stream, the places themselves."""
        return self._indices[first : first + count] if self.size else range(first, first + count)

    def name_of(self, number: int, row: int) -> str:
        return str(self._indices[number * self.size + row]) if self.size else f"{row} of batch {number}"


def check_loader(loader: object) -> None:
    if isinstance(loader, Tensor | data.Dataset | Iterator) or not isinstance(loader, Iterable):
        raise TypeError(
            f"loader is of type {type(loader).__name__}; expected a DataLoader, or other batches that can be read "
            "more than once. Pass DataLoader(dataset, batch_size=32)."
        )
