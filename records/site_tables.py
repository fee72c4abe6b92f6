"""The site file's `[tables]` section: how to read plain tables that do not explain themselves."""

import msgspec


class Tables(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass
