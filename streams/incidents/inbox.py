"""Reading incidents, as far as a token may."""

import dataclasses
from sqlite3 import Connection
from typing import Any, NamedTuple

import msgspec
import numpy as np

from herdstream.models.units import END_US, SECOND_US
from herdstream.records.site.notify import PROBLEMS
from herdstream.streams.credentials import without_secrets
from herdstream.streams.export.viewing import snap_to_grid
from herdstream.streams.incidents.alert import Alert
from herdstream.streams.incidents.database import SEVERAL_HERDS, read_incident
from herdstream.streams.incidents.describing import Json, iso, row_of, summary_of
from herdstream.streams.incidents.grouping import CROWD_TOPICS, Incident
from herdstream.streams.incidents.handling import STATES, Handling, State
from herdstream.streams.incidents.outbox import notices_of
from herdstream.streams.incidents.planning import Notice
from herdstream.streams.web.grants import Forbidden, Grant

# An incident of a whole herd can have thousands of alerts. So many of the gravest come with their plots.
MOST_EVIDENCE = 20


class Wanted(NamedTuple):
    states: tuple[State, ...] = ()
    herds: tuple[str, ...] = ()
    animal_id: str | None = None
    limit: int = 50
    # The `opened` time and the id that the page follows.
    before: tuple[int, str] | None = None


