"""CSV as people save it. The text is cut into blocks of whole lines, and Arrow parses each."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from herdstream.records.cells import MISSING, as_array, shows_decimal_mark
from herdstream.records.columns import LABELS, NUMBERS, PLAIN, choose_columns
from herdstream.records.errors import InputError
from herdstream.records.observations import TEXT
from herdstream.records.other_columns import name_others
from herdstream.records.sources import Block

BLOCK_CHARACTERS = 1 << 22
_MAX_LINE_CHARACTERS = 100_000
_MAX_TITLE_LINES = 100
_MAX_LINES_IN_A_CELL = 100
_SEPARATORS = ",;\t|"


class CsvSource:
    format = "csv"

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open() as (stream, _):
            head = [stream.readline(_MAX_LINE_CHARACTERS) for _ in range(_MAX_TITLE_LINES)]
        self._encode("".join(head), 1)
        if not any(line.strip() for line in head):
            raise InputError(f"{path}: the file is empty")
        # The header is the line, and the separator the character, that give the most known names.
        at, self._separator = max(
            ((at, separator) for at, line in enumerate(head) if line.strip() for separator in _SEPARATORS),
            key=lambda choice: PLAIN.count_known(_split(head[choice[0]], choice[1])),
        )
        self._header_line = at + 1
        self.names = _split(head[at], self._separator)
        below = next((line for line in head[at + 1 :] if line.strip(self._separator + " \n")), "")
        while len(self.names) > max(1, len(_split(below, self._separator))) and not self.names[-1]:
            self.names.pop()
        self.positions = choose_columns(self.names, f"{path}, line {self._header_line}")
        self._others = name_others(self.names, self.positions)
        self.decimal_comma = self._suggests_decimal_comma(head[at + 1 :])

    def _suggests_decimal_comma(self, lines: list[str]) -> bool:
        """Semicolons go with decimal commas, so there a measured 2.450 needs a plain 2.45 beside it."""
        if self._separator != ";" or "value" not in self.positions:
            return False
        rows = [cells for line in lines if len(cells := _split(line, ";")) >= len(self.names)]
        return not any(
            shows_decimal_mark(".", column, pa.array([cells[at] for cells in rows], pa.string()))
            for column, at in self.positions.items()
            if column in NUMBERS
        )

    def blocks(self) -> Iterator[Block]:
        with self._open() as (stream, file):
            for _ in range(self._header_line):
                stream.readline()
            line = self._header_line + 1
            while text := _read_whole_rows(stream):
                data = self._encode(text, line)
                if not text.isspace():
                    if _count(data, '"') % 2:
                        self._check_rows(self._tidy(text), line, strict=True)
                    try:
                        columns = self._parse(data, typed=not self.decimal_comma)
                    except pa.ArrowInvalid:
                        text, columns = self._parse_untidy(text, line)
                    others = {name: columns.pop(f"#{at}") for name, at in self._others.items()}
                    yield Block(columns, partial(self._locate, text, line), file.tell() / file.size(), others)
                line += _count(data, "\n")

    @contextmanager
    def _open(self) -> Iterator[tuple[TextIO, pa.NativeFile]]:
        with pa.OSFile(str(self._path)) as file:
            compression = "gzip" if self._path.suffix.lower() == ".gz" else None
            stream = pa.input_stream(file, compression=compression)
            # Bytes that are not UTF-8 are refused by `_encode`, which knows their line.
            yield io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape"), file

    def _encode(self, text: str, first_line: int) -> bytes:
        if (at := text.find("\0")) < 0:
            try:
                return text.encode()
            except UnicodeEncodeError as error:
                at = error.start
        line = first_line + text.count("\n", 0, at)
        raise InputError(
            f"{self._path}, line {line}: this is not UTF-8 text; save it as CSV UTF-8 or Parquet"
        )

    def _parse(self, data: bytes, *, typed: bool) -> dict[str, pa.Array]:
        types = {
            str(at): TEXT
            if column in LABELS
            else pa.float64()
            if typed and column in NUMBERS
            else pa.string()
            for column, at in self.positions.items()
        } | {str(at): pa.string() for at in self._others.values()}
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                column_names=[str(at) for at in range(len(self.names))],
                block_size=len(data) + 1,
                use_threads=False,
            ),
            arrow_csv.ParseOptions(delimiter=self._separator, newlines_in_values=True),
            arrow_csv.ConvertOptions(
                check_utf8=False, column_types=types, include_columns=list(types), null_values=MISSING
            ),
        )
        return {column: as_array(table[str(at)]) for column, at in self.positions.items()} | {
            f"#{at}": as_array(table[str(at)]) for at in self._others.values()
        }

    def _tidy(self, text: str) -> str:
        """Empty the lines that hold only separators, and drop surplus separators. No line moves."""
        separator = re.escape(self._separator)
        text = re.sub(rf"(?m)^[ \t{separator}]+$", "", text)
        cell = rf'(?>"(?:[^"\n]|"")*"|[^{separator}\n]*)'
        row = rf"(?:{cell}{separator}){{{len(self.names) - 1}}}{cell}"
        return re.sub(rf"(?m)^({row}){separator}[ {separator}]*$", r"\1", text)

    def _parse_untidy(self, text: str, first_line: int) -> tuple[str, dict[str, pa.Array]]:
        """The text as it was parsed, and its columns with the numbers left as text."""
        with suppress(pa.ArrowInvalid):
            return text, self._parse(text.encode(), typed=False)
        text = self._tidy(text) + "\n"
        try:
            return text, self._parse(text.encode(), typed=False)
        except pa.ArrowInvalid:
            self._check_rows(text, first_line)
            raise

    def _check_rows(self, text: str, first_line: int, *, strict: bool = False) -> None:
        for line, cells in self._rows(text, first_line, strict=strict):
            if len(cells) != len(self.names):
                raise InputError(
                    f"{self._path}, line {line}: {self._separator.join(cells)[:80]!r} does not have the "
                    f"header's {len(self.names)} fields but {len(cells)}; complete or remove the line, and "
                    f"quote values that hold {self._separator!r}"
                )

    def _rows(self, text: str, first_line: int, *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Arrow's rows with their lines. It is slow, and serves only to find a place."""
        reader = csv.reader(io.StringIO(text), delimiter=self._separator, strict=strict)
        line = first_line
        try:
            for cells in reader:
                if cells:
                    yield line, cells
                line = first_line + reader.line_num
        except csv.Error:
            raise InputError(f"{self._path}, line {line}: a quote is left open; close or remove it") from None

    def _locate(self, text: str, first_line: int, row: int) -> str:
        line, _ = next(islice(self._rows(text, first_line), row, None))
        return f"line {line}"


def _split(line: str, separator: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([line], delimiter=separator), [])]


def _count(data: bytes, character: str) -> int:
    """Several times as fast as `bytes.count`."""
    code = ord(character)
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == code)) if code in data else 0


def _read_whole_rows(stream: TextIO) -> str:
    text = stream.read(BLOCK_CHARACTERS) + stream.readline(_MAX_LINE_CHARACTERS)
    if '"' in text and _count(text.encode(errors="replace"), '"') % 2:
        rest = []
        for _ in range(_MAX_LINES_IN_A_CELL):
            rest.append(stream.readline(_MAX_LINE_CHARACTERS))
            if rest[-1].count('"') % 2:
                break
        text += "".join(rest)
    return text
