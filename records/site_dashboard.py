"""The site file's dashboard settings."""

import msgspec


class Dashboard(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass
