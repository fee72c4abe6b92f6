"""The side tables of a trapping study, with their faults named by row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from herdstream.models.kernel import Floats, Ints
from herdstream.offline.jsmm.habitats import id_keys
from herdstream.records.errors import InputError
from herdstream.records.sheets.side_tables import Table, read_side_table, side_numbers
from herdstream.records.sheets.species_names import column_named, some

TRAP = ("trap", "trapid", "station", "detector", "site")


class Sheet:
    """Columns go by our names, each of which has some spellings."""

    def __init__(
        self, source: Table, spellings: Mapping[str, Sequence[str]], optional: Sequence[str] = ()
    ) -> None:
        self.table = read_side_table(source, [each for own in spellings.values() for each in own])
        self.name = self.table.attrs["name"]
        found = {ours: column_named(self.table, own) for ours, own in spellings.items()}
        self.columns = {ours: column for ours, column in found.items() if column is not None}
        for ours in spellings:
            if ours not in self.columns and ours not in optional:
                raise InputError(f"{self.name} has no column {ours}. It has {some(list(self.table.columns))}")

    def refuse(self, faulty: Any, ours: str, fault: str) -> None:
        for row in np.flatnonzero(faulty):
            cell = self.table[self.columns[ours]][row]
            value = "" if pd.isna(cell) else f" {cell}"
            raise InputError(
                f"{self.name}, row {row + 1} below the header: {self.columns[ours]}{value} {fault}"
            )

    def text(self, ours: str) -> pd.Series:
        cells = self.table[self.columns[ours]]
        self.refuse(cells.isna(), ours, "is empty")
        return cells

    def numbers(self, ours: str) -> Floats:
        values = side_numbers(self.table, self.columns[ours])
        self.refuse(~np.isfinite(values), ours, "is no number")
        return values

    def ids(self, ours: str) -> pd.Index:
        ids = id_keys(self.text(ours))
        self.refuse(ids.duplicated(), ours, "comes twice")
        index: pd.Index = pd.Index(ids)
        return index

    def places_in(self, ours: str, ids: pd.Index, where: str) -> Ints:
        places = ids.get_indexer(pd.Index(id_keys(self.text(ours)))).astype(np.int64)
        self.refuse(places < 0, ours, f"is not in {where}")
        return places
