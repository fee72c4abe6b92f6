"""EarthRanger, through version 2 of Gundi's API. An incident is one event there, which is kept up to date."""

import uuid
from http import HTTPStatus

import msgspec

from herdstream.records.site.notify import GundiRecipient
from herdstream.records.site.settings import Site
from herdstream.streams.incidents.channels.posting import request
from herdstream.streams.incidents.message import Message
from herdstream.streams.remote import RemoteFailure, secret_of

_DETAILS = ("problem", "severity", "herd_id", "animal_id", "animals", "resolved", "url")


class _Created(msgspec.Struct):
    object_id: uuid.UUID


def prepare(recipient: GundiRecipient) -> dict[str, str]:
    """The headers."""
    return {"apikey": secret_of(recipient.key_env, "key_env")}


def send(recipient: GundiRecipient, messages: list[Message], site: Site) -> str | None:
    """Returns Gundi's id of the event."""
    (message,), headers = messages, prepare(recipient)
    events, incident = f"{recipient.url.rstrip('/')}/events/", message.body["data"]
    details = {name: incident[name] for name in _DETAILS if incident[name] is not None}
    event = {
        "title": incident["title"],
        "event_details": details | {"incident_id": incident["id"], "rules": ", ".join(incident["rules"])},
    }
    if located := next((each for each in incident["alerts"] if None not in (each["lon"], each["lat"])), None):
        event["location"] = {"lat": located["lat"], "lon": located["lon"]}
    if message.kind == "resolved":
        event["status"] = "resolved"
    if message.reference:
        changes = {"status": "active"} | event
        try:
            request("PATCH", f"{events}{message.reference}/", msgspec.json.encode(changes), headers)
            return message.reference
        except RemoteFailure as failure:
            if failure.status != HTTPStatus.NOT_FOUND:
                raise
        # Gundi does not know the event. What is still going on becomes a new one.
        if message.kind == "resolved":
            return None
    event |= {
        "source": incident["animal_id"] or incident["herd_id"] or "herdstream",
        "event_type": recipient.event_types.get(incident["problem"], recipient.event_type),
        "recorded_at": incident["opened"],
        # Gundi discards an exact repeat, yet answers with a new id, whose updates then reach nobody.
        # So a try whose reply was lost must differ from the next.
        "annotations": {"attempt": uuid.uuid4().hex},
    }
    reply = request("POST", events, msgspec.json.encode(event), headers)
    try:
        return str(msgspec.json.decode(reply, type=_Created).object_id)
    except msgspec.DecodeError:
        # It has taken the event, and to send it again would double it.
        return None
