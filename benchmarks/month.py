"""Thirty simulated days through a partition, its commits, recomputation and compaction, on a simulated clock.

This process is the worker. Another does what the web process does to the store. Each day one collar is out of
reach for two hours and then sends its backlog. Shorter runs of larger herds give the bytes stored.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import psutil
import pyarrow.compute as pc

import herdstream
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
SHOWN_DAYS = (1, 2, 5, 10, 15, 20, 25)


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


def another_process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def arrivals(scenario, commit_s, has_backlogs):
    """The time of each commit, and what has arrived since the last."""
    held = []
    for hour, chunk in enumerate(simulate_chunks(scenario, 3600)):
        tables = {kind: table for kind, table in chunk.observations.items() if kind != "measurements"}
        if has_backlogs and hour % 24 in AWAY_HOURS:
            away = {kind: pc.equal(table["animal_id"], first_id(table)) for kind, table in tables.items()}
            held.append({kind: table.filter(away[kind]) for kind, table in tables.items()})
            tables = {kind: table.filter(pc.invert(away[kind])) for kind, table in tables.items()}
        elif held:
            yield chunk.end_us - HOUR_US, held
            held = []
        ends_us = range(chunk.end_us - HOUR_US, chunk.end_us + 1, commit_s * SECOND_US)[1:]
        parts = arrays.cut_in_time(chunk.observations | tables, ends_us[:-1])
        yield from ((end_us, [part]) for end_us, part in zip(ends_us, parts, strict=True))


def first_id(table):
    return min(table["animal_id"].unique().to_pylist())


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
    """The least CPU time of three tries: to open the store, and to export the last day's activity and fixes."""
    day = {"start": pd.Timestamp(end_us - DAY_US, unit="us"), "end": pd.Timestamp(end_us, unit="us")}

    def least_ms(work):
        times_s = []
        for _ in range(3):
            started_s = time.process_time()
            work()
            times_s.append(time.process_time() - started_s)
        return 1000 * min(times_s)

    return least_ms(lambda: Snapshot(Store(data))), least_ms(
        lambda: [herdstream.export(table, data, **day) for table in ("activity", "fixes")]
    )


def month(data, days, commit_s):
    scenario = Scenario(
        5, days * 24, seed=1, fix_interval_s=60, burst_interval_s=600, measurement_interval_s=86_400
    )
    print(f"5 collars with a fix a minute and a burst every ten, and a commit every {commit_s} s")
    print("day  commits  worker MB  web MB  state kB  files  open ms  export a day ms")
    with another_process() as reader:
        for end_us, web_mb in live_through(data, scenario, commit_s, has_backlogs=True):
            day = (end_us - scenario.start_s * SECOND_US) / DAY_US
            if day in (*SHOWN_DAYS, days):
                open_ms, export_ms = reader.submit(reading_ms, data, end_us).result()
                files = sum(path.is_file() for path in data.rglob("*"))
                state_kb = max(path.stat().st_size for path in (data / "checkpoints").iterdir()) / 1000
                print(
                    f"{day:3.0f} {Store(data).head():8,} {memory_mb():10.0f} {web_mb:7.0f} {state_kb:9.0f}"
                    f" {files:6,} {open_ms:8.1f} {export_ms:16.0f}",
                    flush=True,
                )


def stored_bytes(data, title, scenario, commit_s):
    for _ in live_through(data, scenario, commit_s):
        pass
    collar_days = scenario.animals * scenario.hours / 24
    paths = list(Snapshot(Store(data)).paths())
    archive_kb, results_kb = (
        sum((data / path).stat().st_size for path in paths if path.startswith(folder)) / collar_days / 1000
        for folder in ("archive", "results")
    )
    print(f"{title}: {archive_kb:,.1f} kB of archive and {results_kb:,.1f} kB of results a collar-day")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--commit-s", type=int, default=600, help="a divisor of 3600; the service's is 60")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        month(folder / "month", given.days, given.commit_s)
        stored_bytes(folder / "dense", "20 collars, 32 Hz and 1 Hz", Scenario(20, 4, seed=1), 60)
        sparse = Scenario(100, 72, seed=1, fix_interval_s=600, acceleration_hz=0)
        stored_bytes(folder / "sparse", "100 collars, ten-minute fixes", sparse, 600)
