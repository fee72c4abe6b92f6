"""The site file's `[sources.NAME]` sections: what the service fetches on a schedule."""

import msgspec


class FetchSource(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass
