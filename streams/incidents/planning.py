"""What a recipient should be told next of an incident, and when. It follows from what it has been told."""

import hashlib
from dataclasses import dataclass
from typing import Literal, NamedTuple

from herdstream.models.units import BEGINNING_US, HOUR_US, MINUTE_US, SECOND_US
from herdstream.records.site.notify import SEVERITIES, Recipient
from herdstream.records.site.settings import Site
from herdstream.records.site.sources import duration_s
from herdstream.streams.incidents.alert import Alert
from herdstream.streams.incidents.grouping import CROWD_TOPICS, Incident, news, rejoin_us
from herdstream.streams.incidents.handling import SPREAD_FACTOR, Handling
from herdstream.streams.incidents.quiet import after_quiet_us

Kind = Literal["opened", "escalated", "worsened", "spread", "returned", "remains", "acknowledged", "resolved"]
# A stampede can be over before anyone has been told, and is still worth telling for this long.
BRIEF_US = 10 * MINUTE_US
SPREAD_GAP_US = 10 * MINUTE_US
# Collars come back one by one after an outage. Those that have not by then are a problem of their own.
AFTER_OUTAGE_US = HOUR_US


@dataclass
class Notice:
    """A row of the outbox."""

    id: str
    incident_id: str
    recipient: str
    kind: Kind
    due_us: int
    # Of the incident as this recipient is told it.
    problem: str
    severity: str
    gravity: int
    extent: int
    # A notice is `sending` from just before an attempt until its result is recorded.
    state: Literal["waiting", "sending", "sent", "dropped", "failed"] = "waiting"
    attempts: int = 0
    first_tried_us: int | None = None
    retry_us: int = 0
    done_us: int | None = None
    error: str | None = None
    # Fixed at the first attempt, so that every attempt says the same.
    payload: bytes | None = None
    # The recipient's own id for what it was sent.
    reference: str | None = None


class Setting(NamedTuple):
    site: Site
    now_us: int
    # What was raised or over before this time may have been told by a service whose records are gone.
    muted_before_us: int = BEGINNING_US

    @property
    def settle_us(self) -> int:
        return _duration_us(self.site.notify.all_clear_after)


def _duration_us(text: str) -> int:
    return round(duration_s(text) * SECOND_US)


def concerns(alert: Alert, recipient: Recipient) -> bool:
    return (
        alert.notify
        and (recipient.simulated or not alert.is_simulated)
        and (recipient.herds is None or alert.herd_id in recipient.herds)
        and recipient.wants(alert.problem, alert.severity)
    )


def as_seen_by(incident: Incident, recipient: Recipient) -> Incident:
    return Incident(
        incident.id, incident.topic, [each for each in incident.alerts if concerns(each, recipient)]
    )


def next_notice(
    incident: Incident, handling: Handling, name: str, told: list[Notice], setting: Setting
) -> Notice | None:
    """`told` are the notices that have gone to this recipient, in order."""
    recipient = setting.site.notify.recipients[name]
    seen = as_seen_by(incident, recipient)
    return _Plan(seen, handling, name, recipient, told, setting).notice() if seen.alerts else None


