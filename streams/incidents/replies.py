"""The shapes of the routes' replies, which OpenAPI shows. Times are ISO 8601, in UTC."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from herdstream.streams.incidents.handling import State


class IncidentSummary(TypedDict):
    id: str
    state: State
    problem: str
    severity: str
    title: str
    herd_id: str | None
    animal_id: str | None
    herds: list[str]
    animals: int
    opened: str
    raised: str
    acknowledged: str | None
    acknowledged_by: str | None
    resolved: str | None
    resolved_by: str | None
    rules: list[str]


class IncidentList(TypedDict):
    incidents: list[IncidentSummary]
    counts: dict[State, int]
    next: str | None


class AlertRow(TypedDict):
    rule: str
    herd_id: str
    animal_id: str | None
    opened: str
    closed: str | None
    message: str
    time: str
    alert_id: str
    problem: str
    severity: str
    raised: str
    notify: bool
    lon: float | None
    lat: float | None
    evidence: Any


class HistoryEntry(TypedDict):
    time: str
    event: str
    by: NotRequired[str | None]
    note: NotRequired[str | None]
    recipient: NotRequired[str]
    kind: NotRequired[str]
    state: NotRequired[str]
    attempts: NotRequired[int]
    error: NotRequired[str | None]


class IncidentDetails(IncidentSummary):
    alerts: list[AlertRow]
    history: list[HistoryEntry]
