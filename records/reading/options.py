"""What the user says about a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict

from herdstream.records.checks import check_id, check_timezone
from herdstream.records.errors import InputError
from herdstream.records.reading.acceleration_units import Scale, choose_scale
from herdstream.records.reading.columns import check_columns, plain
from herdstream.records.site.settings import Site, load_site


@dataclass(frozen=True)
class ReadOptions:
    site: Site = field(default_factory=Site)
    timezone: str | None = None  # Of times that state none. It wins over the site's.
    crs: str | None = None  # Of x and y.
    time_format: str | None = None  # In strptime's notation.
    herd: str | None = None  # Of rows that name none.
    species: str | None = None  # Of rows that name none.
    columns: Mapping[str, str] = field(default_factory=dict)  # Our name, then the table's.
    acc_unit: str | None = None  # Of columns whose names state none: m/s2, g, mg or counts.
    counts_per_g: float | None = None
    zero_count: float | None = None  # The count at 0 g.

    def __post_init__(self) -> None:
        if self.timezone is not None:
            check_timezone(self.timezone, "--timezone")
        for key, name in (("--herd", self.herd), ("--species", self.species)):
            if name is not None:
                check_id(name, key)
        check_columns(self.columns, "--column")
        self.acceleration_scale()

    def acceleration_scale(self) -> Scale | None:
        return choose_scale(
            self.acc_unit, self.counts_per_g, self.zero_count, lambda key: "--" + key.replace("_", "-")
        )

    def for_plain_table(self, names: Sequence[str]) -> "ReadOptions":
        """These options, filled in from the site's `[tables]` if that describes a table with such columns."""
        tables = self.site.tables
        if not set(map(plain, tables.columns.values())) <= set(map(plain, names)):
            return self
        units = tables if self.acceleration_scale() is None else self
        return replace(
            self,
            columns={**tables.columns, **self.columns},
            time_format=self.time_format or tables.time_format,
            crs=self.crs or tables.crs,
            species=self.species or tables.species,
            acc_unit=units.acc_unit,
            counts_per_g=units.counts_per_g,
            zero_count=units.zero_count,
        )


class Reading(TypedDict, total=False):
    """The same as keyword arguments, with the site as a path. docs/input.md describes them."""

    site: Path | str | None
    timezone: str | None
    crs: str | None
    time_format: str | None
    herd: str | None
    species: str | None
    columns: Mapping[str, str] | Sequence[str] | None  # A sequence holds texts like "lon=GPS_X".
    acc_unit: str | None
    counts_per_g: float | None
    zero_count: float | None


def read_options(reading: Reading) -> ReadOptions:
    settings: dict[str, Any] = dict(reading)
    site, columns = settings.pop("site", None), settings.pop("columns", None) or {}
    if not isinstance(columns, Mapping):
        columns = dict(map(_split_pair, columns))
    return ReadOptions(load_site(Path(site) if site else None), columns=columns, **settings)


def _split_pair(pair: str) -> tuple[str, str]:
    ours, equals, theirs = pair.partition("=")
    if not equals:
        raise InputError(f"--column: {pair!r} has no '='; write our name and then the table's, as lon=GPS_X")
    return ours.strip(), theirs.strip()
