"""Takes one recipient's notices from the outbox to it. A notice is marked before it is sent, and after."""

import logging
import random
from sqlite3 import Connection

import msgspec

from herdstream.models.units import DAY_US, HOUR_US, MINUTE_US, SECOND_US
from herdstream.records.site.notify import Recipient
from herdstream.streams.incidents import outbox
from herdstream.streams.incidents.database import read_incident
from herdstream.streams.incidents.ledger import Ledger
from herdstream.streams.incidents.message import Message, body_of
from herdstream.streams.incidents.planning import Notice, Setting
from herdstream.streams.incidents.sending import send
from herdstream.streams.remote import RemoteFailure

log = logging.getLogger(__name__)

FIRST_WAIT_US, LONGEST_WAIT_US, LONGEST_ASKED_WAIT_US = 2 * SECOND_US, 10 * MINUTE_US, HOUR_US
GIVE_UP_AFTER_US = 3 * DAY_US
MOST_IN_ONE_MESSAGE = 1000
# A person who has had this many messages lately gets the rest together, and what is critical a minute apart.
FLOOD_MESSAGES, FLOOD_US, FLOOD_CRITICAL_GAP_US = 5, 10 * MINUTE_US, MINUTE_US

_DUE = "state IN ('waiting', 'sending') AND due_us <= ?1 AND retry_us <= ?1"


def recipients_due(ledger: Ledger) -> list[str]:
    with ledger.database.transaction() as connection:
        query = f"SELECT DISTINCT recipient FROM outbox WHERE {_DUE}"
        return [name for (name,) in connection.execute(query, [ledger.clock_us()])]


def deliver_next(ledger: Ledger, name: str) -> bool:
    """Make one attempt, if any is due, and say whether to look again at once. One thread a recipient may do so."""
    with ledger.changing() as (connection, setting):
        recipient = setting.site.notify.recipients.get(name)
        if recipient is None or not (due := _due(connection, name, recipient, setting.now_us)):
            return False
        claimed = [pair for each in due if (pair := _claim(connection, each, recipient, setting))]
    if not claimed:
        return True
    reference = failure = None
    try:
        reference = send(recipient, [message for _, message in claimed], setting.site)
    except RemoteFailure as error:
        failure = error
        if not claimed[0][0].error:
            log.error("Cannot notify %s: %s. It will be tried again.", name, error)
    with ledger.changing() as (connection, setting):
        # Notices that failed together are tried again together.
        jitter = random.uniform(0.8, 1.0)
        for notice, _ in claimed:
            _record(notice, reference, failure, setting.now_us, jitter)
            if found := read_incident(connection, notice.incident_id):
                outbox.save_notice(connection, notice)
                outbox.plan(connection, *found, setting)
    return failure is None


def _due(connection: Connection, name: str, recipient: Recipient, now_us: int) -> list[Notice]:
    """A notice that keeps failing goes behind the others."""
    order = "ORDER BY error IS NOT NULL, kind = 'resolved', gravity DESC, retry_us, rowid LIMIT ?3"
    most = MOST_IN_ONE_MESSAGE if recipient.is_person else 1
    due = outbox.read_notices(connection, f"{_DUE} AND recipient = ?2 {order}", now_us, name, most)
    if recipient.is_person and due:
        query = "SELECT DISTINCT done_us FROM outbox WHERE state = 'sent' AND recipient = ? AND done_us > ?"
        lately_us = [time_us for (time_us,) in connection.execute(query, [name, now_us - FLOOD_US])]
        if len(lately_us) >= FLOOD_MESSAGES:
            is_urgent = any(each.severity == "critical" and each.kind != "resolved" for each in due)
            return due if is_urgent and now_us - max(lately_us) >= FLOOD_CRITICAL_GAP_US else []
    return due


def _claim(
    connection: Connection, notice: Notice, recipient: Recipient, setting: Setting
) -> tuple[Notice, Message] | None:
    """None if the notice no longer matters, or is not due after all."""
    if not (found := read_incident(connection, notice.incident_id)):
        return None
    # One that is still `sending` was cut off by a crash. It goes again as it was, with the same id.
    outbox.plan(connection, *found, setting)
    own = [
        each
        for each in outbox.notices_of(connection, notice.incident_id)
        if each.recipient == notice.recipient
    ]
    notice = next(each for each in own if each.id == notice.id)
    if notice.state != "sending" and (notice.state != "waiting" or notice.due_us > setting.now_us):
        return None
    if notice.payload is None:
        body = body_of(notice, *found, recipient, setting.site, setting.now_us)
        notice.payload, notice.first_tried_us = msgspec.json.encode(body), setting.now_us
    notice.state, notice.attempts = "sending", notice.attempts + 1
    outbox.save_notice(connection, notice)
    reference = next((each.reference for each in reversed(own) if each.reference), None)
    return notice, Message(notice.id, msgspec.json.decode(notice.payload), reference)


def _record(
    notice: Notice, reference: str | None, failure: RemoteFailure | None, now_us: int, jitter: float
) -> None:
    notice.error, notice.reference = str(failure) if failure else None, reference
    if failure is None or now_us - (notice.first_tried_us or now_us) >= GIVE_UP_AFTER_US:
        notice.state, notice.done_us, notice.payload = "failed" if failure else "sent", now_us, None
        return
    wait_us = jitter * min(FIRST_WAIT_US * 2 ** min(notice.attempts - 1, 20), LONGEST_WAIT_US)
    asked_us = min(failure.retry_after_s * SECOND_US, LONGEST_ASKED_WAIT_US)
    notice.state, notice.retry_us = "waiting", now_us + round(max(wait_us, asked_us))
