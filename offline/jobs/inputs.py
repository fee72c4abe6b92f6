"""What a job reads, and the record of it that lets someone repeat the job."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from herdstream.models.units import END_US
from herdstream.offline.jobs.choice import Choice, Season
from herdstream.records import arrays
from herdstream.records.errors import InputError
from herdstream.records.observations import SIMULATED_PREFIX
from herdstream.records.reading.options import ReadOptions
from herdstream.records.reading.unpacking import naming_failures
from herdstream.records.storage.fingerprints import content_hash
from herdstream.records.storage.snapshot import Snapshot, Span
from herdstream.records.storage.store import Store
from herdstream.records.wording import some
from herdstream.streams.engine.members import Members
from herdstream.streams.engine.output import Output
from herdstream.streams.engine.tracks import Tracks
from herdstream.streams.export.tables import span_between
from herdstream.streams.history import importing
from herdstream.streams.live.following import good_fixes
from herdstream.streams.progress import OnProgress

log = logging.getLogger(__name__)

FIX_COLUMNS = ("herd_id", "animal_id", "species", "time", "lon", "lat", "x", "y", "solitary")
Time = datetime | str | None


class Source(NamedTuple):
    name: str
    # For the archive, the data directory's id and the number of the last commit that was read.
    sha256: str

    @classmethod
    def of(cls, table: "Path | str | pd.DataFrame") -> "Source":
        if isinstance(table, pd.DataFrame):
            return cls("data frame", content_hash(table))
        with naming_failures(str(table)):
            return cls(Path(table).name, content_hash(Path(table)))


class Provenance(NamedTuple):
    """What is needed to repeat a job."""

    sources: Sequence[Source]
    # By the names of the Python function's arguments. Paths are recorded by their names alone.
    settings: dict[str, Any]
    seed: int
    # Any input is of simulated animals, so the model is used on simulated herds alone.
    simulated: bool


@dataclass
class Inputs:
    # Of files, a temporary archive with no results. Of a data directory, its archive and results.
    snapshot: Snapshot
    sources: list[Source]
    from_archive: bool
    # The reading options that were given.
    reading: dict[str, Any] = field(default_factory=dict)
    # On the fixes that were read. They have been logged.
    notes: list[str] = field(default_factory=list)
    _herds_read: set[str] = field(default_factory=set)

    @property
    def simulated(self) -> bool:
        """Of the herds whose fixes were read, or else of all."""
        return any(herd.startswith(SIMULATED_PREFIX) for herd in self._herds_read or self.snapshot.herds())

    def provenance(self, settings: dict[str, Any], seed: int, *side_inputs: Source) -> Provenance:
        return Provenance([*self.sources, *side_inputs], settings | self.reading, seed, self.simulated)

    def chosen(self, choice: Choice) -> pd.DataFrame:
        return self.fixes(
            herd=choice.only_herd,
            animals=choice.animals,
            start=choice.start,
            end=choice.end,
            season=choice.season,
        )

    def fixes(
        self,
        *,
        herd: str | None = None,
        animals: Collection[str] = (),
        start: Time = None,
        end: Time = None,
        season: str | None = None,
    ) -> pd.DataFrame:
        """Good fixes by animal and time. The ids and the species are categories; absent numbers are NaN."""
        herds = self.snapshot.herds()
        if herd is not None and herd not in herds:
            raise InputError(f"there is no herd {herd!r}. The herds are: {', '.join(herds) or 'none'}")
        parts, flags, known = [], Counter[str](), set[str]()
        for herd_id in herds if herd is None else [herd]:
            for rows, members, tracks in self._flagged(herd_id, span_between(start, end)):
                known.update(members.ids)
                if animals:
                    rows = rows.filter(pc.is_in(rows["animal_id"], pa.array(list(animals), pa.string())))
                if season is not None:
                    rows = rows.filter(Season.of(season).holds(rows["time"]))
                flags.update(
                    {each["values"]: each["counts"] for each in rows["flag"].value_counts().to_pylist()}
                )
                if len(good := good_fixes(rows)):
                    solitary = pa.array(tracks.solitary).take(arrays.single(good["animal_id"]).indices)
                    good = good.append_column("herd_id", arrays.same_text(herd_id, len(good)))
                    parts.append(good.append_column("solitary", solitary))
                    self._herds_read.add(herd_id)
        limits = {"--start": start, "--end": end, "--season": season}
        within = " and ".join(f"{name} {value}" for name, value in limits.items() if value is not None)
        within = within and f" with {within}"
        if known and (unknown := sorted(set(animals) - known)):
            raise InputError(
                f"there are no good fixes of {some(map(repr, unknown))}{within}. "
                f"The animals are: {some(sorted(known), 20)}"
            )
        if not parts:
            raise InputError(
                f"there are no good fixes to work on{within}; `herdstream inspect` shows what a file holds"
            )
        self._note_flags(flags)
        frame: pd.DataFrame = arrays.join(parts).to_pandas().reindex(columns=FIX_COLUMNS)
        for name in ("herd_id", "animal_id", "species"):
            named = frame[name].astype("category").cat.remove_unused_categories()
            frame[name] = named.cat.reorder_categories(sorted(named.cat.categories))
        if absent := sorted(set(animals) - set(frame["animal_id"].cat.categories)):
            raise InputError(f"there are no good fixes of {some(map(repr, absent))}{within}")
        return frame.sort_values(["animal_id", "time"], kind="stable", ignore_index=True)

    def _note_flags(self, flags: Counter[str]) -> None:
        if reasons := ", ".join(f"{reason} {count:,}" for reason, count in flags.most_common() if reason):
            flagged = flags.total() - flags[""]
            self.notes.append(f"Left out as flagged: {flagged:,} of {flags.total():,} fixes ({reasons}).")
            log.info(self.notes[-1])

    def _flagged(self, herd_id: str, span: Span) -> Iterator[tuple[pa.Table, Members, Tracks]]:
        """Only the engine's first two stages run, as nothing else bears on the flags."""
        members, tracks = Members(), Tracks()
        for until_us, observations in self.snapshot.observations({"fixes": span}, herd_id):
            output = Output(herd_id, members.ids)
            rows = members.identify(observations["fixes"], self.snapshot.census.resolver, output)
            tracks.follow(members)
            tracks.admit(rows, output)
            if until_us < END_US:
                tracks.forget(until_us, until_us, until_us)
            yield output.tables()["fixes"], members, tracks


@contextmanager
def job_inputs(
    tables: "Sequence[importing.Source]", data: Path | str, options: ReadOptions, on_progress: OnProgress
) -> Iterator[Inputs]:
    """Files and data frames, or with none the archive of the data directory."""
    if not tables:
        snapshot = Snapshot(Store(data, create=False))
        yield Inputs(snapshot, [Source("archive", f"{snapshot.store.id}@{snapshot.number}")], True)
        return
    reading = {name: value for name, value in vars(options).items() if value and name != "site"}
    with importing.staged(tables, options, on_progress) as (snapshot, _):
        yield Inputs(snapshot, list(map(Source.of, [*tables, *options.site.files()])), False, reading)
