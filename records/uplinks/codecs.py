"""Built-in decoders of payload bytes, for devices whose network server has none."""

import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from herdstream.records.errors import InputError
from herdstream.records.site.devices import Codec

Decoded = dict[str, Any]

_MILESIGHT_PORT = 85
_AT101_MOTION = ("unknown", "start", "moving", "stop")
_AT101_GEOFENCE = ("inside", "outside", "unset", "unknown")
# Bytes of data by channel and type. Those from 0xFF01 describe the device, and follow a join.
_AT101_BYTES = {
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

# By type: the name, the bytes in each number, whether it is signed, and each number's counts a unit.
_CAYENNE_TYPES: dict[int, tuple[str, int, bool, dict[str, int]]] = {
    0x00: ("digital_in", 1, False, {"": 1}),
    0x01: ("digital_out", 1, False, {"": 1}),
    0x02: ("analog_in", 2, True, {"": 100}),
    0x03: ("analog_out", 2, True, {"": 100}),
    0x65: ("luminosity", 2, False, {"": 1}),
    0x66: ("presence", 1, False, {"": 1}),
    0x67: ("temperature", 2, True, {"": 10}),
    0x68: ("relative_humidity", 1, False, {"": 2}),
    0x71: ("accelerometer", 2, True, dict.fromkeys("xyz", 1000)),
    0x73: ("barometric_pressure", 2, False, {"": 10}),
    0x86: ("gyrometer", 2, True, dict.fromkeys("xyz", 100)),
    0x88: ("gps", 3, True, {"latitude": 10_000, "longitude": 10_000, "altitude": 100}),
}
_CAYENNE_BYTES = {
    channel << 8 | kind: size * len(numbers)
    for channel in range(256)
    for kind, (_, size, _, numbers) in _CAYENNE_TYPES.items()
}


def decode_payload(codec: Codec, payload: bytes) -> Decoded:
    try:
        return _DECODERS[codec](payload)
    except InputError as error:
        raise InputError(f"the payload does not fit the codec {codec}: {error}") from None


def recognise_payload(port: int, payload: bytes) -> Decoded | None:
    """The fields of a payload that can only be an AT101's. Its maker's other sensors share most channels."""
    if port != _MILESIGHT_PORT:
        return None
    try:
        decoded = _decode_at101(payload)
    except InputError:
        return None
    return decoded if decoded.keys() & {"geofence_status", "wifi"} else None


def _split_channels(payload: bytes, sizes: Mapping[int, int]) -> Iterator[tuple[int, bytes]]:
    """The items of a payload in which each is a channel byte, a type byte and data."""
    at = 0
    while at < len(payload):
        header = int.from_bytes(payload[at : at + 2])
        if header not in sizes:
            raise InputError(f"channel and type {header:04X} at byte {at} are unknown")
        start, at = at + 2, at + 2 + sizes[header]
        if at > len(payload):
            raise InputError("it ends early")
        yield header, payload[start:at]


def _decode_at101(payload: bytes) -> Decoded:
    decoded: Decoded = {}
    for header, data in _split_channels(payload, _AT101_BYTES):
        match header:
            case 0x0175:
                decoded["battery_percent"] = data[0]
            case 0x0367 | 0x8367:
                decoded["temperature"] = struct.unpack_from("<h", data)[0] / 10
                if header == 0x8367:
                    decoded["temperature_abnormal"] = bool(data[2])
            case 0x0488 | 0x8488:
                lat, lon, status = struct.unpack("<iiB", data)
                decoded |= _at101_position(lat, lon)
                decoded["motion_status"] = _AT101_MOTION[status & 3]
                decoded["geofence_status"] = _AT101_GEOFENCE[status >> 4 & 3]
            case 0x0500:
                decoded["position"] = "tilt" if data[0] else "normal"
            case 0x06D9:
                mac, rssi = struct.unpack("<x6sbx", data)
                decoded.setdefault("wifi", []).append({"mac": mac.hex(":"), "rssi": rssi})
            case 0x0700:
                decoded["tamper_status"] = "uninstall" if data[0] else "install"
            case 0x20CE:
                time_s, lon, lat = struct.unpack("<Iii", data)
                decoded.setdefault("history", []).append({"timestamp": time_s} | _at101_position(lat, lon))
            case _:
                decoded[f"device_{header:04x}"] = data.hex()
    return decoded


def _at101_position(lat: int, lon: int) -> Decoded:
    """All bits set means that there was no fix."""
    return {} if lat == lon == -1 else {"latitude": lat / 1e6, "longitude": lon / 1e6}


def _decode_cayenne(payload: bytes) -> Decoded:
    decoded: Decoded = {}
    for header, data in _split_channels(payload, _CAYENNE_BYTES):
        name, size, signed, numbers = _CAYENNE_TYPES[header & 0xFF]
        values = {
            key: int.from_bytes(data[at * size : (at + 1) * size], signed=signed) / counts
            for at, (key, counts) in enumerate(numbers.items())
        }
        decoded[f"{name}_{header >> 8}"] = values.get("", values)
    return decoded


_DECODERS: dict[Codec, Callable[[bytes], Decoded]] = {
    "milesight_at101": _decode_at101,
    "cayenne_lpp": _decode_cayenne,
}
