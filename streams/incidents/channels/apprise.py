"""E-mail, chat and text messages, through Apprise."""

import logging
import re
from typing import TYPE_CHECKING
from urllib.parse import unquote

from herdstream.records.site.notify import AppriseRecipient
from herdstream.records.site.settings import Site
from herdstream.streams.credentials import HIDDEN
from herdstream.streams.incidents.channels.wording import text_of
from herdstream.streams.incidents.message import Message
from herdstream.streams.remote import RemoteFailure, secret_of

if TYPE_CHECKING:
    import apprise

_TYPES = {"info": "info", "warning": "warning", "critical": "failure", "resolved": "success"}
_SHORTEST_HIDDEN_CHARACTERS = 4

# Its errors quote parts of the address, any of which can be a token. They come back with each result instead.
logging.getLogger("apprise").propagate = False


def prepare(recipient: AppriseRecipient) -> "tuple[apprise.Apprise, str]":
    import apprise

    url = secret_of(recipient.url_env, "url_env")
    asset = apprise.AppriseAsset(
        app_id="herdstream",
        app_desc="herdstream",
        async_mode=False,
        http_redirects=False,
        interpret_emojis=False,
    )
    # Messages would show Apprise's logo, which their readers would fetch from the internet.
    asset.image_url_mask = asset.image_url_logo = ""
    service = apprise.Apprise(asset=asset)
    if not service.add(url):
        raise RemoteFailure("the variable that url_env names holds no address that Apprise knows")
    if len(service) > 1:
        # If one failed, each retry would reach the others again.
        raise RemoteFailure(
            "the variable that url_env names holds several addresses: give each its own recipient"
        )
    return service, url


def send(recipient: AppriseRecipient, messages: list[Message], site: Site) -> None:
    service, url = prepare(recipient)
    text = text_of(messages, site.timezone)
    with service.notify(
        text.body, text.title, _TYPES[text.tone], "text", log_level=logging.WARNING
    ) as result:
        if not result:
            causes = dict.fromkeys(entry.message for entry in result.logs())
            raise RemoteFailure(
                _without_parts_of(url, " ".join(causes).rstrip(".") or "Apprise gives no cause")[:300]
            )


def _without_parts_of(url: str, text: str) -> str:
    parts = re.split(r"[/:@?&=,#]", url.partition("://")[2])
    for part in sorted({*parts, *map(unquote, parts)}, key=len, reverse=True):
        if len(part) >= _SHORTEST_HIDDEN_CHARACTERS:
            text = text.replace(part, HIDDEN)
    return text
