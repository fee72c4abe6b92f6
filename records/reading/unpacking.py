"""The files that a path holds: itself, or what is gzipped or zipped in it. Nothing is unpacked to disk."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from herdstream.records.errors import InputError

HEAD_BYTES = 1 << 16
MAX_MEMBERS = 1000
MAX_UNPACKED_BYTES = 64 << 30
MAX_PACKING_RATIO = 200
# So much may be unpacked at any ratio.
SMALL_BYTES = 32 << 20
# Of what cannot be read a piece at a time.
MAX_WHOLE_BYTES = 64 << 20
# A zip's list of members is read whole before it can be counted.
_MAX_LIST_BYTES = 4 << 20

_GZIP, _ZIP = b"\x1f\x8b", (b"PK\x03\x04", b"PK\x05\x06")

# The bytes, and how to learn the share of them that has been read.
Opened = tuple[IO[bytes], Callable[[], float]]


class OverLimit(InputError):
    """Input beyond a stated limit. Unlike a member that is no table, it fails a whole archive."""


@dataclass(frozen=True)
class File:
    name: str  # As messages give it.
    stem: str  # The id of rows that have none.
    size_bytes: int  # As stored.
    open: Callable[[], AbstractContextManager[Opened]]
    path: Path | None = None  # If it is on disk just as `open` gives it.

    def head(self) -> bytes:
        with self.open() as (stream, _):
            return stream.read(HEAD_BYTES)

    def whole(self, kind: str) -> bytes:
        with self.open() as (stream, _):
            data = stream.read(MAX_WHOLE_BYTES + 1)
        if len(data) > MAX_WHOLE_BYTES:
            raise OverLimit(
                f"{self.name}: is over {MAX_WHOLE_BYTES >> 20} MiB, the limit for {kind}; "
                "split it, or save it as CSV"
            )
        return data


@contextmanager
def naming_failures(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or str(error) or "it ends too soon"
        raise InputError(f"{name}: cannot be read: {cause}") from error


def on_disk(path: Path) -> File:
    if path.is_fifo() or path.is_char_device():
        raise InputError(f"{path}: is a pipe; save what it gives to a file")
    size_bytes = path.stat().st_size

    @contextmanager
    def open_file() -> Iterator[Opened]:
        with path.open("rb") as stream:
            yield stream, lambda: stream.tell() / max(size_bytes, 1)

    return File(str(path), _stem(path.name), size_bytes, open_file, path)


def is_zip(head: bytes) -> bool:
    return head.startswith(_ZIP)


def gunzipped(file: File, small_bytes: int | None = None) -> File:
    """What a gzipped file holds. Any other file is given back."""
    if not file.head().startswith(_GZIP):
        return file

    @contextmanager
    def open_file() -> Iterator[Opened]:
        with file.open() as (packed, share), gzip.GzipFile(fileobj=packed) as stream:

            def check(unpacked_bytes: int) -> None:
                packed_bytes = share() * file.size_bytes
                _check_size(file.name, unpacked_bytes, packed_bytes, small_bytes or SMALL_BYTES)

            yield io.BufferedReader(_Watched(stream, check)), share

    return replace(file, open=open_file, path=None)


@contextmanager
def zip_members(file: File) -> Iterator[dict[str, File]]:
    """By their names in the archive, which never become paths."""
    with file.open() as (stream, _):
        seekable = stream if file.path else io.BytesIO(file.whole("a packed zip or xlsx file"))
        with _open_zip(file.name, seekable) as archive:
            members = archive.infolist()
            if len(members) > MAX_MEMBERS:
                raise _too_many_members(file.name)
            _check_size(file.name, sum(each.file_size for each in members), file.size_bytes, SMALL_BYTES)
            yield {
                each.filename: File(
                    f"{file.name}, member {each.filename[:200]!r}",
                    _stem(each.filename),
                    min(each.compress_size, file.size_bytes),
                    partial(_open_member, archive, each),
                )
                for each in members
                if not each.filename.endswith("/") and not _is_hidden(each.filename)
            }


def _open_zip(name: str, stream: IO[bytes]) -> zipfile.ZipFile:
    # zipfile has no public way to look at the end record alone.
    end = zipfile._EndRecData(stream)  # type: ignore[attr-defined]
    if end and end[zipfile._ECD_SIZE] > _MAX_LIST_BYTES:  # type: ignore[attr-defined]
        raise _too_many_members(name)
    try:
        return zipfile.ZipFile(stream)
    except (NotImplementedError, ValueError) as error:
        raise zipfile.BadZipFile(error) from None


@contextmanager
def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[Opened]:
    # Python unpacks the other methods with no bound on memory.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile("it is packed by an unusual method; unpack it first")
    try:
        stream = archive.open(member)
    except (RuntimeError, ValueError, OverflowError):
        raise zipfile.BadZipFile("it is encrypted or damaged; unpack it first") from None
    with stream:
        yield stream, lambda: stream.tell() / max(member.file_size, 1)


def _too_many_members(name: str) -> OverLimit:
    return OverLimit(f"{name}: holds more than {MAX_MEMBERS:,} files, the limit; unpack it first")


def _check_size(name: str, unpacked_bytes: int, packed_bytes: float, small_bytes: int) -> None:
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        raise OverLimit(f"{name}: unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB, the limit; unpack it first")
    if unpacked_bytes > max(small_bytes, MAX_PACKING_RATIO * packed_bytes):
        raise OverLimit(
            f"{name}: unpacks to over {MAX_PACKING_RATIO} times its size, the limit; "
            "if it is real data, unpack it first"
        )


def _is_hidden(name: str) -> bool:
    return name.startswith("__MACOSX/") or PurePosixPath(name).name.startswith(".")


def _stem(name: str) -> str:
    path = PurePosixPath(name)
    return (PurePosixPath(path.stem) if path.suffix.lower() == ".gz" else path).stem.strip()


class _Watched(io.RawIOBase):
    """Tells `check` how many bytes have passed."""

    def __init__(self, stream: io.BufferedIOBase, check: Callable[[int], None]) -> None:
        self._stream, self._check = stream, check

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size_bytes = self._stream.readinto(memoryview(buffer)[: 1 << 20])
        self._check(self._stream.tell())
        return size_bytes
