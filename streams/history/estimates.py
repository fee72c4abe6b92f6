"""Estimates for stored hours that have none yet.

They rest on the herd's whole past. So that each recomputation need not go through it all, the stage's state
of some weeks ago is kept, with a digest of all that it rests on. Losing that file costs only time.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from importlib.metadata import version

import msgspec
import numpy as np
import pyarrow as pa

from herdstream.models.units import BEGINNING_US, DAY_US, floor_to
from herdstream.records import arrays
from herdstream.records.observations import NO_HERD
from herdstream.records.results import result
from herdstream.records.storage.checkpoint import dump_state, load_state
from herdstream.records.storage.merging import in_slices, standing_rows
from herdstream.records.storage.snapshot import ALL_TIME, Snapshot, Span
from herdstream.streams.engine.environment import MEMORY_US, Environment
from herdstream.streams.engine.hours import CONDITIONS, ClosedHour
from herdstream.streams.engine.output import Output
from herdstream.streams.live.environment import PublishedEnvironment
from herdstream.streams.live.loading import Published

_CONDITIONS = (*CONDITIONS, "lon", "lat")
_KEPT_EVERY_US = 7 * DAY_US


@dataclass
class _Kept:
    until_us: int = BEGINNING_US
    digest: str = ""
    # How many rows of estimates the hours before then gave.
    rows: int = 0
    environment: Environment = field(default_factory=Environment)


class _History:
    def __init__(self, snapshot: Snapshot, herd_id: str, published: Published) -> None:
        self.snapshot, self.herd_id = snapshot, herd_id
        self.measurements = [
            observations["measurements"]
            for each in (herd_id, NO_HERD)
            for _, observations in snapshot.observations({"measurements": ALL_TIME}, each)
        ]
        self.published: PublishedEnvironment | None = published.model_for("environment", herd_id)
        self.conditions: dict[int, list[float]] = {}
        if self.measurements or self.published:
            for table in snapshot.results("herd_hourly", herd_id):
                values = arrays.numbers(table, *_CONDITIONS).tolist()
                self.conditions |= zip(arrays.times_us(table).tolist(), values, strict=True)

    def digest(self, until_us: int) -> str:
        hours = sorted(each for each in self.conditions.items() if each[0] < until_us)
        measured = [
            row
            for table in self.measurements
            for row in zip(
                arrays.times_us(table).tolist(),
                *(table[name].to_pylist() for name in ("herd_id", "paddock", "variable", "value")),
                strict=True,
            )
            if row[0] < until_us
        ]
        model = self.published and self.published.version
        rests_on = (
            version("herdstream"),
            model,
            self.snapshot.census.resolver.roster.paddocks,
            hours,
            measured,
        )
        return hashlib.sha256(msgspec.msgpack.encode(rests_on)).hexdigest()

    def hours(self, from_us: int, animal_ids: list[str]) -> Iterator[ClosedHour]:
        """Those whose animals' rows have expired come with no animals."""
        with_rows = self._animal_hours(from_us, animal_ids) if self.published else iter(())
        coming = next(with_rows, None)
        for start_us in sorted(each for each in self.conditions if each >= from_us):
            while coming and coming.start_us < start_us:
                coming = next(with_rows, None)
            is_there = coming and coming.start_us == start_us
            hour = (
                coming if coming and is_there else ClosedHour(start_us, None, np.empty(0, np.int64), {}, {})
            )
            hour.conditions = dict(zip(_CONDITIONS, self.conditions[start_us], strict=True))
            yield hour

    def _animal_hours(self, from_us: int, animal_ids: list[str]) -> Iterator[ClosedHour]:
        """`animal_ids` gains the animals as they appear."""
        span, names = Span(from_us), set(self.published.model.names if self.published else ())
        pieces = self.snapshot.pieces(result("hourly"), self.herd_id, span)
        wanted = names | {"herd_id", "animal_id", "time", "model"}
        places: dict[str, int] = {}
        for _, parts in in_slices(pieces, lambda piece: self.snapshot.load(piece, span, wanted.__contains__)):
            table = standing_rows("hourly", parts)
            have = [name for name in table.column_names if name in names]
            values = arrays.numbers(table, *have) if have else np.empty((len(table), 0))
            animal = np.array(
                [places.setdefault(each, len(places)) for each in table["animal_id"].to_pylist()]
            )
            animal_ids[:] = places
            time_us, models = arrays.times_us(table), table["model"].to_pylist()
            for rows in np.split(np.arange(len(table)), np.flatnonzero(np.diff(time_us)) + 1):
                by_animal = np.empty((len(have), len(places)))
                by_animal[:, animal[rows]] = values[rows].T
                variables = dict(zip(have, by_animal, strict=True))
                yield ClosedHour(int(time_us[rows[0]]), models[rows[0]], animal[rows], variables, {})


def new_estimates(snapshot: Snapshot, herd_id: str, published: Published) -> pa.Table | None:
    """The rows that are news."""
    history = _History(snapshot, herd_id, published)
    if not history.conditions:
        return None
    stored = list(snapshot.results("environment", herd_id))
    path = f"estimates/{hashlib.sha256(herd_id.encode()).hexdigest()}"
    kept = _restored(history, path, stored)
    environment, output = kept.environment, Output(herd_id, [])
    for table in history.measurements:
        environment.admit(table.filter(arrays.times_us(table) >= kept.until_us), output)
    # Measurements may be entered this late, and would make a newer state useless.
    keep_at_us = floor_to(max(history.conditions) - MEMORY_US, _KEPT_EVERY_US)
    is_to_keep = keep_at_us > max(kept.until_us, min(history.conditions))
    for hour in history.hours(kept.until_us, output.animal_ids):
        if is_to_keep and hour.start_us >= keep_at_us:
            rows = kept.rows + len(output.tables().get("environment", ()))
            before = replace(
                environment, waiting={each for each in environment.waiting if each.time_us < keep_at_us}
            )
            snapshot.store.blobs.replace(
                path, dump_state(_Kept(keep_at_us, history.digest(keep_at_us), rows, before))
            )
            is_to_keep = False
        environment.close_hour(hour, snapshot.census.resolver, output, history.published)
    estimates = output.tables().get("environment")
    if estimates is None:
        return None
    given = {
        key for table in stored for key in _keys(table.filter(table["estimate"].is_valid()), kept.until_us)
    }
    return estimates.filter([key not in given for key in _keys(estimates, kept.until_us)])


def _restored(history: _History, path: str, stored: list[pa.Table]) -> _Kept:
    """The kept state, if the past is as it was and the estimates that came with it were committed."""
    try:
        kept = load_state(history.snapshot.store.blobs.read(path), _Kept)
    except (FileNotFoundError, ValueError, TypeError, msgspec.DecodeError):
        return _Kept()
    rows = sum(np.count_nonzero(arrays.times_us(table) < kept.until_us) for table in stored)
    return kept if rows >= kept.rows and kept.digest == history.digest(kept.until_us) else _Kept()


def _keys(estimates: pa.Table, from_us: int) -> Iterable[tuple[int, str]]:
    estimates = estimates.filter(arrays.times_us(estimates) >= from_us)
    return zip(arrays.times_us(estimates).tolist(), estimates["variable"].to_pylist(), strict=True)
