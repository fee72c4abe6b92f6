"""The data directory: immutable files, made visible by one sequence of numbered commits."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.roster import Roster
from herdstream.records.storage.blobs import Blobs, Folder
from herdstream.records.storage.commits import FORMAT, Commit, Summary
from herdstream.records.storage.files import unique_name

DEFAULT_DIRECTORY = "herdstream-data"
IDENTITY_PATH = "store.json"

Stored = TypeVar("Stored")


class _Versioned(msgspec.Struct):
    format: int = FORMAT


class _Identity(msgspec.Struct):
    format: int
    id: str


class Superseded(HerdstreamError):
    """Another writer got there first."""


class Outrun(Superseded):
    """The commits that were needed have been summarised and deleted. Start again from the summary."""


def commit_path(number: int) -> str:
    return f"commits/{number:012}.json"


def summary_path(number: int) -> str:
    return f"summaries/{number:012}.json"


def roster_path(number: int) -> str:
    return f"rosters/{number:012}.json"


def open_blobs(address: str) -> Blobs:
    if address.startswith("s3://"):
        try:
            from herdstream.records.storage.bucket import Bucket
        except ImportError:
            raise HerdstreamError(
                "S3 needs the s3 extra: in herdstream's folder, pip install '.[s3]'"
            ) from None
        return Bucket(address)
    if "://" in address:
        raise InputError(f"{address} is neither a folder nor s3://BUCKET/PREFIX")
    return Folder(Path(address))


class Store:
    def __init__(self, address: Path | str, *, create: bool = True) -> None:
        self.blobs = open_blobs(str(address))
        self.is_folder = isinstance(self.blobs, Folder)
        self.address = str(Path(address).absolute()) if self.is_folder else str(address)
        if not self.blobs.exists(IDENTITY_PATH):
            if not create:
                raise InputError(f"{address} holds no herdstream data: name the data directory with --data")
            self._begin()
        self.id = self.read(IDENTITY_PATH, _Identity).id
        self._known_commit = 0

    def _begin(self) -> None:
        if self.is_folder:
            if Path(self.address).is_file():
                raise InputError(f"{self.address} is a file, and --data must name a folder")
            Path(self.address).mkdir(mode=0o700, parents=True, exist_ok=True)
        identity = msgspec.json.encode(_Identity(FORMAT, unique_name()))
        with contextlib.suppress(FileExistsError):
            # The second must fail, or two writers could both make the same commit.
            for _ in range(2):
                self.blobs.create(IDENTITY_PATH, identity)
            self.blobs.delete(IDENTITY_PATH)
            raise HerdstreamError(
                f"{self.address} ignores conditional writes (If-None-Match), which commits need"
            )

    @property
    def root(self) -> Path:
        """The folder for this machine's own files: the embedded log, tokens, locks and cursors."""
        if self.is_folder:
            return Path(self.address)
        folder = Path(os.environ.get("HERDSTREAM_LOCAL", DEFAULT_DIRECTORY)).absolute() / self.id
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def read(self, path: str, kind: type[Stored]) -> Stored:
        data = self.blobs.read(path)
        try:
            if (
                data.startswith(b"{")
                and (version := msgspec.json.decode(data, type=_Versioned).format) > FORMAT
            ):
                raise HerdstreamError(
                    f"{self.address}/{path} has format {version}, from a newer release: upgrade herdstream"
                )
            return msgspec.json.decode(data, type=kind)
        except msgspec.DecodeError as error:
            raise HerdstreamError(f"{self.address}/{path} is damaged: {error}") from None

    def summary_numbers(self) -> list[int]:
        names = (Path(path).stem for path in self.blobs.modified_s("summaries"))
        return sorted(int(name) for name in names if name.isdecimal())

    def summary(self, until: int | None = None) -> Summary:
        """The newest summary, or the newest that goes no further than a commit."""
        numbers = [number for number in self.summary_numbers() if until is None or number <= until]
        return self.read(summary_path(numbers[-1]), Summary) if numbers else Summary()

    def head(self) -> int:
        """The number of the newest commit. Numbers count from 1, and have no gaps after the newest summary."""
        found = self._known_commit
        if not found or not self.blobs.exists(commit_path(found)):
            found = max(self.summary_numbers(), default=0)
        step = 1
        while self.blobs.exists(commit_path(found + step)):
            found, step = found + step, 2 * step
        while step := step // 2:
            found += step * self.blobs.exists(commit_path(found + step))
        self._known_commit = found
        return found

    def commit_at(self, number: int) -> Commit:
        try:
            return self.read(commit_path(number), Commit)
        except FileNotFoundError:
            if number <= max(self.summary_numbers(), default=0):
                raise Outrun(f"commit {number} of {self.address} has been compacted away") from None
            raise HerdstreamError(f"{self.address}/{commit_path(number)} is missing") from None

    def commits(self, after: int = 0, until: int | None = None) -> Iterator[tuple[int, Commit]]:
        for number in range(after + 1, (self.head() if until is None else until) + 1):
            yield number, self.commit_at(number)

    def roster(self, number: int) -> Roster:
        """The roster that a commit brought. Rosters outlive their commits, and 0 is the empty one."""
        if not number:
            return Roster()
        if self.blobs.exists(roster_path(number)):
            return self.read(roster_path(number), Roster)
        return self.commit_at(number).roster or Roster()

    def append(self, commit: Commit, after: int, conflicts: Callable[[Commit], bool] | None = None) -> int:
        """Add a commit and return its number, unless one that came since `after` conflicts with it."""
        data = msgspec.json.encode(commit)
        while True:
            head = self.head()
            if conflicts and any(conflicts(other) for _, other in self.commits(after, head)):
                raise Superseded(f"another process has written the same data to {self.address}")
            after = head
            try:
                self.blobs.create(commit_path(head + 1), data)
            except FileExistsError:
                if self.blobs.read(commit_path(head + 1)) != data:
                    continue
            # A writer that stalled for hours may have filled the place of a deleted commit, where nobody looks.
            if head and not self.blobs.exists(commit_path(head)):
                raise HerdstreamError(
                    f"this process stalled while {self.address} was compacted: run it again"
                )
            return head + 1
