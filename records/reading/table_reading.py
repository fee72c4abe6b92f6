"""One table of a file, read from top to bottom."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from herdstream.records.checks import check_id
from herdstream.records.errors import InputError
from herdstream.records.observations import Observations
from herdstream.records.reading.cells import Fault, Faults
from herdstream.records.reading.columns import plain, without_unit
from herdstream.records.reading.conversion import Converter
from herdstream.records.reading.layout import Layout
from herdstream.records.reading.sources import Block, Source
from herdstream.records.reading.times import Columns, TimeParser
from herdstream.records.reading.week_rollover import RolloverWatch
from herdstream.records.roster import Deployment

_PLACES_NAMED = 5


class NoObservations(InputError):
    """A table with a header and nothing under it."""


class Part:
    """A file, a member of an archive or a sheet. What it says of itself is complete when `chunks` ends."""

    def __init__(self, name: str, format_name: str) -> None:
        self.name, self.format = name, format_name
        self.notes: list[str] = []
        self.understood: dict[str, str] = {}
        self.deployments: list[Deployment] = []
        self.rows_read = 0
        self.fraction_read = 0.0

    def chunks(self) -> Iterator[Observations]:
        return iter(())


class Tally:
    """How many rows had a lesser fault, and where the first few are."""

    def __init__(self) -> None:
        self.rows = 0
        self._places: list[str] = []

    def add(self, block: Block, faults: Sequence[Fault]) -> None:
        self.rows += sum(len(fault.rows) for fault in faults)
        room = _PLACES_NAMED - len(self._places)
        first = sorted((int(row), fault.describe(row)) for fault in faults for row in fault.rows[:room])
        self._places += [f"{block.locate(row)}: {problem}" for row, problem in first[:room]]

    def add_described(self, places: Sequence[str]) -> None:
        self.rows += len(places)
        self._places += places[: _PLACES_NAMED - len(self._places)]

    def notes(self, subject: str) -> list[str]:
        return [f"{subject}: {self.rows:,} ({self})."] if self.rows else []

    def __str__(self) -> str:
        return "; ".join(self._places) + "; …" * (self.rows > len(self._places))


def refuse_fatal(faults: Faults, name: str, block: Block, layout: Layout, column: str | None = None) -> None:
    if fatal := [fault for fault in faults if fault.fatal]:
        fault = min(fatal, key=lambda fault: fault.rows[0])
        row, written = int(fault.rows[0]), layout.name_of(column or fault.column or "")
        raise InputError(f"{name}, {block.locate(row)}, column {written}: {fault.describe(row)}")


class ObservationTable(Part):
    """`stem` is the id of rows that have none."""

    def __init__(self, source: Source, layout: Layout, stem: str | None) -> None:
        super().__init__(source.name, layout.format.name if layout.format else source.kind)
        self._source, self._layout = source, layout
        self.understood = layout.describe()
        self._note_columns()
        self._converter = Converter(
            layout.options,
            rescan=self._rescan,
            default_animal=self._choose_default_animal(stem),
            decimal_comma=source.expects_decimal_commas(layout.positions),
            time_habits=layout.time_habits,
            keep_blank_rows=layout.format is None,
        )

    def chunks(self) -> Iterator[Observations]:
        layout, timeless, skipped = self._layout, Tally(), Tally()
        rollover = RolloverWatch(self._rescan_times)
        kinds: set[str] = set()
        for block in self._source.blocks(layout.positions):
            self.rows_read += len(block.cells[0]) if block.records is None else block.records
            skipped.add_described(block.skipped)
            if not len(block.cells[0]):
                continue
            observations, faults = self._converter.convert(layout.columns(block), layout.others(block))
            refuse_fatal(faults, self.name, block, layout)
            timeless.add(block, [fault for fault in faults if fault.column == "time"])
            skipped.add(block, [fault for fault in faults if fault.column != "time"])
            if 2 * timeless.rows > self._converter.filled_rows:
                raise InputError(
                    f"{self.name}: most rows have no usable time ({timeless}); "
                    "correct the times, or give their format with --time-format"
                )
            self.fraction_read = block.fraction_read
            if observations:
                kinds.update(observations)
                yield rollover.mark(observations)
        if not kinds:
            cause = f" ({skipped})" if skipped.rows else ""
            raise NoObservations(f"{self.name}: there are column names but no observations{cause}")
        if kinds == {"readings"}:
            self.notes.append(
                "There are readings but no positions or acceleration; if some columns hold them, say which, "
                "as --column lon=GPS_X."
            )
        if layout.other_names:
            fate = "ignored" if kinds == {"measurements"} else "kept as text"
            self.notes.append(f"Other columns, {fate}: {', '.join(layout.other_names)}.")
        self.notes += self._converter.notes
        self.notes += timeless.notes("Rows with no usable time") + skipped.notes("Rows skipped")

    def _rescan(self) -> Iterator[Columns]:
        return map(self._layout.columns, self._source.blocks(self._layout.positions))

    def _rescan_times(self) -> Iterator[pa.Array]:
        parser = TimeParser(self._layout.options, self._rescan, self._layout.time_habits)
        return (parser.parse(columns, Faults()) for columns in self._rescan())

    def _note_columns(self) -> None:
        layout = self._layout
        positions, crs = layout.positions, layout.options.crs
        renamed = [
            f"{layout.names[at]} as {without_unit(to)}"
            for to, at in positions.items()
            if plain(layout.names[at]) != plain(to)
        ]
        if renamed and layout.format is None:
            self.notes.append(f"Columns read under another name: {', '.join(renamed)}.")
        if layout.absent:
            self.notes.append(f"--column names what this table lacks: {', '.join(layout.absent.values())}.")
        if "x" in positions and "lon" in positions:
            self.notes.append("x and y were used only in rows with no lon and lat.")
        elif "x" in positions and crs is None:
            self.notes.append("x and y were taken as metres on a plane; for lon and lat, give --crs.")
        elif "lon" in positions and crs is not None:
            self.notes.append("--crs was not used: lon and lat are always WGS 84.")

    def _choose_default_animal(self, stem: str | None) -> str | None:
        columns = self.understood.keys()
        is_of_measurements = "value" in columns and not columns & {"lon", "x", "acc_x", "acc_y"}
        if columns & {"animal_id", "device_id"} or is_of_measurements:
            return None
        if stem is None:
            raise InputError(f"{self.name}: there is no column animal_id or device_id; add one")
        check_id(stem, f"{self.name}: with no column animal_id, the file's name is the id")
        self.notes.append(
            "There is no animal_id, so the animal is named after the file; if a column names the animals, "
            "give --column animal_id=NAME."
        )
        self.understood["animal_id"] = "the file's name"
        return stem
