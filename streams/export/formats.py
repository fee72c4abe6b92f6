"""Choosing an export's format, and writing it to a file that is whole or absent."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import pyarrow.parquet

from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.storage.files import sync, unique_name
from herdstream.streams.export.safe_csv import write_csv
from herdstream.streams.export.tables import Export
from herdstream.streams.export.tracks import write_geojson, write_movebank

Writer = Callable[[Export, BinaryIO], None]


def write_parquet(export: Export, out: BinaryIO) -> None:
    # Looking for repeats among measured numbers takes longer than all the rest.
    repeating = [field.name for field in export.schema if not pyarrow.types.is_floating(field.type)]
    with pyarrow.parquet.ParquetWriter(
        out, export.schema, compression="zstd", use_dictionary=repeating
    ) as writer:
        for part in export.parts:
            writer.write_table(part)


WRITERS: dict[str, Writer] = {
    "csv": write_csv,
    "parquet": write_parquet,
    "geojson": write_geojson,
    "movebank": write_movebank,
}
ONLY_FOR_FIXES = ("geojson", "movebank")
FORMAT_BY_SUFFIX = {".csv": "csv", ".parquet": "parquet", ".geojson": "geojson", ".json": "geojson"}


def choose_writer(table: str, format_name: str | None, path: Path | None) -> Writer:
    """For the format that is named, or else that of the file's suffix, or else CSV."""
    if format_name is None:
        format_name = FORMAT_BY_SUFFIX.get(path.suffix.lower()) if path else "csv"
    if format_name is None:
        raise InputError(f"{path} ends in none of {', '.join(FORMAT_BY_SUFFIX)}; give --format")
    if format_name not in WRITERS:
        raise InputError(f"there is no format {format_name!r}. The formats are: {', '.join(WRITERS)}")
    if format_name in ONLY_FOR_FIXES and table != "fixes":
        raise InputError(f"the format {format_name} is for the table fixes; write {table} as csv or parquet")
    return WRITERS[format_name]


def write_file(export: Export, writer: Writer, path: Path) -> None:
    """A file that is already there stays as it is until the new one is complete."""
    if path.exists() and not path.is_file():
        # A device or a pipe is written to, never replaced.
        with path.open("wb") as out:
            writer(export, out)
        return
    target = path.resolve()
    draft = target.with_name(f".{unique_name()}")
    try:
        with draft.open("wb") as out:
            writer(export, out)
        sync(draft)
        draft.replace(target)
    except OSError as error:
        raise HerdstreamError(f"{path} cannot be written: {error.strerror or error}") from None
    finally:
        draft.unlink(missing_ok=True)
