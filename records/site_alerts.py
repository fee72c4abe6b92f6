"""The site file's alert rules."""

import msgspec


class Alerts(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass
