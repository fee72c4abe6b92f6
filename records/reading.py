"""Read a plain table of any size as chunks of observations."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from herdstream.records.cells import Fault
from herdstream.records.checks import check_id
from herdstream.records.columns import plain
from herdstream.records.conversion import Converter
from herdstream.records.csv_source import CsvSource
from herdstream.records.errors import InputError
from herdstream.records.observations import Observations
from herdstream.records.read_options import ReadOptions
from herdstream.records.sources import Block, FrameSource, ParquetSource, Source

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["ReadOptions", "Reader"]

_PLACES_NAMED = 5


class Reader:
    """Yields a table's observations in order, once. `notes` is complete when it ends.

    A bad header raises InputError here, and a bad row when the iteration reaches its chunk.
    """

    def __init__(self, source: "Path | pd.DataFrame", options: ReadOptions) -> None:
        self.name = str(source) if isinstance(source, Path) else FrameSource.format
        self.fraction_read = 0.0
        self.notes: list[str] = []
        with self._naming_failures():
            self._source = _open(source) if isinstance(source, Path) else FrameSource(source)
        self.format = self._source.format
        self._note_columns(options)
        self._converter = Converter(
            options,
            rescan=lambda: (block.columns for block in self._source.blocks()),
            default_animal=self._choose_default_animal(source),
            decimal_comma=self._source.decimal_comma,
        )
        self._timeless, self._skipped = _Tally(), _Tally()
        self._chunks = self._read()

    def __iter__(self) -> Iterator[Observations]:
        return self._chunks

    def _read(self) -> Iterator[Observations]:
        rows = timeless = 0
        with self._naming_failures():
            for block in self._source.blocks():
                observations, faults = self._converter.convert(block.columns, block.others)
                if fatal := [fault for fault in faults if fault.fatal]:
                    raise self._refuse(block, min(fatal, key=lambda fault: fault.rows[0]))
                self._timeless.add(block, [fault for fault in faults if fault.column == "time"])
                self._skipped.add(block, [fault for fault in faults if fault.column != "time"])
                rows += sum(map(len, observations.values()))
                timeless += sum(table["time"].null_count for table in observations.values())
                if 2 * timeless > rows:
                    raise InputError(
                        f"{self.name}: most rows have no usable time ({self._timeless}); "
                        "correct the times, or give their format with --time-format"
                    )
                self.fraction_read = block.fraction_read
                if observations:
                    yield observations
        if not rows:
            raise InputError(f"{self.name}: there are column names but no observations")
        self.fraction_read = 1.0
        self.notes += self._converter.notes
        if self._timeless.rows:
            self.notes.append(f"Rows with no usable time: {self._timeless.rows:,} ({self._timeless}).")
        if self._skipped.rows:
            self.notes.append(f"Rows skipped: {self._skipped.rows:,} ({self._skipped}).")

    def _refuse(self, block: Block, fault: Fault) -> InputError:
        row = int(fault.rows[0])
        at = self._source.positions.get(fault.column or "")
        column = fault.column if at is None else self._source.names[at]
        if fault.column == "time" and (date := self._source.positions.get("date")) is not None:
            column = self._source.names[date] + ("" if at is None else f" or {column}")
        return InputError(f"{self.name}, {block.locate(row)}, column {column}: {fault.describe(row)}")

    def _note_columns(self, options: ReadOptions) -> None:
        names, positions = self._source.names, self._source.positions
        if renamed := [
            f"{names[at]} as {to}" for to, at in positions.items() if plain(names[at]) != plain(to)
        ]:
            self.notes.append(f"Columns read under another name: {', '.join(renamed)}.")
        if ignored := [name for at, name in enumerate(names) if name and at not in positions.values()]:
            self.notes.append(f"Other columns, kept as text: {', '.join(ignored)}.")
        if "x" in positions and "lon" in positions:
            self.notes.append("x and y were used only in rows with no lon and lat.")
        elif "x" in positions and options.crs is None:
            self.notes.append("x and y were taken as metres on a plane; for lon and lat, give --crs.")
        elif "lon" in positions and options.crs is not None:
            self.notes.append("--crs was not used: lon and lat are always WGS 84.")

    def _choose_default_animal(self, source: object) -> str | None:
        columns = self._source.positions.keys()
        if columns & {"animal_id", "device_id"} or columns <= {
            "time",
            "date",
            "herd_id",
            "species",
            "paddock",
            "variable",
            "value",
        }:
            return None
        if not isinstance(source, Path):
            raise InputError(f"{self.name}: there is no column animal_id or device_id; add one")
        animal = Path(source.stem if source.suffix.lower() == ".gz" else source.name).stem.strip()
        check_id(animal, f"{self.name}: with no column animal_id, the file's name is the id")
        self.notes.append("There is no animal_id, so the animal is named after the file.")
        return animal

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"{self.name}: cannot be read: {cause}") from error


class _Tally:
    """How many rows had a lesser fault, and where the first few are."""

    def __init__(self) -> None:
        self.rows = 0
        self._places: list[str] = []

    def add(self, block: Block, faults: list[Fault]) -> None:
        self.rows += sum(len(fault.rows) for fault in faults)
        room = _PLACES_NAMED - len(self._places)
        first = sorted((int(row), fault.describe(row)) for fault in faults for row in fault.rows[:room])
        self._places += [f"{block.locate(row)}: {problem}" for row, problem in first[:room]]

    def __str__(self) -> str:
        return "; ".join(self._places) + "; …" * (self.rows > len(self._places))


def _open(path: Path) -> Source:
    with path.open("rb") as file:
        if not file.seekable():
            raise InputError(f"{path}: is a pipe; save what it gives to a file")
        is_parquet = file.read(4) == b"PAR1"
    return ParquetSource(path) if is_parquet else CsvSource(path)
