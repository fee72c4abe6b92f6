"""The Things Stack v3's events, as JSON. It omits zero values."""

from typing import Any

import msgspec

from herdstream.records.site.devices import normal_eui
from herdstream.records.uplinks.uplink import Decoded, Uplink

NAME = "The Things Stack v3"
DEVICE_KEY, ID_KEY = "end_device_ids", None


class _DeviceIds(msgspec.Struct):
    device_id: str = ""
    dev_eui: str = ""


class _VersionIds(msgspec.Struct):
    model_id: str = ""


class _UplinkMessage(msgspec.Struct):
    f_port: int = 0
    f_cnt: int = 0
    frm_payload: bytes | None = None
    decoded_payload: Decoded | None = None
    received_at: str | None = None
    version_ids: _VersionIds | None = None
    app_s_key: dict[str, Any] | None = None


class _Event(msgspec.Struct):
    end_device_ids: _DeviceIds
    received_at: str | None = None
    uplink_message: _UplinkMessage | None = None
    simulated: bool = False


def open_uplink(fields: dict[str, Any]) -> Uplink | None:
    event = msgspec.convert(fields, _Event)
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
        is_encrypted=message.app_s_key is not None,
        is_simulated=event.simulated,
    )
