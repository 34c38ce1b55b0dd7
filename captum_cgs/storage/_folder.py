"""Make a folder belong to one run. Its shards say whose it is; before the first, a claim does."""

import random
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from os import PathLike

from captum_cgs._results.explanation import Explanation
from captum_cgs.storage._files import Location
from captum_cgs.storage._run import Run
from captum_cgs.storage._shards import find_shards, shard_file, write_shard

_LONGEST_PAUSE = 0.2  # seconds
_CLAIMS = ".claim-*.json"
_LEFTOVERS = _CLAIMS, "..claim-*.draft", ".shard-*.draft"


class Folder:
    """Where a run writes its shards."""

    def __init__(self, given: str | PathLike[str]) -> None:
        self._location = location = Location.checked("folder", given)
        if location.fs.isfile(location.path):
            raise NotADirectoryError(f"folder is {str(given)!r}, which is a file; expected a folder, new or old.")
        self._claim = location / _CLAIMS.replace("*", uuid.uuid4().hex)

    def owner(self) -> Run | None:
        return find_shards(self._location)[0]

    def claim(self, run: Run) -> tuple[Location, set[int]]:
        """Take the folder for `run`, or refuse it. Returns a file that proves it, and the shards that are done.

        A run writes its claim and then looks for others, so of two runs at least one sees the other. That needs no
        lock and no exclusive creation, which many file systems lack.
        """
        while not (done := self._finished_shards(run)):
            if refusal := self._rival(run):
                raise ValueError(refusal)
            self._claim.write_with_folders(run.to_json())
            # Claims before shards, because a run drops its claim after it has written its shards.
            if not self._rival(run):
                return self._claim, self._finished_shards(run)
            self.drop_claim()  # two came at once; whichever returns first will have the folder
            time.sleep(random.SystemRandom().uniform(0, _LONGEST_PAUSE))
        return shard_file(self._location, min(done)), done

    def drop_claim(self) -> None:
        self._claim.discard()

    def write(self, number: int, run: Run, explanations: Sequence[Explanation]) -> None:
        file = shard_file(self._location, number)
        try:
            if not (file.is_local and file.exists()):  # a store may refuse to say that a file is absent
                write_shard(file, run, explanations)
        except FileNotFoundError:
            if not file.exists():  # otherwise the same run, started twice, has finished and cleared our draft away
                raise

    def remove_leftovers(self) -> None:
        """The drafts and claims of killed runs. Only once it is finished, as another start may still be writing."""
        for file in self._matching(*_LEFTOVERS):
            file.discard()

    def _finished_shards(self, run: Run) -> set[int]:
        owner, shards = find_shards(self._location)
        if owner is not None and (difference := owner.difference(run)):
            raise ValueError(
                f"folder {str(self._location)!r} was written with {difference}. Nothing in it was changed, and "
                "load_explanations opens it. Pass a new folder, or make the same call as before on the same release."
            )
        return set(shards)

    def _rival(self, run: Run) -> str | None:
        for file in self._matching(_CLAIMS):
            with suppress(FileNotFoundError):  # dropped meanwhile
                if difference := Run.from_json(file.read(), file).difference(run):
                    return (
                        f"folder {str(self._location)!r} is taken by a run with {difference}. "
                        f"Pass a new folder; or, if that run was killed, delete {file}."
                    )
        return None

    def _matching(self, *patterns: str) -> list[Location]:
        names = self._location.names()
        return [self._location / name for name in names if any(fnmatchcase(name, each) for each in patterns)]
