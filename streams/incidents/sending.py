"""Sending to a recipient of any kind."""

import logging
import uuid
from importlib import import_module
from typing import Protocol, cast

from herdstream.records.errors import InputError
from herdstream.records.site.notify import Recipient
from herdstream.records.site.settings import Site
from herdstream.streams.incidents.alert import Alert
from herdstream.streams.incidents.describing import iso, summary_of
from herdstream.streams.incidents.grouping import Incident
from herdstream.streams.incidents.handling import Handling
from herdstream.streams.incidents.message import TEST, Message
from herdstream.streams.remote import RemoteFailure

log = logging.getLogger(__name__)


class Channel(Protocol):
    """What a file in `channels` holds. Both functions raise RemoteFailure or InputError."""

    def prepare(self, recipient: Recipient) -> object:
        """Read and check the recipient's secrets, and send nothing."""

    def send(self, recipient: Recipient, messages: list[Message], site: Site) -> str | None: ...


def _channel(recipient: Recipient) -> Channel:
    return cast(Channel, import_module(f"{__package__}.channels.{recipient.__struct_config__.tag}"))


def send(recipient: Recipient, messages: list[Message], site: Site) -> str | None:
    """Only people take several messages at once. Returns the recipient's id for it, or raises RemoteFailure."""
    try:
        return _channel(recipient).send(recipient, messages, site)
    except RemoteFailure:
        raise
    except InputError as error:
        raise RemoteFailure(str(error)) from None
    except Exception as error:
        log.exception("Sending failed.")
        raise RemoteFailure(f"sending failed with {type(error).__name__}; the log has more") from None


def mistake_in(recipient: Recipient) -> str | None:
    """What would stop every message, as far as that shows without sending one."""
    try:
        _channel(recipient).prepare(recipient)
    except (RemoteFailure, InputError) as error:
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
