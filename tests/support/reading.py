"""Reading a whole table at once, for tests."""

from collections import defaultdict

import pyarrow as pa

from herdstream.records.observations import OPTIONAL_COLUMNS, SCHEMAS
from herdstream.records.reading.files import Reader, ReadOptions


def as_columns(chunks):
    """Lists of values by kind and column, once each table is checked against its schema."""
    tables = defaultdict(list)
    for chunk in chunks:
        for kind, table in chunk.items():
            table.validate(full=True)
            required = len(SCHEMAS[kind])
            assert list(table.schema)[:required] == list(SCHEMAS[kind])
            assert all(
                OPTIONAL_COLUMNS[kind][field.name] == field.type for field in list(table.schema)[required:]
            )
            assert len(table)
            for column in table.columns:
                if pa.types.is_dictionary(column.type):
                    assert set(column.chunk(0).dictionary.to_pylist()) == set(column.to_pylist()) - {None}
            tables[kind].append(table)
    return {
        kind: pa.concat_tables(parts, promote_options="default").to_pydict() for kind, parts in tables.items()
    }


def read(source, **options):
    """The columns by kind, and the notes as one text."""
    reader = Reader(source, ReadOptions(**options))
    return as_columns(reader), " ".join(reader.notes)


def save(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
