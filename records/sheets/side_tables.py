"""Tables that hold no observations, such as counts, traits and observation sheets, as people save them."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from herdstream.records.errors import InputError
from herdstream.records.reading import spreadsheets, unpacking
from herdstream.records.reading.cells import Faults, as_array, as_text, parse_numbers, tidy
from herdstream.records.reading.columns import plain
from herdstream.records.reading.csv_source import CsvSource, Splits
from herdstream.records.reading.sources import FrameSource, ParquetSource, Source
from herdstream.records.reading.unpacking import OverLimit, naming_failures

MAX_CELLS = 200_000_000
Table = Path | str | pd.DataFrame


class _SideCsv(CsvSource):
    def _choose_header(self, splits: Splits, named: Collection[str]) -> tuple[int, str]:
        """Names may be anything, numbers too. So the header is the first line that is as wide as the rows."""
        filled = {place: cells for place, cells in splits.items() if any(cells)}
        shapes = Counter((separator, len(cells)) for (_, separator), cells in filled.items())
        separator, width = max(
            shapes,
            key=lambda shape: (shape[1] > 1, shapes[shape], shape[0] != ",", shape[1]),
            default=(",", 1),
        )
        lines = [place for place in filled if place[1] == separator]

        def score(place: tuple[int, str]) -> tuple[int, bool]:
            is_wide = sum(map(bool, filled[place])) >= min(width, max(2, width // 2 + 1))
            return sum(plain(cell) in named for cell in set(filled[place])) * is_wide, is_wide

        return max(lines, key=score, default=next(iter(splits)))


def open_side_table(table: Table, held: ExitStack, expected: Collection[str] = ()) -> Source:
    """Of a workbook, the first sheet. Columns that are `expected` help to tell the header from a title."""
    if isinstance(table, pd.DataFrame):
        return FrameSource(table)
    held.enter_context(naming_failures(str(table)))
    file = unpacking.gunzipped(unpacking.on_disk(Path(table)))
    if file.head().startswith(b"PAR1"):
        return ParquetSource(file)
    if unpacking.is_zip(file.head()):
        return _SideCsv(held.enter_context(spreadsheets.sheets(file))[0], "xlsx", expected)
    return _SideCsv(file, "csv", expected)


def side_table_blocks(source: Source) -> Iterator[pa.Table]:
    """The cells as trimmed text, null where empty, without the rows that are wholly empty."""
    cells = 0
    for block in source.blocks({}):
        columns = [tidy(as_text(each), ("",)) for each in block.cells]
        cells += len(columns) * len(columns[0])
        if cells > MAX_CELLS:
            raise OverLimit(f"{source.name}: it has more than {MAX_CELLS:,} cells, the limit")
        filled = np.logical_or.reduce([each.is_valid().to_numpy(zero_copy_only=False) for each in columns])
        yield pa.table(columns, source.names).filter(filled)


def read_side_table(table: Table, expected: Collection[str] = ()) -> pd.DataFrame:
    """Text cells, missing where empty, under the names as written. `attrs["name"]` names the table."""
    with ExitStack() as held:
        source = open_side_table(table, held, expected)
        blocks = [block for block in side_table_blocks(source) if len(block)]
    if not blocks:
        raise InputError(f"{source.name}: it has no rows")
    frame: pd.DataFrame = pa.concat_tables(blocks).to_pandas(types_mapper=pd.ArrowDtype)
    frame.attrs["name"] = source.name
    return frame


def column_named(frame: pd.DataFrame, spellings: Iterable[str]) -> str | None:
    """The column with the first of these plain names that is there."""
    columns = {plain(str(column)): str(column) for column in reversed(frame.columns)}
    return next((columns[each] for each in spellings if each in columns), None)


def row_fault(frame: pd.DataFrame, row: int, problem: str, column: str | None = None) -> InputError:
    place = f"{frame.attrs.get('name', 'the table')}, row {row + 1} below the header"
    return InputError(f"{place}, column {column}: {problem}" if column else f"{place}: {problem}")


def side_numbers(frame: pd.DataFrame, column: str) -> NDArray[np.float64]:
    """A column of such a frame as numbers, with either decimal mark, and NaN where it is empty or NA."""
    faults = Faults()
    numbers = parse_numbers(column, as_array(pa.array(frame[column], pa.string())), False, faults)
    if faults:
        row = int(faults[0].rows[0])
        raise row_fault(frame, row, faults[0].describe(row), column)
    values: NDArray[np.float64] = numbers.to_numpy(zero_copy_only=False)
    return values
