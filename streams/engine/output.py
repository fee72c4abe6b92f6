"""What one step of a herd's engine gives back."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from herdstream.models.acceleration.resampling import Windows
from herdstream.models.activity_features import FEATURE_NAMES
from herdstream.models.flag_reasons import FLAG_NAMES, NOT_REAL
from herdstream.models.flags import Flags
from herdstream.models.kernel import Bools, Floats, Floats32, Ints
from herdstream.models.positions.neighbour_features import NEIGHBOUR_FEATURE_NAMES
from herdstream.models.positions.path_features import PATH_FEATURE_NAMES
from herdstream.records import arrays
from herdstream.records.observations import TIME, Observations
from herdstream.records.results import RESULTS
from herdstream.records.storage.commits import Collar, Stale

_FLAG_NAMES = pa.array(FLAG_NAMES)
GPS_FEATURE_NAMES = PATH_FEATURE_NAMES + NEIGHBOUR_FEATURE_NAMES


class Rows(NamedTuple):
    """A herd's own observations of one kind."""

    table: pa.Table
    animal: Ints
    # Flags that the source or the roster has given.
    doubts: Flags | None
    # The animals with their devices, and each row's place among them.
    sources: list[tuple[int, str]]
    source_of_row: Ints
    # Of each source.
    species: list[str | None]

    def columns(self, *names: str) -> dict[str, pa.ChunkedArray]:
        """Those of the named columns that the rows have."""
        return {name: self.table[name] for name in names if name in self.table.column_names}

    def doubted(self, flags: Flags) -> Flags:
        """Flags with the doubts added. That a row has no real time or value is the plainer reason, and stays."""
        if self.doubts is None:
            return flags
        return np.where(np.isin(flags, NOT_REAL) | (self.doubts == 0), flags, self.doubts)


class WindowFeatures(NamedTuple):
    windows: Windows
    features: Floats32
    context: Floats32

    def select(self, chosen: Bools) -> "WindowFeatures":
        if chosen.all():
            return self
        return WindowFeatures(
            Windows._make(column[chosen] for column in self.windows),
            self.features[chosen],
            self.context[chosen],
        )


class Output:
    def __init__(self, herd_id: str, animal_ids: list[str], *, with_features: bool = False) -> None:
        self.herd_id = herd_id
        self.animal_ids = animal_ids
        # Features are large and are not stored, so they are handed over only on request.
        self.with_features = with_features
        self.window_features: WindowFeatures | None = None
        self.gps_features: list[tuple[Ints, Ints, Floats]] = []  # Animals, times and values, a mark each.
        # What the engine took, as it came, and the collars that it came from.
        self.observations: Observations = {}
        self.collars: list[Collar] = []
        self.own_rows: dict[str, Rows] = {}
        self.stale: list[Stale] = []
        self.flag_counts: Counter[str] = Counter()
        self._tables: defaultdict[str, list[pa.Table]] = defaultdict(list)
        self._rows: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        self._animal_names: pa.Array | None = None

    def animal_table(
        self, animal: Ints, time_us: Ints | pa.ChunkedArray, columns: dict[str, Any]
    ) -> pa.Table:
        if self._animal_names is None:
            self._animal_names = pa.array(self.animal_ids, pa.string())
        return pa.table(
            {
                "animal_id": arrays.texts(animal, self._animal_names),
                "time": pa.array(time_us, TIME) if isinstance(time_us, np.ndarray) else time_us,
                "herd_id": arrays.same_text(self.herd_id, len(animal)),
            }
            | columns
        )

    def add_animal_rows(
        self, table: str, animal: Ints, time_us: Ints | pa.ChunkedArray, columns: dict[str, Any]
    ) -> None:
        if len(animal):
            self._tables[table].append(self.animal_table(animal, time_us, columns))

    def add_herd_row(self, table: str, time_us: int, columns: dict[str, Any]) -> None:
        self._rows[table].append({"herd_id": self.herd_id, "time": time_us} | columns)

    def flag_column(self, flags: Flags) -> pa.DictionaryArray:
        """Flags as their names. They are counted too."""
        if flags.any():
            self.flag_counts.update(
                {FLAG_NAMES[flag]: n for flag, n in enumerate(np.bincount(flags).tolist()) if flag and n}
            )
        return arrays.texts(flags, _FLAG_NAMES)

    def mark_late(self, time_us: Ints) -> None:
        """These observations came after results that should have rested on them."""
        if len(time_us):
            self.stale.append(Stale(self.herd_id, int(time_us.min()), int(time_us.max()) + 1))

    def feature_table(self, table: str) -> pa.Table | None:
        if table == "features" and self.window_features:
            windows, features, _ = self.window_features
            return self.animal_table(windows.animal, windows.start_us, named_columns(FEATURE_NAMES, features))
        if table == "gps_features" and self.gps_features:
            animal, time_us, values = map(np.concatenate, zip(*self.gps_features, strict=True))
            return self.animal_table(animal, time_us, named_columns(GPS_FEATURE_NAMES, values))
        return None

    def add_tables(self, tables: dict[str, pa.Table]) -> None:
        for name, table in tables.items():
            self._tables[name].append(arrays.join([table]))

    def tables(self) -> dict[str, pa.Table]:
        """Results by table. A number that is not defined is null."""
        while self._rows:
            name, rows = self._rows.popitem()
            self._tables[name].append(_herd_table(name, rows))
        for parts in self._tables.values():
            if len(parts) > 1:
                parts[:] = [arrays.join(parts)]
        return {name: table for name, (table,) in self._tables.items()}


def _herd_table(name: str, rows: list[dict[str, Any]]) -> pa.Table:
    types = {field.name: field.type for field in RESULTS[name].schema}
    columns = dict.fromkeys(column for row in rows for column in row)
    types |= {column: pa.float64() for column in columns if isinstance(rows[0].get(column), float)}
    return pa.table(
        {
            column: pa.array([row.get(column) for row in rows], types.get(column), from_pandas=True)
            for column in columns
        }
    )


def named_columns(names: tuple[str, ...] | list[str], values: np.ndarray[Any, Any]) -> dict[str, pa.Array]:
    """The columns of a matrix, as float32 with null for NaN."""
    by_column = np.ascontiguousarray(values.T, np.float32)
    return {name: pa.array(column, from_pandas=True) for name, column in zip(names, by_column, strict=True)}
