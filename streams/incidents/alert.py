"""A row of the `alerts` table, and how grave it is."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import repeat

import pyarrow as pa

from herdstream.models.units import END_US
from herdstream.records.observations import SIMULATED_PREFIX, TIME
from herdstream.records.site.notify import PROBLEMS, SEVERITIES

# These say more than the other problems of their severity do, so they are news after any of those.
_WEIGHTS = {"down": 2, "outage": 2, "collar": 1}
_PRECEDENCE = {problem: -place for place, problem in enumerate(PROBLEMS)}


@dataclass(slots=True)
class Alert:
    alert_id: str
    rule: str
    herd_id: str
    animal_id: str | None
    problem: str
    severity: str
    opened_us: int
    closed_us: int | None
    raised_us: int
    notify: bool = False
    message: str = ""
    lon: float | None = None
    lat: float | None = None
    # When the service first read it, and when it read that it had closed.
    seen_us: int = 0
    seen_closed_us: int = 0
    evidence: str | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.herd_id, self.alert_id

    @property
    def until_us(self) -> int:
        return END_US if self.closed_us is None else self.closed_us

    @property
    def is_simulated(self) -> bool:
        return self.herd_id.startswith(SIMULATED_PREFIX)

    @property
    def gravity(self) -> int:
        """People are told again only when this rises."""
        return 3 * SEVERITIES.index(self.severity) + _WEIGHTS.get(self.problem, 0)


def gravest(alerts: Iterable[Alert]) -> Alert:
    """Of those that go on, if any does. Of equals, the first given."""
    return max(
        alerts,
        key=lambda each: (
            each.closed_us is None,
            each.gravity,
            _PRECEDENCE.get(each.problem, -len(PROBLEMS)),
        ),
    )


def alerts_of(rows: pa.Table) -> list[Alert]:
    """From rows of the `alerts` table. A data frame is read with `pa.Table.from_pandas`."""

    def values(name: str) -> Iterable[object]:
        if name not in rows.column_names:
            return repeat(None, len(rows))
        is_time = name in ("opened", "closed", "raised")
        column = rows[name].cast(TIME, safe=False).cast(pa.int64()) if is_time else rows[name]
        found: list[object] = column.to_pylist()
        return found

    names = "alert_id rule herd_id animal_id problem severity opened closed raised notify message lon lat"
    alerts = []
    for *fields, evidence in zip(*map(values, [*names.split(), "evidence"]), strict=True):
        alert = Alert(*fields)
        alert.evidence, alert.notify, alert.message = evidence, bool(alert.notify), alert.message or ""
        alert.animal_id, alert.problem = alert.animal_id or None, alert.problem or alert.rule
        alert.raised_us = max(alert.raised_us or alert.opened_us, alert.opened_us)
        # A newer worker may know a severity that this release does not.
        alert.severity = alert.severity if alert.severity in SEVERITIES else "warning"
        alerts.append(alert)
    return alerts
