"""What a file holds, as the engine sees it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from herdstream.models.flag_reasons import FLAG_NAMES, NOT_REAL, Flag
from herdstream.models.flags import EARLIEST_US
from herdstream.models.units import END_US
from herdstream.records import arrays
from herdstream.records.reading.files import ReadOptions
from herdstream.records.storage.snapshot import Snapshot
from herdstream.records.wording import iso_time
from herdstream.streams.engine.herd import HerdEngine
from herdstream.streams.engine.marks import Marks
from herdstream.streams.engine.output import Output
from herdstream.streams.history.importing import Source, staged
from herdstream.streams.history.replay import replay
from herdstream.streams.progress import OnProgress, RowProgress

_NO_POSITION = pa.array([FLAG_NAMES[flag] for flag in (*NOT_REAL, Flag.MARKED_INVALID, Flag.WEEK_ROLLOVER)])
_OTHER_KINDS = ("samples", "readings", "measurements")


@dataclass
class _Tally:
    """Animals and devices are those with a real position or any acceleration."""

    animals: set[str] = field(default_factory=set)
    devices: set[str] = field(default_factory=set)
    flagged: Counter[str] = field(default_factory=Counter)
    fixes: int = 0
    # The earliest and the latest real fix of each slice.
    ends: list[dict[str, Any]] = field(default_factory=list)

    def add(self, output: Output) -> None:
        self.flagged.update(output.flag_counts)
        if samples := output.own_rows.get("samples"):
            self._name(
                output.animal_table(samples.animal, samples.table["time"], samples.columns("device_id"))
            )
        if "fixes" in output.own_rows:
            table = output.tables()["fixes"]
            if len(real := table.filter(pc.invert(pc.is_in(table["flag"], _NO_POSITION)))):
                self._name(real)
                self.fixes += len(real)
                time_us = arrays.times_us(real)
                self.ends += (
                    real.set_column(1, "time", [time_us])
                    .take([time_us.argmin(), time_us.argmax()])
                    .to_pylist()
                )

    def _name(self, table: pa.Table) -> None:
        for name, found in (("animal_id", self.animals), ("device_id", self.devices)):
            if name in table.column_names:
                found.update(table[name].unique().drop_null().to_pylist())


class _Unmeasured(Marks):
    def _measure(self, *_: object, **__: object) -> bool:
        return True


def _flagging_engine(herd_id: str) -> HerdEngine:
    """It leaves out the herd's measures, which raise no flag and on slow fixes take nine tenths of the time."""
    return HerdEngine(herd_id, marks=_Unmeasured())


def inspect_source(source: Source, options: ReadOptions, on_progress: OnProgress) -> dict[str, Any]:
    tally = _Tally()
    seen: set[str] = set()
    with staged([source], options, on_progress) as (snapshot, imported):
        rows = sum(piece.group.rows for piece in snapshot.archive_pieces())
        progress = RowProgress(on_progress, "Checking", rows)
        for herd_id in snapshot.herds():
            for output in replay(snapshot, herd_id, new_engine=_flagging_engine):
                progress.add(sum(map(len, output.observations.values())))
                tally.add(output)
                seen.update(output.animal_ids)
        progress.add(rows)
    (reader,) = imported.readers
    animals = tally.animals or seen or {each.animal for each in reader.deployments}
    ends_us = [fix["time"] for fix in tally.ends] or _ends_without_fixes_us(snapshot)
    first = min(tally.ends, key=lambda fix: fix["time"], default=None)
    return {
        "format": reader.format,
        "rows": reader.rows_read,
        "columns": reader.understood,
        "animals": len(animals),
        "animal_ids": sorted(animals),
        "device_ids": sorted(tally.devices or {each.device for each in reader.deployments}),
        "herds": snapshot.herds(),
        "fixes": tally.fixes,
        **{
            kind: sum(each.group.rows for each in snapshot.archive_pieces(kinds=[kind]))
            for kind in _OTHER_KINDS
        },
        "deployments": [
            {
                "device_id": each.device,
                "animal_id": each.animal,
                "start": _iso(each.start_us),
                "end": _iso(each.end_us),
            }
            for each in reader.deployments
        ],
        "first_time": _iso(min(ends_us, default=None)),
        "last_time": _iso(max(ends_us, default=None)),
        "first_fix": first
        and {name: first[name] for name in ("lon", "lat", *("x", "y") * (first["lon"] is None))},
        "flagged": dict(tally.flagged),
        "notes": imported.notes,
    }


def _ends_without_fixes_us(snapshot: Snapshot) -> list[int]:
    pieces = snapshot.archive_pieces(kinds=["samples", "measurements"])
    return [
        at
        for each in pieces
        for at in (each.group.first_us, each.group.last_us)
        if EARLIEST_US <= at < END_US
    ]


def _iso(time_us: int | None) -> str | None:
    return None if time_us is None else iso_time(time_us)
