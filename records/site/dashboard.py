"""The site file's dashboard settings."""

import re

import msgspec

from herdstream.records.errors import InputError

# The origin goes into a Content-Security-Policy, so it holds nothing but a scheme, a host and a port.
_TILES = re.compile(r"(https?://[A-Za-z0-9.-]+(?::[0-9]{1,5})?)/[!-~]+")


class Dashboard(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str | None = None
    # Web Mercator tiles. Their server learns where the site is, so there is no default.
    base_map: str | None = None
    base_map_credit: str = ""

    def __post_init__(self) -> None:
        if self.base_map is not None and not (
            self.base_map_origin and all(f"{{{part}}}" in self.base_map for part in "zxy")
        ):
            raise InputError(
                "dashboard.base_map: write it like https://tile.example.org/{z}/{x}/{y}.png, with one host"
            )

    @property
    def base_map_origin(self) -> str | None:
        tiles = _TILES.fullmatch(self.base_map or "")
        return tiles[1] if tiles else None
