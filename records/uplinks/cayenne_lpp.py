"""The codec of Cayenne's Low Power Payload."""

from herdstream.records.uplinks.channels import split_channels
from herdstream.records.uplinks.uplink import Decoded

# By type: the name, the bytes in each number, whether it is signed, and each number's counts a unit.
_TYPES: dict[int, tuple[str, int, bool, dict[str, int]]] = {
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
_BYTES = {
    channel << 8 | kind: size * len(numbers)
    for channel in range(256)
    for kind, (_, size, _, numbers) in _TYPES.items()
}


def decode(payload: bytes) -> Decoded:
    decoded: Decoded = {}
    for header, data in split_channels(payload, _BYTES):
        name, size, signed, numbers = _TYPES[header & 0xFF]
        values = {
            key: int.from_bytes(data[at * size : (at + 1) * size], signed=signed) / counts
            for at, (key, counts) in enumerate(numbers.items())
        }
        decoded[f"{name}_{header >> 8}"] = values.get("", values)
    return decoded
