"""The hourly variables to fit to: stored ones from a data directory, or the engine's from files."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from herdstream.models.environment.model import HerdHours, Place
from herdstream.models.environment.variables import AnimalHours, Wearer, sensor_of
from herdstream.models.geodesy import centre_of
from herdstream.models.units import HOUR_US
from herdstream.offline.jobs.inputs import Inputs
from herdstream.records import arrays
from herdstream.records.errors import InputError
from herdstream.records.identity import Resolver
from herdstream.records.observations import READING_COLUMNS
from herdstream.records.storage.snapshot import Snapshot, Span
from herdstream.streams.engine.activity_model import ActivityModel
from herdstream.streams.engine.environment import paddock_at
from herdstream.streams.history.replay import replay
from herdstream.streams.progress import OnProgress

# Beyond so many animal-hours, each hour keeps a seeded sample of its animals.
MAX_ROWS = 200_000
MIN_ANIMALS_AN_HOUR = 2

_HOUR = ["herd_id", "time_us"]
_ROW = [*_HOUR, "animal_id"]


class Hourly(NamedTuple):
    # By herd and time: herd_id, time_us, lon, lat, x and y (if it has no lon), paddock (empty if in none)
    # and spell.
    hours: pd.DataFrame
    rows: AnimalHours
    # Kept columns by name: herd_id, time_us, animal_id and the hour's mean `value`.
    kept: dict[str, pd.DataFrame]
    place: Place

    @property
    def herd_hours(self) -> HerdHours:
        return HerdHours(self.hours["spell"].to_numpy(), self.hours["time_us"].to_numpy())


class Wanted(NamedTuple):
    herds: list[str]
    span: Span
    kept_columns: Collection[str]
    with_axes: bool
    seed: int


def read_hourly(
    inputs: Inputs, wanted: Wanted, resolver: Resolver, activity: ActivityModel, on_progress: OnProgress
) -> Hourly:
    sample, centres = _Sample(wanted), []
    sums: dict[str, list[pd.DataFrame]] = {name: [] for name in wanted.kept_columns}
    for name, table in _tables(inputs, wanted, activity, on_progress):
        if name == "hourly":
            sample.add(table)
        elif name == "herd_hourly":
            centres.append(_frame(table, ["herd_id", "lon", "lat"]))
        else:
            for column, parts in sums.items():
                parts.append(_hourly_sums(table, column))
    if not sample.parts:
        raise InputError(
            "there are no hours of behaviour to fit to. That takes fixes, or acceleration in runs of 3 s or more; "
            "`herdstream inspect` shows what a file holds"
        )
    frame = pd.concat(sample.parts, ignore_index=True).sort_values(_ROW, ignore_index=True)
    hours = frame[_HOUR].drop_duplicates().merge(pd.concat(centres), "left", _HOUR)
    hours = hours.merge(_planar_centres(inputs.snapshot, hours, wanted.span), "left", _HOUR)
    _add_paddocks(hours, resolver)
    place = _place(hours, resolver.roster.timezone)
    hour = frame.groupby(_HOUR).ngroup().to_numpy()
    wearer, wearers = pd.MultiIndex.from_frame(
        frame[["herd_id", "animal_id", "model"]].fillna("")
    ).factorize()
    names = tuple(sorted(name for name in frame.columns if sensor_of(name, with_axes=True)))
    is_day = place.is_day(*(hours[name].to_numpy() for name in ("time_us", "lon", "lat")))
    values = frame[list(names)].to_numpy(np.float32)
    rows = AnimalHours(
        names,
        values,
        list(map(Wearer._make, wearers)),
        wearer.astype(np.int64),
        hour.astype(np.int64),
        is_day[hour],
    )
    return Hourly(hours, rows, {name: means for name in sums if len(means := _means(sums[name]))}, place)


def _tables(
    inputs: Inputs, wanted: Wanted, activity: ActivityModel, on_progress: OnProgress
) -> Iterator[tuple[str, pa.Table]]:
    names = ["hourly", "herd_hourly", *["readings"] * bool(wanted.kept_columns)]
    snapshot, span, done = inputs.snapshot, wanted.span, 0
    if inputs.from_archive:
        for number, herd_id in enumerate(wanted.herds):
            on_progress("Reading hours", number / len(wanted.herds))
            yield from ((name, table) for name in names for table in snapshot.results(name, herd_id, span))
    else:
        total = sum(piece.group.rows for piece in snapshot.archive_pieces(span=span))
        for herd_id in wanted.herds:
            model = activity.for_herd(herd_id)
            for output in replay(snapshot, herd_id, span, lambda _, model=model: model):  # type: ignore[misc]
                done += sum(map(len, output.observations.values()))
                on_progress("Reading hours", min(done / max(total, 1), 1))
                for name, table in output.tables().items():
                    if name in names and len(table := arrays.within(table, *span)):
                        yield name, table
    on_progress("Reading hours", 1.0)


def _frame(table: pa.Table, names: list[str]) -> pd.DataFrame:
    """With the start of each row's hour, and ids as plain text."""
    frame: pd.DataFrame = table.select(names).to_pandas()
    ids = {name: frame[name].astype(str) for name in ("herd_id", "animal_id") if name in names}
    return pd.concat(
        [frame.assign(**ids), pd.Series(arrays.times_us(table) // HOUR_US * HOUR_US, name="time_us")], axis=1
    )


class _Sample:
    """Rows of the hourly table. The same animals are kept from hour to hour, as far as they are there."""

    def __init__(self, wanted: Wanted) -> None:
        self._wanted, self._animals, self._rows = wanted, MAX_ROWS, 0
        self.parts: list[pd.DataFrame] = []

    def add(self, table: pa.Table) -> None:
        names = [name for name in table.column_names if sensor_of(name, with_axes=self._wanted.with_axes)]
        frame = _frame(table, ["herd_id", "animal_id", "model", *names])
        lots = pd.util.hash_array(frame["animal_id"].to_numpy(), hash_key=f"{self._wanted.seed:016x}"[-16:])
        rank = pd.Series(lots).groupby(frame["time_us"]).rank(method="first")
        self.parts.append(pd.concat([frame, rank.rename("rank")], axis=1)[rank <= self._animals])
        self._rows += len(self.parts[-1])
        if self._rows > MAX_ROWS:
            ranks = np.concatenate([part["rank"].to_numpy(int) for part in self.parts])
            self._animals = int(np.searchsorted(np.cumsum(np.bincount(ranks)), MAX_ROWS, "right")) - 1
            if self._animals < MIN_ANIMALS_AN_HOUR:
                raise InputError(
                    f"there are over {MAX_ROWS // MIN_ANIMALS_AN_HOUR:,} hours of herds to fit to, the limit. "
                    "Choose some with --start, --end or --herd"
                )
            self.parts = [part[part["rank"] <= self._animals] for part in self.parts]
            self._rows = sum(map(len, self.parts))


def _hourly_sums(readings: pa.Table, column: str) -> pd.DataFrame:
    cells = (
        readings[column] if column in READING_COLUMNS else pc.map_lookup(readings["other"], column, "first")
    )
    frame = _frame(readings, ["herd_id", "animal_id"])
    frame["value"] = pd.to_numeric(cells.to_pandas(), errors="coerce").astype(float)
    sums: pd.DataFrame = frame[np.isfinite(frame["value"])].groupby(_ROW)["value"].agg(["sum", "count"])
    return sums


def _means(parts: list[pd.DataFrame]) -> pd.DataFrame:
    if not parts:
        return pd.DataFrame()
    sums = pd.concat(parts).groupby(_ROW).sum()
    return pd.DataFrame({"value": sums["sum"] / sums["count"]}).reset_index()


def _planar_centres(snapshot: Snapshot, hours: pd.DataFrame, span: Span) -> pd.DataFrame:
    """The engine gives no centre for x and y in metres. A median needs no flags."""
    parts = [hours[_HOUR][:0].assign(x=np.nan, y=np.nan)]
    for herd_id in set(hours["herd_id"]) - set(hours.dropna(subset="lon")["herd_id"]):
        for _, observations in snapshot.observations({"fixes": span}, herd_id):
            centres = _frame(observations["fixes"], ["x", "y"]).groupby("time_us", as_index=False).median()
            parts.append(centres.assign(herd_id=herd_id))
    return pd.concat(parts).drop_duplicates(_HOUR)


def _add_paddocks(hours: pd.DataFrame, resolver: Resolver) -> None:
    """As the stream will see them, hour by hour."""
    paddocks, spells, spell, last_herd, last = [], [], -1, None, ""
    for herd_id, lon, lat in zip(hours["herd_id"], hours["lon"], hours["lat"], strict=True):
        if herd_id != last_herd:
            spell, last_herd, last = spell + 1, herd_id, ""
        paddocks.append(paddock := paddock_at(resolver, lon, lat, last))
        if paddock and paddock != last:
            spell, last = spell + 1, paddock
        spells.append(spell)
    hours["paddock"], hours["spell"] = paddocks, spells


def _place(hours: pd.DataFrame, timezone: str | None) -> Place:
    """Without any position, the equator at the time zone's longitude, where day is 06:00 to 18:00."""
    if len(centres := hours[["lon", "lat"]].dropna().to_numpy()):
        return Place(*centre_of(centres, planar=False).tolist())
    local = datetime.fromtimestamp(hours["time_us"].iloc[0] / 1e6, ZoneInfo(timezone or "UTC"))
    offsets_s = [each.total_seconds() if each else 0 for each in (local.utcoffset(), local.dst())]
    return Place((offsets_s[0] - offsets_s[1]) / 240, 0.0)
