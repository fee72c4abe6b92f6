"""Sending to a recipient of any kind."""

import logging
import uuid

from herdstream.records.errors import InputError
from herdstream.records.site.notify import AppriseRecipient, GundiRecipient, Recipient
from herdstream.records.site.settings import Site
from herdstream.streams.incidents.alert import Alert
from herdstream.streams.incidents.channels import chat, gundi, webhook
from herdstream.streams.incidents.channels.failure import NotDelivered, secret_of
from herdstream.streams.incidents.describing import iso, summary_of
from herdstream.streams.incidents.grouping import Incident
from herdstream.streams.incidents.handling import Handling
from herdstream.streams.incidents.message import TEST, Message

log = logging.getLogger(__name__)


def send(recipient: Recipient, messages: list[Message], site: Site) -> str | None:
    """Only people take several messages at once. Returns the recipient's id for it, or raises NotDelivered."""
    try:
        if isinstance(recipient, GundiRecipient):
            return gundi.send(recipient, messages[0])
        if isinstance(recipient, AppriseRecipient):
            chat.send(recipient, messages, site.timezone)
        else:
            webhook.send(recipient, messages[0])
    except NotDelivered:
        raise
    except InputError as error:
        raise NotDelivered(str(error)) from None
    except Exception as error:
        log.exception("Sending failed.")
        raise NotDelivered(f"sending failed with {type(error).__name__}; the log has more") from None
    return None


def mistake_in(recipient: Recipient) -> str | None:
    """What would stop every message, as far as that shows without sending one."""
    try:
        if isinstance(recipient, GundiRecipient):
            secret_of(recipient.key_env, "key_env")
        elif isinstance(recipient, AppriseRecipient):
            chat.service_of(recipient)
        else:
            webhook.settings_of(recipient)
    except (NotDelivered, InputError) as error:
        return str(error)
    return None


def trial_message(name: str, site: Site, now_us: int) -> Message:
    """It has the keys of a real one, and names no herd."""
    key = uuid.uuid4().hex
    alert = Alert(
        key, TEST, "", None, TEST, "info", now_us, None, now_us, message=f"herdstream can reach {name}"
    )
    data = summary_of(Incident(key[:16], None, [alert]), Handling(now_us))
    data |= {"herd_id": None, "herds": [], "alerts": [], "url": site.notify.dashboard_url}
    return Message(f"msg_{key}", {"type": f"incident.{TEST}", "timestamp": iso(now_us), "data": data})
