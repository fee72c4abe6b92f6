"""Tables that give their cells a block at a time: the shape of one, and those that need no parsing."""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from herdstream.records.errors import InputError
from herdstream.records.reading.cells import as_array
from herdstream.records.reading.columns import LABELS
from herdstream.records.reading.other_columns import most_cells
from herdstream.records.reading.unpacking import File

if TYPE_CHECKING:
    import pandas as pd

    from herdstream.records.reading.formats import Format

BLOCK_ROWS = 1 << 19


@dataclass(frozen=True)
class Block:
    cells: Sequence[pa.Array]  # Of each column, and of any type.
    locate: Callable[[int], str]  # Where the user finds a row of the block: "line 12".
    fraction_read: float
    records: int | None = None  # How many the rows were made from, if not one each.
    skipped: Sequence[str] = ()  # The records that gave no row, each as "line 12: why".


class Source(ABC):
    kind: str  # The format's name, where it is no vendor's.
    name: str
    names: list[str]  # Of all columns, as written.
    header_place = ""  # As ", line 3".
    title = ""  # The text above the header.
    format: "Format | None" = None  # If something other than the names shows it.

    @abstractmethod
    def blocks(self, positions: Mapping[str, int]) -> Iterator[Block]:
        """The rows from the top, afresh at each call. `positions` are those of the columns that we know."""

    def expects_decimal_commas(self, positions: Mapping[str, int]) -> bool:
        """Before any number has shown one."""
        return False

    def block_rows(self, positions: Mapping[str, int]) -> int:
        others = len(self.names) - len(positions)
        return max(1, min(BLOCK_ROWS, most_cells(self.names) // max(others, 1)))


class ParquetSource(Source):
    kind = "parquet"

    def __init__(self, file: File) -> None:
        self.name = file.name
        self._data = file.path or io.BytesIO(file.whole("packed Parquet"))
        self._schema = pq.read_schema(self._data)
        self.names = self._schema.names

    def blocks(self, positions: Mapping[str, int]) -> Iterator[Block]:
        labels = [
            self.names[at]
            for column, at in positions.items()
            if column in LABELS and self._schema.field(at).type in (pa.string(), pa.large_string())
        ]
        file = pq.ParquetFile(self._data, read_dictionary=labels, buffer_size=1 << 20, pre_buffer=False)
        with file:
            done = 0
            for batch in file.iter_batches(self.block_rows(positions)):
                locate = partial(_locate_row, done)
                done += len(batch)
                yield Block(batch.columns, locate, done / file.metadata.num_rows)


class FrameSource(Source):
    kind = name = "data frame"

    def __init__(self, frame: "pd.DataFrame") -> None:
        in_index = [name for name in frame.index.names if name is not None and name not in frame.columns]
        self._frame = frame.reset_index(in_index) if in_index else frame
        self.names = [str(name) for name in self._frame.columns]

    def blocks(self, positions: Mapping[str, int]) -> Iterator[Block]:
        step = self.block_rows(positions)
        for start in range(0, len(self._frame), step):
            part = self._frame.iloc[start : start + step]
            cells = [_from_series(series) for _, series in part.items()]
            yield Block(cells, partial(_locate_row, start), (start + len(part)) / len(self._frame))


class RecordSource(Source):
    """Records of named texts, such as XML elements. A record need not have every name."""

    def __init__(self, kind: str, name: str, records: Sequence[Mapping[str, str | None]]) -> None:
        self.kind, self.name, self._records = kind, name, records
        self.names = list(dict.fromkeys(key for record in records for key in record))

    def blocks(self, positions: Mapping[str, int]) -> Iterator[Block]:
        step = self.block_rows(positions)
        for start in range(0, len(self._records), step):
            part = self._records[start : start + step]
            cells = [pa.array([record.get(name) for record in part], pa.string()) for name in self.names]
            yield Block(cells, partial(_locate_row, start), (start + len(part)) / len(self._records))


def _locate_row(rows_before: int, row: int) -> str:
    return f"row {rows_before + row + 1}"


def _from_series(series: "pd.Series") -> pa.Array:
    series = series.infer_objects()
    try:
        # Arrow would give every datetime object the zone of the first, even those that have none.
        cells = pa.array(series.astype("string") if series.dtype == object else series)
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"data frame, column {series.name}: {error}") from None
    return as_array(cells)
