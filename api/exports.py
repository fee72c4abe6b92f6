"""Results as data frames and files."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, overload

from herdstream.records.errors import InputError
from herdstream.records.storage.store import DEFAULT_DIRECTORY, Store

if TYPE_CHECKING:
    import pandas as pd

Ids = str | Iterable[str] | None
Time = datetime | str | None


@overload
def export(
    table: str,
    data: Path | str = ...,
    *,
    herd: Ids = ...,
    animal: Ids = ...,
    start: Time = ...,
    end: Time = ...,
) -> "pd.DataFrame": ...


@overload
def export(
    table: str,
    data: Path | str = ...,
    *,
    herd: Ids = ...,
    animal: Ids = ...,
    start: Time = ...,
    end: Time = ...,
    out: Path | str,
    format: str | None = ...,
) -> None: ...


def export(
    table: str,
    data: Path | str = DEFAULT_DIRECTORY,
    *,
    herd: Ids = None,
    animal: Ids = None,
    start: Time = None,
    end: Time = None,
    out: Path | str | None = None,
    format: str | None = None,
) -> "pd.DataFrame | None":
    """A table of results. It can be called while a service runs on the data directory.

    `herd` and `animal` take one id or several. Rows run from `start` up to, but not including, `end`; a time
    with no zone is in UTC. With `out`, the rows go to that file in bounded memory and nothing is returned.
    `format` is csv, parquet, geojson or movebank, and by default follows the file's suffix.
    """
    import pyarrow as pa

    from herdstream.records.storage.snapshot import Snapshot
    from herdstream.streams.export.formats import choose_writer, write_file
    from herdstream.streams.export.tables import Selection, exported, span_between

    if format is not None and out is None:
        raise InputError("format is that of a file: give out too")
    selection = Selection(_listed(herd, "herd"), _listed(animal, "animal"), span_between(start, end))
    rows = exported(Snapshot(Store(data, create=False)), table, selection)
    if out is not None:
        write_file(rows, choose_writer(table, format, Path(out)), Path(out))
        return None
    frame: pd.DataFrame = pa.concat_tables([rows.schema.empty_table(), *rows.parts]).to_pandas()
    return frame


def _listed(ids: Ids, name: str) -> list[str]:
    if ids is None:
        return []
    listed = [str(ids)] if isinstance(ids, str) or not isinstance(ids, Iterable) else list(map(str, ids))
    if not listed:
        raise InputError(f"{name} is an empty list; for every {name}, leave it out")
    return listed
