"""Checks on the addresses and secrets that several sections name. Neither is ever quoted: it may be a secret."""

import ipaddress
import re
from urllib.parse import urlsplit

from herdstream.records.errors import InputError


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_variable(name: str, key: str) -> None:
    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", name):
        raise InputError(f"{key}: give the name of an environment variable that holds the secret")


def check_address(url: str, key: str) -> None:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise InputError(f"{key}: it is no web address") from None
    if not parts.hostname or port == 0 or not url.isprintable() or " " in url:
        raise InputError(f"{key}: it is no web address; write it like https://example.org/path")
    if parts.scheme not in (("http", "https") if is_loopback(parts.hostname) else ("https",)):
        raise InputError(f"{key}: it must start with https://, since secrets and positions travel by it")


def check_plain_address(url: str, key: str, instead: str = "") -> None:
    check_address(url, key)
    if "@" in urlsplit(url).netloc or "?" in url:
        raise InputError(f"{key}: give the address alone, with no user, password or query{instead}")
