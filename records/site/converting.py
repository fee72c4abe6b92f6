"""From TOML's values to a section, with mistakes put in the terms of the file."""

import re
from typing import Any

import msgspec

from herdstream.records.errors import InputError

# TOML gives a key to the section above it, so these must come before any.
_TOP_KEYS = ("timezone", "paddocks", "movebank_reference")


def convert(key: str, value: Any, kind: Any) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        problem, _, inner = str(error).partition(" - at `$")
        advice = _advice(problem, None if inner else kind)
        raise InputError(f"{key}{inner.removesuffix('`')}: {problem}{advice}") from None


def _advice(problem: str, kind: Any) -> str:
    if re.fullmatch(r"Expected `array[^`]*`, got `(str|int)`", problem):
        return '; write a list, in square brackets, as ["one", "two"]'
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
        if unknown[1] in _TOP_KEYS:
            return "; move it above the first [section]"
        if keys := getattr(kind, "__struct_fields__", None):
            return f"; the keys here are {', '.join(keys)}"
    return ""
