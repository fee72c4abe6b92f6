"""What a token allows."""

from typing import Literal, get_args

import msgspec

from herdstream.records.checks import check_id
from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.site.sources import duration_s

Role = Literal["ingest", "viewer", "staff", "admin", "metrics"]
ROLES: tuple[Role, ...] = get_args(Role)
FINEST_GRID_M, COARSEST_GRID_M = 10, 1_000_000
LONGEST_DELAY_S = 100 * 365 * 86_400


class Forbidden(HerdstreamError):
    """The token does not allow this. The message says nothing of what lies beyond the token."""


class Grant(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    role: Role
    # None stands for every herd, also future ones.
    herds: tuple[str, ...] | None = None
    # Positions are snapped to a grid of this size.
    coarse_m: float | None = None
    # Rows are withheld until they are this old, written like 6h.
    delay: str | None = None

    def __post_init__(self) -> None:
        check_id(self.name, "name")
        if not self.name.isprintable() or "/" in self.name:
            raise InputError("name: use printable characters, and no /")
        if self.role not in ROLES:
            raise InputError(f"role: use one of {', '.join(ROLES)}")
        if self.herds is not None and not self.herds:
            raise InputError("herds is an empty list; for every herd, leave it out")
        for herd_id in self.herds or ():
            check_id(herd_id, "herd")
        if self.herds and self.role == "metrics":
            raise InputError("metrics cover the whole service, so their token takes no herds")
        if self.is_veiled and self.role != "viewer":
            raise InputError("only a viewer can be limited to coarse or delayed positions")
        if self.coarse_m is not None and not FINEST_GRID_M <= self.coarse_m <= COARSEST_GRID_M:
            raise InputError(f"coarse_m: use {FINEST_GRID_M} to {COARSEST_GRID_M:,} metres")
        if self.delay_s > LONGEST_DELAY_S:
            raise InputError("delay: it must be under 100 years")

    @property
    def delay_s(self) -> float:
        return 0.0 if self.delay is None else duration_s(self.delay, "delay")

    @property
    def is_veiled(self) -> bool:
        return self.coarse_m is not None or self.delay is not None

    def covers(self, herd_id: str) -> bool:
        return self.herds is None or herd_id in self.herds

    @property
    def is_operator(self) -> bool:
        """An admin of every herd. Nobody else is told of hosts, paths and failures, which can name any herd."""
        return self.role == "admin" and self.herds is None
