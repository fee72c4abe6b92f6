"""The envelopes in which ChirpStack v4 and The Things Stack v3 deliver uplinks. Both omit zero values."""

from typing import Any, Literal, NamedTuple

import msgspec

from herdstream.records.checks import check_id
from herdstream.records.errors import InputError
from herdstream.records.site.devices import normal_eui

Network = Literal["chirpstack_v4", "tts_v3"]
NETWORK_NAMES: dict[Network, str] = {"chirpstack_v4": "ChirpStack v4", "tts_v3": "The Things Stack v3"}
# A row with none of these is no event.
ENVELOPE_KEYS = frozenset({"deviceInfo", "end_device_ids", "result", "data"})


class Uplink(NamedTuple):
    device_id: str
    profiles: tuple[str, ...]
    received_at: str | None
    port: int
    counter: int
    payload: bytes
    decoded: dict[str, Any] | None


class _DeviceInfo(msgspec.Struct, rename="camel"):
    dev_eui: str
    device_profile_name: str = ""
    device_profile_id: str = ""


class _Reception(msgspec.Struct, rename="camel"):
    ns_time: str | None = None
    time: str | None = None


class _ChirpStackEvent(msgspec.Struct, rename="camel"):
    device_info: _DeviceInfo
    time: str | None = None
    f_port: int = 0
    f_cnt: int = 0
    data: bytes | None = None
    object: dict[str, Any] | None = None
    rx_info: list[_Reception] = []
    # Only an integration event has this, and its `object` is not the device's.
    integration_name: str = ""


class _DeviceIds(msgspec.Struct):
    device_id: str = ""
    dev_eui: str = ""


class _VersionIds(msgspec.Struct):
    model_id: str = ""


class _UplinkMessage(msgspec.Struct):
    f_port: int = 0
    f_cnt: int = 0
    frm_payload: bytes | None = None
    decoded_payload: dict[str, Any] | None = None
    received_at: str | None = None
    version_ids: _VersionIds | None = None


class _ThingsStackEvent(msgspec.Struct):
    end_device_ids: _DeviceIds
    received_at: str | None = None
    uplink_message: _UplinkMessage | None = None


def find_event(row: dict[str, Any]) -> tuple[Network, dict[str, Any]] | None:
    """The network's event in a row. The Things Stack's storage wraps it in `result`, its console in `data`."""
    for event in (row, row.get("result"), row.get("data")):
        if type(event) is dict:
            if type(event.get("end_device_ids")) is dict:
                return "tts_v3", event
            if type(device := event.get("deviceInfo")) is dict and "devEui" in device:
                return "chirpstack_v4", event
    return None


def open_event(network: Network, event: dict[str, Any]) -> Uplink | None:
    """None for an event that carries nothing from the device's sensors, such as a join."""
    try:
        uplink = _open_chirpstack(event) if network == "chirpstack_v4" else _open_things_stack(event)
    except msgspec.ValidationError as error:
        raise InputError(f"not an uplink of {NETWORK_NAMES[network]}: {error}") from None
    # Port 0 carries the network's own commands.
    if uplink is None or not (uplink.decoded or (uplink.payload and uplink.port)):
        return None
    check_id(uplink.device_id, "the device's id")
    return uplink


def _open_chirpstack(fields: dict[str, Any]) -> Uplink | None:
    event = msgspec.convert(fields, _ChirpStackEvent)
    if event.integration_name:
        return None
    device = event.device_info
    return Uplink(
        normal_eui(device.dev_eui),
        (device.device_profile_id, device.device_profile_name),
        event.time or next((each.ns_time or each.time for each in event.rx_info), None),
        event.f_port,
        event.f_cnt,
        event.data or b"",
        event.object,
    )


def _open_things_stack(fields: dict[str, Any]) -> Uplink | None:
    event = msgspec.convert(fields, _ThingsStackEvent)
    if (message := event.uplink_message) is None:
        return None
    return Uplink(
        normal_eui(event.end_device_ids.dev_eui) or event.end_device_ids.device_id,
        (message.version_ids.model_id,) if message.version_ids else (),
        event.received_at or message.received_at,
        message.f_port,
        message.f_cnt,
        message.frm_payload or b"",
        message.decoded_payload,
    )
