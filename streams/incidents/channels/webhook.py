"""Webhooks, signed as the Standard Webhooks specification says."""

import base64
import hmac
import time

import msgspec

from herdstream.records.site.addresses import check_address
from herdstream.records.site.notify import WebhookRecipient
from herdstream.records.site.settings import Site
from herdstream.streams.incidents.channels.posting import request
from herdstream.streams.incidents.message import Message
from herdstream.streams.remote import RemoteFailure, secret_of

SHORTEST_KEY_BYTES = 24


def prepare(recipient: WebhookRecipient) -> tuple[str, list[bytes]]:
    """The address and the keys. There are several while one replaces another."""
    url = recipient.url or secret_of(recipient.url_env or "", "url_env")
    check_address(url, "the address in url_env")
    try:
        secrets = secret_of(recipient.secret_env, "secret_env").split()
        keys = [base64.b64decode(each.removeprefix("whsec_"), validate=True) for each in secrets]
    except ValueError:
        keys = [b""]
    if min(map(len, keys)) < SHORTEST_KEY_BYTES:
        raise RemoteFailure(
            f"the secret must be {SHORTEST_KEY_BYTES} or more bytes in base64: "
            'make one with echo "whsec_$(openssl rand -base64 32)"'
        )
    return url, keys


def signature(key: bytes, message_id: str, time_s: int, body: bytes) -> str:
    return (
        "v1,"
        + base64.b64encode(hmac.digest(key, f"{message_id}.{time_s}.".encode() + body, "sha256")).decode()
    )


def send(recipient: WebhookRecipient, messages: list[Message], site: Site) -> None:
    (message,) = messages
    url, keys = prepare(recipient)
    body, time_s = msgspec.json.encode(message.body), int(time.time())
    signatures = " ".join(signature(key, message.id, time_s, body) for key in keys)
    headers = {"webhook-id": message.id, "webhook-timestamp": str(time_s), "webhook-signature": signatures}
    request("POST", url, body, headers)
