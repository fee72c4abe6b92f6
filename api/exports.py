"""Results as data frames."""

from pathlib import Path
from typing import TYPE_CHECKING

from herdstream.records.store import DEFAULT_DIRECTORY, Store

if TYPE_CHECKING:
    import pandas as pd


def export(table: str, data: Path | str = DEFAULT_DIRECTORY, *, herd: str | None = None) -> "pd.DataFrame":
    """A table of results. It can be called while a service runs on the data directory."""
    import pyarrow as pa

    from herdstream.offline.exporting import exported
    from herdstream.records.snapshot import Snapshot

    frame: pd.DataFrame = pa.concat_tables(
        exported(Snapshot(Store(data, create=False)), table, herd)
    ).to_pandas()
    return frame
