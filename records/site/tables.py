"""The site file's `[tables]` section: how to read plain tables that do not explain themselves."""

import msgspec

from herdstream.records.checks import check_id
from herdstream.records.reading.acceleration_units import choose_scale
from herdstream.records.reading.columns import check_columns


class Tables(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """It holds for each plain table that has all of `columns`. The keys are those of `ReadOptions`."""

    columns: dict[str, str] = {}
    time_format: str | None = None
    crs: str | None = None
    acc_unit: str | None = None
    counts_per_g: float | None = None
    zero_count: float | None = None
    species: str | None = None

    def __post_init__(self) -> None:
        check_columns(self.columns, "tables.columns")
        choose_scale(self.acc_unit, self.counts_per_g, self.zero_count, lambda key: f"tables.{key}")
        if self.species is not None:
            check_id(self.species, "tables.species")
