"""An uplink, whichever network brought it."""

from typing import Any, NamedTuple

Decoded = dict[str, Any]


class Uplink(NamedTuple):
    device_id: str
    profiles: tuple[str, ...]
    received_at: str | None
    port: int
    counter: int
    payload: bytes
    decoded: Decoded | None
    # The network server has no key for the payload, and passes it on as it came.
    is_encrypted: bool = False
    # It was made up in the network server's console.
    is_simulated: bool = False
