"""Cut a loader into numbered parts that are the same in every process and every run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from torch import Tensor
from torch.utils import data

MAX_SIZE = 32  # a kill loses at most this many samples' work in each process
_WHOLE_SET = (data.SequentialSampler, data.RandomSampler, data.WeightedRandomSampler, data.DistributedSampler)
_KEPT_SETTINGS = ("collate_fn", "num_workers", "worker_init_fn", "multiprocessing_context")


class Parts:
    """A loader with indices is batched anew, in their order, and a process loads only its own parts.

    Any other loader keeps its batches, and each process reads through all of them.
    """

    def __init__(self, loader: Iterable[Any], size: int | None) -> None:
        self._loader = loader
        self._indices: Sequence[int] = ()
        self.size: int | None = None
        if (
            type(loader) is data.DataLoader
            and loader.batch_size
            and not isinstance(loader.dataset, data.IterableDataset)
        ):
            whole = isinstance(loader.sampler, _WHOLE_SET)
            self._indices = range(len(loader.dataset)) if whole else sorted(set(map(int, loader.sampler)))  # type: ignore[arg-type]
            self.size = size or min(loader.batch_size, MAX_SIZE)

    def batches(self, wanted: Callable[[int], bool]) -> Iterator[tuple[int, Any]]:
        loader, size = self._loader, self.size
        if size is None or not isinstance(loader, data.DataLoader):
            return ((number, batch) for number, batch in enumerate(loader) if wanted(number))
        numbers = list(filter(wanted, range(-(-len(self._indices) // size))))
        own = data.DataLoader(
            loader.dataset,
            batch_sampler=[list(self._indices[number * size : (number + 1) * size]) for number in numbers],
            **{name: getattr(loader, name) for name in _KEPT_SETTINGS},
        )
        return zip(numbers, own, strict=True)

    def sample_numbers(self, first: int, count: int) -> Sequence[int]:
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
