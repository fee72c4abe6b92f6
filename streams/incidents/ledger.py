"""Every change of an incident. Each is one transaction, which also holds the notices that follow from it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from sqlite3 import Connection
from typing import Literal

import msgspec

from herdstream.models.units import DAY_US, END_US
from herdstream.records.site.settings import Site
from herdstream.records.storage.store import Store
from herdstream.streams.incidents import outbox
from herdstream.streams.incidents.alert import Alert
from herdstream.streams.incidents.database import ALERT_COLUMNS, SEVERAL_HERDS, Database, put, read_incident
from herdstream.streams.incidents.describing import summary_of
from herdstream.streams.incidents.grouping import LONGEST_REJOIN_US, Grouper, Incident, in_raised_order
from herdstream.streams.incidents.handling import Handling, after_alerts
from herdstream.streams.incidents.planning import Setting
from herdstream.streams.log.interface import now_us

MAX_INCIDENTS = 100_000


class Ledger:
    def __init__(self, store: Store, site: Callable[[], Site], clock_us: Callable[[], int] = now_us) -> None:
        self.database, self.site, self.clock_us = Database(store.root, clock_us), site, clock_us

    @contextmanager
    def changing(self) -> Iterator[tuple[Connection, Setting]]:
        with self.database.transaction(writing=True) as connection:
            now_us = self.clock_us()
            (muted_before_us,) = connection.execute("SELECT muted_before_us FROM progress").fetchone()
            if muted_before_us is None:
                muted_before_us = now_us
                connection.execute("UPDATE progress SET muted_before_us = ?", [now_us])
                connection.execute(
                    "UPDATE outbox SET state = 'failed', done_us = ?, payload = NULL, error = NULL "
                    "WHERE state IN ('waiting', 'sending')",
                    [now_us],
                )
            yield connection, Setting(self.site(), now_us, muted_before_us)

    def followed_until(self) -> int:
        with self.database.transaction() as connection:
            return int(connection.execute("SELECT followed_until FROM progress").fetchone()[0])

    def fold(self, rows: list[Alert], followed_until: int | None = None) -> None:
        """Take in rows of alerts. A row that says nothing new changes nothing, so any may come again."""
        with self.changing() as (connection, setting):
            _Fold(connection, setting).run(rows)
            if followed_until is not None:
                connection.execute("UPDATE progress SET followed_until = ?", [followed_until])

    def handle(
        self, incident_id: str, event: Literal["acknowledged", "resolved"], who: str, note: str
    ) -> None:
        """The first to acknowledge or resolve stands. Others only add their notes."""
        with self.changing() as (connection, setting):
            if not (found := read_incident(connection, incident_id)):
                return
            incident, handling = found
            state = handling.state
            if event == "resolved" and state != "resolved":
                handling.resolved_us, handling.resolved_by = setting.now_us, who
            elif event == "acknowledged" and state == "open":
                handling.acknowledged_us, handling.acknowledged_by = setting.now_us, who
                handling.acknowledged_extent = incident.extent
            if note or handling.state != state:
                happened = "note" if handling.state == state else event
                _add_event(connection, incident_id, setting.now_us, happened, who, note or None)
            _save(connection, incident, handling)
            outbox.plan(connection, incident, handling, setting)

    def plan_again(self) -> None:
        """For a site file that may have changed."""
        with self.changing() as (connection, setting):
            query = (
                "SELECT incident_id FROM outbox WHERE state IN ('waiting', 'sending') UNION "
                "SELECT incidents.id FROM incidents WHERE state = 'open' AND EXISTS "
                "(SELECT 1 FROM alerts WHERE incident_id = incidents.id AND notify)"
            )
            for (incident_id,) in connection.execute(query).fetchall():
                if found := read_incident(connection, incident_id):
                    outbox.plan(connection, *found, setting)

    def prune(self, most: int = MAX_INCIDENTS) -> None:
        """Forget incidents that retention has passed, and the oldest beyond a number, those that are over first."""
        with self.changing() as (connection, setting):
            if days := setting.site.retention.results_days:
                connection.execute(
                    "DELETE FROM incidents WHERE until_us < ?", [setting.now_us - days * DAY_US]
                )
            (count,) = connection.execute("SELECT count(*) FROM incidents").fetchone()
            if count > most:
                oldest = "SELECT id FROM incidents ORDER BY until_us, opened_us LIMIT ?"
                connection.execute(f"DELETE FROM incidents WHERE id IN ({oldest})", [count - most])


class _Fold:
    def __init__(self, connection: Connection, setting: Setting) -> None:
        self._connection, self._setting = connection, setting
        self._loaded: dict[str, tuple[Incident, Handling]] = {}
        self._alerts: dict[tuple[str, str], Alert] = {}
        # The incidents that have changed, each with the alerts that have, and those of them that may be news.
        self._changed: defaultdict[Incident, list[Alert]] = defaultdict(list)
        self._added: defaultdict[Incident, list[Alert]] = defaultdict(list)

    def run(self, rows: list[Alert]) -> None:
        new: dict[tuple[str, str], Alert] = {}
        now_us = self._setting.now_us
        for row in rows:
            query = "SELECT incident_id, closed_us IS NOT NULL FROM alerts WHERE herd_id = ? AND alert_id = ?"
            if known := self._connection.execute(query, row.key).fetchone():
                if not known[1]:
                    self._update(self._load(known[0]), row)
            elif row.key in new:
                _merge(new[row.key], row, now_us)
            else:
                row.seen_us, row.seen_closed_us = now_us, 0 if row.closed_us is None else now_us
                new[row.key] = row
        grouper = Grouper(self._neighbours(list(new.values())))
        for alert in in_raised_order(new.values()):
            incident = grouper.add(alert)
            self._changed[incident].append(alert)
            self._added[incident].append(alert)
        for incident, alerts in self._changed.items():
            self._store(incident, alerts)

    def _load(self, incident_id: str) -> Incident:
        if incident_id not in self._loaded and (found := read_incident(self._connection, incident_id)):
            self._loaded[incident_id] = found
            self._alerts.update({each.key: each for each in found[0].alerts})
        return self._loaded[incident_id][0]

    def _update(self, incident: Incident, row: Alert) -> None:
        alert = self._alerts[row.key]
        if _merge(alert, row, self._setting.now_us):
            self._changed[incident].append(alert)
            if alert.closed_us is None:
                self._added[incident].append(alert)

    def _neighbours(self, alerts: list[Alert]) -> list[Incident]:
        """The incidents that any of some alerts could join."""
        by_herd = defaultdict(list)
        for alert in alerts:
            by_herd[alert.herd_id].append(alert)
        found: set[tuple[int, str]] = set()
        for herd_id, own in by_herd.items():
            from_us = min(each.opened_us for each in own) - LONGEST_REJOIN_US
            until_us = max(each.until_us for each in own) + LONGEST_REJOIN_US
            for index, condition in (
                ("incidents_by_end", "herd_id = :herd"),
                ("outages_by_end", "topic = 'outage'"),
            ):
                found.update(
                    self._connection.execute(
                        f"SELECT rowid, id FROM incidents INDEXED BY {index} "
                        f"WHERE {condition} AND until_us >= :from AND opened_us <= :until",
                        {"herd": herd_id, "from": from_us, "until": until_us},
                    )
                )
        return [self._load(incident_id) for _, incident_id in sorted(found)]

    def _store(self, incident: Incident, alerts: list[Alert]) -> None:
        connection, setting = self._connection, self._setting
        before = self._loaded[incident.id][1] if incident.id in self._loaded else None
        added = self._added[incident]
        handling, event = after_alerts(incident, before, added, setting.now_us, setting.settle_us)
        _save(connection, incident, handling)
        for alert in alerts:
            row = {name: getattr(alert, name) for name in ALERT_COLUMNS}
            number = put(connection, "alerts", row | {"incident_id": incident.id}, "herd_id, alert_id")
            if alert.evidence:
                put(connection, "evidence", {"number": number, "json": alert.evidence}, "number")
        if before is None:
            _add_event(connection, incident.id, incident.raised_us, "opened")
        if event:
            # An all-clear's data can be older than the moment at which they, or those before them, came.
            times_us = (max(each.raised_us, each.closed_us or each.raised_us) for each in alerts)
            _add_event(connection, incident.id, max(times_us), event)
        if any(each.notify for each in incident.alerts):
            outbox.plan(connection, incident, handling, setting)


def _merge(alert: Alert, row: Alert, now_us: int) -> bool:
    """Take up what a later row of an alert adds, and say whether it adds anything. No replay reopens one."""
    if alert.closed_us is not None:
        return False
    if row.closed_us is not None:
        alert.closed_us, alert.seen_closed_us = row.closed_us, now_us
        return True
    if row.gravity <= alert.gravity and row.notify <= alert.notify:
        return False
    for name in ("problem", "severity", "raised_us", "message", "lon", "lat", "evidence"):
        setattr(alert, name, getattr(row, name))
    alert.notify, alert.seen_us = alert.notify or row.notify, now_us
    return True


def _save(connection: Connection, incident: Incident, handling: Handling) -> None:
    summary, closed_us = summary_of(incident, handling), incident.closed_us
    row = {
        "id": incident.id,
        "topic": incident.topic,
        "herd_id": summary["herd_id"] or SEVERAL_HERDS,
        "state": handling.state,
        "opened_us": incident.opened_us,
        "raised_us": incident.raised_us,
        "until_us": END_US if closed_us is None else closed_us,
        "summary": msgspec.json.encode(summary),
    }
    put(connection, "incidents", row | vars(handling), "id")


def _add_event(
    connection: Connection,
    incident_id: str,
    time_us: int,
    event: str,
    who: str | None = None,
    note: str | None = None,
) -> None:
    connection.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?)", [incident_id, time_us, event, who, note])
