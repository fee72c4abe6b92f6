"""The site file's `[devices.NAME]` and `[mqtt]` sections: where uplinks come from and what they hold."""

import math
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec

from herdstream.records.errors import InputError
from herdstream.records.site.addresses import check_variable, is_loopback
from herdstream.records.site.converting import convert

DEFAULT_PROFILE = "default"

# The units that each column may be sent in, as the factor and then the offset that give the column's own.
_DEGREES = {"deg": (1.0, 0.0), "rad": (180 / math.pi, 0.0)}
_MINUTES = {"min": (1.0, 0.0), "s": (1 / 60, 0.0), "h": (60.0, 0.0)}
UNITS: dict[str, dict[str, tuple[float, float]]] = {
    "lat": _DEGREES,
    "lon": _DEGREES,
    "time": {},
    "hdop": {},
    "valid": {},
    "battery_v": {"V": (1.0, 0.0), "mV": (0.001, 0.0)},
    "battery_percent": {"%": (1.0, 0.0)},
    "temperature_c": {"C": (1.0, 0.0), "F": (5 / 9, -160 / 9), "K": (1.0, -273.15)},
    "grazing_min": _MINUTES,
    "rumination_min": _MINUTES,
}

# Files in records/uplinks/.
Codec = Literal["milesight_at101", "cayenne_lpp"]


def normal_eui(text: str) -> str:
    """An EUI as 16 upper-case digits, however it is written. Any other id is left as it is."""
    digits = re.sub(r"[-: ]", "", text)
    return digits.upper() if re.fullmatch(r"[0-9a-fA-F]{16}", digits) else text


class DecodedField(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The value at `path`, times `scale`, plus `offset`, is in `unit`."""

    path: str
    scale: float = 1.0
    offset: float = 0.0
    unit: str | None = None


class DeviceProfile(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    euis: tuple[str, ...] = ()
    # ChirpStack's device profiles by name or id, or The Things Stack's model ids.
    profiles: tuple[str, ...] = ()
    codec: Codec | None = None
    # A path or a `DecodedField` by column. They are converted one by one, so that a mistake has its key.
    fields: dict[str, Any] = {}

    def __post_init__(self) -> None:
        for column, field in self.mapped_fields.items():
            if column not in UNITS:
                raise InputError(f"fields.{column}: unknown key; use one of {', '.join(UNITS)}")
            if not all(field.path.split(".")):
                raise InputError(f"fields.{column}: {field.path!r} is no path; write it like gps.latitude")
            if field.unit is not None and field.unit not in UNITS[column]:
                choice = f"use {' or '.join(UNITS[column])}" if UNITS[column] else "remove it"
                raise InputError(f"fields.{column}.unit: {field.unit!r} is no unit of {column}; {choice}")
            if not (field.scale and math.isfinite(field.scale) and math.isfinite(field.offset)):
                raise InputError(f"fields.{column}: scale and offset must be finite, and scale not 0")

    @cached_property
    def mapped_fields(self) -> dict[str, DecodedField]:
        return {
            column: convert(
                f"fields.{column}", {"path": field} if isinstance(field, str) else field, DecodedField
            )
            for column, field in self.fields.items()
        }


class DeviceIndex:
    """Finds a device's section. Making one checks that no device has two, and no section none."""

    def __init__(self, devices: Mapping[str, DeviceProfile]) -> None:
        self._devices = {DEFAULT_PROFILE: DeviceProfile(), **devices}
        self._sections: dict[tuple[str, str], str] = {}
        for name, device in devices.items():
            if name != DEFAULT_PROFILE and not device.euis and not device.profiles:
                raise InputError(
                    f"devices.{name}: it matches no device; give euis or profiles, or name it devices.default"
                )
            claims = [("euis", normal_eui(eui)) for eui in device.euis]
            for key, value in claims + [("profiles", profile) for profile in device.profiles]:
                if (owner := self._sections.setdefault((key, value), name)) != name:
                    raise InputError(f"devices.{name}.{key}: {value!r} is also in devices.{owner}")

    def find(self, device_id: str, profiles: tuple[str, ...]) -> DeviceProfile:
        for claim in (("euis", device_id), *(("profiles", profile) for profile in profiles)):
            if claim in self._sections:
                return self._devices[self._sections[claim]]
        return self._devices[DEFAULT_PROFILE]


class Mqtt(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    host: Annotated[str, msgspec.Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] | None = None
    topics: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)] = (
        "herdstream/observations/#",
        "application/+/device/+/event/up",
        "v3/+/devices/+/up",
    )
    username: str | None = None
    # The name of the environment variable that holds the password.
    password_env: str | None = None
    # Off unless set, but a password goes to another host in the clear only if this says false.
    tls: bool | None = None
    # Certificates to trust in place of the system's.
    ca_file: str | None = None
    # Our own certificate and its key, for a broker that asks for one.
    cert_file: str | None = None
    key_file: str | None = None
    # Names the session that the broker keeps. It is otherwise made from the data directory's id.
    client_id: Annotated[str, msgspec.Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        if re.search(r"[/@\s]", self.host) or self.host.count(":") == 1:
            raise InputError("host: give the name or address alone; port, username and tls have keys")
        for topic in self.topics:
            if not topic or not re.fullmatch(r"((\+|[^/+#\0]*)/)*(\+|#|[^/+#\0]*)", topic):
                raise InputError(
                    f"topics: {topic!r} is no topic filter; + stands for a whole level, # for the last"
                )
        if self.password_env is not None:
            check_variable(self.password_env, "password_env")
            if self.username is None:
                raise InputError("password_env: a password needs a username")
        # Some brokers take a token as the username, with no password.
        if self.username is not None and self.tls is None and not is_loopback(self.host):
            raise InputError(
                "tls: the login would go to another host unencrypted; set tls = true, or tls = false to allow that"
            )
        for key in ("ca_file", "cert_file", "key_file"):
            if getattr(self, key) is not None and not self.tls:
                raise InputError(f"{key}: it needs tls = true")

    @property
    def chosen_port(self) -> int:
        return self.port or (8883 if self.tls else 1883)
