"""What the user says about a table."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from herdstream.records.checks import check_id, check_timezone
from herdstream.records.site import Site, load_site


@dataclass(frozen=True)
class ReadOptions:
    site: Site = field(default_factory=Site)
    timezone: str | None = None  # Of times that state none. It wins over the site's.
    crs: str | None = None  # Of x and y.
    time_format: str | None = None  # In strptime's notation.
    herd: str | None = None  # Of rows that name none.

    def __post_init__(self) -> None:
        if self.timezone is not None:
            check_timezone(self.timezone, "--timezone")
        if self.herd is not None:
            check_id(self.herd, "--herd")


class Reading(TypedDict, total=False):
    """The same as keyword arguments, with the site as a path. docs/input.md describes them."""

    site: Path | str | None
    timezone: str | None
    crs: str | None
    time_format: str | None
    herd: str | None


def read_options(reading: Reading) -> ReadOptions:
    settings: dict[str, Any] = dict(reading)
    site = settings.pop("site", None)
    return ReadOptions(load_site(Path(site) if site else None), **settings)
