"""Saved uplinks of ChirpStack v4 and The Things Stack v3: one, a list, or one a line."""

import re

from herdstream.records.observations import Observations
from herdstream.records.reading.json_rows import Rejection, read_texts
from herdstream.records.reading.json_text import split_rows
from herdstream.records.reading.options import ReadOptions

_SNIFFED_BYTES = 2**16
_OPENS_A_ROW = re.compile(rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{")
_ENVELOPE = re.compile(rb'"(deviceInfo|end_device_ids)"\s*:\s*\{')


def uplink_format(data: bytes) -> str | None:
    """The network whose events these are. The beginning of a file is enough."""
    head = data[:_SNIFFED_BYTES]
    if not _OPENS_A_ROW.match(head) or not (envelope := _ENVELOPE.search(head)):
        return None
    if envelope[1] == b"end_device_ids":
        return "tts_v3"
    return "chirpstack_v4" if b'"devEui"' in head else None


def read_uplinks(data: bytes, options: ReadOptions) -> tuple[Observations, list[Rejection]]:
    """The observations, and the uplinks that cannot be used. Other events, such as joins, give neither."""
    return read_texts(split_rows(data), options, only_uplinks=True)
