"""JSON as people send it, cut into its rows, and the limits on it."""

import codecs
import re
from contextlib import suppress
from typing import Any

import msgspec

from herdstream.records.errors import InputError

MAX_BODY_BYTES = 64 * 2**20
MAX_ROWS = 500_000
MAX_VALUES = 5_000_000
# A burst's samples count towards the first only.
MAX_BURST_BYTES = 8 * 2**20
MAX_ROW_BYTES = 128 * 2**10
MAX_NESTING = 32

_decode_list = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_value = msgspec.json.Decoder(msgspec.Raw).decode
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_NOT_FINITE = re.compile(rb"(?:NaN|-?Infinity)(?=\s*[,\]}])")
_OBJECT = re.compile(rb"\s*\{")
_LINE = re.compile(rb"\S[^\r\n]*")
# The first field of a ChirpStack uplink is a UUID, and that of The Things Stack's begins with the device's id.
_PROTOBUF = re.compile(rb"\n\$[0-9a-f-]{36}|\n(?s:..?)\n[\x02-\x24][a-z0-9][a-z0-9-]+\x12")
_TOO_DEEP = f"it is nested more than {MAX_NESTING} levels deep"
_TOO_LONG = f"the row is over {MAX_ROW_BYTES:,} bytes, or {MAX_BURST_BYTES:,} with a burst's samples"


class TooLarge(InputError):
    """Input over a stated limit."""

    def __init__(self, limit: int, of_what: str) -> None:
        super().__init__(f"the body holds more than {limit:,} {of_what}: send it in parts")


def split_request(body: bytes) -> list[msgspec.Raw]:
    """As `split_rows`, within the limits on one request."""
    if len(body) > MAX_BODY_BYTES:
        raise TooLarge(MAX_BODY_BYTES, "bytes")
    # Counted before anything is decoded, since two bytes of text can become a hundred of objects.
    if len(body) > MAX_VALUES and sum(map(body.count, (b",", b"]", b"}", b"\n", b"\r"))) > MAX_VALUES:
        raise TooLarge(MAX_VALUES, "values and lines")
    rows = split_rows(body)
    if len(rows) > MAX_ROWS:
        raise TooLarge(MAX_ROWS, "rows")
    return rows


def split_rows(body: bytes) -> list[msgspec.Raw]:
    """The text of each row of a list, of one object, or of one object a line."""
    body = body.removeprefix(codecs.BOM_UTF8)
    try:
        with suppress(msgspec.DecodeError):
            return _split_whole(body)
        body = _nan_as_null(body)
        with suppress(msgspec.DecodeError, StopIteration):
            lines = _LINE.finditer(body)
            if _OBJECT.match(first := next(lines)[0]):
                return [_decode_value(first), *(msgspec.Raw(line[0]) for line in lines)]
        return _split_whole(body)
    except (msgspec.DecodeError, RecursionError) as error:
        cause = _TOO_DEEP if isinstance(error, RecursionError) else error
        if _PROTOBUF.match(body):
            cause = "it looks like Protobuf; set the network server's encoding to JSON"
        raise InputError(f"the body is not a JSON list of rows: {cause}") from None


def _split_whole(body: bytes) -> list[msgspec.Raw]:
    return [_decode_value(body)] if _OBJECT.match(body) else _decode_list(body)


def _nan_as_null(body: bytes) -> bytes:
    """Python writes NaN and Infinity, which JSON lacks. Those inside strings stay."""
    if b"NaN" not in body and b"Infinity" not in body:
        return body
    unescaped = body.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    quotes = counted_to = 0

    def replace(found: re.Match[bytes]) -> bytes:
        nonlocal quotes, counted_to
        quotes += unescaped.count(b'"', counted_to, found.start())
        counted_to = found.start()
        return found[0] if quotes % 2 else b"null"

    return _NOT_FINITE.sub(replace, body)


def decode_row(text: msgspec.Raw) -> dict[str, Any]:
    if len(text) > MAX_BURST_BYTES:
        raise InputError(_TOO_LONG)
    try:
        return _decode_object(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        cause = _TOO_DEEP if isinstance(error, RecursionError) else error
        raise InputError(f"the row cannot be read: {cause}") from None


def check_row_size(size_bytes: int) -> None:
    if size_bytes > MAX_ROW_BYTES:
        raise InputError(_TOO_LONG)


def check_nesting(value: Any, depth: int = 1) -> None:
    if depth > MAX_NESTING:
        raise InputError(f"the row cannot be read: {_TOO_DEEP}")
    for inner in value.values() if type(value) is dict else value:
        if type(inner) in (dict, list):
            check_nesting(inner, depth + 1)
