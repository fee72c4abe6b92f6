"""The alerts that are open or lately closed, and how verdicts open and close them."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from herdstream.models.kernel import Bools, Ints
from herdstream.models.units import BEGINNING_US, DAY_US, END_US
from herdstream.records.results import RESULTS
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene

# A closed alert still explains other problems, and bounds how early the next one can have begun.
CLOSED_KEPT_US = 4 * DAY_US
# It explains them for no more than this many times its own length: an hour astray is no excuse for two days.
AFTERMATH = 3


@dataclass
class Alert:
    rule: str
    problem: str
    severity: str
    subject: int
    animal_id: str | None
    alert_id: str
    opened_us: int
    # The time of the data that showed it, and of the newest that still do.
    shown_us: int
    last_shown_us: int
    raised_us: int
    message: str
    evidence: str
    lon: float | None
    lat: float | None
    closed_us: int | None = None
    notify: bool = False


@dataclass
class Past:
    rule: str
    problem: str
    subject: int
    of_animal: bool
    shown_us: int
    closed_us: int
    opened_us: int


@dataclass
class Book:
    # By rule and subject.
    open: dict[str, dict[int, Alert]] = field(default_factory=dict)
    past: list[Past] = field(default_factory=list)

    def __post_init__(self) -> None:
        # Since the last `take_news`, which ends each evaluation.
        self._news: dict[str, Alert] = {}

    def open_alerts(self) -> list[Alert]:
        return [alert for of_rule in self.open.values() for alert in of_rule.values()]

    def enter(self, rule: Rule, verdicts: Verdicts, watched: Bools, scene: Scene) -> None:
        """Go through the watched verdicts in time order."""
        is_open = self.open.setdefault(rule.name, {})
        wrong = verdicts.wrong & watched
        if not is_open and not wrong.any():
            return
        involved = np.isin(verdicts.subject, [*is_open, *np.unique(verdicts.subject[wrong]).tolist()])
        looks = np.flatnonzero(involved & watched & (wrong | verdicts.fine))
        looks = looks[np.lexsort((verdicts.time_us[looks], verdicts.subject[looks]))]
        subject, time_us, wrong = verdicts.subject[looks], verdicts.time_us[looks], wrong[looks]
        explained, floor_us = self._explained(rule, subject, time_us)
        # Only the ends of each run of like verdicts can change anything.
        kind = subject * 4 + wrong * (1 + explained)
        for at in np.flatnonzero((np.diff(kind, prepend=-1) != 0) | (np.diff(kind, append=-1) != 0)).tolist():
            alert, at_us = is_open.get(int(subject[at])), int(time_us[at])
            if alert and wrong[at]:
                alert.last_shown_us = max(alert.last_shown_us, at_us)
            elif alert and at_us > alert.last_shown_us:
                self.close(alert, at_us, scene)
            elif not alert and wrong[at] and not explained[at]:
                self._open(rule, verdicts, int(looks[at]), int(floor_us[at]), scene)

    def _explained(self, rule: Rule, subject: Ints, time_us: Ints) -> tuple[Bools, Ints]:
        """Whether another problem explains each look, and when the last one that did ended."""
        explained, floor_us = np.zeros(len(subject), bool), np.full(len(subject), BEGINNING_US)
        if rule.explained_by:
            for other in [*self.past, *(_as_past(each, END_US) for each in self.open_alerts())]:
                if other.problem in rule.explained_by and (rule.about == "animal_id" or not other.of_animal):
                    own = slice(*subject.searchsorted([other.subject, other.subject + 1]))
                    rows = own if other.of_animal else slice(None)
                    end_us = other.closed_us + min(
                        rule.explained_for_us, AFTERMATH * (other.closed_us - other.opened_us)
                    )
                    explained[rows] |= (time_us[rows] >= other.shown_us) & (time_us[rows] < end_us)
                    ended = (time_us[rows] >= end_us) & (time_us[rows] < other.closed_us + CLOSED_KEPT_US)
                    floor_us[rows] = np.maximum(floor_us[rows], np.where(ended, end_us, BEGINNING_US))
        return explained, floor_us

    def _open(self, rule: Rule, verdicts: Verdicts, look: int, floor_us: int, scene: Scene) -> None:
        subject, shown_us = int(verdicts.subject[look]), int(verdicts.time_us[look])
        of_animal, herd_id = rule.about == "animal_id", scene.cast.herd_id
        name = herd_id if rule.about == "herd_id" else scene.history.subjects[rule.about][subject]
        closed_us = [
            each.closed_us for each in self.past if each.subject == subject and each.rule == rule.name
        ]
        opened_us = max(int(verdicts.since_us[look]), floor_us, *closed_us)
        if opened_us > shown_us or (of_animal and scene.cast.leaves_us(name, shown_us) == shown_us):
            return
        story = verdicts.tell(look)
        alert = Alert(
            rule.name,
            rule.problem,
            rule.severity,
            subject,
            name if of_animal else None,
            hashlib.sha256(json.dumps([rule.name, herd_id, name, opened_us]).encode()).hexdigest()[:20],
            opened_us,
            shown_us,
            shown_us,
            BEGINNING_US,
            story.message,
            story.evidence(),
            *scene.where(subject if of_animal else None, shown_us),
        )
        self.open[rule.name][subject] = self._news[alert.alert_id] = alert

    def close(self, alert: Alert, at_us: int, scene: Scene) -> None:
        if alert.animal_id is not None:
            at_us = min(at_us, scene.cast.leaves_us(alert.animal_id, alert.shown_us))
        alert.closed_us = max(at_us, alert.shown_us)
        self._news[alert.alert_id] = self.open[alert.rule].pop(alert.subject)
        self.past.append(_as_past(alert, alert.closed_us))

    def take_news(self, now_us: int, fresh_from_us: int | None) -> list[Alert]:
        """The alerts that have changed. In a live herd, what data since `fresh_from_us` still show notifies."""
        if fresh_from_us is not None:
            for alert in self.open_alerts():
                if not alert.notify and alert.last_shown_us >= fresh_from_us:
                    alert.notify, alert.raised_us, self._news[alert.alert_id] = True, now_us, alert
        news, self._news = list(self._news.values()), {}
        for alert in news:
            if alert.raised_us == BEGINNING_US:
                alert.raised_us = alert.shown_us if fresh_from_us is None else now_us
        self.past = [each for each in self.past if each.closed_us > now_us - CLOSED_KEPT_US]
        return news


def _as_past(alert: Alert, closed_us: int) -> Past:
    return Past(
        alert.rule,
        alert.problem,
        alert.subject,
        alert.animal_id is not None,
        alert.shown_us,
        closed_us,
        alert.opened_us,
    )


def as_table(herd_id: str, alerts: Iterable[Alert]) -> pa.Table | None:
    rows = [
        vars(alert)
        | {"herd_id": herd_id, "time": alert.opened_us, "opened": alert.opened_us}
        | {"closed": alert.closed_us, "raised": alert.raised_us}
        for alert in sorted(alerts, key=lambda each: (each.shown_us, each.alert_id))
    ]
    return pa.Table.from_pylist(rows, RESULTS["alerts"].schema) if rows else None
