"""Checks on names that users give, in options or in the site file."""

import re
from datetime import time
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from herdstream.records.errors import InputError

MAX_ID_CHARACTERS = 200


def check_timezone(name: str, key: str) -> None:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"{key}: {name!r} is no known time zone; use a name like Africa/Nairobi") from None


def check_id(name: str, key: str) -> None:
    if not 0 < len(name) <= MAX_ID_CHARACTERS or name != name.strip():
        raise InputError(
            f"{key}: {name[:40]!r} is no id; use 1 to {MAX_ID_CHARACTERS} characters, no spaces round them"
        )


def minute_of_day(value: object, place: str) -> int:
    """From a TOML time, or from text such as "5:30"."""
    try:
        clock = time.fromisoformat(re.sub(r"^(?=\d:)", "0", str(value).strip().replace(".", ":", 1)))
    except ValueError:
        raise InputError(f'{place}: {value!r} is not a time of day such as "05:30"') from None
    return 60 * clock.hour + clock.minute
