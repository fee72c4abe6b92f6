"""Alerts in, incidents out: one for each problem, however many rules, animals or herds show it."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from herdstream.models.units import DAY_US, HOUR_US
from herdstream.streams.incidents.alert import Alert, gravest

# Problems of one topic are one trouble when an animal or a herd has them together. Any other is its own topic.
_TOPICS = dict.fromkeys(("down", "health", "oestrus", "collar"), "condition") | dict.fromkeys(
    ("disturbance", "split", "travel"), "movement"
)
# These follow from troubles of several topics, so they join one, or are taken over by one that is found later.
_SYMPTOMS = ("apart", "unusual")
_TOPICS_WITH_SYMPTOMS = (None, "condition", "fence", "movement")
# Animals that do these together, in time and in place, do one thing.
CROWD_TOPICS = ("fence", "proximity")
CROWD_US, CROWD_M = 4 * HOUR_US, 2000.0
# Herds that report every few hours are not all last heard at once.
OUTAGE_US = 6 * HOUR_US
# A problem that comes back within this time never went away. Voltage and pasture swing with the day.
_REJOIN_US, LONGEST_REJOIN_US = 6 * HOUR_US, 2 * DAY_US
_SLOW_PROBLEMS = ("battery", "pasture")
# An alert whose engine has lost its state never closes. So after this long, none takes in new ones.
_STANDS_FOR_US = 7 * DAY_US
_FORGOTTEN_AFTER_US = 30 * DAY_US
_DEGREE_M = 111_195.0


def rejoin_us(alert: Alert) -> int:
    return LONGEST_REJOIN_US if alert.problem in _SLOW_PROBLEMS else _REJOIN_US


def topic_of(alert: Alert) -> str | None:
    return None if alert.problem in _SYMPTOMS else _TOPICS.get(alert.problem, alert.problem)


@dataclass(eq=False)
class Incident:
    id: str
    # None while it has nothing but symptoms.
    topic: str | None
    # In the order in which they joined.
    alerts: list[Alert]

    @property
    def lead(self) -> Alert:
        """The alert that gives the incident its title, problem and severity."""
        return gravest(self.alerts)

    @property
    def opened_us(self) -> int:
        return min(each.opened_us for each in self.alerts)

    @property
    def raised_us(self) -> int:
        return min(each.raised_us for each in self.alerts)

    @property
    def closed_us(self) -> int | None:
        return max(self.alerts, key=lambda each: each.until_us).closed_us

    @property
    def herds(self) -> list[str]:
        return sorted({each.herd_id for each in self.alerts})

    @property
    def animals(self) -> list[str]:
        return sorted({each.animal_id for each in self.alerts if each.animal_id})

    @property
    def rules(self) -> list[str]:
        return sorted({each.rule for each in self.alerts})

    @property
    def extent(self) -> int:
        """For how many animals or herds the gravest problem goes on, or once it is over, for how many it did."""
        lead = self.lead
        return len(
            {
                (each.herd_id, each.animal_id)
                for each in self.alerts
                if each.problem == lead.problem and (each.closed_us is None or lead.closed_us is not None)
            }
        )

    @property
    def title(self) -> str:
        lead, others = self.lead, self.extent - 1
        if not others:
            return lead.message
        noun = ("animal" if lead.animal_id else "herd") + "s" * (others > 1)
        return f"{lead.message.rstrip('.')} (and {others:,} more {noun})"


class Grouper:
    """Takes alerts one by one, in the order in which they were raised. No alert ever changes its incident."""

    def __init__(self, incidents: Iterable[Incident] = ()) -> None:
        self._filed: defaultdict[object, list[tuple[Alert, Incident]]] = defaultdict(list)
        members = [(alert, incident) for incident in incidents for alert in incident.alerts]
        for alert, incident in sorted(members, key=lambda member: _raised_order(member[0])):
            self._file(alert, incident)

    def add(self, alert: Alert) -> Incident:
        incident = next(self._matches(alert), None)
        if incident is None:
            incident = Incident(hashlib.sha256("\0".join(alert.key).encode()).hexdigest()[:16], None, [])
        incident.alerts.append(alert)
        incident.topic = incident.topic or topic_of(alert)
        self._file(alert, incident)
        return incident

    def _file(self, alert: Alert, incident: Incident) -> None:
        keys: list[object] = [(alert.herd_id, alert.animal_id)]
        if alert.problem in CROWD_TOPICS:
            keys.append((alert.herd_id, "crowd", alert.rule))
        if alert.problem == "outage":
            keys.append(alert.is_simulated)
        for key in keys:
            filed = self._filed[key]
            # At each doubling, so that years of alerts cost no more each than a month of them.
            if len(filed) >= 32 and not len(filed) & (len(filed) - 1):
                filed[:] = [
                    each for each in filed if _reach_us(each[0]) + _FORGOTTEN_AFTER_US > alert.opened_us
                ]
            filed.append((alert, incident))

    def _around(self, key: object, alert: Alert) -> Iterator[tuple[Alert, Incident]]:
        """Those filed under a key that overlap the alert or nearly do, the newest first."""
        for other, incident in reversed(self._filed.get(key, ())):
            gap_us = min(rejoin_us(alert), rejoin_us(other))
            if other.opened_us <= alert.until_us + gap_us and alert.opened_us <= _reach_us(other) + gap_us:
                yield other, incident

    def _matches(self, alert: Alert) -> Iterator[Incident]:
        """The incidents that the alert may join, the best first."""
        topic = topic_of(alert)
        own = [incident for _, incident in self._around((alert.herd_id, alert.animal_id), alert)]
        if topic is None:
            yield from (each for each in own if each.topic in _TOPICS_WITH_SYMPTOMS)
            return
        if topic == "outage" or is_silence(alert):
            for other, incident in self._around(alert.is_simulated, alert):
                began_together = abs(other.opened_us - alert.opened_us) <= OUTAGE_US
                if began_together and (topic == "outage" or alert.raised_us <= other.until_us):
                    yield incident
        yield from (each for each in own if each.topic == topic)
        if topic in CROWD_TOPICS:
            for other, incident in self._around((alert.herd_id, "crowd", alert.rule), alert):
                if abs(other.opened_us - alert.opened_us) <= CROWD_US and _are_close(alert, other):
                    yield incident
        if is_silence(alert):
            yield from (each for each in own if each.topic == "battery")
        if topic in _TOPICS_WITH_SYMPTOMS:
            yield from (each for each in own if each.topic is None)


def _reach_us(alert: Alert) -> int:
    return min(alert.until_us, alert.raised_us + _STANDS_FOR_US)


def is_silence(alert: Alert) -> bool:
    return alert.rule == "silent"


def _are_close(one: Alert, other: Alert) -> bool:
    if one.lon is None or one.lat is None or other.lon is None or other.lat is None:
        return True
    east_deg = ((one.lon - other.lon + 180) % 360 - 180) * math.cos(math.radians(one.lat))
    return math.hypot(east_deg, one.lat - other.lat) * _DEGREE_M <= CROWD_M


def group(alerts: Iterable[Alert]) -> list[Incident]:
    """The incidents that a service would make of these alerts, in the order in which it would open them.

    Of rows with one key, such as an alert's opening and its closing, the last stands.
    """
    standing = {each.key: each for each in alerts}
    grouper = Grouper()
    return list(dict.fromkeys(map(grouper.add, in_raised_order(standing.values()))))


def in_raised_order(alerts: Iterable[Alert]) -> list[Alert]:
    return sorted(alerts, key=_raised_order)


def _raised_order(alert: Alert) -> tuple[int, int, int, tuple[str, str]]:
    """Of those raised together the gravest comes first, so that the others find its incident."""
    return alert.raised_us, -alert.gravity, alert.opened_us, alert.key


def news(alerts: Iterable[Alert]) -> list[Alert]:
    """Those of an incident's alerts that were graver than all that went on, or had just ended, when they came."""
    found = []
    # By gravity, the time up to which a new alert says nothing new.
    covered_us: dict[int, int] = {}
    for alert in alerts:
        gravity = alert.gravity
        if all(alert.opened_us > until_us for each, until_us in covered_us.items() if each >= gravity):
            found.append(alert)
        until_us = alert.until_us + rejoin_us(alert)
        covered_us[gravity] = max(covered_us.get(gravity, until_us), until_us)
    return found
