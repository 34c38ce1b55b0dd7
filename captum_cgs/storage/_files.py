"""Files and folders on any file system of fsspec."""

import os
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path, PurePosixPath

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem


@dataclass(frozen=True)
class Location:
    store: str  # any URL of its file system
    path: str

    @classmethod
    def checked(cls, name: str, given: str | PathLike[str]) -> "Location":
        if not isinstance(given, str | PathLike) or not str(given):
            raise TypeError(f"{name} is {given!r:.80}; expected a path, or a URL such as 's3://bucket/masks'.")
        if "://" in (text := str(given)):
            if "::" in text.rpartition("://")[2]:
                raise ValueError(f"{name} is {text!r}, but in a URL '::' chains file systems. Choose another name.")
            return cls(text, url_to_fs(text)[1])
        if re.match(r"\w{2,}:[/\\](?!/)", text := os.fspath(given)):
            raise ValueError(f"{name} is {text!r}, a URL that lost a slash, as in a Path. Pass the URL as a string.")
        return cls("file://", Path(text).expanduser().absolute().as_posix())

    @property
    def fs(self) -> AbstractFileSystem:
        """From fsspec's cache, since a connection does not survive a fork."""
        return url_to_fs(self.store)[0]

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def __str__(self) -> str:
        return self.path if self.is_local else self.fs.unstrip_protocol(self.path)

    def __truediv__(self, name: str) -> "Location":
        return replace(self, path=f"{self.path.rstrip('/')}/{name}")

    def exists(self) -> bool:
        """Unlike fsspec's, it does not take a failure to look for a no."""
        self.fs.invalidate_cache()
        try:
            return bool(self.fs.info(self.path))
        except FileNotFoundError:
            return False

    def names(self) -> list[str]:
        """What the folder holds now, in order."""
        self.fs.invalidate_cache()
        try:
            return sorted(PurePosixPath(path).name for path in self.fs.ls(self.path, detail=False))
        except FileNotFoundError:
            return []

    def read(self, last: int | None = None) -> bytes:
        """The whole file, or up to so many bytes at its end."""
        with self.fs.open(self.path, "rb") as stream:
            if last is not None:
                stream.seek(max(stream.seek(0, os.SEEK_END) - last, 0))
            return stream.read()

    def discard(self) -> None:
        """For a file that does no harm if it stays."""
        with suppress(OSError):
            self.fs.rm_file(self.path)

    def write_with_folders(self, content: bytes) -> None:
        """An object store has no folders, and asked for one it would create the bucket, even a mistyped one."""
        try:
            self.write(content)
        except FileNotFoundError as error:
            top = replace(self, path=re.sub(r"(?<=[^/])/.*", "", self.path))
            if not (self.is_local or top.exists()):
                raise FileNotFoundError(f"{top} does not exist. Check its name, or create it first.") from error
            self.fs.makedirs(self.path.rpartition("/")[0], exist_ok=True)
            self.write(content)

    def write(self, content: bytes) -> None:
        """The file appears whole or not at all. An object store sees to that itself."""
        if not self.is_local:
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
