"""What the Python functions take for folders and tables."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import pandas as pd

    from herdstream.streams.history.importing import Source

Folder: TypeAlias = Path | str
Table: TypeAlias = "Path | str | pd.DataFrame"
Tables: TypeAlias = "Table | Sequence[Table]"


def sources_of(tables: Tables) -> "list[Source]":
    several: Sequence[Any] = tables if isinstance(tables, list | tuple) else [tables]
    return [Path(table) if isinstance(table, str | os.PathLike) else table for table in several]
