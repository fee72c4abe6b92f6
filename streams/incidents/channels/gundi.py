"""EarthRanger, through version 2 of Gundi's API. An incident is one event there, which is kept up to date."""

import uuid

import msgspec

from herdstream.records.site.notify import GundiRecipient
from herdstream.streams.incidents.channels.failure import secret_of
from herdstream.streams.incidents.channels.posting import request
from herdstream.streams.incidents.message import Message

_DETAILS = ("problem", "severity", "herd_id", "animal_id", "animals", "resolved", "url")


class _Created(msgspec.Struct):
    object_id: uuid.UUID


def send(recipient: GundiRecipient, message: Message) -> str | None:
    """Returns Gundi's id of the event."""
    headers = {"apikey": secret_of(recipient.key_env, "key_env")}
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
        request("PATCH", f"{events}{message.reference}/", msgspec.json.encode(changes), headers)
        return message.reference
    event |= {
        "source": incident["animal_id"] or incident["herd_id"] or "herdstream",
        "event_type": recipient.event_types.get(incident["problem"], recipient.event_type),
        "recorded_at": incident["opened"],
    }
    reply = request("POST", events, msgspec.json.encode(event), headers)
    try:
        return str(msgspec.json.decode(reply, type=_Created).object_id)
    except msgspec.DecodeError:
        # It has taken the event, and to send it again would double it.
        return None