class _Plan:
    def __init__(
        self,
        seen: Incident,
        handling: Handling,
        name: str,
        recipient: Recipient,
        told: list[Notice],
        setting: Setting,
    ) -> None:
        self._seen, self._lead, self._handling = seen, seen.lead, handling
        self._name, self._recipient, self._told, self._setting = name, recipient, told, setting
        self._all_clears = [place for place, each in enumerate(told) if each.kind == "resolved"]
        since = told[self._all_clears[-1] + 1 :] if self._all_clears else told
        # What the recipient takes to be going on.
        self._standing = [each for each in since if each.kind != "acknowledged"]

    def notice(self) -> Notice | None:
        if self._handling.resolved_by:
            return self._all_clear(self._handling.resolved_us or 0, wait_us=0)
        if self._lead.closed_us is not None:
            if brief := self._brief_problem():
                return brief
            # After one all-clear that did not hold, the next waits until the incident cannot come back.
            wait_us = rejoin_us(self._lead) if self._all_clears else self._setting.settle_us
            return self._all_clear(max(each.seen_closed_us for each in self._seen.alerts), wait_us)
        return self._problem() or self._spread() or self._acknowledgement()

    def _brief_problem(self) -> Notice | None:
        until_us = self._lead.raised_us + BRIEF_US
        notice = self._problem() if not self._all_clears and self._setting.now_us < until_us else None
        return notice if notice and notice.due_us < until_us and notice.kind != "escalated" else None

    def _problem(self) -> Notice | None:
        lead = self._lead
        up_to_lead = self._seen.alerts[: self._seen.alerts.index(lead) + 1]
        cause = [each for each in news(up_to_lead) if each.gravity >= lead.gravity][-1]
        if self._standing and self._standing[-1].problem == "outage" != lead.problem:
            outages = (each for each in self._seen.alerts if each.problem == "outage")
            ended_us = max((each.seen_closed_us for each in outages), default=0)
            return self._notice("remains", self._standing[-1].id, ended_us + AFTER_OUTAGE_US)
        if any(
            each.gravity >= lead.gravity and (each.first_tried_us or 0) >= cause.seen_us
            for each in self._standing
        ):
            return None
        about = [*cause.key, str(lead.gravity), *(self._told[place].id for place in self._all_clears)]
        kind: Kind = "worsened" if self._standing else "returned" if self._all_clears else "opened"
        if (lead if kind == "returned" else cause).raised_us < self._setting.muted_before_us:
            return None
        from_us = max(cause.seen_us, self._handling.alerted_us if kind == "returned" else 0)
        if self._recipient.escalate_after and not self._standing:
            # The wait starts when the others could be told.
            from_us = self._after_quiet_us(max(from_us, self._handling.alerted_us), lead.severity, None)
            kind, from_us = "escalated", from_us + _duration_us(self._recipient.escalate_after)
        acknowledged_us = self._handling.acknowledged_us
        if acknowledged_us is not None and acknowledged_us >= cause.seen_us:
            was_held = self._after_quiet_us(from_us, lead.severity, self._recipient) > acknowledged_us
            if was_held or kind == "escalated":
                return None
        return self._notice(kind, "\0".join(about), from_us)

    def _spread(self) -> Notice | None:
        if not self._standing or self._lead.problem not in CROWD_TOPICS or self._handling.state != "open":
            return None
        last = self._standing[-1]
        last_us = last.first_tried_us or 0
        has_grown = self._seen.extent >= SPREAD_FACTOR * last.extent
        if (has_grown or self._handling.alerted_us > last_us) and self._seen.extent > last.extent:
            is_muted = self._seen.alerts[-1].raised_us < self._setting.muted_before_us
            return None if is_muted else self._notice("spread", last.id, last_us + SPREAD_GAP_US)
        return None

    def _acknowledgement(self) -> Notice | None:
        """Only systems are told of it. People have the inbox."""
        at_us = self._handling.acknowledged_us
        if not self._standing or not self._recipient.is_told_of_acknowledgements or at_us is None:
            return None
        if at_us < self._setting.muted_before_us:
            return None
        return self._notice("acknowledged", str(at_us), at_us)

    def _all_clear(self, over_us: int, wait_us: int) -> Notice | None:
        if not self._standing:
            return None
        ended_us = over_us if self._handling.resolved_by else self._seen.closed_us or over_us
        if ended_us < self._setting.muted_before_us:
            return None
        # Whoever was woken for a problem also wants to know that it is over.
        severity = max(self._standing, key=lambda each: each.gravity).severity
        return self._notice("resolved", self._standing[0].id, over_us + wait_us, severity)

    def _after_quiet_us(self, time_us: int, severity: str, recipient: Recipient | None) -> int:
        site = self._setting.site
        waking = site.notify.wake_for
        if waking != "nothing" and SEVERITIES.index(severity) >= SEVERITIES.index(waking):
            return time_us
        return after_quiet_us(time_us, site.notify.quiet_minutes(recipient), site.timezone)

    def _notice(self, kind: Kind, about: str, from_us: int, severity: str | None = None) -> Notice | None:
        digest = hashlib.sha256("\0".join((self._name, kind, about)).encode()).hexdigest()
        notice_id, lead = f"msg_{digest[:32]}", self._lead
        if any(each.id == notice_id for each in self._told):
            return None
        severity = severity or lead.severity
        due_us = self._after_quiet_us(max(from_us, self._setting.now_us), severity, self._recipient)
        return Notice(
            notice_id,
            self._seen.id,
            self._name,
            kind,
            due_us,
            lead.problem,
            severity,
            lead.gravity,
            self._seen.extent,
        )
