"""What the user says about a table."""

from dataclasses import dataclass, field

from herdstream.records.site import Site, check_id, check_timezone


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
