"""The site file: what the data do not say about themselves."""

import tomllib
from pathlib import Path

import msgspec

from herdstream.records.checks import check_id, check_timezone
from herdstream.records.errors import InputError
from herdstream.records.site_devices import DeviceProfile, Mqtt
from herdstream.records.site_sources import FetchSource
from herdstream.records.site_tables import Tables


class Herd(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    animals: tuple[str, ...] = ()


class Site(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    timezone: str | None = None
    herds: dict[str, Herd] = {}
    tables: Tables = Tables()
    devices: dict[str, DeviceProfile] = {}
    mqtt: Mqtt | None = None
    sources: dict[str, FetchSource] = {}
    # The file's folder. Paths in the file are relative to it.
    folder: Path = Path()

    def __post_init__(self) -> None:
        if self.timezone is not None:
            check_timezone(self.timezone, "timezone")
        homes: dict[str, str] = {}
        for name, herd in self.herds.items():
            check_id(name, "herds")
            for animal in herd.animals:
                check_id(animal, f"herds.{name}.animals")
                if homes.setdefault(animal, name) != name:
                    raise InputError(
                        f"herds.{name}.animals: {animal!r} is also in herds.{homes[animal]}; "
                        "an animal belongs to one herd"
                    )

    def herds_by_animal(self) -> dict[str, str]:
        return {animal: name for name, herd in self.herds.items() for animal in herd.animals}


def load_site(path: Path | None) -> Site:
    """The site that a TOML file describes, or the default one for no file."""
    if path is None:
        return Site()
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        _check_herds(settings.get("herds"))
        return msgspec.convert(settings | {"folder": path.parent}, Site)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, InputError) as error:
        raise InputError(f"{path}: {error}") from None


def _check_herds(herds: object) -> None:
    """Name the herd that holds a mistake, which msgspec's own path leaves out."""
    if isinstance(herds, dict):
        for name, herd in herds.items():
            try:
                msgspec.convert(herd, Herd)
            except msgspec.ValidationError as error:
                raise InputError(f"herds.{name}: {error}") from None
