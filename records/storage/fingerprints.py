"""Telling whether a table has been imported before, and whether it was read the same way."""

import hashlib
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from herdstream.records import arrays
from herdstream.records.observations import TEXT, Observations

if TYPE_CHECKING:
    import pandas as pd

_PLACED_BY = ("herd_id", "species")


def content_hash(source: "Path | pd.DataFrame") -> str:
    if isinstance(source, Path):
        with source.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    from pandas.util import hash_pandas_object

    rows = hash_pandas_object(source, index=False).to_numpy()
    return hashlib.sha256(rows.tobytes() + repr(list(source.columns)).encode()).hexdigest()


class ValuesChecksum:
    """Of times, positions, acceleration, herds and species. It is a sum, so chunks can be of any size."""

    def __init__(self) -> None:
        self._sum = 0
        self._names: set[str] = set()

    def add(self, observations: Observations) -> None:
        for kind in observations.keys() - {"readings"}:
            table = observations[kind]
            self._sum += int(arrays.times_us(table).view(np.uint64).sum())
            for place, field in enumerate(table.schema, 1):
                column = arrays.single(table[field.name])
                if pa.types.is_floating(field.type):
                    # As float32, so that the last digits of a projection do not count.
                    values = column.drop_null().to_numpy().astype(np.float32, copy=False)
                    self._sum += place * int(values.view(np.uint32).sum(dtype=np.uint64))
                elif field.type == TEXT and field.name in _PLACED_BY:
                    self._names.update(column.dictionary.to_pylist())

    def value(self) -> int:
        return (self._sum + zlib.crc32("\0".join(sorted(self._names)).encode())) % 2**52
