"""Messages for people, as plain text."""

import re
import unicodedata
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from herdstream.records.site.notify import SEVERITIES
from herdstream.streams.incidents.describing import Json
from herdstream.streams.incidents.message import TEST, Message

MOST_LINES, MOST_ALERTS = 15, 4
_HEADINGS = {
    "escalated": "Not acknowledged",
    "worsened": "Now worse",
    "spread": "More animals",
    "returned": "Back again",
    "remains": "Still going on",
    TEST: "Test",
}
_SEVERITY_HEADINGS = {"info": "Note", "warning": "Warning", "critical": "Urgent"}

# Chat services read mentions, links and markup even in plain text, each in its own way. So the characters
# that start them become ones that only look the same: their full-width forms.
_ACTIVE = re.compile(
    r"[@<>\[\]*~`|\\]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # Within a word it is only a character.
    r"|&(?=#?\w+;)|#(?=[^\W\d])|!(?=\w)"
    r"|:(?=//|[^\W\d][\w+-]*:)"  # Addresses and emoji.
    r"|(?<=www)\.|^[#/]",
    re.IGNORECASE,
)
_TO_FULL_WIDTH = 0xFEE0


class Text(NamedTuple):
    title: str
    body: str
    # "resolved", or a severity.
    tone: str


def inert(text: str) -> str:
    """Users' text on one line, with nothing in it that a mail or chat program acts on."""
    # Breaks and other controls would end a header, and the marks of direction would disguise what follows.
    shown = "".join(
        each if each.isprintable() or unicodedata.name(each, "").endswith("JOINER") else " " for each in text
    )
    line = " ".join(shown.split()).replace("=?", "= ?")
    return _ACTIVE.sub(lambda found: chr(ord(found[0]) + _TO_FULL_WIDTH), line)


def _local(time: str, zone: ZoneInfo) -> str:
    moment = datetime.fromisoformat(time).astimezone(zone)
    return f"{moment:%a} {moment.day} {moment:%b %H:%M %Z}"


def _headline(message: Message) -> str:
    incident = message.body["data"]
    if message.kind == "resolved":
        heading = "Resolved" if incident["resolved_by"] else "All clear"
        return f"{heading}. It was: {inert(incident['title'])}"
    heading = _SEVERITY_HEADINGS[incident["severity"]]
    if message.kind in _HEADINGS:
        is_urgent = incident["severity"] == "critical"
        heading = f"{heading}, {_HEADINGS[message.kind].lower()}" if is_urgent else _HEADINGS[message.kind]
    return f"{heading}: {inert(incident['title'])}"


def _particulars(incident: Json, zone: ZoneInfo) -> list[str]:
    herds, (lead, *others) = incident["herds"], incident["alerts"] or [{}]
    lines = [f"Herd{'s' * (len(herds) > 1)}: {inert(', '.join(herds[:MOST_LINES]))}"] if herds else []
    lines.append(f"Since: {_local(incident['opened'], zone)}")
    if incident["resolved"]:
        who = f", by {inert(incident['resolved_by'])}" if incident["resolved_by"] else ""
        return [*lines, f"Ended: {_local(incident['resolved'], zone)}{who}"]
    also = [each["message"] for each in others if not each["closed"]]
    lines += [f"Also: {inert(each)}" for each in also[:MOST_ALERTS]]
    if lead.get("lon") is not None and lead.get("lat") is not None:
        lines.append(f"Position: {lead['lat']:.5f}, {lead['lon']:.5f}")
    return lines


def _tone(message: Message) -> str:
    return "resolved" if message.kind == "resolved" else str(message.body["data"]["severity"])


def text_of(messages: list[Message], timezone: str | None) -> Text:
    """Several messages become one list, the gravest first."""
    first, *others = ordered = sorted(
        messages, key=lambda each: -("resolved", *SEVERITIES).index(_tone(each))
    )
    incident, title = first.body["data"], _headline(first)
    if not others:
        lines = [*_particulars(incident, ZoneInfo(timezone or "UTC")), *filter(None, [incident["url"]])]
        return Text(title, "\n".join(lines), _tone(first))
    lines = [_headline(each) for each in ordered[:MOST_LINES]]
    if len(ordered) > MOST_LINES:
        lines.append(f"And {len(ordered) - MOST_LINES:,} more in the inbox.")
    if incident["url"]:
        lines.append(incident["url"].rpartition("/")[0])
    return Text(f"{len(ordered):,} incidents. {title}", "\n".join(lines), _tone(first))
