"""How a channel fails, and how it gets its secrets."""

from herdstream.records.errors import HerdstreamError
from herdstream.streams.credentials import read_secret, without_secrets


class NotDelivered(HerdstreamError):
    """Its message is stored and shown, so it quotes neither an address nor a reply."""

    def __init__(self, reason: str, retry_after_s: float = 0.0) -> None:
        super().__init__(without_secrets(reason))
        self.retry_after_s = retry_after_s


def secret_of(variable: str, key: str) -> str:
    # The variable is not named, in case the secret itself was written in its place.
    shown_as = f"the environment variable that {key} names"
    if not (secret := (read_secret(variable, shown_as) or "").strip()):
        raise NotDelivered(f"{shown_as} is not set")
    return secret
