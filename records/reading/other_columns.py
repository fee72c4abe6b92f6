"""The columns that have no meaning to us, kept as text by name."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from herdstream.records.checks import MAX_ID_CHARACTERS
from herdstream.records.reading.cells import present, tidy

# Each filled cell is stored with its column's name, so a block of a wide table must have fewer cells.
_BLOCK_BYTES = 1 << 25
_CELL_BYTES = 48


def name_others(names: Sequence[str], used: Mapping[str, int]) -> dict[str, int]:
    """The positions of the columns that are not used, under names that are distinct and not blank."""
    others: dict[str, int] = {}
    taken = set(used.values())
    for at, written in enumerate(names):
        # pandas writes its row numbers into Parquet under this name.
        if at not in taken and written != "__index_level_0__":
            name = written[:MAX_ID_CHARACTERS]
            while not name or name in others:
                name = f"{name} (column {at + 1})".lstrip()
            others[name] = at
    return others


def most_cells(names: Sequence[str]) -> int:
    """How many cells of columns with these names a block may hold."""
    return _BLOCK_BYTES // (max((len(name.encode()) for name in names), default=0) + _CELL_BYTES)


def gather_others(others: Mapping[str, pa.Array], rows: int) -> pa.MapArray | None:
    """Each row's filled cells by name, null where it has none. None if no row has any."""
    texts = {name: text for name, cells in others.items() if (text := _write(cells)).null_count < rows}
    if not texts:
        return None
    filled = np.column_stack([present(text) for text in texts.values()])
    row, column = np.nonzero(filled)
    counts = np.bincount(row, minlength=rows)
    return pa.MapArray.from_arrays(
        np.concatenate([[0], np.cumsum(counts)]).astype(np.int32),
        pa.array(texts, pa.string()).take(column),
        pa.concat_arrays(list(texts.values())).take(column * rows + row),
        mask=pa.array(counts == 0),
    )


def _write(cells: pa.Array) -> pa.Array:
    try:
        return tidy(cells)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # Lists, structures and bytes.
        return pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())
