"""CSV as people save it. The text is cut into blocks of whole lines, and Arrow parses each."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

import pyarrow as pa
import pyarrow.csv as arrow_csv

from herdstream.records.errors import InputError
from herdstream.records.observations import TEXT
from herdstream.records.reading.cells import MISSING, as_array, shows_decimal_mark
from herdstream.records.reading.columns import LABELS, MAX_COLUMNS, NUMBERS, plain
from herdstream.records.reading.other_columns import most_cells
from herdstream.records.reading.sources import Block, Source
from herdstream.records.reading.text_lines import open_lines
from herdstream.records.reading.unpacking import File
from herdstream.records.reading.vendor_formats import ALL_NAMES, FORMATS

BLOCK_BYTES = 1 << 21
_MAX_TITLE_LINES = 100
_SEPARATORS = ",;\t|"
_ENCODINGS = {mark: encoding for each in FORMATS for mark, encoding in each.encodings.items()}

# The cells of the first lines, by line and separator.
Splits = Mapping[tuple[int, str], list[str]]


class CsvSource(Source):
    """`named` are columns that the user says to look for."""

    def __init__(self, file: File, kind: str, named: Collection[str]) -> None:
        self.kind, self.name, self._file = kind, file.name, file
        start = file.head()[:2000]
        self._encoding = next((name for mark, name in _ENCODINGS.items() if mark in start), "utf-8")
        with open_lines(file, self._encoding) as lines:
            head = [lines.read_line() for _ in range(_MAX_TITLE_LINES)]
        if not any(line.strip() for line in head):
            raise InputError(f"{self.name}: the file is empty")
        self._lines_above = self._find_header(head, set(map(plain, named)))
        self._header = "" if self.format else head[self._lines_above - 1]
        self._first_rows = head[self._lines_above :]

    def _find_header(self, head: list[str], named: Collection[str]) -> int:
        """Returns the number of lines above the first row."""
        splits = {
            (at, separator): _split(line, separator)[: MAX_COLUMNS + 1]
            for at, line in enumerate(head)
            for separator in _SEPARATORS
            if line.strip() and (separator in line or separator == ",")
        }

        best = self._choose_header(splits, named)
        if isinstance(best, int):
            return best
        at, self._separator = best
        self.names, self.title, self.header_place = splits[best], "".join(head[:at]), f", line {at + 1}"
        below = next((line for line in head[at + 1 :] if line.strip(self._separator + " \n")), "")
        while len(self.names) > max(1, len(_split(below, self._separator))) and not self.names[-1]:
            self.names.pop()
        return at + 1

    def _choose_header(self, splits: Splits, named: Collection[str]) -> tuple[int, str] | int:
        """The line and the separator that give the most known names, or the first row of a headerless format."""

        def score(choice: tuple[int, str]) -> tuple[int, int]:
            words = [cell for cell in splits[choice] if cell and not cell[0].isdigit()]
            chosen = sum(plain(cell) in named for cell in splits[choice]) if named else 0
            return ALL_NAMES.count_known(words) + chosen, len(words)

        best = max(splits, key=score)
        first_row = self._find_vendors_first_row(splits) if score(best)[0] < 2 else None
        return best if first_row is None else first_row

    def _find_vendors_first_row(self, splits: Splits) -> int | None:
        for (at, separator), cells in splits.items():
            for each in FORMATS:
                for pattern, names in each.headerless.items():
                    if re.match(pattern, "\n".join(cells)[:200]):
                        self.format, self._separator = each, separator
                        self.names = [*names, *[""] * (len(cells) - len(names))]
                        return at
        return None

    def expects_decimal_commas(self, positions: Mapping[str, int]) -> bool:
        """Semicolons go with decimal commas, so there a measured 2.450 needs a plain 2.45 beside it."""
        if self._separator != ";" or "value" not in positions:
            return False
        rows = [cells for line in self._first_rows if len(cells := _split(line, ";")) >= len(self.names)]
        return not any(
            shows_decimal_mark(".", column, pa.array([cells[at] for cells in rows], pa.string()))
            for column, at in positions.items()
            if column in NUMBERS
        )

    def blocks(self, positions: Mapping[str, int]) -> Iterator[Block]:
        as_text = [pa.string()] * len(self.names)
        for at in (at for column, at in positions.items() if column in LABELS):
            as_text[at] = TEXT
        typed = as_text.copy()
        if not self.expects_decimal_commas(positions):
            for at in (at for column, at in positions.items() if column in NUMBERS):
                typed[at] = pa.float64()
        size_bytes = BLOCK_BYTES
        if len(positions) < len(self.names):  # A filled cell and its separator are two bytes at least.
            size_bytes = min(size_bytes, 2 * most_cells(self.names))
        with open_lines(self._file, self._encoding) as lines:
            for _ in range(self._lines_above):
                lines.read_line()
            while True:
                line = lines.number
                data, ends_in_quotes = lines.read_block(size_bytes)
                if not data:
                    return
                if ends_in_quotes:
                    self._check_rows(self._tidy(data.decode()), line, strict=True)
                if not data.isspace():
                    try:
                        cells = self._parse(data, typed)
                    except pa.ArrowInvalid:
                        data, cells = self._parse_untidy(data.decode(), line, as_text)
                    yield Block(cells, partial(self._locate, data, line), lines.share_read())

    def _parse(self, data: bytes, types: Sequence[pa.DataType]) -> list[pa.Array]:
        by_name = {str(at): of_type for at, of_type in enumerate(types)}
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=list(by_name), block_size=len(data) + 1, use_threads=False),
            arrow_csv.ParseOptions(delimiter=self._separator, newlines_in_values=b'"' in data),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=by_name, null_values=MISSING),
        )
        return [as_array(column) for column in table.columns]

    def _tidy(self, text: str) -> str:
        """Empty the lines that hold only separators, and drop surplus separators. No line moves."""
        separator = re.escape(self._separator)
        text = re.sub(rf"(?m)^[ \t{separator}]+$", "", text)
        cell = rf'(?>"(?:[^"\n]|"")*"|[^{separator}\n]*)'
        row = rf"(?:{cell}{separator}){{{len(self.names) - 1}}}{cell}"
        return re.sub(rf"(?m)^({row}){separator}[ {separator}]*$", r"\1", text)

    def _parse_untidy(
        self, text: str, first_line: int, types: Sequence[pa.DataType]
    ) -> tuple[bytes, list[pa.Array]]:
        """The text as it was parsed, and its columns with the numbers left as text."""
        if self._header.strip():  # Files that were joined end to end repeat it.
            text = ("\n" + text).replace("\n" + self._header, "\n\n")[1:]
        with suppress(pa.ArrowInvalid):
            return text.encode(), self._parse(text.encode(), types)
        text = self._tidy(text) + "\n"
        try:
            return text.encode(), self._parse(text.encode(), types)
        except pa.ArrowInvalid:
            self._check_rows(text, first_line)
            raise

    def _check_rows(self, text: str, first_line: int, *, strict: bool = False) -> None:
        for line, cells in self._rows(text, first_line, strict=strict):
            if len(cells) != len(self.names):
                raise InputError(
                    f"{self.name}, line {line}: {self._separator.join(cells)[:80]!r} does not have the "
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
            raise InputError(f"{self.name}, line {line}: a quote is left open; close or remove it") from None

    def _locate(self, data: bytes, first_line: int, row: int) -> str:
        line, _ = next(islice(self._rows(data.decode(), first_line), row, None))
        return f"line {line}"


def _split(line: str, separator: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([line], delimiter=separator), [])]
