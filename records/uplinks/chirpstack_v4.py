"""ChirpStack v4's events, as JSON. Early releases omit zero values."""

from datetime import datetime, timedelta
from typing import Any

import msgspec

from herdstream.records.site.devices import normal_eui
from herdstream.records.uplinks.uplink import Decoded, Uplink

NAME = "ChirpStack v4"
DEVICE_KEY, ID_KEY = "deviceInfo", "devEui"
# A gateway may hold uplinks while its link is down, so only a clock that is far behind is surely wrong.
_GATEWAY_AHEAD, _GATEWAY_BEHIND = timedelta(seconds=30), timedelta(days=30)


class _DeviceInfo(msgspec.Struct, rename="camel"):
    dev_eui: str
    device_profile_name: str = ""
    device_profile_id: str = ""


class _Reception(msgspec.Struct, rename="camel"):
    ns_time: str | None = None
    time: str | None = None


class _Event(msgspec.Struct, rename="camel"):
    device_info: _DeviceInfo
    time: str | None = None
    f_port: int = 0
    f_cnt: int = 0
    data: bytes | None = None
    object: Decoded | None = None
    rx_info: list[_Reception] = []
    join_server_context: dict[str, Any] | None = None
    # Only an integration event has this, and its `object` is not the device's.
    integration_name: str = ""


def open_uplink(fields: dict[str, Any]) -> Uplink | None:
    event = msgspec.convert(fields, _Event)
    if event.integration_name:
        return None
    device = event.device_info
    return Uplink(
        normal_eui(device.dev_eui),
        (device.device_profile_id, device.device_profile_name),
        _received_at(event),
        event.f_port,
        event.f_cnt,
        event.data or b"",
        event.object,
        is_encrypted=bool(event.join_server_context),
    )


def _received_at(event: _Event) -> str | None:
    """The event's time is a gateway's, if one gave any, and a gateway's clock may never have been set."""
    by_gateway = event.time or next((each.time for each in event.rx_info), None)
    by_server = next((each.ns_time for each in event.rx_info), None)
    if not by_gateway or not by_server:
        return by_gateway or by_server
    try:
        ahead = datetime.fromisoformat(by_gateway) - datetime.fromisoformat(by_server)
    except (ValueError, TypeError):
        return by_gateway
    return by_gateway if -_GATEWAY_BEHIND <= ahead <= _GATEWAY_AHEAD else by_server
