"""Recognising saved uplinks: one, a list, or one a line."""

import re

from herdstream.records.uplinks.networks import NETWORKS

_SNIFFED_BYTES = 2**16
_OPENS_A_ROW = re.compile(rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{")


def uplink_format(data: bytes) -> str | None:
    """The network whose events these are. The beginning of a file is enough."""
    head = data[:_SNIFFED_BYTES]
    if not _OPENS_A_ROW.match(head):
        return None
    for name, network in NETWORKS.items():
        has_id = network.ID_KEY is None or f'"{network.ID_KEY}"'.encode() in head
        if has_id and re.search(rb'"%b"\s*:\s*\{' % network.DEVICE_KEY.encode(), head):
            return name
    return None
