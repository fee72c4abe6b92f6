"""A text file as blocks of whole lines, in UTF-8 with LF line ends.

It stays in bytes, because making text of it and back would slow the reading of clean CSV files.
"""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from herdstream.records.errors import InputError
from herdstream.records.reading.unpacking import File, OverLimit

MAX_LINE_BYTES = 100_000
_MAX_LINES_IN_A_CELL = 100
_LINE_END = re.compile(rb"[\r\n]")
_BOM = "\ufeff".encode()


class Lines:
    def __init__(self, name: str, stream: io.BufferedReader, share_read: Callable[[], float]) -> None:
        self.number = 1  # Of the next line.
        self.share_read = share_read
        self._name, self._stream = name, stream
        if stream.peek(len(_BOM)).startswith(_BOM):
            stream.read(len(_BOM))

    def read_line(self) -> str:
        return self._accept(self._read_to_line_end()).decode()

    def read_block(self, size_bytes: int) -> tuple[bytes, bool]:
        """At least so many bytes, not ending within quotes if that can be helped, and whether it does."""
        data = self._stream.read(size_bytes) + self._read_to_line_end()
        in_quotes = _count(data, '"') % 2 == 1
        rest: list[bytes] = []
        while in_quotes and len(rest) < _MAX_LINES_IN_A_CELL:
            rest.append(self._read_to_line_end())
            in_quotes = rest[-1].count(b'"') % 2 == 0
        return self._accept(data + b"".join(rest)), in_quotes

    def _read_to_line_end(self) -> bytes:
        line = b""
        while len(line) <= MAX_LINE_BYTES and (ahead := self._stream.peek(1)):
            end = _LINE_END.search(ahead)
            line += self._stream.read(end.end() if end else len(ahead))
            if end:
                return line + self._stream.read(end[0] == b"\r" and self._stream.peek(1).startswith(b"\n"))
        return line

    def _accept(self, data: bytes) -> bytes:
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if (at := data.find(b"\0")) >= 0:
            raise self._not_text(data, at)
        start = 0
        while start + MAX_LINE_BYTES < len(data):
            if (end := data.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)) < 0:
                raise OverLimit(
                    f"{self._place(data, start)}: is longer than {MAX_LINE_BYTES:,} bytes, the limit"
                )
            start = end + 1
        if not data.isascii():
            try:
                data.decode()
            except UnicodeDecodeError as error:
                raise self._not_text(data, error.start) from None
        self.number += _count(data, "\n")
        return data

    def _not_text(self, data: bytes, at: int) -> InputError:
        return InputError(f"{self._place(data, at)}: this is not UTF-8 text; save it as CSV UTF-8 or Parquet")

    def _place(self, data: bytes, at: int) -> str:
        line = self.number + data.count(b"\n", 0, at)
        return f"{self._name}, line {line}"


@contextmanager
def open_lines(file: File, encoding: str) -> Iterator[Lines]:
    with file.open() as (stream, share_read):
        in_utf8: Any = stream
        if encoding != "utf-8":
            in_utf8 = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8")
        yield Lines(file.name, io.BufferedReader(in_utf8), share_read)


def _count(data: bytes, character: str) -> int:
    """Several times as fast as `bytes.count`."""
    code = ord(character)
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == code)) if code in data else 0
