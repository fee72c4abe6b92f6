"""What fetching from vendors and sending to recipients have in common."""

import re

import httpx

from herdstream.records.errors import HerdstreamError, InputError
from herdstream.streams.credentials import read_secret, without_secrets


class RemoteFailure(HerdstreamError):
    """Its message is logged, stored and shown, so it quotes neither an address nor a reply."""

    def __init__(self, reason: str, response: httpx.Response | None = None) -> None:
        super().__init__(without_secrets(reason))
        self.status = response.status_code if response else None
        asked = response.headers.get("retry-after", "") if response else ""
        self.retry_after_s = float(asked) if asked.isdecimal() else 0.0


def secret_of(variable: str, key: str) -> str:
    # The secret itself may have been written in the variable's place, so only what is surely a name is shown.
    is_a_name = re.fullmatch(r"[A-Z]+(_[A-Z0-9]{1,12})+", variable)
    shown_as = f"the environment variable {variable if is_a_name else f'that {key} names'}"
    if not (secret := (read_secret(variable, shown_as) or "").strip()):
        raise InputError(f"{shown_as} is not set")
    return secret
