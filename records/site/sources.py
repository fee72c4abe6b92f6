"""The site file's `[sources.NAME]` sections: what the service fetches on a schedule."""

import re
from datetime import date
from typing import Literal, TypeAlias
from urllib.parse import urlsplit

import msgspec

from herdstream.records.checks import check_id
from herdstream.records.errors import InputError
from herdstream.records.site.addresses import check_plain_address, check_variable, is_loopback

_UNITS_S = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
# Vendors' services are shared, and no collar reports to them faster.
SHORTEST_REMOTE_INTERVAL_S = 60


def duration_s(text: str, key: str = "duration") -> float:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([a-z]+)", text)
    if not match or match[2] not in _UNITS_S or not float(match[1]):
        raise InputError(f"{key}: {text!r} is no length of time; write it like 30s, 15m, 6h or 7d")
    return float(match[1]) * _UNITS_S[match[2]]


class _Source(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, tag_field="kind"):
    """A kind's tag is also the name of its file in streams/fetching/."""

    every: str = "1h"
    herd: str | None = None  # Of rows that name none.

    def __post_init__(self) -> None:
        duration_s(self.every, "every")
        if self.herd is not None:
            check_id(self.herd, "herd")


class _Vendor(_Source, frozen=True, kw_only=True):
    url: str
    # How often everything is asked for again, to find records that the usual request cannot.
    recheck_every: str = "7d"

    def __post_init__(self) -> None:
        super().__post_init__()
        duration_s(self.recheck_every, "recheck_every")
        check_plain_address(self.url, "url")
        local = is_loopback(urlsplit(self.url).hostname or "")
        if not local and duration_s(self.every) < SHORTEST_REMOTE_INTERVAL_S:
            raise InputError(f"every: must be at least {SHORTEST_REMOTE_INTERVAL_S}s")


class MovebankSource(_Vendor, frozen=True, kw_only=True, tag="movebank"):
    study_id: int
    sensors: tuple[Literal["gps", "acceleration", "argos-doppler-shift", "radio-transmitter"], ...] = ("gps",)
    username_env: str = "MOVEBANK_USERNAME"
    password_env: str = "MOVEBANK_PASSWORD"
    accept_license: bool = False
    start: date | None = None
    # Each request begins this long before the one before it was made.
    look_back: str = "14d"
    url: str = "https://www.movebank.org/movebank/service/direct-read"

    def __post_init__(self) -> None:
        super().__post_init__()
        duration_s(self.look_back, "look_back")
        check_variable(self.username_env, "username_env")
        check_variable(self.password_env, "password_env")
        if not self.sensors:
            raise InputError("sensors: name at least one")


class VectronicSource(_Vendor, frozen=True, kw_only=True, tag="vectronic"):
    key_files: str | None = None  # A .keyx file, or a folder of them.
    key_env: dict[str, str] = {}  # By collar id, the environment variable that holds its key.
    url: str = "https://api.vectronic-wildlife.com"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.key_files and not self.key_env:
            raise InputError("key_files: give a folder of .keyx files, or name the collars in key_env")
        for collar_id, variable in self.key_env.items():
            if not re.fullmatch(r"[0-9]{1,18}", collar_id):
                raise InputError(
                    'key_env: write each collar\'s number and a variable, as 12345 = "KEY_12345"'
                )
            check_variable(variable, f"key_env.{collar_id}")


class FolderSource(_Source, frozen=True, kw_only=True, tag="folder"):
    path: str
    pattern: str = "*"  # Of file names, in the folder and in those below it.
    every: str = "10s"
    settle: str = "5s"  # How long a file must have stayed the same.

    def __post_init__(self) -> None:
        super().__post_init__()
        duration_s(self.settle, "settle")
        if "/" in self.pattern or not self.pattern:
            raise InputError("pattern: is matched against file names, as in *.csv; put folders in path")


FetchSource: TypeAlias = MovebankSource | VectronicSource | FolderSource
