"""The site file: what the data do not say about themselves. docs/site.md describes it."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import msgspec

from herdstream.records.checks import check_timezone
from herdstream.records.errors import InputError
from herdstream.records.roster import Roster
from herdstream.records.site.alerts import Alerts
from herdstream.records.site.converting import convert
from herdstream.records.site.dashboard import Dashboard
from herdstream.records.site.devices import DeviceIndex, DeviceProfile, Mqtt
from herdstream.records.site.notify import Notify
from herdstream.records.site.refit import RefitJob, read_schedule
from herdstream.records.site.sources import FetchSource
from herdstream.records.site.tables import Tables

Id = str | int


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Herd(_Section, frozen=True):
    animals: tuple[Id, ...] = ()
    # Animals by collar. Each is of this herd, and wears its collar at all times.
    collars: dict[str, Id] = {}
    species: str | None = None
    # Local times of day.
    milking: tuple[Any, ...] = ()


class AnimalEntry(_Section, frozen=True):
    herd: str | None = None
    species: str | None = None


class SpeciesEntry(_Section, frozen=True):
    max_speed_m_s: Annotated[float, msgspec.Meta(gt=0, le=1000)] | None = None
    solitary: bool | None = None


class DeploymentEntry(_Section, frozen=True):
    device: Id
    animal: Id
    start: Any = None
    end: Any = None


class Move(_Section, frozen=True):
    animal: Id
    herd: str
    at: Any


class Retention(_Section, frozen=True):
    """How long rows are kept, by their own time. None is for ever."""

    archive_days: Annotated[int, msgspec.Meta(ge=1)] | None = None
    results_days: Annotated[int, msgspec.Meta(ge=1)] | None = None


class Site(_Section, frozen=True):
    timezone: str | None = None
    herds: dict[str, Herd] = {}
    animals: dict[str, AnimalEntry] = {}
    species: dict[str, SpeciesEntry] = {}
    deployments: tuple[DeploymentEntry, ...] = ()
    moves: tuple[Move, ...] = ()
    movebank_reference: str | None = None
    paddocks: str | None = None
    retention: Retention = Retention()
    refit: dict[str, RefitJob] = {}
    alerts: Alerts = msgspec.field(default_factory=Alerts)
    notify: Notify = msgspec.field(default_factory=Notify)
    dashboard: Dashboard = msgspec.field(default_factory=Dashboard)
    tables: Tables = Tables()
    devices: dict[str, DeviceProfile] = {}
    mqtt: Mqtt | None = None
    sources: dict[str, FetchSource] = {}

    # These are not keys of the file. With no file there is no roster, and a store keeps the one it has.
    path: Path | None = None
    folder: Path = Path()
    roster: Roster | None = None

    def __post_init__(self) -> None:
        if self.timezone is not None:
            check_timezone(self.timezone, "timezone")
        DeviceIndex(self.devices)

    def files(self) -> list[Path]:
        """The site file and those that it names."""
        named = [
            self.folder / name for name in (self.paddocks, self.movebank_reference, self.alerts.zones) if name
        ]
        return [self.path, *named] if self.path else []


_KEYS = {
    field.name: field.type
    for field in msgspec.structs.fields(Site)
    if field.name not in ("path", "folder", "roster")
}


def load_site(path: Path | None) -> Site:
    """The site that a TOML file describes, or the default one for no file."""
    if path is None:
        return Site()
    from herdstream.records.site.roster import build_roster

    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        site = Site(
            **{key: _section(key, value) for key, value in settings.items()}, path=path, folder=path.parent
        )
        return msgspec.structs.replace(site, roster=build_roster(site))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError, InputError) as error:
        raise InputError(f"{path}: {error}") from None


def _section(key: str, value: Any) -> Any:
    """Entries are converted one by one, since msgspec's own path would leave out their names."""
    if key not in _KEYS:
        raise InputError(f"{key}: there is no such key. The keys are {', '.join(_KEYS)}")
    if key == "refit":
        return read_schedule(value)
    kind = _KEYS[key]
    if get_origin(kind) is dict and isinstance(value, dict):
        return {name: convert(f"{key}.{name}", entry, get_args(kind)[1]) for name, entry in value.items()}
    if get_origin(kind) is tuple and isinstance(value, list):
        return tuple(
            convert(f"{key}[{place}]", entry, get_args(kind)[0]) for place, entry in enumerate(value, 1)
        )
    return convert(key, value, kind)
