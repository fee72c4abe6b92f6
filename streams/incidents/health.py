"""Whether alerts are getting through, for the status page and the metrics."""

from typing import NamedTuple

from herdstream.models.units import DAY_US
from herdstream.streams.incidents.database import Database
from herdstream.streams.incidents.handling import STATES, State


class Health(NamedTuple):
    # By state, of those that are not resolved.
    incidents: dict[State, int]
    waiting: int
    # By recipient, a failure that has not been made good.
    failing: dict[str, str]


def health_of(database: Database, recipients: list[str]) -> Health:
    with database.transaction() as connection:

        def one(query: str, *values: object) -> int:
            return int(connection.execute(query, values).fetchone()[0] or 0)

        waiting, failing = 0, {}
        for name in recipients:
            unsent = "FROM outbox WHERE state IN ('waiting', 'sending') AND recipient = ?"
            waiting += one(f"SELECT count(*) {unsent}", name)
            # That a problem has passed untold is no sign that the next will get through, so it shows for a day.
            sent_us = one("SELECT max(done_us) FROM outbox WHERE state = 'sent' AND recipient = ?", name)
            ended = "FROM outbox WHERE state IN ('failed', 'dropped') AND recipient = ? AND done_us > ?"
            query = (
                f"SELECT error {unsent} AND error NOT NULL UNION ALL SELECT error {ended} AND error NOT NULL"
            )
            if row := connection.execute(
                query, [name, name, max(sent_us, database.clock_us() - DAY_US)]
            ).fetchone():
                failing[name] = row[0]
        incidents = {
            state: one("SELECT count(*) FROM incidents WHERE state = ?", state) for state in STATES[:2]
        }
        return Health(incidents, waiting, failing)
