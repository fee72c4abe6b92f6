"""Where a store's files lie: a folder, or an S3 bucket. Each write is whole or absent, and durable on return."""

import contextlib
from pathlib import Path
from typing import Any, Protocol

from herdstream.records.storage.files import write_whole

Data = bytes | memoryview


class Blobs(Protocol):
    """Paths are relative, with forward slashes. Failures are OSError."""

    def read(self, path: str) -> bytes: ...

    def open(self, path: str) -> Any:
        """Something from which pyarrow can read parts of a file."""

    def exists(self, path: str) -> bool: ...

    def create(self, path: str, data: Data) -> None:
        """Of several writers to one path, all but one get FileExistsError."""

    def replace(self, path: str, data: Data) -> None: ...

    def delete(self, path: str) -> None:
        """A path that is not there is no error."""

    def modified_s(self, folder: str) -> dict[str, float]:
        """Every path under a folder, with the Unix time at which it was written."""


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def read(self, path: str) -> bytes:
        return (self._root / path).read_bytes()

    def open(self, path: str) -> Path:
        return self._root / path

    def exists(self, path: str) -> bool:
        return (self._root / path).exists()

    def create(self, path: str, data: Data) -> None:
        write_whole(self._root / path, data)

    def replace(self, path: str, data: Data) -> None:
        write_whole(self._root / path, data, replace=True)

    def delete(self, path: str) -> None:
        (self._root / path).unlink(missing_ok=True)

    def modified_s(self, folder: str) -> dict[str, float]:
        found = {}
        for path in (self._root / folder).rglob("*"):
            with contextlib.suppress(FileNotFoundError):
                if path.is_file():
                    found[path.relative_to(self._root).as_posix()] = path.stat().st_mtime
        return found
