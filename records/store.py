"""The data directory: immutable files, made visible by one sequence of numbered commits."""

import contextlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.files import unique_name, write_whole
from herdstream.records.roster import Roster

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


class Stale(msgspec.Struct, frozen=True, omit_defaults=True):
    """Observations are in the archive that the results do not rest on yet.

    An empty span stands for field measurements, which leave the collars' results as they are.
    """

    herd_id: str
    start_us: int = 0
    end_us: int = 0
    # Just these hours, not also those that look back on them.
    exact: bool = False
    # Use the active activity model, not the one that made each hour.
    reclassify: bool = False

    @property
    def is_empty(self) -> bool:
        return self.start_us == self.end_us

    def covers(self, other: "Stale") -> bool:
        inside = self.start_us <= other.start_us and other.end_us <= self.end_us
        return self.herd_id == other.herd_id and (inside or other.is_empty)


def merge_spans(spans: Iterable[Stale], gap_us: int) -> list[Stale]:
    """Join each herd's spans that are at most a gap apart, and leave out empty ones."""
    merged: list[Stale] = []
    for span in sorted(
        (each for each in spans if not each.is_empty), key=lambda each: (each.herd_id, each.start_us)
    ):
        if merged and (last := merged[-1]).herd_id == span.herd_id and span.start_us <= last.end_us + gap_us:
            merged[-1] = Stale(span.herd_id, last.start_us, max(last.end_us, span.end_us))
        else:
            merged.append(Stale(span.herd_id, span.start_us, span.end_us))
    return merged


class Revision(msgspec.Struct, frozen=True):
    """The commit's rows take account of the archive as of an earlier commit, within a span."""

    span: Stale
    as_of: int
    # A live engine's hours up to this time look back on data that it has not seen.
    tainted_until_us: int | None = None
    flagged: dict[str, int] = {}


class Collar(NamedTuple):
    """The ids that a row came with."""

    herd_id: str
    animal_id: str
    device_id: str | None
    species: str | None


class Commit(msgspec.Struct, omit_defaults=True):
    format: int
    files: list[DataFile] = []
    position: Position | None = None
    stale: list[Stale] = []
    revision: Revision | None = None
    # The files that this commit archives, by fingerprint, with the spans that they hold.
    sources: dict[str, list[Stale]] = {}
    # Collars that are new under a herd of the archive, and the commit whose roster put the rows there.
    collars: dict[str, list[Collar]] = {}
    roster_number: int = 0
    # The roster from this commit on.
    roster: Roster | None = None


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

    def commits(self, after: int = 0, until: int | None = None) -> Iterator[tuple[int, Commit]]:
        for number in range(after + 1, (self.head() if until is None else until) + 1):
            yield number, self.commit_at(number)

    def roster_as_of(self, number: int) -> tuple[int, Roster]:
        """The roster in force at a commit, and the number of the commit that holds it; 0 for none."""
        for earlier in range(number, 0, -1):
            if (roster := self.commit_at(earlier).roster) is not None:
                return earlier, roster
        return 0, Roster()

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
