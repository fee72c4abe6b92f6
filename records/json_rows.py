"""A JSON list of rows, with the columns and meaning of a plain table. Each row stands or falls alone."""

from dataclasses import dataclass
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from herdstream.records.columns import NUMBERS, match_columns
from herdstream.records.conversion import Converter
from herdstream.records.errors import InputError
from herdstream.records.observations import Observations
from herdstream.records.read_options import ReadOptions

MAX_REJECTED_BYTES = 2000

_decode_list = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_row = msgspec.json.Decoder(dict[str, Any]).decode
_NONE = type(None)


@dataclass(frozen=True)
class Rejection:
    row: int  # Its index in the list, from 0.
    reason: str
    text: str  # The row as sent, cut to MAX_REJECTED_BYTES.


def read_rows(body: bytes, options: ReadOptions) -> tuple[Observations, list[Rejection]]:
    """The observations of the good rows, and the other rows with their reasons, both in order."""
    try:
        texts = _decode_list(body)
    except (msgspec.DecodeError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(f"the body is not a JSON list of rows: {cause}") from None
    if not texts:
        return {}, []
    reasons: dict[int, str] = {}
    columns = {name: _to_array(name, cells, reasons) for name, cells in _gather(texts, reasons).items()}
    if reasons:
        # A row with no time is left out of the observations.
        timed = pa.array([at not in reasons for at in range(len(texts))])
        columns["time"] = pc.if_else(timed, columns["time"], None)
    observations, faults = Converter(options).convert(columns)
    for fault in sorted(faults, key=lambda fault: not fault.fatal):
        prefix = "" if fault.cells is None else f"{fault.column}: "
        for at in fault.rows.tolist():
            if at not in reasons:
                reasons[at] = prefix + fault.describe(at)
    return observations, [
        Rejection(at, reason, bytes(texts[at])[:MAX_REJECTED_BYTES].decode(errors="replace"))
        for at, reason in sorted(reasons.items())
    ]


def _gather(texts: list[msgspec.Raw], reasons: dict[int, str]) -> dict[str, list[Any]]:
    """The rows' values by column, None where a row has none."""
    columns: dict[str, list[Any]] = {"time": [None] * len(texts)}
    layouts: dict[tuple[str, ...], list[tuple[str, list[Any]]]] = {}
    for at, text in enumerate(texts):
        try:
            row = _decode_row(text)
            keys = tuple(row)
            if (layout := layouts.get(keys)) is None:
                positions = match_columns(keys)
                if "time" not in positions and "date" in positions:
                    positions["time"] = positions.pop("date")
                columns |= {name: [None] * len(texts) for name in positions.keys() - columns.keys()}
                layout = layouts[keys] = [(keys[key], columns[name]) for name, key in positions.items()]
        except (msgspec.DecodeError, InputError, UnicodeError, RecursionError) as error:
            reasons[at] = f"the row cannot be read: {error}"
            continue
        for key, cells in layout:
            cells[at] = row[key]
    return columns


def _to_array(name: str, cells: list[Any], reasons: dict[int, str]) -> pa.Array:
    types = set(map(type, cells)) - {_NONE}
    if types <= {str}:
        return pa.array(cells, pa.string())
    if types <= {int, float} and (name in NUMBERS or name == "time"):
        try:
            return pa.array(cells, pa.float64())
        except (pa.ArrowInvalid, OverflowError):
            pass  # A whole number that no float holds exactly.
    for at, cell in enumerate(cells):
        if type(cell) in (int, float):
            cells[at] = str(cell).removesuffix(".0")
        elif type(cell) not in (str, _NONE):
            reasons.setdefault(at, f"{name}: expected text or a number, got {type(cell).__name__}")
            cells[at] = None
    return pa.array(cells, pa.string())
