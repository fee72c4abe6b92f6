"""A month of running.

This process is the worker, on a simulated clock. Another does what the web process does to the store.
"""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import psutil
import pyarrow.compute as pc

import herdstream
from benchmarks.harness import another_process, cpu_s, row, sized, table
from herdstream.models.units import DAY_US, HOUR_US, SECOND_US
from herdstream.offline.simulator import Scenario, simulate_chunks
from herdstream.records import arrays, messages
from herdstream.records.results import archived
from herdstream.records.site.settings import Retention
from herdstream.records.storage.collars import Census
from herdstream.records.storage.snapshot import Snapshot
from herdstream.records.storage.store import Store
from herdstream.streams.history.backlog import Backlog
from herdstream.streams.history.reviser import Tidier, catch_up
from herdstream.streams.log.partition import Partition
from herdstream.streams.progress import no_progress

AWAY_HOURS = (2, 3)
SHOWN_DAYS = (1, 5, 10, 20, 30)


class WebSide:
    def __init__(self, data, now_s):
        self._store = Store(data)
        self._census, self._backlog = Census(self._store), Backlog(self._store)
        self._tidier = Tidier(self._store, now_s)

    def keep_up(self, now_s):
        self._census = self._census.refreshed()
        catch_up(self._store, self._backlog, no_progress)
        self._tidier.tidy(self._store.head(), Retention(), no_progress, now_s)


_web_side = None


def web_hour(data, now_s):
    """Runs in the other process. Returns its memory."""
    global _web_side
    _web_side = _web_side or WebSide(data, now_s)
    _web_side.keep_up(now_s)
    return memory_mb()


def memory_mb():
    return psutil.Process().memory_info().rss / 1e6


def arrivals(scenario, commit_s, has_backlogs):
    """The time of each commit, and what has arrived since the last."""
    held = []
    for hour, chunk in enumerate(simulate_chunks(scenario, 3600)):
        tables = {kind: rows for kind, rows in chunk.observations.items() if kind != "measurements"}
        if has_backlogs and hour % 24 in AWAY_HOURS:
            away = {kind: pc.equal(rows["animal_id"], first_id(rows)) for kind, rows in tables.items()}
            held.append({kind: rows.filter(away[kind]) for kind, rows in tables.items()})
            tables = {kind: rows.filter(pc.invert(away[kind])) for kind, rows in tables.items()}
        elif held:
            yield chunk.end_us - HOUR_US, held
            held = []
        ends_us = range(chunk.end_us - HOUR_US, chunk.end_us + 1, commit_s * SECOND_US)[1:]
        parts = arrays.cut_in_time(chunk.observations | tables, ends_us[:-1])
        yield from ((end_us, [part]) for end_us, part in zip(ends_us, parts, strict=True))


def first_id(rows):
    return min(rows["animal_id"].unique().to_pylist())


def live_through(data, scenario, commit_s, has_backlogs=False):
    """Yields the time and the web side's memory at the end of each hour. The web side works an hour behind."""
    sent = 0
    with ThreadPoolExecutor(1) as writer, another_process() as web:
        partition, web_side = Partition(Store(data), "log/0", writer), None
        for end_us, parts in arrivals(scenario, commit_s, has_backlogs):
            for herd_id, tables in (each for part in parts for each in arrays.by_herd(part).items()):
                sent += sum(map(len, tables.values()))
                for frame in messages.pack(herd_id, tables, end_us):
                    partition.handle(partition.offset, frame)
            partition.handle(partition.offset, messages.encode(messages.Tick(clock_us=end_us, flush=True)))
            if end_us % HOUR_US == 0 and len(parts) == 1:
                partition.commit().result()
                web_mb = web_side.result() if web_side else 0
                web_side = web.submit(web_hour, data, end_us / SECOND_US)
                if (end_us - scenario.start_s * SECOND_US) % DAY_US == 0:
                    web_mb = web_side.result()
                yield end_us, web_mb
        web_side.result()
    snapshot = Snapshot(Store(data))
    kinds = ("fixes", "samples", "measurements")
    assert sent == sum(piece.group.rows for kind in kinds for piece in snapshot.pieces(archived(kind)))


def reading_ms(data, end_us):
    day = {"start": pd.Timestamp(end_us - DAY_US, unit="us"), "end": pd.Timestamp(end_us, unit="us")}
    opening_s = cpu_s(lambda: Snapshot(Store(data)))
    exporting_s = cpu_s(lambda: [herdstream.export(name, data, **day) for name in ("activity", "fixes")])
    return 1000 * opening_s, 1000 * exporting_s


def growth(folder):
    """Five simulated collars send a fix a minute and a burst every ten, and one of them a two-hour backlog
    every day. One process runs the partition, and another the recomputation and compaction, without HTTP or
    Kafka. The two times are of CPU, just after a compaction.
    """
    data, (days, commit_s) = folder / "data", sized((30, 60), smoke=(1, 3600))
    scenario = Scenario(
        5, days * 24, seed=1, fix_interval_s=60, burst_interval_s=600, measurement_interval_s=86_400
    )
    table(
        "Day",
        "Commits",
        "Worker, MB",
        "Web side, MB",
        "State, kB",
        "Files",
        "Opening, ms",
        "Exporting a day, ms",
    )
    with another_process() as reader:
        for end_us, web_mb in live_through(data, scenario, commit_s, has_backlogs=True):
            if (day := (end_us - scenario.start_s * SECOND_US) / DAY_US) in SHOWN_DAYS:
                times_ms = reader.submit(reading_ms, data, end_us).result()
                files = sum(path.is_file() for path in data.rglob("*"))
                state_kb = max(path.stat().st_size for path in (data / "checkpoints").iterdir()) / 1000
                row(day, Store(data).head(), memory_mb(), web_mb, state_kb, files, *times_ms)


def stored(folder):
    """What a simulated collar stores in a day, after compaction."""
    table("Collars", "Archive, kB", "Results, kB")
    for name, scenario, commit_s in (
        ("20, at 32 Hz and 1 Hz", Scenario(*sized((20, 4), smoke=(2, 1)), seed=1), 60),
        (
            "100, with a fix every ten minutes",
            Scenario(100, sized(72, smoke=2), seed=1, fix_interval_s=600, acceleration_hz=0),
            600,
        ),
    ):
        data = folder / f"data{commit_s}"
        for _ in live_through(data, scenario, commit_s):
            pass
        paths, collar_days = list(Snapshot(Store(data)).paths()), scenario.animals * scenario.hours / 24
        sizes_kb = (
            sum((data / path).stat().st_size for path in paths if path.startswith(top)) / 1000
            for top in ("archive", "results")
        )
        row(name, *(size_kb / collar_days for size_kb in sizes_kb))


PARTS = ()
LONG_PARTS = (growth, stored)
