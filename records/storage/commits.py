"""What commits and summaries say. These are stored, as JSON, so fields are only ever added."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from herdstream.records.roster import Roster
from herdstream.records.storage.files import unique_name

FORMAT = 1

# Files sort by the age of what their rows rest on: the commit that holds them, or for recomputed rows the
# commit that they were computed from and then their own. The last number is the file's place in its commit.
Rank = tuple[int, int, int]


class Group(msgspec.Struct, array_like=True, frozen=True):
    """One Parquet row group, which holds one herd."""

    herd_id: str
    first_us: int
    last_us: int
    rows: int


class DataFile(msgspec.Struct, frozen=True, omit_defaults=True):
    table: str
    path: str
    groups: list[Group]
    columns: int
    # Set in a manifest. In a commit it follows from the commit.
    rank: Rank = (0, 0, 0)


class Position(msgspec.Struct, frozen=True):
    """How far a partition of a log has been read, and the engines' state at that point."""

    partition: str
    offset: int
    checkpoint: str | None
    checksum: int = 0
    # Where to go back to if the checkpoint is damaged.
    before: "Position | None" = None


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


class Import(msgspec.Struct, frozen=True, omit_defaults=True):
    """One time that a file was archived."""

    # Files with the same bytes are different animals where the id comes from the file's name.
    first_animal: str
    # Of the values as read, which options such as the time zone change.
    checksum: int
    # All its rows have this time of arrival, and lie in these spans of the archive's herds.
    received_us: int
    spans: list[Stale]
    # A later import has replaced it, and its rows are passed over.
    withdrawn: bool = False


class Commit(msgspec.Struct, omit_defaults=True):
    format: int
    files: list[DataFile] = []
    position: Position | None = None
    stale: list[Stale] = []
    revision: Revision | None = None
    # The files that this commit archives, by the hash of their bytes, each with all its imports so far.
    sources: dict[str, list[Import]] = {}
    # Collars that are new under a herd of the archive, and the commit whose roster put the rows there.
    collars: dict[str, list[Collar]] = {}
    roster_number: int = 0
    # The roster from this commit on.
    roster: Roster | None = None
    # A summary is about to be made here, so no recomputation that began earlier may commit.
    barrier: bool = False
    # By herd, the time before which retention has deleted from the archive.
    archive_from_us: dict[str, int] = {}
    # Lets a writer that got no answer tell its own commit from another's.
    id: str = msgspec.field(default_factory=unique_name)


class Manifest(msgspec.Struct, frozen=True):
    """A file that lists some of a table's data files, with their ranks. It is read only when its span is wanted."""

    table: str
    path: str
    first_us: int
    last_us: int
    groups: int


class Waiting(msgspec.Struct):
    """The state of the backlog. All of it is by herd."""

    # Marks that no revision has answered, with the numbers of their commits.
    marks: dict[str, list[tuple[int, Stale]]] = {}
    # From the archive's first row to its last, and its rows with no time.
    extents: dict[str, list[Stale]] = {}
    # Hours that rest on data which the live engine has never seen.
    tainted: dict[str, list[Stale]] = {}
    partitions: dict[str, str] = {}


class Summary(msgspec.Struct):
    """Stands for all commits up to a barrier. Its files have had every revision applied."""

    format: int = FORMAT
    number: int = 0
    manifests: list[Manifest] = []
    herds: list[str] = []
    positions: dict[str, Position] = {}
    sources: dict[str, list[Import]] = {}
    collars: dict[str, list[Collar]] = {}
    roster_number: int = 0
    archive_from_us: dict[str, int] = {}
    waiting: Waiting = msgspec.field(default_factory=Waiting)
    # What nothing lists any more, by the Unix time from which that is so. Slow readers may still need it.
    garbage: dict[int, list[str]] = {}
