"""The site file's recipients of alerts."""

import msgspec


class Notify(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass
