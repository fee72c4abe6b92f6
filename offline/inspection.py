"""What a file holds, as the engine sees it."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from herdstream.models.flag_reasons import FLAG_NAMES, NOT_REAL, Flag
from herdstream.models.flags import EARLIEST_US
from herdstream.models.units import END_US
from herdstream.offline.replaying import replay_archive
from herdstream.records import arrays
from herdstream.records.reading import ReadOptions
from herdstream.streams.importing import Source, staged
from herdstream.streams.progress import OnProgress

_UNREAL = pa.array([FLAG_NAMES[flag] for flag in (*NOT_REAL, Flag.MARKED_INVALID, Flag.WEEK_ROLLOVER)])


def inspect_source(source: Source, options: ReadOptions, on_progress: OnProgress) -> dict[str, Any]:
    animals: set[str] = set()
    flagged: Counter[str] = Counter()
    fixes = 0
    fix_ends: list[dict[str, Any]] = []
    other_ends_us: list[int] = []
    with staged([source], options, on_progress) as (snapshot, imported):
        for output in replay_archive(snapshot, on_progress, "Checking"):
            animals.update(output.animal_ids)
            flagged.update(output.flag_counts)
            if "fixes" in output.own_rows:
                table = output.tables()["fixes"]
                if len(real := table.filter(pc.invert(pc.is_in(table["flag"], _UNREAL)))):
                    fixes += len(real)
                    time_us = arrays.times_us(real)
                    ends = real.set_column(1, "time", [time_us]).take([time_us.argmin(), time_us.argmax()])
                    fix_ends += ends.to_pylist()
        rows = {}
        for kind in ("samples", "measurements"):
            groups = [piece.group for piece in snapshot.archive_pieces(kinds=[kind])]
            rows[kind] = sum(group.rows for group in groups)
            other_ends_us += [
                at for group in groups for at in (group.first_us, group.last_us) if EARLIEST_US <= at < END_US
            ]
        herds = snapshot.herds()
    ends_us = [fix["time"] for fix in fix_ends] or other_ends_us
    first = fix_ends[np.argmin(ends_us)] if fix_ends else None
    return {
        "format": imported.formats[0],
        "animals": len(animals),
        "animal_ids": sorted(animals),
        "herds": herds,
        "fixes": fixes,
        **rows,
        "first_time": _iso(min(ends_us)) if ends_us else None,
        "last_time": _iso(max(ends_us)) if ends_us else None,
        "first_fix": first
        and {name: first[name] for name in ("lon", "lat", *("x", "y") * (first["lon"] is None))},
        "flagged": dict(flagged),
        "notes": imported.notes,
    }


def _iso(time_us: int) -> str:
    return (
        (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time_us))
        .isoformat()
        .replace("+00:00", "Z")
    )
