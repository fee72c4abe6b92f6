"""An incident's state: open, acknowledged or resolved."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from herdstream.streams.incidents.alert import Alert
from herdstream.streams.incidents.grouping import CROWD_TOPICS, Incident, news

State = Literal["open", "acknowledged", "resolved"]
STATES: tuple[State, ...] = get_args(State)
# A crowd is news again when it has grown by this factor.
SPREAD_FACTOR = 2


@dataclass
class Handling:
    # When it last came to need someone's attention.
    alerted_us: int
    acknowledged_us: int | None = None
    acknowledged_by: str | None = None
    acknowledged_extent: int = 0
    resolved_us: int | None = None
    # None for the all-clear.
    resolved_by: str | None = None

    @property
    def state(self) -> State:
        if self.resolved_us is not None:
            return "resolved"
        return "open" if self.acknowledged_us is None else "acknowledged"


class Change(NamedTuple):
    handling: Handling
    # For the history, if anything happened.
    event: str | None = None


def after_alerts(
    incident: Incident, before: Handling | None, added: list[Alert], now_us: int, settle_us: int
) -> Change:
    """What becomes of the state now that some alerts have joined, or have closed."""
    closed_us = incident.closed_us
    if before is None:
        return Change(Handling(now_us, resolved_us=closed_us), None if closed_us is None else "resolved")
    if closed_us is not None:
        if before.resolved_by is None:
            was_resolved, before.resolved_us = before.resolved_us is not None, closed_us
            return Change(before, None if was_resolved else "resolved")
        return Change(before)
    going = {each.key: each for each in added if each.closed_us is None}
    if not going:
        return Change(before)
    earlier = [each for each in incident.alerts if each.key not in going]
    # History that nobody was told of must not stand in for a live alert.
    told = [each for each in incident.alerts if each.notify]
    is_graver = any(each.key in going for each in (*news(incident.alerts), *news(told)))
    if earlier and all(each.closed_us is not None for each in earlier) and before.state == "resolved":
        had_settled = now_us - max(each.seen_closed_us for each in earlier) >= settle_us
        if is_graver or had_settled or before.resolved_by:
            return Change(Handling(now_us), "returned")
        before.resolved_us = None
        return Change(before, "returned")
    if is_graver:
        return Change(Handling(now_us), "worsened")
    if before.state == "resolved":
        is_new = any(
            each.problem in CROWD_TOPICS and each.opened_us > (before.resolved_us or 0) for each in added
        )
        return Change(Handling(now_us), "spread") if is_new or not before.resolved_by else Change(before)
    is_crowd = incident.topic in CROWD_TOPICS
    if before.acknowledged_us and is_crowd and incident.extent >= SPREAD_FACTOR * before.acknowledged_extent:
        return Change(Handling(now_us), "spread")
    return Change(before)
