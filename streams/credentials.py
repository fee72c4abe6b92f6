"""Secrets: reading them from the environment, and keeping them out of what is shown or stored."""

import logging
import os
import re
import secrets
from pathlib import Path

from herdstream.records.errors import InputError

# A shorter secret would also match innocent text.
SHORTEST_HIDDEN_CHARACTERS = 8
HIDDEN = "***"
# Errors quote only the start of a long value, so this much of a secret is enough to know it by.
_START_CHARACTERS = 16
_TOKEN = rf"hs_[0-9a-f]{{{_START_CHARACTERS - 3},}}"
_URL_LOGIN = r"(?<=://)[^/\s\"]+(?=@)"

_secrets_read: set[str] = set()


def new_token() -> str:
    """Its prefix lets it be recognised, and hidden, by someone who holds only its hash."""
    return f"hs_{secrets.token_hex(24)}"


def read_secret(variable: str, shown_as: str | None = None) -> str | None:
    """The variable's value, or the content of the file that `VARIABLE_FILE` names. Errors repeat neither."""
    name = shown_as or variable
    secret, path = os.environ.get(variable), os.environ.get(f"{variable}_FILE")
    if secret and path:
        raise InputError(f"{name} is set both by itself and with _FILE: keep one")
    if path:
        try:
            secret = Path(path).read_text().rstrip("\r\n")
        except (OSError, UnicodeDecodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not text"
            raise InputError(f"the file for {name} cannot be read: {cause}") from None
        if not secret.strip():
            raise InputError(f"the file for {name} is empty")
    if secret and len(secret) >= SHORTEST_HIDDEN_CHARACTERS:
        _secrets_read.add(secret)
    return secret or None


def check_no_login(address: str, option: str, instead: str) -> None:
    """An address is logged, and is passed to workers as an argument, which every user of the machine can see."""
    if "@" in address:
        raise InputError(f"{option} must not hold a user or password: {instead}")


def _pattern() -> str:
    longest_first = sorted(_secrets_read, key=len, reverse=True)
    starts = [rf"{re.escape(each[:_START_CHARACTERS])}\w*" for each in longest_first]
    return "|".join([_TOKEN, _URL_LOGIN, *map(re.escape, longest_first), *starts])


def without_secrets(text: str) -> str:
    """Hides tokens, logins in URLs, and every secret that this process has read."""
    return re.sub(_pattern(), HIDDEN, text)


def bytes_without_secrets(data: bytes) -> bytes:
    return re.sub(os.fsencode(_pattern()), HIDDEN.encode(), data)


class _Discreet(logging.Formatter):
    def __init__(self, inner: logging.Formatter) -> None:
        super().__init__()
        self._inner = inner

    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(self._inner.format(record))


def hide_secrets_in_logs() -> None:
    """For the handlers that are set up now. It covers libraries' messages and tracebacks too."""
    for handler in logging.getLogger().handlers:
        if not isinstance(handler.formatter, _Discreet):
            handler.setFormatter(_Discreet(handler.formatter or logging.Formatter()))
