"""Reading."""

import json
import re
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from benchmarks.harness import cpu_s, inside_python, row, sized, table
from herdstream.records.reading.files import Reader
from herdstream.records.reading.json_rows import read_rows
from herdstream.records.reading.options import ReadOptions

ROWS = sized(1_000_000, smoke=20_000)


def make_fixes(rows):
    random, number = np.random.default_rng(0), np.arange(rows)
    seconds = pa.array(1_778_400_000 + number // 100, pa.timestamp("s"))
    return pa.table(
        {
            "animal_id": pa.array([f"cow-{each:03}" for each in range(100)]).take(number % 100),
            "time": pc.strftime(seconds, "%Y-%m-%dT%H:%M:%SZ"),
            "lon": random.normal(36.8, 0.01, rows).round(6),
            "lat": random.normal(-1.3, 0.01, rows).round(6),
        }
    )


def write(rows, path, copies=1):
    if path.suffix == ".csv":
        arrow_csv.write_csv(
            pa.concat_tables([rows] * copies), path, arrow_csv.WriteOptions(quoting_style="none")
        )
    else:
        rows = rows.set_column(1, "time", rows["time"].cast(pa.timestamp("us", "UTC")))
        pq.write_table(pa.concat_tables([rows] * copies), path)
    return path


def read(path):
    for _ in Reader(path, ReadOptions()):
        pass


def files(folder):
    """Made-up rows of 100 animals on one core, beside pyarrow's typed read of the same file."""
    pa.set_cpu_count(1)
    fixes = wider = make_fixes(ROWS)
    resting = np.random.default_rng(0).normal([[0], [0], [9.8]], 1, (3, ROWS)).round(3)
    samples = pa.table([*fixes.columns[:2], *resting], ["animal_id", "time", "acc_x", "acc_y", "acc_z"])
    for name in ("altitude", "speed", "heading", "satellites"):
        wider = wider.append_column(name, [np.arange(ROWS) % 360])
    types = {"animal_id": pa.string(), "time": pa.timestamp("us", "UTC"), "lon": "f8", "lat": "f8"}
    read_csv = partial(arrow_csv.read_csv, convert_options=arrow_csv.ConvertOptions(column_types=types))
    table(
        "Input",
        "Million rows a second",
        "Time against pyarrow",
        f"Peak MB at {ROWS:,} and {10 * ROWS:,} rows",
    )
    for name, rows, file, alone in (
        ("CSV with ISO times", fixes, "fixes.csv", read_csv),
        ("CSV of acceleration", samples, "samples.csv", read_csv),
        ("CSV with four other columns, kept as text", wider, "wider.csv", read_csv),
        ("Parquet", fixes, "fixes.parquet", pq.read_table),
    ):
        path = write(rows, folder / file)
        # In turns, so that both meet the same load on the machine.
        turns = [[cpu_s(work, path, repeats=1) for work in (read, alone)] for _ in range(5)]
        ours_s, arrow_s = np.min(turns, axis=0)
        sizes = (path, write(rows, path.with_stem("large"), 10)) if rows is fixes else ()
        peaks = ", ".join(f"{inside_python(partial(read, each), int).peak_mb:.0f}" for each in sizes)
        row(name, ROWS / ours_s / 1e6, f"{ours_s / arrow_s:.2f}×", peaks)
    text = (folder / "fixes.csv").read_text().replace(",", ";").replace(".", ",")
    (european := folder / "european.csv").write_text(re.sub(r"2026-05-\d\dT(.{8})Z", r"20.05.2026 \1", text))
    row("CSV with decimal commas and day-first dates", ROWS / cpu_s(read, european, repeats=1) / 1e6, "", "")


def json_rows(folder):
    """A request's body, beside `json.loads` alone, in milliseconds of CPU."""
    rows = make_fixes(ROWS // 10).to_pylist()
    table("Body", "herdstream", "`json.loads`")
    for name, sent in (
        ("1 row", rows[:1]),
        (f"{len(rows) // 10:,} rows", rows[: len(rows) // 10]),
        (f"{len(rows):,} rows", rows),
        (f"{len(rows):,} bad rows", [each | {"lat": "north"} for each in rows]),
    ):
        body = json.dumps(sent).encode()
        row(name, 1000 * cpu_s(read_rows, body, ReadOptions()), 1000 * cpu_s(json.loads, body))


PARTS = (files, json_rows)
