"""The data directory: immutable files, made visible by one sequence of numbered commits."""

import contextlib
from bisect import bisect_left
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.files import unique_name, write_whole

FORMAT = 1
DEFAULT_DIRECTORY = "herdstream-data"


class Group(msgspec.Struct, array_like=True, frozen=True):
    """One Parquet row group, which holds one herd."""

    herd_id: str
    first_us: int
    last_us: int
    rows: int


class DataFile(msgspec.Struct, frozen=True):
    table: str
    path: str
    groups: list[Group]


class Position(msgspec.Struct, frozen=True):
    """How far a partition of a log has been read, and the engines' state at that point."""

    partition: str
    offset: int
    checkpoint: str | None


class Stale(msgspec.Struct, frozen=True):
    """Observations are in the archive that the results do not rest on yet.

    An empty span stands for field measurements, which leave the collars' results as they are.
    """

    herd_id: str
    start_us: int = 0
    end_us: int = 0

    @property
    def is_empty(self) -> bool:
        return self.start_us == self.end_us

    def covers(self, other: "Stale") -> bool:
        inside = self.start_us <= other.start_us and other.end_us <= self.end_us
        return self.herd_id == other.herd_id and (inside or other.is_empty)


class Revision(msgspec.Struct, frozen=True):
    """The commit's rows take account of the archive as of an earlier commit, within a span."""

    span: Stale
    as_of: int


class Commit(msgspec.Struct, omit_defaults=True):
    format: int
    files: list[DataFile] = []
    position: Position | None = None
    stale: list[Stale] = []
    revision: Revision | None = None
    # The files that this commit archives, by fingerprint, with the spans that they hold.
    sources: dict[str, list[Stale]] = {}


class _Identity(msgspec.Struct):
    format: int
    id: str


Stored = TypeVar("Stored", Commit, _Identity)


class Superseded(HerdstreamError):
    """Another writer got there first."""


class Store:
    def __init__(self, root: Path | str, *, create: bool = True) -> None:
        self.root = Path(root)
        identity = self.root / "store.json"
        if not identity.exists():
            if not create:
                raise InputError(f"{self.root} holds no herdstream data: name the data directory with --data")
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                write_whole(identity, msgspec.json.encode(_Identity(FORMAT, unique_name())))
        self.id = _read(identity, _Identity).id

    def _commit_path(self, number: int) -> Path:
        return self.root / "commits" / f"{number:012}.json"

    def head(self) -> int:
        """The number of the newest commit. Numbers count from 1 and have no gaps."""
        return bisect_left(range(1, 10**12), True, key=lambda number: not self._commit_path(number).exists())

    def commit_at(self, number: int) -> Commit:
        return _read(self._commit_path(number), Commit)

    def commits(self, after: int = 0) -> Iterator[tuple[int, Commit]]:
        for number in range(after + 1, self.head() + 1):
            yield number, self.commit_at(number)

    def append(self, commit: Commit, after: int, conflicts: Callable[[Commit], bool] | None = None) -> int:
        """Add a commit and return its number, unless one that came since `after` conflicts with it."""
        data = msgspec.json.encode(commit)
        while True:
            head = self.head()
            if conflicts and any(conflicts(self.commit_at(number)) for number in range(after + 1, head + 1)):
                raise Superseded(f"another process has written the same data to {self.root}")
            after = head
            with contextlib.suppress(FileExistsError):
                write_whole(self._commit_path(head + 1), data)
                return head + 1


def _read(path: Path, kind: type[Stored]) -> Stored:
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=kind)
    except msgspec.DecodeError as error:
        raise HerdstreamError(f"{path} is damaged: {error}") from None
    if stored.format > FORMAT:
        raise HerdstreamError(f"{path} has format {stored.format}, from a newer release: upgrade herdstream")
    return stored
