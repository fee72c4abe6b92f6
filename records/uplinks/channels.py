"""Payloads in which each item is a channel byte, a type byte and data."""

from collections.abc import Iterator, Mapping

from herdstream.records.errors import InputError


def split_channels(payload: bytes, sizes: Mapping[int, int]) -> Iterator[tuple[int, bytes]]:
    """`sizes` gives the bytes of data by the two bytes before them."""
    at = 0
    while at < len(payload):
        header = int.from_bytes(payload[at : at + 2])
        if header not in sizes:
            raise InputError(f"channel and type {header:04X} at byte {at} are unknown")
        start, at = at + 2, at + 2 + sizes[header]
        if at > len(payload):
            raise InputError("it ends early")
        yield header, payload[start:at]
