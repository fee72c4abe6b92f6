"""The site file's `[devices.NAME]` and `[mqtt]` sections: where uplinks come from and what they hold."""

import msgspec


class DeviceProfile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Mqtt(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass
