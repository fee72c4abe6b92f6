"""A table of which tag was on which animal, and when: Movebank's reference data."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from herdstream.records.errors import InputError
from herdstream.records.reading.cells import Faults, parse_labels, present
from herdstream.records.reading.layout import Layout
from herdstream.records.reading.sources import Block, Source
from herdstream.records.reading.table_reading import Part, Tally, refuse_fatal
from herdstream.records.reading.times import Columns, TimeParser
from herdstream.records.reading.unpacking import OverLimit
from herdstream.records.roster import Deployment

MAX_DEPLOYMENTS = 100_000
_LABELS, _TIMES = ("device_id", "animal_id", "species"), ("start", "end")


class DeploymentTable(Part):
    """It is read at once."""

    def __init__(self, source: Source, layout: Layout, format_name: str) -> None:
        super().__init__(source.name, format_name)
        self._source, self._layout = source, layout
        if not layout.positions.keys() >= {"device_id", "animal_id"}:
            raise InputError(f"{self.name}: reference data need the columns tag-id and animal-id; add them")
        self._parsers = {
            column: TimeParser(layout.options, partial(self._rescan, column), layout.time_habits)
            for column in _TIMES
            if column in layout.positions
        }
        self.understood = {
            name: layout.name_of(name) for name in _LABELS + _TIMES if name in layout.positions
        }
        skipped = Tally()
        for block in source.blocks(layout.positions):
            self.rows_read += len(block.cells[0])
            if self.rows_read > MAX_DEPLOYMENTS:
                raise OverLimit(
                    f"{self.name}: there are more than {MAX_DEPLOYMENTS:,} deployments, the limit"
                )
            self._read(block, skipped)
        self.notes += dict.fromkeys(note for each in self._parsers.values() for note in each.notes.values())
        self.notes += skipped.notes("Rows skipped")

    def _read(self, block: Block, skipped: Tally) -> None:
        columns, faults = self._layout.columns(block), Faults()
        absent = pa.nulls(len(block.cells[0]), pa.string())
        device, animal, species = (parse_labels(name, columns.get(name, absent), faults) for name in _LABELS)
        refuse_fatal(faults, self.name, block, self._layout)
        start, end = (
            self._read_times(block, columns, name) if name in columns else absent for name in _TIMES
        )
        whole = present(device) & present(animal)
        faults.add(np.not_equal(present(device), present(animal)), "it lacks a tag or an animal", fatal=False)
        skipped.add(block, faults)
        fields = (cells.filter(whole).to_pylist() for cells in (device, animal, start, end, species))
        self.deployments += map(Deployment, *fields)

    def _read_times(self, block: Block, columns: Columns, column: str) -> pa.Array:
        faults = Faults()
        times = self._parsers[column].parse({"time": columns[column]}, faults, may_be_blank=True)
        # Read as absent, an impossible time would leave the deployment open.
        refuse_fatal(faults.as_fatal(), self.name, block, self._layout, column)
        return times.cast(pa.int64())

    def _rescan(self, column: str) -> Iterator[Columns]:
        """Both columns of times settle day and month, and this one's come first."""
        positions = self._layout.positions
        for name in sorted(self._parsers, key=lambda name: name != column):
            yield from ({"time": block.cells[positions[name]]} for block in self._source.blocks(positions))