class Inbox:
    def __init__(self, connection: Connection, grant: Grant, now_us: int) -> None:
        self._connection, self._grant = connection, grant
        self._until_us = now_us - round(grant.delay_s * SECOND_US) if grant.delay else END_US

    def listing(self, wanted: Wanted) -> Json:
        """The newest first. The counts are of all pages and states."""
        grant = self._grant
        if grant.herds is not None and not set(wanted.herds) <= set(grant.herds):
            raise Forbidden(f"this token may read only the herds: {', '.join(grant.herds)}")
        herds = wanted.herds or grant.herds
        values: dict[str, Any] = {"herds": msgspec.json.encode(herds).decode(), "until": self._until_us}
        values |= {"animal": wanted.animal_id, "limit": wanted.limit + 1}
        own_herds = "herd_id IN (SELECT value FROM json_each(:herds))" if herds else "1"
        alerts = f"{own_herds} AND alerts.raised_us <= :until" if grant.delay else own_herds
        common = ["topic IS NOT 'fence' AND topic IS NOT 'proximity'"] if grant.coarse_m else []
        common += ["raised_us <= :until"] if grant.delay else []
        # No incident is in two parts, and each part is counted from an index alone.
        if wanted.animal_id is not None:
            parts = [f"id IN (SELECT incident_id FROM alerts WHERE animal_id = :animal AND {alerts})"]
        elif herds:
            own = "alerts INDEXED BY alerts_by_incident WHERE incident_id = id"
            parts = [own_herds, f"herd_id = '{SEVERAL_HERDS}' AND EXISTS (SELECT 1 FROM {own} AND {alerts})"]
        else:
            parts = ["1"]
        counts = {
            state: sum(
                self._count(" AND ".join([part, self._is(state, bool(wanted.animal_id)), *common]), values)
                for part in parts
            )
            for state in STATES
        }
        total = sum(counts[state] for state in set(wanted.states or STATES))
        conditions = [f"({' OR '.join(f'({part})' for part in parts)})", *common]
        if wanted.states:
            conditions.append(f"({' OR '.join(map(self._is, set(wanted.states)))})")
        if wanted.before:
            conditions.append("(opened_us, id) < (:opened, :id)")
            values["opened"], values["id"] = wanted.before
        # Few matches are quickest to sort, and many to find by walking back in time.
        index = (
            "incidents_by_state" if len(set(wanted.states)) == 1 and not grant.delay else "incidents_by_time"
        )
        source = f"incidents INDEXED BY {index}" if total > 2000 else "incidents"
        query = f"SELECT id, herd_id, summary FROM {source} WHERE {' AND '.join(conditions)}"
        rows = self._connection.execute(
            f"{query} ORDER BY opened_us DESC, id DESC LIMIT :limit", values
        ).fetchall()
        summaries = [self._summary(*row) for row in rows[: wanted.limit]]
        return {
            "incidents": [each for each in summaries if each],
            "counts": counts,
            "next": rows[wanted.limit - 1][0] if len(rows) > wanted.limit else None,
        }

    def _count(self, condition: str, values: dict[str, Any]) -> int:
        query = f"SELECT count(*) FROM incidents WHERE {condition}"
        return int(self._connection.execute(query, values).fetchone()[0])

    def _is(self, state: State, is_narrow: bool = False) -> str:
        """The condition that an incident is in a state, or for a delayed token that it was."""
        if not self._grant.delay:
            # For one animal, the + keeps SQLite from walking the index of states.
            return f"{'+' * is_narrow}state = '{state}'"
        resolved, acknowledged = (
            f"coalesce({name}_us <= :until, 0)" for name in ("resolved", "acknowledged")
        )
        if state == "resolved":
            return resolved
        return f"(NOT {resolved} AND {'NOT ' * (state == 'open')}{acknowledged})"

    def _summary(self, incident_id: str, herd_id: str, stored: bytes) -> Json | None:
        if self._grant.is_veiled or (self._grant.herds and herd_id == SEVERAL_HERDS):
            found = self.visible(incident_id)
            return summary_of(*found[:2]) if found else None
        summary: Json = msgspec.json.decode(stored)
        return summary

    def place_of(self, incident_id: str) -> tuple[int, str] | None:
        query = "SELECT opened_us, id FROM incidents WHERE id = ?"
        place: tuple[int, str] | None = self._connection.execute(query, [incident_id]).fetchone()
        return place

    def visible(self, incident_id: str) -> tuple[Incident, Handling, bool] | None:
        """An incident as the token may see it, and whether that is all of it."""
        grant, until_us = self._grant, self._until_us
        if not (found := read_incident(self._connection, incident_id)):
            return None
        incident, handling = found
        # That an animal is at a fence or a feature says more closely than any grid where it is.
        if grant.coarse_m and incident.topic in CROWD_TOPICS:
            return None
        alerts = [
            self._veiled(each) if grant.is_veiled else each
            for each in incident.alerts
            if each.raised_us <= until_us and (grant.herds is None or each.herd_id in grant.herds)
        ]
        if not alerts:
            return None
        is_whole = len(alerts) == len(incident.alerts) and not grant.is_veiled
        if not is_whole:
            handling.acknowledged_by = handling.resolved_by = None
            handling.acknowledged_us, handling.resolved_us = map(
                self._if_past, (handling.acknowledged_us, handling.resolved_us)
            )
        return Incident(incident.id, incident.topic, alerts), handling, is_whole

    def _if_past(self, time_us: int | None) -> int | None:
        return time_us if time_us is not None and time_us <= self._until_us else None

    def _veiled(self, alert: Alert) -> Alert:
        """A rule's own words may give distances, speeds and paddocks."""
        lon, lat = alert.lon, alert.lat
        if self._grant.coarse_m and lon is not None and lat is not None:
            lon, lat = (
                float(each[0])
                for each in snap_to_grid(np.array([lon]), np.array([lat]), self._grant.coarse_m)
            )
        message = f"{PROBLEMS.get(alert.problem, 'Alert')}: {alert.animal_id or alert.herd_id}"
        return dataclasses.replace(
            alert, message=message, lon=lon, lat=lat, closed_us=self._if_past(alert.closed_us)
        )

    def details(self, incident_id: str) -> Json | None:
        if not (found := self.visible(incident_id)):
            return None
        incident, handling, is_whole = found
        lead = incident.lead
        alerts = sorted(incident.alerts, key=lambda each: (each is not lead, -each.gravity))
        with_plots = 0 if self._grant.is_veiled else MOST_EVIDENCE
        rows = [
            row_of(alert) | {"evidence": self._evidence(alert) if place < with_plots else None}
            for place, alert in enumerate(alerts)
        ]
        history = self._history(incident_id) if is_whole else []
        return summary_of(incident, handling) | {"alerts": rows, "history": history}

    def _evidence(self, alert: Alert) -> Any:
        query = "SELECT json FROM evidence JOIN alerts USING (number) WHERE herd_id = ? AND alert_id = ?"
        row = self._connection.execute(query, alert.key).fetchone()
        try:
            return row and msgspec.json.decode(row[0])
        except msgspec.DecodeError:
            return None

    def _history(self, incident_id: str) -> list[Json]:
        query = "SELECT time_us, event, who, note FROM events WHERE incident_id = ? ORDER BY rowid"
        entries = [
            (time_us, {"event": event, "by": who, "note": note})
            for time_us, event, who, note in self._connection.execute(query, [incident_id])
        ]
        entries += [
            (each.done_us or max(each.due_us, each.retry_us), self._delivery(each))
            for each in notices_of(self._connection, incident_id)
            if each.state != "dropped" or each.attempts or each.kind != "resolved"
        ]
        return [
            {"time": iso(time_us)} | entry for time_us, entry in sorted(entries, key=lambda each: each[0])
        ]

    def _delivery(self, notice: Notice) -> Json:
        is_retried = notice.state in ("waiting", "sending") and notice.error
        state = "retrying" if is_retried else "waiting" if notice.state == "sending" else notice.state
        return {
            "event": "delivery",
            "recipient": notice.recipient,
            "kind": notice.kind,
            "state": "withheld" if state == "failed" and not notice.error else state,
            "attempts": notice.attempts,
            # A cause may name hosts.
            "error": without_secrets(notice.error) if notice.error and self._grant.is_operator else None,
        }
