"""Make a folder belong to one run. Its shards say whose it is; before the first, a claim does."""

import random
import time
import uuid
from contextlib import suppress
from fnmatch import fnmatchcase

from captum_cgs.storage._files import Location
from captum_cgs.storage._run import Run
from captum_cgs.storage._shards import find_shards, shard_file

_LONGEST_PAUSE = 0.2  # seconds
_CLAIMS = ".claim-*.json"
_LEFTOVERS = _CLAIMS, "..claim-*.draft", ".shard-*.draft"


class Claim:
    """A run writes its claim and then looks for others, so of two runs at least one sees the other.

    That needs no lock and no exclusive creation, which many file systems lack.
    """

    def __init__(self, folder: Location) -> None:
        self.folder, self._file = folder, folder / _CLAIMS.replace("*", uuid.uuid4().hex)

    def stake(self, run: Run) -> tuple[Location, set[int]]:
        """Take the folder for `run`, or refuse it. Returns a file that proves it, and the shards that are done."""
        while not (done := self._finished_shards(run)):
            if refusal := self._rival(run):
                raise ValueError(refusal)
            self.folder.fs.makedirs(self.folder.path, exist_ok=True)
            self._file.write(run.to_json())
            # Claims before shards, because a run drops its claim after it has written its shards.
            if not self._rival(run):
                return self._file, self._finished_shards(run)
            self.drop()  # two came at once; whichever returns first will have the folder
            time.sleep(random.SystemRandom().uniform(0, _LONGEST_PAUSE))
        return shard_file(self.folder, min(done)), done

    def drop(self) -> None:
        if self._file.exists():
            self._file.remove()

    def _finished_shards(self, run: Run) -> set[int]:
        owner, shards = find_shards(self.folder)
        if owner is not None and (difference := owner.difference(run)):
            raise ValueError(
                f"folder {str(self.folder)!r} was written with {difference}. Nothing in it was changed, and "
                "load_explanations opens it. Pass a new folder, or make the same call as before on the same release."
            )
        return set(shards)

    def _rival(self, run: Run) -> str | None:
        for file in _matching(self.folder, _CLAIMS):
            with suppress(FileNotFoundError):  # dropped meanwhile
                if difference := Run.from_json(file.fs.cat_file(file.path), file).difference(run):
                    return (
                        f"folder {str(self.folder)!r} is taken by a run with {difference}. "
                        f"Pass a new folder; or, if that run was killed, delete {file}."
                    )
        return None


def remove_leftovers(folder: Location) -> None:
    """The drafts and claims of killed runs. Only for a finished folder, as another start of its run may be writing."""
    for file in _matching(folder, *_LEFTOVERS):
        file.remove()


def _matching(folder: Location, *patterns: str) -> list[Location]:
    return [folder / name for name in folder.names() if any(fnmatchcase(name, pattern) for pattern in patterns)]
