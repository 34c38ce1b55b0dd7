"""A folder of shards as a sequence of explanations."""

import warnings
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from os import PathLike
from typing import overload

from captum_cgs._results.explanation import Explanation
from captum_cgs.storage._files import Location
from captum_cgs.storage._run import Run
from captum_cgs.storage._shards import Shard, find_shards


class StoredExplanations(Sequence[Explanation]):
    """A folder's explanations in the order of their samples, read a shard at a time.

    `missing` counts the samples that an unfinished run has yet to explain.
    """

    def __init__(self, run: Run, shards: Iterable[Shard]) -> None:
        self._run, self._shards = run, list(shards)
        self._starts = [0, *accumulate(shard.size for shard in self._shards)]
        self._held: tuple[int, list[Explanation]] = -1, []
        self.missing = run.samples - len(self)

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, index: int) -> Explanation: ...
    @overload
    def __getitem__(self, index: slice) -> list[Explanation]: ...
    def __getitem__(self, index: int | slice) -> Explanation | list[Explanation]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        number, held = bisect_right(self._starts, chosen) - 1, self._held
        if held[0] != number:
            self._held = held = number, self._shards[number].read(self._run)
        return held[1][chosen - self._starts[number]]

    def __repr__(self) -> str:
        return f"StoredExplanations({len(self)} samples, {self.missing} missing)"


def load_explanations(folder: str | PathLike[str]) -> StoredExplanations:
    """The explanations that `explain_dataset` wrote to `folder`, a path or a URL. It warns if the run is unfinished."""
    location = Location.checked("folder", folder)
    run, shards = (None, {}) if location.fs.isfile(location.path) else find_shards(location)
    if run is None:
        raise FileNotFoundError(
            f"folder {str(folder)!r} holds no shards; expected a folder that explain_dataset wrote."
        )
    stored = StoredExplanations(run, shards.values())
    if stored.missing:
        message = f"{folder} holds {len(stored)} of {run.samples} samples; run explain_dataset again to finish."
        warnings.warn(message, stacklevel=2)
    return stored
