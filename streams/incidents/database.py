"""The web process's SQLite file of incidents and their outbox."""

import dataclasses
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from herdstream.records.errors import HerdstreamError
from herdstream.streams.incidents.alert import Alert
from herdstream.streams.incidents.grouping import Incident
from herdstream.streams.incidents.handling import Handling

FILE_NAME = "incidents.sqlite"
VERSION = 1
BUSY_S = 30.0
# In `herd_id`, for an incident of several herds. No herd has this id.
SEVERAL_HERDS = ""

_TABLES = """
CREATE TABLE progress (followed_until INTEGER NOT NULL, muted_before_us INTEGER);
CREATE TABLE incidents (
    id TEXT PRIMARY KEY, topic TEXT, herd_id TEXT NOT NULL, state TEXT NOT NULL,
    opened_us INTEGER NOT NULL, raised_us INTEGER NOT NULL, until_us INTEGER NOT NULL,
    alerted_us INTEGER NOT NULL, acknowledged_us INTEGER, acknowledged_by TEXT,
    acknowledged_extent INTEGER NOT NULL, resolved_us INTEGER, resolved_by TEXT, summary BLOB NOT NULL
);
CREATE INDEX incidents_by_time ON incidents (opened_us, id, herd_id);
CREATE INDEX incidents_by_state ON incidents (state, opened_us, id, herd_id);
CREATE INDEX incidents_by_herd ON incidents (herd_id, state, raised_us, resolved_us, acknowledged_us, topic);
CREATE INDEX incidents_by_end ON incidents (herd_id, until_us);
CREATE INDEX outages_by_end ON incidents (until_us) WHERE topic = 'outage';
CREATE TABLE alerts (
    number INTEGER PRIMARY KEY, incident_id TEXT NOT NULL REFERENCES incidents ON DELETE CASCADE,
    alert_id TEXT NOT NULL, rule TEXT NOT NULL, herd_id TEXT NOT NULL, animal_id TEXT, problem TEXT NOT NULL,
    severity TEXT NOT NULL, opened_us INTEGER NOT NULL, closed_us INTEGER, raised_us INTEGER NOT NULL,
    notify INTEGER NOT NULL, message TEXT NOT NULL, lon REAL, lat REAL,
    seen_us INTEGER NOT NULL, seen_closed_us INTEGER NOT NULL, UNIQUE (herd_id, alert_id)
);
CREATE INDEX alerts_by_incident ON alerts (incident_id);
CREATE INDEX alerts_by_animal ON alerts (animal_id, herd_id, incident_id);
CREATE TABLE evidence (number INTEGER PRIMARY KEY REFERENCES alerts ON DELETE CASCADE, json TEXT NOT NULL);
CREATE TABLE events (
    incident_id TEXT NOT NULL REFERENCES incidents ON DELETE CASCADE, time_us INTEGER NOT NULL,
    event TEXT NOT NULL, who TEXT, note TEXT
);
CREATE INDEX events_by_incident ON events (incident_id);
CREATE TABLE outbox (
    id TEXT PRIMARY KEY, incident_id TEXT NOT NULL REFERENCES incidents ON DELETE CASCADE,
    recipient TEXT NOT NULL, kind TEXT NOT NULL, due_us INTEGER NOT NULL, problem TEXT NOT NULL,
    severity TEXT NOT NULL, gravity INTEGER NOT NULL, extent INTEGER NOT NULL, state TEXT NOT NULL,
    attempts INTEGER NOT NULL, first_tried_us INTEGER, retry_us INTEGER NOT NULL, done_us INTEGER, error TEXT,
    payload BLOB, reference TEXT
);
CREATE INDEX outbox_by_incident ON outbox (incident_id);
CREATE INDEX outbox_by_state ON outbox (state, recipient, done_us)
"""


def columns_of(kind: Any, *but: str) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if field.name not in but]


ALERT_COLUMNS, HANDLING_COLUMNS = columns_of(Alert, "evidence"), columns_of(Handling)


class Damaged(HerdstreamError):
    pass


class Database:
    """Any thread or process may use it at any time. A file that is not there is made."""

    def __init__(self, folder: Path, clock_us: Callable[[], int]) -> None:
        self.path, self.clock_us = folder / FILE_NAME, clock_us

    @contextmanager
    def transaction(self, *, writing: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            if not self.path.exists():
                self.path.touch(0o600)
            with closing(sqlite3.connect(self.path, BUSY_S)) as connection, connection:
                connection.execute("PRAGMA foreign_keys = ON")
                if _version(connection) != VERSION:
                    self._begin(connection)
                connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                yield connection
        except sqlite3.Error as error:
            is_damaged = getattr(error, "sqlite_errorname", "").startswith(
                ("SQLITE_CORRUPT", "SQLITE_NOTADB")
            )
            raise (Damaged if is_damaged else HerdstreamError)(
                f"{self.path} cannot be used: {error}"
            ) from None

    def _begin(self, connection: sqlite3.Connection) -> None:
        connection.execute("BEGIN IMMEDIATE")
        if _version(connection) > VERSION:
            raise HerdstreamError(f"{self.path} is from a newer release: upgrade herdstream")
        if not _version(connection):
            for statement in _TABLES.split(";"):
                connection.execute(statement)
            connection.execute("INSERT INTO progress VALUES (0, ?)", [self.clock_us()])
            connection.execute(f"PRAGMA user_version = {VERSION}")
        connection.commit()


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def mark_as_copy(connection: sqlite3.Connection) -> None:
    """The original may go on to send what the copy has waiting, and more. So the copy is muted until it is used."""
    if _version(connection):
        with connection:
            connection.execute("UPDATE progress SET muted_before_us = NULL")


def put(connection: sqlite3.Connection, table: str, row: dict[str, Any], key: str) -> int:
    """Insert a row, or update the one with its key. Returns its rowid."""
    changes = ", ".join(f"{name} = excluded.{name}" for name in row)
    statement = (
        f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))}) "
        f"ON CONFLICT ({key}) DO UPDATE SET {changes} RETURNING rowid"
    )
    return int(connection.execute(statement, list(row.values())).fetchall()[0][0])


def read_incident(connection: sqlite3.Connection, incident_id: str) -> tuple[Incident, Handling] | None:
    query = f"SELECT topic, {', '.join(HANDLING_COLUMNS)} FROM incidents WHERE id = ?"
    if not (row := connection.execute(query, [incident_id]).fetchone()):
        return None
    query = f"SELECT {', '.join(ALERT_COLUMNS)} FROM alerts WHERE incident_id = ? ORDER BY number"
    alerts = [Alert(*each) for each in connection.execute(query, [incident_id])]
    return Incident(incident_id, row[0], alerts), Handling(*row[1:])
