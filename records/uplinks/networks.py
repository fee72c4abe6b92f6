"""Telling the events of network servers from other rows, and opening them."""

from importlib import import_module
from typing import Any, Protocol, cast

import msgspec

from herdstream.records.checks import check_id
from herdstream.records.errors import InputError
from herdstream.records.uplinks.uplink import Uplink


class Network(Protocol):
    """What a network's file holds."""

    NAME: str
    # Every event has an object under the first key. If other rows may too, the second is a key within it.
    DEVICE_KEY: str
    ID_KEY: str | None

    def open_uplink(self, fields: dict[str, Any]) -> Uplink | None: ...


NETWORKS = {
    name: cast(Network, import_module(f"herdstream.records.uplinks.{name}"))
    for name in ("tts_v3", "chirpstack_v4")
}
# The Things Stack's storage wraps an event in the first, and its console in the second.
_WRAPPERS = ("result", "data")
# A row with none of these is no event.
ENVELOPE_KEYS = frozenset({*_WRAPPERS, *(each.DEVICE_KEY for each in NETWORKS.values())})


def find_event(row: dict[str, Any]) -> tuple[Network, dict[str, Any]] | None:
    for event in (row, *map(row.get, _WRAPPERS)):
        if type(event) is not dict:
            continue
        for network in NETWORKS.values():
            device = event.get(network.DEVICE_KEY)
            if type(device) is dict and (network.ID_KEY is None or network.ID_KEY in device):
                return network, event
    return None


def open_event(network: Network, event: dict[str, Any]) -> Uplink | None:
    """None for an event that carries nothing from the device's sensors, such as a join."""
    try:
        uplink = network.open_uplink(event)
    except msgspec.ValidationError as error:
        raise InputError(f"not an uplink of {network.NAME}: {error}") from None
    # Port 0 carries the network's own commands.
    if uplink is None or not (uplink.decoded or (uplink.payload and uplink.port)):
        return None
    check_id(uplink.device_id, "the device's id")
    if uplink.is_encrypted:
        raise InputError(
            f"the uplink of {uplink.device_id[:40]} is still encrypted: let {network.NAME} decrypt payloads"
        )
    return uplink
