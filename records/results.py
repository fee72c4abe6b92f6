"""The tables of results: their columns, and what makes a row the same row again."""

from typing import NamedTuple

import pyarrow as pa

from herdstream.records.messages import DEAD_LETTER_BYTES, DeadLetterKind
from herdstream.records.model_kinds import FOLLOWER_KINDS
from herdstream.records.observations import READING_COLUMNS, SCHEMAS, TEXT, TIME

REAL, COUNT, WORDS = pa.float64(), pa.int64(), pa.string()


class ResultTable(NamedTuple):
    # The columns that an export begins with. The engine may add others.
    schema: pa.Schema
    # A newer row with the same key replaces an older one. Without a key, a row stands for one observation.
    key: tuple[str, ...] = ()


ANIMAL_KEY = ("herd_id", "animal_id", "time")
HERD_KEY = ("herd_id", "time")
INDEX_COLUMNS = [index + end for index in ("drift", "diffusion", "total") for end in ("", "_low", "_high")]
MEASURE_COLUMNS = ["speed_m_s", "spread_m", "polarisation", "elongation", "tilt", "directedness"]


RESULTS = {
    "fixes": ResultTable(
        pa.schema(
            {"animal_id": TEXT, "time": TIME, "lon": REAL, "lat": REAL, "flag": TEXT}
            | {"herd_id": TEXT, "x": REAL, "y": REAL, "device_id": TEXT, "species": TEXT}
        )
    ),
    "sample_flags": ResultTable(pa.schema({"animal_id": TEXT, "time": TIME, "flag": TEXT, "herd_id": TEXT})),
    "readings": ResultTable(
        pa.schema(
            {"animal_id": TEXT, "time": TIME}
            | dict.fromkeys(READING_COLUMNS, REAL)
            | {"other": SCHEMAS["readings"].field("other").type, "herd_id": TEXT, "device_id": TEXT}
        )
    ),
    "activity": ResultTable(
        pa.schema(
            {"animal_id": TEXT, "time": TIME, "activity": TEXT, "confidence": pa.float32(), "model": TEXT}
            | {"herd_id": TEXT, "rate_hz": pa.float32(), "note": TEXT}
        ),
        ANIMAL_KEY,
    ),
    "herd": ResultTable(
        pa.schema(
            {"herd_id": TEXT, "time": TIME, "animals": COUNT}
            | dict.fromkeys(MEASURE_COLUMNS, REAL)
            | {"step_s": COUNT}
        ),
        HERD_KEY,
    ),
    "correlation": ResultTable(
        pa.schema(
            {"herd_id": TEXT, "time": TIME, "model": WORDS}
            | dict.fromkeys(INDEX_COLUMNS, REAL)
            | {"regime_change": pa.bool_(), "regime_since": TIME}
        ),
        HERD_KEY,
    ),
    "hourly": ResultTable(
        pa.schema({"animal_id": TEXT, "time": TIME, "herd_id": TEXT, "model": WORDS}), ANIMAL_KEY
    ),
    "herd_hourly": ResultTable(pa.schema({"herd_id": TEXT, "time": TIME, "model": WORDS}), HERD_KEY),
    "environment": ResultTable(
        pa.schema(
            {"herd_id": TEXT, "time": TIME, "variable": WORDS, "estimate": REAL, "low": REAL, "high": REAL}
            | {
                "model": WORDS,
                "measurements": COUNT,
                "skill": REAL,
                "note": WORDS,
                "surprise": REAL,
                "measured": REAL,
            }
        ),
        (*HERD_KEY, "variable"),
    ),
    "alerts": ResultTable(
        pa.schema(
            {
                "rule": WORDS,
                "herd_id": TEXT,
                "animal_id": TEXT,
                "opened": TIME,
                "closed": TIME,
                "message": WORDS,
            }
            | {"time": TIME, "alert_id": WORDS, "problem": WORDS, "severity": WORDS, "raised": TIME}
            | {"notify": pa.bool_(), "lon": REAL, "lat": REAL, "evidence": WORDS}
        ),
        (*HERD_KEY, "alert_id"),
    ),
    **dict.fromkeys(
        FOLLOWER_KINDS,
        ResultTable(
            pa.schema({"animal_id": TEXT, "time": TIME, "herd_id": TEXT, "model": TEXT, "surprise": REAL}),
            ANIMAL_KEY,
        ),
    ),
    "dead_letters": ResultTable(
        pa.schema({"time": TIME, "reason": WORDS, "bytes": COUNT, "message": pa.binary(), "kind": WORDS})
    ),
}

# What a recomputation replaces. Online estimates stand as they were first given.
REVISABLE = ("fixes", "sample_flags", "readings", "activity", "herd", "correlation", "hourly", "herd_hourly")


def dead_letter_row(time_us: int, kind: DeadLetterKind, reason: str, message: bytes) -> pa.Table:
    row = {"time": time_us, "kind": kind, "reason": reason, "bytes": len(message)}
    return pa.Table.from_pylist(
        [row | {"message": message[:DEAD_LETTER_BYTES]}], RESULTS["dead_letters"].schema
    )


def archived(kind: str) -> str:
    """The store's name for a kind of observation."""
    return f"archive/{kind}"


def result(table: str) -> str:
    """The store's name for a table of results."""
    return f"results/{table}"
