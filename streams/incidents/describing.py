"""Incidents and alerts as JSON, for the routes and for recipients alike."""

from typing import Any

from herdstream.records.wording import iso_time
from herdstream.streams.incidents.alert import Alert
from herdstream.streams.incidents.grouping import Incident
from herdstream.streams.incidents.handling import Handling

Json = dict[str, Any]


def iso(time_us: int | None) -> str | None:
    return None if time_us is None else iso_time(time_us, "seconds")


def summary_of(incident: Incident, handling: Handling) -> Json:
    lead, herds, animals = incident.lead, incident.herds, incident.animals
    return {
        "id": incident.id,
        "state": handling.state,
        "problem": lead.problem,
        "severity": lead.severity,
        "title": incident.title,
        "herd_id": herds[0] if len(herds) == 1 else None,
        "animal_id": animals[0] if len(animals) == 1 and lead.animal_id else None,
        "herds": herds,
        "animals": len(animals),
        "opened": iso(incident.opened_us),
        "raised": iso(incident.raised_us),
        "acknowledged": iso(handling.acknowledged_us),
        "acknowledged_by": handling.acknowledged_by,
        "resolved": iso(handling.resolved_us),
        "resolved_by": handling.resolved_by,
        "rules": incident.rules,
    }


def row_of(alert: Alert) -> Json:
    return {
        "rule": alert.rule,
        "herd_id": alert.herd_id,
        "animal_id": alert.animal_id,
        "opened": iso(alert.opened_us),
        "closed": iso(alert.closed_us),
        "message": alert.message,
        "time": iso(alert.opened_us),
        "alert_id": alert.alert_id,
        "problem": alert.problem,
        "severity": alert.severity,
        "raised": iso(alert.raised_us),
        "notify": bool(alert.notify),
        "lon": alert.lon,
        "lat": alert.lat,
    }
