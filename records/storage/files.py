"""Writes that are whole or absent, and on the disk when they return."""

import os
import uuid
from pathlib import Path


def unique_name() -> str:
    return uuid.uuid4().hex


def sync(path: Path) -> None:
    """Put a file and its directory entry on the disk."""
    for each in (path, path.parent) if os.name == "posix" else (path,):
        descriptor = os.open(each, os.O_RDONLY if each.is_dir() else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_whole(path: Path, data: bytes | memoryview, *, replace: bool = False) -> None:
    """Without `replace`, of several writers to one path all but one get FileExistsError."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{unique_name()}")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        (os.replace if replace else os.link)(draft, path)
        sync(path)
    finally:
        draft.unlink(missing_ok=True)
