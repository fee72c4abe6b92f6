"""From the site file's sections, and the files that it names, to a checked roster."""

from collections import defaultdict
from datetime import date, datetime, time
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import msgspec

from herdstream.models.units import microseconds
from herdstream.records.checks import check_id, minute_of_day
from herdstream.records.errors import InputError
from herdstream.records.roster import Animal, Deployment, Roster, device_key, end_at_reuse, find_overlap
from herdstream.records.site.alerts import Alerts
from herdstream.records.site.places import read_places
from herdstream.records.species import Traits, plain_species, usual_traits

if TYPE_CHECKING:
    from herdstream.records.site.settings import Site


def build_roster(site: "Site") -> Roster:
    deployments = _deployments(site)
    if site.movebank_reference:
        own = {device_key(each.device) for each in deployments}
        deployments += [
            each
            for each in _reference(site.folder / site.movebank_reference)
            if device_key(each.device) not in own
        ]
    paddocks = read_places(site.folder / site.paddocks, "paddock") if site.paddocks else {}
    zones = read_places(site.folder / site.alerts.zones, "zone") if site.alerts.zones else {}
    if shared := [name for name in zones if paddocks.get(name, zones[name]) != zones[name]]:
        raise InputError(f"alerts.zones: a paddock is also named {shared[0]!r}; rename one of them")
    site.alerts.check(paddocks | zones)
    return Roster(
        animals=_animals(site),
        herd_species={name: herd.species for name, herd in site.herds.items() if herd.species},
        species={plain_species(name): _traits(name, entry) for name, entry in site.species.items()},
        deployments=tuple(deployments),
        paddocks=paddocks,
        alerts=None if site.alerts == Alerts() else site.alerts,
        zones=zones,
        timezone=site.timezone,
        milking_min={
            name: tuple(sorted({minute_of_day(each, f"herds.{name}.milking") for each in herd.milking}))
            for name, herd in site.herds.items()
            if herd.milking
        },
    )


def _id(value: str | int, key: str) -> str:
    check_id(str(value), key)
    return str(value)


def _traits(species: str, entry: msgspec.Struct) -> Traits:
    given = {name: value for name, value in msgspec.structs.asdict(entry).items() if value is not None}
    return msgspec.structs.replace(usual_traits(species), **given)


def _animals(site: "Site") -> dict[str, Animal]:
    homes: dict[str, str] = {}
    listed = [
        (f"herds.{name}.animals", animal, name)
        for name, herd in site.herds.items()
        for animal in herd.animals
    ]
    listed += [
        (f"herds.{name}.collars.{collar}", animal, name)
        for name, herd in site.herds.items()
        for collar, animal in herd.collars.items()
    ]
    listed += [
        (f"animals.{name}.herd", name, entry.herd)
        for name, entry in site.animals.items()
        if entry.herd is not None
    ]
    for key, animal, herd in listed:
        home = homes.setdefault(_id(animal, key), _id(herd, key))
        if home != herd:
            raise InputError(
                f"{key}: {animal!r} is also in herds.{home}; to change its herd on a date, use moves"
            )
    moves: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for place, move in enumerate(site.moves, 1):
        key = f"moves[{place}]"
        of_animal = moves[_id(move.animal, f"{key}.animal")]
        if (
            of_animal.setdefault(_time_us(move.at, f"{key}.at", site), _id(move.herd, f"{key}.herd"))
            != move.herd
        ):
            raise InputError(f"{key}: {move.animal!r} moves to two herds at the same time")
    species = {_id(name, "animals"): entry.species for name, entry in site.animals.items()}
    return {
        name: Animal(homes.get(name), species.get(name), tuple(sorted(moves.get(name, {}).items())))
        for name in sorted({*homes, *moves, *species})
    }


def _deployments(site: "Site") -> list[Deployment]:
    keys: dict[Deployment, str] = {}
    for name, herd in site.herds.items():
        for collar, animal in herd.collars.items():
            key = f"herds.{name}.collars.{collar}"
            keys[Deployment(_id(collar, key), _id(animal, key), None, None)] = key
    for place, entry in enumerate(site.deployments, 1):
        key = f"deployments[{place}]"
        start_us, end_us = (
            None if value is None else _time_us(value, f"{key}.{name}", site)
            for name, value in (("start", entry.start), ("end", entry.end))
        )
        deployment = Deployment(
            _id(entry.device, f"{key}.device"), _id(entry.animal, f"{key}.animal"), start_us, end_us
        )
        if deployment.span_us[1] <= deployment.span_us[0]:
            raise InputError(f"{key}.end: it must come after the start")
        keys[deployment] = key
    if overlap := find_overlap(keys):
        first, second = overlap
        advice = f"give {keys[first]} an end no later than this start"
        if any(keys[each].startswith("herds.") for each in overlap):
            advice = f"see {keys[first]}. Write a collar that changes animals under [[deployments]] alone"
        raise InputError(
            f"{keys[second]}: collar {second.device!r} is still on {first.animal!r} then; {advice}"
        )
    return list(keys)


def checked_reference(deployments: list[Deployment], place: str) -> list[Deployment]:
    ended = end_at_reuse(deployments)
    if overlap := find_overlap(ended):
        first, second = overlap
        raise InputError(
            f"{place}: tag {first.device!r} is on {first.animal!r} and {second.animal!r} at the same time"
        )
    return ended


def _reference(path: Path) -> list[Deployment]:
    from herdstream.records.reading.files import Reader, ReadOptions

    try:
        reader = Reader(path, ReadOptions())
        if any(reader) or not reader.deployments:
            raise InputError(f"{path} is not Movebank reference data with deployments")
        return checked_reference(reader.deployments, str(path))
    except InputError as error:
        raise InputError(f"movebank_reference: {error}") from None


def _time_us(value: Any, key: str, site: "Site") -> int:
    try:
        when = datetime.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        when = None
    if not isinstance(when, date):
        raise InputError(f"{key}: {value!r} is not a date or time such as 2026-06-01 or 2026-06-01T12:00:00")
    when = when if isinstance(when, datetime) else datetime.combine(when, time())
    if when.tzinfo is None:
        when = when.replace(tzinfo=ZoneInfo(site.timezone or "UTC"))
        if when.utcoffset() != when.replace(fold=1).utcoffset():
            raise InputError(
                f"{key}: the clocks in {site.timezone} change at {value}; add its offset, as in +01:00"
            )
    return microseconds(when)
