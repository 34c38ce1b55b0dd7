"""Files and folders on any file system of fsspec."""

import os
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path, PurePosixPath

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem


@dataclass(frozen=True)
class Location:
    fs: AbstractFileSystem
    path: str

    @classmethod
    def checked(cls, name: str, given: str | PathLike[str]) -> "Location":
        if not isinstance(given, str | PathLike) or not str(given):
            raise TypeError(f"{name} is {given!r:.80}; expected a path, or a URL such as 's3://bucket/masks'.")
        text = str(given) if "://" in str(given) else os.fspath(given)
        if re.match(r"\w{2,}:[/\\](?!/)", text):
            raise ValueError(f"{name} is {text!r}, a URL that lost a slash, as in a Path. Pass the URL as a string.")
        return cls(*url_to_fs(text))

    def __str__(self) -> str:
        return self.path if isinstance(self.fs, LocalFileSystem) else self.fs.unstrip_protocol(self.path)

    def __truediv__(self, name: str) -> "Location":
        return Location(self.fs, f"{self.path.rstrip('/')}/{name}")

    def exists(self) -> bool:
        self.fs.invalidate_cache()
        return self.fs.exists(self.path)

    def names(self) -> list[str]:
        """What the folder holds now, in order."""
        paths = self.fs.ls(self.path, detail=False) if self.exists() else []
        return sorted(PurePosixPath(path).name for path in paths)

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.path)

    def write(self, content: bytes) -> None:
        """The file appears whole or not at all. An object store sees to that itself."""
        if not isinstance(self.fs, LocalFileSystem):
            self.fs.pipe_file(self.path, content)
            return
        path = Path(self.path)
        if not path.parent.is_dir():
            raise FileNotFoundError(f"{path} is in a folder that does not exist; create that first.")
        draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.draft")  # readers of Parquet skip hidden files
        try:
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
