"""Columns as they come, turned into numbers and labels. Cells that will not turn become faults."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from herdstream.records.checks import MAX_ID_CHARACTERS
from herdstream.records.observations import TEXT

Mask = NDArray[np.bool_]

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "-")
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[%s]\d{3}$"
# Columns whose real values never reach a thousand, so that 1,234 can only be a decimal.
_SMALL = ("lon", "lat", "hdop", "burst_hz", "battery_v", "temperature_c", "acc_x_g", "acc_y_g", "acc_z_g")
_HEMISPHERES = {"lon": ("E", "W"), "lat": ("N", "S")}


@dataclass(frozen=True)
class Fault:
    """Rows that share a problem. One that is not `fatal` lets a file be read on."""

    rows: NDArray[np.intp]
    problem: str
    column: str | None
    cells: pa.Array | None
    fatal: bool

    def describe(self, row: int) -> str:
        if self.cells is None:
            return self.problem
        cell = as_text(self.cells.slice(row, 1))[0].as_py() or ""
        return f"{cell[:40] + '…' * (len(cell) > 40)!r} {self.problem}"


class Faults(list[Fault]):
    def add(
        self,
        where: Mask,
        problem: str,
        column: str | None = None,
        cells: pa.Array | None = None,
        *,
        fatal: bool = True,
    ) -> None:
        if where.any():
            self.append(Fault(np.flatnonzero(where), problem, column, cells, fatal))

    def as_fatal(self) -> "Faults":
        return Faults(replace(fault, fatal=True) for fault in self)


def as_array(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(cells, pa.ChunkedArray):
        return cells
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def as_mask(flags: pa.Array) -> Mask:
    """Arrow booleans in NumPy, null being false."""
    mask: Mask = (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)
    return mask


def present(cells: pa.Array) -> Mask:
    if cells.null_count in (0, len(cells)):
        return np.full(len(cells), cells.null_count == 0)
    return as_mask(cells.is_valid())


def matches(text: pa.Array, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(text, pattern, ignore_case=True))


def blank_out(cells: pa.Array, where: Mask) -> pa.Array:
    return pc.if_else(where, pa.scalar(None, cells.type), cells) if where.any() else cells


def is_number(cells: pa.Array) -> bool:
    return bool(pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type))


def as_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_floating(cells.type):
        # Whole numbers become floats in a data frame as soon as one is missing.
        cells = blank_out(cells, as_mask(pc.is_nan(cells)))
        try:
            return cells.cast(pa.int64()).cast(pa.string())
        except pa.ArrowInvalid:
            pass
    return cells.cast(pa.string())


def tidy(cells: pa.Array, missing: Sequence[str] = MISSING) -> pa.Array:
    """Text without spaces round it, and null where it says that there is none."""
    text = pc.utf8_trim_whitespace(as_text(cells))
    return blank_out(text, as_mask(pc.is_in(text, pa.array(missing))))


def shows_decimal_mark(mark: str, column: str, cells: pa.Array) -> bool:
    """Whether some cell has the mark where it cannot be marking thousands."""
    if is_number(cells):
        return False
    text = as_text(cells)
    text = tidy(text.filter(pc.match_substring(text, mark)))
    decimal = matches(text, rf"^[+-]?\d*[{mark}]\d+$")
    return bool((decimal if column in _SMALL else decimal & ~matches(text, _THOUSANDS % mark)).any())


def parse_numbers(column: str, cells: pa.Array, decimal_comma: bool, faults: Faults) -> pa.Array:
    """Floats, null where absent. Either decimal mark will do wherever it cannot be marking thousands."""
    if not is_number(cells):
        text = tidy(cells)
        if column not in _SMALL:
            unclear = matches(text, _THOUSANDS % ("." if decimal_comma else ","))
            problem = (
                "may have a decimal or a thousands mark; remove thousands marks, or add a last decimal 0"
            )
            faults.add(unclear, problem, column, text)
        cells = pc.replace_substring(pc.replace_substring(text, ",", "."), "−", "-")
        if column in _HEMISPHERES:
            cells = _sign_by_hemisphere(cells, *_HEMISPHERES[column])
        wrong = present(cells) & ~matches(cells, _NUMBER)
        faults.add(wrong, "is not a number; correct it or leave it blank", column, text)
        cells = blank_out(cells, wrong)
    numbers = cells if pa.types.is_floating(cells.type) else cells.cast(pa.float64(), safe=False)
    return blank_out(numbers, as_mask(pc.is_nan(numbers)))


def _sign_by_hemisphere(text: pa.Array, positive: str, negative: str) -> pa.Array:
    """24.5S and S 24.5° become -24.5. A sign as well as a letter is left to be refused."""
    if not matches(text, f"[{positive}{negative}°]").any():
        return text
    degrees = r"(\d+(?:\.\d*)?) ?°?"
    for letter, sign in ((positive, ""), (negative, "-")):
        pattern = rf"(?i)^(?:{degrees} ?{letter}|{letter} ?{degrees})$"
        text = pc.replace_substring_regex(text, pattern, rf"{sign}\1\2")
    return pc.utf8_rtrim(text, "°")


def parse_labels(column: str, cells: pa.Array, faults: Faults) -> pa.DictionaryArray:
    """Dictionary-encoded text. The work is done once for each distinct value."""
    labels = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
    is_id = column.endswith("_id") or column == "paddock"
    names = tidy(labels.dictionary, ("",) if is_id else MISSING)
    too_long = pc.greater(pc.utf8_length(names), pa.scalar(MAX_ID_CHARACTERS, pa.int32()))
    if too_long.true_count:
        problem = f"is longer than {MAX_ID_CHARACTERS} characters; shorten it"
        faults.add(as_mask(too_long.take(labels.indices)), problem, column, labels)
    if labels.type == TEXT and names.equals(labels.dictionary) and not names.null_count:
        return labels
    return names.dictionary_encode().take(labels.indices)


def refuse_shortened_ids(column: str, ids: pa.DictionaryArray, faults: Faults) -> None:
    """A spreadsheet saves 861235041234567 as 8.61235E+14, which makes one animal of many.

    R writes 100000 as 1e+05, and loses nothing by it.
    """
    shortened = pc.match_substring_regex(ids.dictionary, r"^\d([.,]\d+)?(E\+\d|e\+[1-9])\d$")
    if shortened.true_count:
        problem = (
            "is an id that a spreadsheet has shortened; use the original file, or keep the column as text"
        )
        faults.add(as_mask(shortened.take(ids.indices)), problem, column, ids)


def first_label(*choices: pa.DictionaryArray | None) -> pa.DictionaryArray | None:
    """In each row, the first of the choices that has a label there."""
    given = [labels for labels in choices if labels is not None and labels.null_count < len(labels)]
    if not given:
        return None
    if len(given) == 1 or not given[0].null_count:
        return given[0]
    unified = pa.chunked_array(given).unify_dictionaries().chunks
    indices = pc.coalesce(*(labels.indices for labels in unified))
    return pa.DictionaryArray.from_arrays(indices, unified[0].dictionary)


def drop_unused(labels: pa.DictionaryArray) -> pa.DictionaryArray:
    if pc.count_distinct(labels.indices[:4096]).as_py() == len(labels.dictionary):
        return labels
    used = labels.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(used.indices, labels.dictionary.take(used.dictionary), safe=False)
