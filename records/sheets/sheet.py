"""A side table whose columns go by our names, however they are spelt, and whose faults are named by row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import END_US
from herdstream.records.errors import InputError
from herdstream.records.reading.cells import Faults, as_array
from herdstream.records.reading.options import ReadOptions
from herdstream.records.reading.times import TimeHabits, TimeParser
from herdstream.records.sheets.side_tables import (
    Table,
    column_named,
    read_side_table,
    row_fault,
    side_numbers,
)
from herdstream.records.wording import some

# As R, Python and spreadsheets write it.
_NO_VALUE = r"NA|N/A|n/a|NaN|nan|NULL|null|#N/A|#[A-Z/0]+[!?]"


def id_keys(cells: pd.Series) -> pd.Series:
    """A spreadsheet may write 7 as 7.0."""
    return cells.str.normalize("NFKC").str.casefold().str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)


class Sheet:
    """`spellings` are plain names by preference, for each of our names."""

    def __init__(
        self, source: Table, spellings: Mapping[str, Sequence[str]], optional: Sequence[str] = ()
    ) -> None:
        self.table = read_side_table(source, [each for own in spellings.values() for each in own])
        self.name = self.table.attrs["name"]
        found = {ours: column_named(self.table, own) for ours, own in spellings.items()}
        self.columns = {ours: column for ours, column in found.items() if column is not None}
        for ours in spellings:
            if ours not in self.columns and ours not in optional:
                needed = ", ".join(each for each in spellings if each not in optional)
                raise InputError(
                    f"{self.name} has no column {ours}. It needs {needed}, and has {some(self.table.columns)}"
                )

    def __getitem__(self, ours: str) -> pd.Series:
        return self.table[self.columns[ours]]

    def refuse(self, faulty: Any, ours: str, fault: str) -> None:
        for row in np.flatnonzero(faulty):
            cell = self[ours][row]
            value = "" if pd.isna(cell) else f" {cell}"
            raise row_fault(self.table, int(row), f"{self.columns[ours]}{value} {fault}")

    def text(self, ours: str) -> pd.Series:
        self.refuse(self[ours].isna(), ours, "is empty")
        return self[ours]

    def labels(self, ours: str) -> pd.Series:
        """Of groups that no other table lists, where NA would join rows that have nothing in common."""
        self.refuse(self.text(ours).str.fullmatch(_NO_VALUE), ours, "stands for no value")
        return self[ours]

    def numbers(self, ours: str) -> Floats:
        values = side_numbers(self.table, self.columns[ours])
        self.refuse(~np.isfinite(values), ours, "is no number")
        return values

    def times_us(self, ours: str, options: ReadOptions, *, beside: Sequence[str] = ()) -> Ints:
        """END_US where empty. The columns `beside` it help to tell the day from the month."""
        cells = [{"time": as_array(pa.array(self[each], pa.string()))} for each in (ours, *beside)]
        parser, faults = TimeParser(options, lambda: cells, TimeHabits(serial_days=True)), Faults()
        times = parser.parse(cells[0], faults, may_be_blank=True)
        for fault in faults:
            row = int(fault.rows[0])
            raise row_fault(self.table, row, fault.describe(row), self.columns[ours])
        return np.array(times.cast(pa.int64()).fill_null(END_US))

    def ids(self, ours: str) -> pd.Index:
        ids = id_keys(self.text(ours))
        self.refuse(ids.duplicated(), ours, "comes twice")
        index: pd.Index = pd.Index(ids)
        return index

    def places_in(self, ours: str, ids: pd.Index, where: str) -> Ints:
        places = ids.get_indexer(pd.Index(id_keys(self.text(ours)))).astype(np.int64)
        self.refuse(places < 0, ours, f"is not in {where}")
        return places
