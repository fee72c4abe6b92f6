"""Reading speed against pyarrow's own typed read, and peak memory at two sizes, on one core.

Usage: python benchmarks/reading.py [ROWS]
"""

import json
import multiprocessing
import re
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from herdstream.records.reading.files import Reader, ReadOptions
from herdstream.records.reading.json_rows import read_rows


def make_fixes(rows: int) -> pa.Table:
    random = np.random.default_rng(0)
    row = np.arange(rows)
    seconds = pa.array(1_778_400_000 + row // 100, pa.timestamp("s"))
    return pa.table(
        {
            "animal_id": pa.array([f"cow-{number:03}" for number in range(100)]).take(row % 100),
            "time": pc.strftime(seconds, "%Y-%m-%dT%H:%M:%SZ"),
            "lon": random.normal(36.8, 0.01, rows).round(6),
            "lat": random.normal(-1.3, 0.01, rows).round(6),
        }
    )


def write_csv(table: pa.Table, path: Path, copies: int = 1) -> Path:
    with arrow_csv.CSVWriter(
        path, table.schema, write_options=arrow_csv.WriteOptions(quoting_style="none")
    ) as to:
        for _ in range(copies):
            to.write(table)
    return path


def write_parquet(table: pa.Table, path: Path, copies: int = 1) -> Path:
    table = table.set_column(1, "time", table["time"].cast(pa.timestamp("us", "UTC")))
    pq.write_table(pa.concat_tables([table] * copies), path)
    return path


def best_cpu_s(work: Callable[[], object], repeats: int = 5) -> float:
    spans = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        spans.append(time.process_time() - start)
    return min(spans)


def read(path: Path) -> None:
    for _ in Reader(path, ReadOptions()):
        pass


def read_for_peak_mb(path: Path) -> float:
    read(path)
    peak_kb = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return int(peak_kb) / 1000


def compare_speed(table: pa.Table, folder: Path) -> None:
    clean = write_csv(table, folder / "clean.csv")
    parquet = write_parquet(table, folder / "clean.parquet")
    resting = np.random.default_rng(0).normal([[0], [0], [9.8]], 1, (3, len(table))).round(3)
    samples = pa.table([*table.columns[:2], *resting], ["animal_id", "time", "acc_x", "acc_y", "acc_z"])
    wider = table
    for name in ("altitude", "speed", "heading", "satellites"):
        wider = wider.append_column(name, [np.arange(len(table)) % 360])
    types = {"animal_id": pa.string(), "time": pa.timestamp("us", "UTC"), "lon": "f8", "lat": "f8"}
    read_csv = partial(arrow_csv.read_csv, convert_options=arrow_csv.ConvertOptions(column_types=types))
    for path, alone in (
        (clean, read_csv),
        (write_csv(samples, folder / "samples.csv"), read_csv),
        (write_csv(wider, folder / "four-other-columns.csv"), read_csv),
        (parquet, pq.read_table),
    ):
        # In turns, so that both meet the same load on the machine.
        turns = [[best_cpu_s(partial(work, path), 1) for work in (read, alone)] for _ in range(7)]
        ours_s, arrow_s = np.min(turns, axis=0)
        print(f"{path.name}: {len(table) / ours_s / 1e6:.1f} million rows/s, {ours_s / arrow_s:.2f}× pyarrow")
    european = folder / "european.csv"
    text = clean.read_text().replace(",", ";").replace(".", ",")
    european.write_text(re.sub(r"2026-05-\d\dT(.{8})Z", r"20.05.2026 \1", text))
    print(f"{european.name}: {len(table) / best_cpu_s(partial(read, european), 1) / 1e6:.2f} million rows/s")


def compare_memory(table: pa.Table, folder: Path) -> None:
    for write, name in ((write_csv, "large.csv"), (write_parquet, "large.parquet")):
        for copies in (1, 10):
            path = write(table, folder / name, copies)
            size_mb = path.stat().st_size / 1e6
            with multiprocessing.get_context("spawn").Pool(1) as fresh:
                peak_mb = fresh.apply(read_for_peak_mb, [path])
            print(f"{name}, {copies * len(table):,} rows, {size_mb:.0f} MB: peak {peak_mb:.0f} MB")


def time_json() -> None:
    rows = make_fixes(100_000).to_pylist()
    bad = [row | {"lat": "north"} for row in rows]
    for name, sent in (("1 row", rows[:1]), ("100,000 rows", rows), ("100,000 bad rows", bad)):
        work = partial(read_rows, json.dumps(sent).encode(), ReadOptions())
        print(f"JSON, {name}: {best_cpu_s(work, 3) * 1000:.1f} ms")


if __name__ == "__main__":
    pa.set_cpu_count(1)
    fixes = make_fixes(int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000)
    with tempfile.TemporaryDirectory() as scratch:
        compare_speed(fixes, Path(scratch))
        compare_memory(fixes, Path(scratch))
    time_json()
