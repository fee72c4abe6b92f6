"""The map `other` of the readings, as one column a name."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from herdstream.records import arrays

CELLS_AT_ONCE = 4_000_000
# Leading zeros and more digits than a float holds mark an identifier, which stays text.
_NUMBER = r"^[-+]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]\d{1,2})?$"
_ENTRIES = pa.list_(pa.struct([pa.field("key", pa.string(), nullable=False), ("value", pa.string())]))


def find_other_columns(parts: Iterable[pa.Table]) -> dict[str, pa.DataType]:
    """The names in order, each with its type: numbers if all its values are, and else text."""
    names: set[str] = set()
    texts: set[str] = set()
    for part in parts:
        _, keys, values = _entries(part)
        names.update(keys.unique().to_pylist())
        texts.update(keys.filter(pc.invert(pc.match_substring_regex(values, _NUMBER))).unique().to_pylist())
    return {name: pa.string() if name in texts else pa.float64() for name in sorted(names)}


def spread_other_columns(
    schema: pa.Schema, parts: Iterable[pa.Table], types: dict[str, pa.DataType]
) -> tuple[pa.Schema, Iterator[pa.Table]]:
    """The columns come last. One whose name the table already has is prefixed with `other_`."""
    schema = schema.remove(schema.get_field_index("other"))
    own = set(schema.names)
    added = {}
    for name, kind in types.items():
        column = name
        while column in own or column in added or (column != name and column in types):
            column = f"other_{column}"
        added[column] = kind
    schema = pa.schema([*schema, *pa.schema(added)])
    rows_at_once = CELLS_AT_ONCE // len(schema) + 1
    return schema, (
        _spread(part.slice(start, rows_at_once), list(types), schema)
        for part in parts
        for start in range(0, len(part), rows_at_once)
    )


def _spread(part: pa.Table, names: list[str], schema: pa.Schema) -> pa.Table:
    rows, keys, values = _entries(part)
    entry_at = np.full((len(names), len(part)), -1)
    entry_at[pc.index_in(keys, pa.array(names, pa.string())).to_numpy(), rows] = np.arange(len(rows))
    added = [values.take(pa.array(entries, mask=entries < 0)) for entries in entry_at]
    return pa.table([*part.drop_columns("other").columns, *added], schema.names).cast(schema)


def _entries(part: pa.Table) -> tuple[arrays.Times, pa.Array, pa.Array]:
    """The row, name and value of every entry."""
    # A map's own keys and items take no account of slicing, as a list's do.
    lists = arrays.single(part["other"]).cast(_ENTRIES)
    keys, values = lists.flatten().flatten()
    return np.repeat(np.arange(len(part)), lists.value_lengths().fill_null(0).to_numpy()), keys, values
