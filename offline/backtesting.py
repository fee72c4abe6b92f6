"""Run the alert rules over stored results, and see which alerts a change would bring or take away."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import msgspec
import pandas as pd
import pyarrow as pa

from herdstream.models.units import END_US
from herdstream.records.errors import InputError
from herdstream.records.identity import Resolver
from herdstream.records.observations import NO_HERD, TIME
from herdstream.records.roster import Roster
from herdstream.records.storage.snapshot import Snapshot, Span
from herdstream.streams.alerts.watch import LOOK_BACK_US
from herdstream.streams.engine.online import over_history
from herdstream.streams.incidents.alert import Alert, alerts_of
from herdstream.streams.incidents.grouping import group
from herdstream.streams.progress import OnProgress

COLUMNS = ("change", "rule", "herd_id", "animal_id", "opened", "closed", "message", "problem", "severity")
COLUMNS_BY_SIDE = ("raised_before", "raised_after", "incident_before", "incident_after")
# Who is in which herd is in the stored results already, and only a recomputation changes it.
_TRIED_KEYS = ("alerts", "zones", "paddocks", "timezone", "milking_min", "herd_species", "species")


def backtest(
    snapshot: Snapshot,
    changed: Roster | None,
    herds: Collection[str],
    span: Span,
    on_progress: OnProgress,
    *,
    stored: bool,
) -> pd.DataFrame:
    known = [each for each in snapshot.herds() if each != NO_HERD]
    if absent := [each for each in herds if each not in known]:
        raise InputError(
            f"{snapshot.store.root} has no herd {absent[0]!r}. It has: {', '.join(known) or 'none'}"
        )
    current = snapshot.census.resolver.roster
    tried = msgspec.structs.replace(current, **{key: getattr(changed or current, key) for key in _TRIED_KEYS})
    before: list[Alert] = []
    after: list[Alert] = []
    for done, herd_id in enumerate(chosen := sorted(set(herds)) or known):
        on_progress("Running the rules", done / len(chosen))
        after += (found := _run(snapshot, herd_id, span, tried))
        if stored:
            before += [alert for rows in snapshot.results("alerts", herd_id) for alert in alerts_of(rows)]
        else:
            before += found if tried == current else _run(snapshot, herd_id, span, current)
    on_progress("Running the rules", 1.0)
    return _compared(before, after, span)


def _run(snapshot: Snapshot, herd_id: str, span: Span, roster: Roster) -> list[Alert]:
    warmed = Span(span.start_us - LOOK_BACK_US, span.end_us)
    found = over_history(snapshot, herd_id, warmed, Resolver(roster))
    rows = (alert for tables in found if "alerts" in tables for alert in alerts_of(tables["alerts"]))
    return list({alert.alert_id: alert for alert in rows}.values())


def _pairs(before: Iterable[Alert], after: Iterable[Alert]) -> Iterator[tuple[Alert | None, Alert | None]]:
    """An alert stays if the same rule speaks of the same animal at the same time, even if sooner or later."""
    sides: defaultdict[object, tuple[list[Alert], list[Alert]]] = defaultdict(lambda: ([], []))
    for side, alerts in enumerate((before, after)):
        for alert in sorted(alerts, key=lambda each: -each.opened_us):
            sides[alert.rule, alert.herd_id, alert.animal_id][side].append(alert)
    for old, new in sides.values():
        while old or new:
            if (
                old
                and new
                and max(old[-1].opened_us, new[-1].opened_us) <= min(old[-1].until_us, new[-1].until_us)
            ):
                yield old.pop(), new.pop()
            elif (old[-1].opened_us if old else END_US) < (new[-1].opened_us if new else END_US):
                yield old.pop(), None
            else:
                yield None, new.pop()


def _compared(before: list[Alert], after: list[Alert], span: Span) -> pd.DataFrame:
    incidents = [
        {alert.key: each.id for each in group(side) for alert in each.alerts} for side in (before, after)
    ]
    rows = []
    for pair in _pairs(before, after):
        old, new = pair
        if (alert := new or old) and any(
            each and span.start_us <= each.raised_us < span.end_us for each in pair
        ):
            rows.append(
                (
                    "stays" if old and new else "comes" if new else "goes",
                    *(alert.rule, alert.herd_id, alert.animal_id, alert.opened_us, alert.closed_us),
                    *(alert.message, alert.problem, alert.severity),
                    *(each and each.raised_us for each in pair),
                    *(each and ids[each.key] for each, ids in zip(pair, incidents, strict=True)),
                )
            )
    frame = pd.DataFrame(rows, columns=[*COLUMNS, *COLUMNS_BY_SIDE], dtype=object)
    for name in frame.columns:
        is_time = name.startswith(("opened", "closed", "raised"))
        frame[name] = pa.array(frame[name], TIME if is_time else pa.string()).to_pandas()
    return frame.sort_values(["opened", "herd_id", "animal_id", "rule"], ignore_index=True)
