"""A herd that goes live carries on from its files: their baselines, and the alerts that they left open."""

import logging

import pyarrow as pa

from herdstream.models.units import MINUTE_US
from herdstream.records.identity import Resolver
from herdstream.records.results import result
from herdstream.records.storage.snapshot import Snapshot, Span
from herdstream.streams.alerts.book import Alert
from herdstream.streams.alerts.rules import all_rules
from herdstream.streams.alerts.watch import COLUMNS, LOOK_BACK_US, Watch
from herdstream.streams.engine.online import Online, latest_part, over_history
from herdstream.streams.history.online import Row, as_rows

log = logging.getLogger(__name__)

# The partition's other herds wait while this many are read.
MAX_ROWS = 3_000_000


def taken_over(snapshot: Snapshot, herd_id: str, resolver: Resolver, clock_us: int) -> Online:
    """The online stages for a herd whose first live rows came at this time. They may do without a past."""
    try:
        return Online(watch=_warmed(snapshot, herd_id, resolver, clock_us))
    except MemoryError:
        raise
    except Exception:
        log.exception("The alert rules of herd %r start without its stored results.", herd_id)
        return Online()


def _warmed(snapshot: Snapshot, herd_id: str, resolver: Resolver, clock_us: int) -> Watch:
    online, span = Online(), Span(clock_us - LOOK_BACK_US, clock_us)
    if pieces := [piece for name in COLUMNS for piece in snapshot.pieces(result(name), herd_id, span)]:
        span = latest_part(span, pieces, MAX_ROWS)
        for _ in over_history(snapshot, herd_id, span, resolver, online=online, ends=False):
            pass
        # Nobody listened between the last file and now, so that is no outage.
        online.watch.clock_judged_us = online.watch.looked_us = clock_us - MINUTE_US
    stored = [row for rows in snapshot.results("alerts", herd_id) for row in as_rows(rows)]
    _adopt(online.watch, [row for row in stored if row["closed"] is None])
    return online.watch


def _adopt(watch: Watch, stored: list[Row]) -> None:
    """The stored alerts stand in for those found again, so that they keep their ids and can be closed."""
    found = {alert.alert_id: alert.subject for alert in watch.book.open_alerts()}
    of_herd = {rule.name for rule in all_rules() if rule.about == "herd_id"}
    watch.book.open = {}
    for row in stored:
        subject = 0 if row["rule"] in of_herd else found.get(row["alert_id"])
        if row["animal_id"] is not None:
            animals = watch.history.meet(pa.table({"animal_id": [row["animal_id"]]}))
            subject = None if animals is None else int(animals[0])
        if subject is not None:
            same = (
                "rule",
                "problem",
                "severity",
                "animal_id",
                "alert_id",
                "message",
                "evidence",
                "lon",
                "lat",
            )
            watch.book.open.setdefault(row["rule"], {})[subject] = Alert(
                **{name: row[name] for name in same},
                subject=subject,
                opened_us=row["opened"],
                shown_us=row["opened"],
                last_shown_us=row["opened"],
                raised_us=row["raised"],
                notify=row["notify"],
            )
