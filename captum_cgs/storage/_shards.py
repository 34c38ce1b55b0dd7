"""A folder of results: numbered Parquet shards, each of which names the run that wrote it."""

import json
import re
import warnings
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import Any, overload

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from captum_cgs._results.explanation import Explanation
from captum_cgs.storage._atomic import atomic_file
from captum_cgs.storage._format import VERSION, from_table, to_table

_KEY = b"captum_cgs"
_NAME = re.compile(r"shard-(\d+)\.parquet")


@dataclass(frozen=True)
class Run:
    """All that decides a run's results, in JSON's values."""

    settings: dict[str, Any]
    weights: str  # this and `data` are fingerprints
    outputs: list[float]  # a few, as weights alone do not tell a model
    tolerance: float  # for `outputs`, which other hardware rounds otherwise
    data: str
    samples: int
    shard_size: int | None

    def difference(self, other: "Run") -> str | None:
        """What `self` was written with that `other` lacks, as a phrase."""
        for name, value in self.settings.items():
            if value != (now := other.settings.get(name)):
                return f"other settings: {name} was {value!r:.80} and is now {now!r:.80}"
        if self.samples != other.samples:
            return f"other data: {self.samples} samples, where there are now {other.samples}"
        if (self.data, self.shard_size) != (other.data, other.shard_size):
            return "other data: the inputs, labels, targets, baselines or their order differ"
        if self.weights != other.weights:
            return "another model: the weights differ"
        ours, theirs = np.array(self.outputs), np.array(other.outputs)
        if ours.shape != theirs.shape or np.abs(ours - theirs).max() > self.tolerance * np.abs(ours).max():
            return "another model: the outputs differ"
        return None


@dataclass(frozen=True)
class Folder:
    """What a folder held when it was read."""

    path: Path
    run: Run | None
    sizes: dict[int, int]  # samples in each shard, by its number, in order

    @classmethod
    def read(cls, path: Path) -> "Folder":
        names = (_NAME.fullmatch(file.name) for file in (path.iterdir() if path.exists() else ()))
        first, sizes = None, {}
        for number in sorted(int(name[1]) for name in names if name):
            file = _shard_path(path, number)
            with _opened(file) as shard:
                run, sizes[number] = _run_of(file, shard), shard.metadata.num_rows
            first = first or run
            if difference := run.difference(first):
                raise ValueError(f"{file} is from another run than the shards before it, with {difference}. Move it.")
        return cls(path, first, sizes)

    def prepare_for(self, run: Run) -> None:
        if self.run is not None and (difference := self.run.difference(run)):
            raise ValueError(
                f"folder {str(self.path)!r} was written with {difference}. "
                "Nothing in it was changed. Pass a new folder, or the same arguments as before."
            )
        self.path.mkdir(parents=True, exist_ok=True)
        for draft in self.path.glob(".shard-*.draft"):  # left by a killed run
            draft.unlink(missing_ok=True)


def write_shard(folder: Path, number: int, run: Run, explanations: Sequence[Explanation]) -> None:
    table = to_table(explanations).replace_schema_metadata({_KEY: json.dumps({"version": VERSION, **asdict(run)})})
    if not (path := _shard_path(folder, number)).exists():
        with atomic_file(path) as file:
            pq.write_table(table, file, compression="zstd", write_statistics=["sample"], write_page_checksum=True)


class StoredExplanations(Sequence[Explanation]):
    """A folder's explanations in the order of their samples, read a shard at a time.

    `missing` counts the samples that an unfinished run has yet to explain.
    """

    def __init__(self, folder: Folder) -> None:
        self._paths = [_shard_path(folder.path, number) for number in folder.sizes]
        self._starts = [0, *accumulate(folder.sizes.values())]
        self._held: tuple[int, list[Explanation]] = -1, []
        self.missing = (folder.run.samples if folder.run else 0) - len(self)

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
            with _opened(self._paths[number]) as shard:
                self._held = held = number, from_table(shard.read(use_threads=False))
        return held[1][chosen - self._starts[number]]

    def __repr__(self) -> str:
        return f"StoredExplanations({len(self)} samples, {self.missing} missing)"


def load_explanations(folder: str | PathLike[str]) -> StoredExplanations:
    """The explanations that `explain_dataset` wrote to `folder`. It warns if the run is unfinished."""
    found = Folder.read(Path(folder).absolute()) if Path(folder).is_dir() else None
    if found is None or not found.sizes:
        raise FileNotFoundError(
            f"folder {str(folder)!r} holds no shards; expected a folder that explain_dataset wrote."
        )
    stored = StoredExplanations(found)
    if stored.missing:
        total = len(stored) + stored.missing
        warnings.warn(f"{folder} holds {len(stored)} of {total} samples; run explain_dataset again to finish.", None, 2)
    return stored


def _shard_path(folder: Path, number: int) -> Path:
    return folder / f"shard-{number:07d}.parquet"


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with path.open("rb") as file:
        try:
            yield pq.ParquetFile(file, page_checksum_verification=True)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path} is damaged ({error}). Delete it and run explain_dataset again.") from None


def _run_of(path: Path, shard: pq.ParquetFile) -> Run:
    if _KEY not in (metadata := shard.metadata.metadata or {}):
        raise ValueError(f"{path} was not written by explain_dataset, or another tool has rewritten it. Move it.")
    fields = json.loads(metadata[_KEY])
    if (version := fields.pop("version")) > VERSION:
        raise ValueError(f"{path} has format version {version}, and this release reads {VERSION}. Upgrade captum-cgs.")
    return Run(**fields)
