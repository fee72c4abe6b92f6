"""Notices that wait to be sent, and the record of those that were. Each function works within a transaction."""

import dataclasses
from collections import defaultdict
from sqlite3 import Connection

from herdstream.streams.incidents.database import columns_of, put
from herdstream.streams.incidents.grouping import Incident
from herdstream.streams.incidents.handling import Handling
from herdstream.streams.incidents.planning import Notice, Setting, next_notice

_COLUMNS = columns_of(Notice)


def read_notices(connection: Connection, condition: str, *values: object) -> list[Notice]:
    query = f"SELECT {', '.join(_COLUMNS)} FROM outbox WHERE {condition}"
    return [Notice(*row) for row in connection.execute(query, values)]


def notices_of(connection: Connection, incident_id: str) -> list[Notice]:
    return read_notices(connection, "incident_id = ? ORDER BY first_tried_us, rowid", incident_id)


def save_notice(connection: Connection, notice: Notice) -> None:
    put(connection, "outbox", vars(notice), "id")


def plan(connection: Connection, incident: Incident, handling: Handling, setting: Setting) -> None:
    """Leave each recipient the one notice of this incident that it should get next, or none."""
    by_recipient = defaultdict(list)
    for notice in notices_of(connection, incident.id):
        by_recipient[notice.recipient].append(notice)
    recipients = setting.site.notify.recipients
    for name in dict.fromkeys([*recipients, *by_recipient]):
        notices = {each.id: each for each in by_recipient[name]}
        if name in recipients and any(each.state == "sending" for each in notices.values()):
            # It is planned again when the result is known.
            continue
        told = [each for each in notices.values() if each.state == "sent"]
        wanted = next_notice(incident, handling, name, told, setting) if name in recipients else None
        is_for_person = name in recipients and recipients[name].is_person
        if wanted and wanted.kind == "resolved" and is_for_person and _goes_on_anew(connection, incident):
            wanted = None
        for notice in notices.values():
            if notice.state in ("waiting", "sending") and (wanted is None or wanted.id != notice.id):
                notice.state, notice.done_us, notice.payload = "dropped", setting.now_us, None
                save_notice(connection, notice)
        known = wanted and notices.get(wanted.id)
        if known and wanted and known.state == "waiting" and known.attempts:
            save_notice(connection, dataclasses.replace(known, due_us=wanted.due_us))
        elif wanted and not (known and known.state == "failed"):
            save_notice(connection, wanted)


def _goes_on_anew(connection: Connection, incident: Incident) -> bool:
    """Whether the trouble has a newer incident. People would take a late all-clear to be of that one."""
    lead = incident.lead
    query = (
        "SELECT 1 FROM alerts JOIN incidents ON id = incident_id WHERE animal_id IS ? AND alerts.herd_id = ? "
        "AND closed_us IS NULL AND notify AND state != 'resolved' AND id != ? AND alerts.raised_us > ? "
        "AND (topic IS ? OR ? IS NULL)"
    )
    values = [lead.animal_id, lead.herd_id, incident.id, incident.raised_us, incident.topic, incident.topic]
    return connection.execute(query, values).fetchone() is not None
