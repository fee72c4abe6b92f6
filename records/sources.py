"""Tables that give their rows a block at a time: the shape of one, Parquet files and data frames."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from herdstream.records.cells import as_array
from herdstream.records.columns import LABELS, choose_columns
from herdstream.records.errors import InputError
from herdstream.records.other_columns import name_others

if TYPE_CHECKING:
    import pandas as pd

BLOCK_ROWS = 1 << 19


@dataclass(frozen=True)
class Block:
    columns: dict[str, pa.Array]  # Under the names of `columns.SYNONYMS`, and of any type.
    locate: Callable[[int], str]  # Where the user finds a row of the block: "line 12".
    fraction_read: float
    others: dict[str, pa.Array]


class Source(Protocol):
    format: str
    names: list[str]  # Of all columns, as written.
    positions: dict[str, int]  # Among `names`, of the columns that are used.
    decimal_comma: bool  # Whether to expect them, before any number has shown it.

    def blocks(self) -> Iterator[Block]:
        """The rows from the top, afresh at each call."""


class ParquetSource:
    format = "parquet"
    decimal_comma = False

    def __init__(self, path: Path) -> None:
        self._path = path
        self.names: list[str] = pq.read_schema(path).names
        self.positions = choose_columns(self.names, str(path))

    def blocks(self) -> Iterator[Block]:
        used = {column: self.names[at] for column, at in self.positions.items()}
        schema = pq.read_schema(self._path)
        labels = [
            name
            for column, name in used.items()
            if column in LABELS and schema.field(name).type in (pa.string(), pa.large_string())
        ]
        with pq.ParquetFile(
            self._path, read_dictionary=labels, buffer_size=1 << 20, pre_buffer=False
        ) as file:
            done = 0
            for batch in file.iter_batches(BLOCK_ROWS):
                columns = {column: batch[name] for column, name in used.items()}
                locate = partial(_locate_row, done)
                done += len(batch)
                others = {name: batch[at] for name, at in name_others(self.names, self.positions).items()}
                yield Block(columns, locate, done / file.metadata.num_rows, others)


class FrameSource:
    format = "data frame"
    decimal_comma = False

    def __init__(self, frame: "pd.DataFrame") -> None:
        in_index = [name for name in frame.index.names if name is not None and name not in frame.columns]
        self._frame = frame.reset_index(in_index) if in_index else frame
        self.names = [str(name) for name in self._frame.columns]
        self.positions = choose_columns(self.names, self.format)

    def blocks(self) -> Iterator[Block]:
        for start in range(0, len(self._frame), BLOCK_ROWS):
            part = self._frame.iloc[start : start + BLOCK_ROWS]
            columns = {column: _from_series(part.iloc[:, at]) for column, at in self.positions.items()}
            others = {
                name: _from_series(part.iloc[:, at])
                for name, at in name_others(self.names, self.positions).items()
            }
            yield Block(columns, partial(_locate_row, start), (start + len(part)) / len(self._frame), others)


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
