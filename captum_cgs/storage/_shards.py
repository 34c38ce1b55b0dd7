"""Write and read shards: numbered Parquet files, each of which names the run that wrote it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from zoneinfo import ZoneInfoNotFoundError

import pyarrow as pa
import pyarrow.parquet as pq

from captum_cgs._results.explanation import Explanation
from captum_cgs.storage._files import Location
from captum_cgs.storage._format import from_table, to_table
from captum_cgs.storage._run import Run

_KEY = b"captum_cgs"
_USUAL_FOOTER = 2**16  # bytes
_NAME = re.compile(r"shard-(\d{7}|[1-9]\d{7,})\.parquet")


@dataclass(frozen=True)
class Shard:
    """What a shard's footer says."""

    file: Location
    size: int
    first_sample: int
    last_sample: int

    def read(self, run: Run) -> list[Explanation]:
        content = self.file.read()
        found, parquet = _opened(self.file, content)
        with _naming_damage(self.file):
            explanations = from_table(parquet.read(use_threads=False), found.version)
        if difference := run.difference(found):
            raise ValueError(f"{self.file} has changed since it was loaded, when it had {difference}. Load it again.")
        return explanations


def shard_file(folder: Location, number: int) -> Location:
    return folder / f"shard-{number:07d}.parquet"


def write_shard(file: Location, run: Run, explanations: Sequence[Explanation]) -> None:
    table, content = to_table(explanations).replace_schema_metadata({_KEY: run.to_json()}), pa.BufferOutputStream()
    pq.write_table(table, content, compression="zstd", write_statistics=["sample"], write_page_checksum=True)
    file.write(content.getvalue().to_pybytes())


def find_shards(folder: Location) -> tuple[Run | None, dict[int, Shard]]:
    """The one run that wrote the folder's shards, and those by number, in order."""
    first: Run | None = None
    shards: dict[int, Shard] = {}
    for number in sorted(int(match[1]) for match in map(_NAME.fullmatch, folder.names()) if match):
        file = shard_file(folder, number)
        run, parquet = _opened(file, _footer(file))
        with _naming_damage(file):
            samples = parquet.metadata.row_group(0).column(0).statistics
            shard = Shard(file, parquet.metadata.num_rows, samples.min, samples.max)
        first, before = first or run, next(reversed(shards.values()), None)
        if before and (difference := run.difference(first)):
            raise ValueError(f"{file} is from another run than {before.file}, with {difference}. Move one.")
        if before and before.last_sample >= shard.first_sample:
            raise ValueError(f"{file} does not follow on {before.file}: one was copied or renamed. Move it.")
        shards[number] = shard
    return first, shards


def _footer(file: Location) -> bytes:
    """A Parquet file ends in its footer, that footer's length, and four letters."""
    end = file.read(last=_USUAL_FOOTER)
    size = int.from_bytes(end[-8:-4], "little") + 8
    return end if size <= len(end) else file.read(last=size)


def _opened(file: Location, content: bytes) -> tuple[Run, pq.ParquetFile]:
    with _naming_damage(file):
        parquet = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
    if _KEY not in (metadata := parquet.metadata.metadata or {}):
        raise ValueError(f"{file} was not written by explain_dataset, or another tool has rewritten it. Move it.")
    return Run.from_json(metadata[_KEY], file), parquet


@contextmanager
def _naming_damage(file: Location) -> Iterator[None]:
    """Only for bytes that have been read, so that no failure of the store passes for damage."""
    try:
        yield
    except (MemoryError, NotImplementedError, ZoneInfoNotFoundError):  # what this machine lacks
        raise
    except (pa.ArrowException, AttributeError, LookupError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{file} is damaged ({error!r:.200}). Move it away and run explain_dataset again.") from error
