"""The messages in the log. Everything that changes a result is one of them."""

from collections.abc import Iterator
from typing import Literal, get_args

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from herdstream.models.flag_reasons import Flag
from herdstream.records import arrays
from herdstream.records.checks import MAX_ID_CHARACTERS
from herdstream.records.errors import InputError
from herdstream.records.observations import OPTIONAL_COLUMNS, SCHEMAS, TEXT, Observations

VERSION = 1
# Under Kafka's default limit of 1 MiB for a batch.
MAX_FRAME_BYTES = 1_000_000
DEAD_LETTER_BYTES = 900_000
# As `played_until_us`: the herd is played, and its clock stands still until a later frame.
STILL_PLAYING_US = -(2**57)
DeadLetterKind = Literal["bad_input", "bad_row", "bad_message", "log_gap", "engine_failure"]
DEAD_LETTER_KINDS: tuple[str, ...] = get_args(DeadLetterKind)
_NEVER_NULL = ("herd_id", "animal_id", "variable")


class _Message(msgspec.Struct, kw_only=True, tag_field="type", tag=str.lower):
    version: int = VERSION


class Frame(_Message):
    """One herd's observations, each kind as an Arrow stream. `herd_id` is a column only where rows name another."""

    herd_id: str
    received_us: int
    tables: dict[str, memoryview] = {}
    # A played herd brings its own clock: every row before this time has now been sent.
    played_until_us: int | None = None
    # The play is over, so whatever is still open is closed.
    last: bool = False
    # Paddock measurements that every partition's herds learn from. Another frame archives them.
    copy: bool = False


class Tick(_Message):
    """The time for live herds, the active version of each kind of model, and the roster."""

    clock_us: int
    models: dict[str, str] = {}
    # The commit that holds the roster in force.
    roster_number: int = 0
    # Store results now rather than at the next checkpoint.
    flush: bool = False


class DeadLetter(_Message):
    """Input that ingest could not use."""

    received_us: int
    kind: DeadLetterKind
    reason: str
    message: bytes


Message = Frame | Tick | DeadLetter
_DECODER: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(Message)
_WIRE_SCHEMAS = {kind: schema.remove(schema.get_field_index("herd_id")) for kind, schema in SCHEMAS.items()}


def encode(message: Message) -> bytes:
    return msgspec.msgpack.encode(message)


def ending(herd_id: str, received_us: int) -> bytes:
    return encode(
        Frame(herd_id=herd_id, received_us=received_us, played_until_us=STILL_PLAYING_US, last=True)
    )


def decode(data: bytes | None) -> Message:
    if not data:
        raise InputError("the message is empty")
    try:
        message = _DECODER.decode(data)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise InputError(f"not a herdstream message: {error}") from None
    if message.version != VERSION:
        raise InputError(
            f"the message has version {message.version}, and this release reads version {VERSION}"
        )
    clocks_us = [getattr(message, name, None) or 0 for name in ("received_us", "clock_us", "played_until_us")]
    if max(map(abs, clocks_us)) >= 2**58:
        raise InputError("the message's clock is not in microseconds since 1970")
    return message


def unpack(frame: Frame) -> Observations:
    """A frame's observations, checked, since kernels trust their indices."""
    if not 0 < len(frame.herd_id) <= MAX_ID_CHARACTERS:
        raise InputError(f"herd_id must have 1 to {MAX_ID_CHARACTERS} characters")
    observations = {}
    for kind, data in frame.tables.items():
        if kind not in SCHEMAS:
            raise InputError(f"unknown table {kind[:40]!r}: a frame holds {', '.join(SCHEMAS)}")
        try:
            table = arrays.table_from_bytes(data)
            table.validate(full=True)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise InputError(f"{kind} is not an Arrow stream: {error}") from None
        _check_columns(kind, table)
        if len(table):
            if "herd_id" not in table.column_names:
                table = table.add_column(0, "herd_id", arrays.same_text(frame.herd_id, len(table)))
            observations[kind] = table
    return observations


def _check_columns(kind: str, table: pa.Table) -> None:
    required = _WIRE_SCHEMAS[kind]
    optional = OPTIONAL_COLUMNS[kind] | {"herd_id": TEXT}
    try:
        extra = table.schema.names[len(required) :]
    except UnicodeDecodeError:
        raise InputError(f"{kind} has a column whose name is not text") from None
    expected = pa.schema(
        [*required, *((name, optional[name]) for name in dict.fromkeys(extra) if name in optional)]
    )
    if not table.schema.equals(expected):
        listed = ", ".join(f"{field.name} {field.type}" for field in required)
        raise InputError(f"{kind} must have the columns {listed}, and then any of {', '.join(optional)}")
    for field, column in zip(expected, table.columns, strict=True):
        null_text = field.type == TEXT and any(chunk.dictionary.null_count for chunk in column.chunks)
        if null_text or (field.name in _NEVER_NULL and column.null_count):
            raise InputError(f"{kind} has a null {field.name}")
        if field.name == "doubt" and (pc.max(column).as_py() or 0) > max(Flag):
            raise InputError(f"{kind} has a doubt that is not a known flag")


def _on_the_wire(kind: str, table: pa.Table, herd_id: str) -> memoryview:
    names = [
        *_WIRE_SCHEMAS[kind].names,
        *(name for name in OPTIONAL_COLUMNS[kind] if name in table.column_names),
    ]
    if arrays.single(table["herd_id"]).dictionary.to_pylist() != [herd_id]:
        names.append("herd_id")
    return memoryview(arrays.table_to_bytes(table.select(names)))


def pack(
    herd_id: str, observations: Observations, received_us: int, played_until_us: int | None = None
) -> Iterator[bytes]:
    """One herd's observations as frames within the size limit. The last of them carries the clock."""
    tables = {kind: _on_the_wire(kind, table, herd_id) for kind, table in observations.items() if len(table)}
    data = encode(
        Frame(herd_id=herd_id, received_us=received_us, tables=tables, played_until_us=played_until_us)
    )
    if len(data) <= MAX_FRAME_BYTES:
        yield data
        return
    if max(map(len, observations.values())) == 1:
        raise InputError(f"one row of herd {herd_id} is larger than a frame ({MAX_FRAME_BYTES:,} bytes)")
    parts = len(data) * 21 // (MAX_FRAME_BYTES * 20) + 1
    edges = {kind: np.linspace(0, len(table), parts + 1).astype(int) for kind, table in observations.items()}
    for part in range(parts):
        rows = {
            kind: table[edges[kind][part] : edges[kind][part + 1]] for kind, table in observations.items()
        }
        clock_us = played_until_us if played_until_us is None or part == parts - 1 else STILL_PLAYING_US
        yield from pack(
            herd_id, {kind: arrays.without_unused_texts(t) for kind, t in rows.items()}, received_us, clock_us
        )
