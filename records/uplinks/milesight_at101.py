"""The codec of Milesight's AT101 tracker."""

import struct

from herdstream.records.errors import InputError
from herdstream.records.uplinks.channels import split_channels
from herdstream.records.uplinks.uplink import Decoded

_PORT = 85
_MOTION = ("unknown", "start", "moving", "stop")
_GEOFENCE = ("inside", "outside", "unset", "unknown")
# Bytes of data by channel and type. Those from 0xFF01 describe the device, and follow a join.
_BYTES = {
    0x0175: 1,
    0x0367: 2,
    0x8367: 3,
    0x0488: 9,
    0x8488: 9,
    0x0500: 1,
    0x06D9: 9,
    0x0700: 1,
    0x20CE: 12,
    0xFF01: 1,
    0xFF09: 2,
    0xFF0A: 2,
    0xFF0B: 1,
    0xFF0F: 1,
    0xFF16: 8,
    0xFFFE: 1,
    0xFFFF: 2,
}


def recognise_payload(port: int, payload: bytes) -> Decoded | None:
    """The fields of a payload that can only be an AT101's. Its maker's other sensors share most channels."""
    if port != _PORT:
        return None
    try:
        decoded = decode(payload)
    except InputError:
        return None
    return decoded if decoded.keys() & {"geofence_status", "wifi"} else None


def decode(payload: bytes) -> Decoded:
    decoded: Decoded = {}
    for header, data in split_channels(payload, _BYTES):
        match header:
            case 0x0175:
                decoded["battery_percent"] = data[0]
            case 0x0367 | 0x8367:
                decoded["temperature"] = struct.unpack_from("<h", data)[0] / 10
                if header == 0x8367:
                    decoded["temperature_abnormal"] = bool(data[2])
            case 0x0488 | 0x8488:
                lat, lon, status = struct.unpack("<iiB", data)
                decoded |= _position(lat, lon)
                decoded["motion_status"] = _MOTION[status & 3]
                decoded["geofence_status"] = _GEOFENCE[status >> 4 & 3]
            case 0x0500:
                decoded["position"] = "tilt" if data[0] else "normal"
            case 0x06D9:
                mac, rssi = struct.unpack("<x6sbx", data)
                decoded.setdefault("wifi", []).append({"mac": mac.hex(":"), "rssi": rssi})
            case 0x0700:
                decoded["tamper_status"] = "uninstall" if data[0] else "install"
            case 0x20CE:
                time_s, lon, lat = struct.unpack("<Iii", data)
                decoded.setdefault("history", []).append({"timestamp": time_s} | _position(lat, lon))
            case _:
                decoded[f"device_{header:04x}"] = data.hex()
    return decoded


def _position(lat: int, lon: int) -> Decoded:
    """All bits set means that there was no fix."""
    return {} if lat == lon == -1 else {"latitude": lat / 1e6, "longitude": lon / 1e6}
