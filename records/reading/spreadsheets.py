"""The sheets of an xlsx workbook, as CSV files.

Calamine holds a sheet whole, from its first cell to its last, and ends the process if that will not fit.
So it runs in a process of its own, under a cap on memory: this module, as a program.
"""

import csv
import io
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from herdstream.records.errors import InputError

if TYPE_CHECKING:
    from herdstream.records.reading.unpacking import File

WORKBOOK_MEMBER = "xl/workbook.xml"
MAX_MEMORY_BYTES = 768 << 20
_UNREADABLE = 3


@contextmanager
def sheets(file: "File") -> Iterator[list["File"]]:
    # Not at the top, where it would load Arrow into the capped process.
    from herdstream.records.reading.unpacking import MAX_MEMBERS, OverLimit, on_disk

    with tempfile.TemporaryDirectory(prefix="herdstream-sheets-") as folder:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__, folder, str(MAX_MEMORY_BYTES), str(MAX_MEMBERS)],
            input=file.whole("xlsx"),
            capture_output=True,
            check=False,
        )
        if done.returncode == _UNREADABLE:
            raise InputError(f"{file.name}: cannot be read as xlsx: {json.loads(done.stdout)}")
        if done.returncode:
            raise OverLimit(
                f"{file.name}: is damaged, or needs over {MAX_MEMORY_BYTES >> 20} MiB of memory, the limit "
                "for xlsx; save it as CSV"
            )
        names = json.loads(done.stdout)
        yield [
            replace(
                on_disk(Path(folder, str(at))),
                name=f"{file.name}, sheet {name[:200]!r}",
                stem=file.stem if len(names) == 1 else f"{file.stem} {name}".strip(),
            )
            for at, name in enumerate(names)
        ]


def _write_sheets(folder: Path, max_memory_bytes: int, max_sheets: int) -> int:
    """Print the names of the sheets that hold anything. Each row is one line, so line 7 is row 7."""
    from python_calamine import CalamineError, CalamineWorkbook

    with suppress(ImportError, ValueError):  # Only Linux has this cap.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (max_memory_bytes, max_memory_bytes))
    names: list[str] = []
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
        if len(workbook.sheet_names) > max_sheets:
            raise CalamineError(f"it has more than {max_sheets:,} sheets, the limit")
        for name in workbook.sheet_names:
            if (sheet := workbook.get_sheet_by_name(name)).start is not None:
                with (folder / str(len(names))).open("w", encoding="utf-8", newline="") as out:
                    csv.writer(out, lineterminator="\n").writerows(
                        map(_write_cell, row) for row in sheet.iter_rows()
                    )
                names.append(name)
    except CalamineError as error:
        print(json.dumps(str(error)[:200]))
        return _UNREADABLE
    print(json.dumps(names))
    return 0


def _write_cell(cell: object) -> str:
    text = str(cell)
    return text.removesuffix(".0") if isinstance(cell, float) else " ".join(text.splitlines())


if __name__ == "__main__":
    sys.exit(_write_sheets(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])))
