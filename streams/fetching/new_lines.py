"""The part of a text table that an earlier version of the file did not have."""

import codecs
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

SNIFFED_BYTES = 4096
_MAX_HEADING_LINES = 100
_MAX_LINES_IN_A_CELL = 100
_CELL_BREAK = re.compile(r"[,;\t|]")
_STARTS_AS_A_NUMBER = re.compile(r"[-+.]?\d")


def line_encoding(start: bytes) -> str | None:
    """An encoding in which a file can be cut into lines and joined again; None if it must be read whole."""
    for mark, encoding in ((codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be")):
        if start.startswith(mark):
            return encoding
    if re.match(rb"(?:[\t\r\n -~]\0){8}", start):
        return "utf-16-le"
    is_markup = start.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"<", b"[", b"{"))
    is_binary = b"\0" in start or start.startswith(b"\x1f\x8b")
    # Reference data replace all of a collar's deployments, so they must list all.
    is_reference = re.search(rb"(?i)deploy.on", start) and not re.search(rb"(?i)event.id|location.lat", start)
    return None if is_markup or is_binary or is_reference else "latin-1"


def write_new_lines(whole: Path, part: Path, encoding: str, is_new: Callable[[bytes], bool]) -> bool:
    """Write the heading and the new rows, and say whether the reader should see the result."""
    with (
        whole.open(encoding=encoding, errors="replace", newline="") as text,
        part.open("w", encoding=encoding, newline="") as out,
    ):
        records = _records(text)
        head = list(islice(records, _MAX_HEADING_LINES))
        heading = _count_heading_lines(head)
        out.writelines(head[:heading])
        rows = new_rows = 0
        for record in chain(head[heading:], records):
            if not (row := record.strip("\r\n")):
                out.write(record)
                continue
            rows += 1
            if is_new(row.encode()):
                out.write(record)
                new_rows += 1
        # With no rows at all it may be no table, which the reader can explain.
        return bool(new_rows) or not rows


def _records(lines: Iterator[str]) -> Iterator[str]:
    """Lines, joined where a quoted cell holds a line break."""
    for line in lines:
        rest = []
        if line.count('"') % 2:
            for following in islice(lines, _MAX_LINES_IN_A_CELL):
                rest.append(following)
                if following.count('"') % 2:
                    break
            else:
                # The quote was a stray one.
                yield from (line, *rest)
                continue
        yield "".join((line, *rest))


def _count_heading_lines(head: list[str]) -> int:
    """Titles, the header, which is the line with the most words, and lines below it that hold no number."""
    counts = [_count_words_and_numbers(line) for line in head]
    widest = max(map(sum, counts), default=0)
    headers = [
        (-words, at)
        for at, (words, numbers) in enumerate(counts)
        if words > 4 * numbers and 2 * words >= widest
    ]
    end = min(headers)[1] + 1 if headers else 0
    while end < len(head) and not counts[end][1]:
        end += 1
    return end


def _count_words_and_numbers(line: str) -> tuple[int, int]:
    cells = _CELL_BREAK.split(line) if _CELL_BREAK.search(line) else line.split()
    filled = [text for cell in cells if (text := cell.strip("\"' \r\n"))]
    numbers = sum(bool(_STARTS_AS_A_NUMBER.match(text)) for text in filled)
    return len(filled) - numbers, numbers
