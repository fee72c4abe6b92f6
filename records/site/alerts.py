"""The site file's `[alerts]` section. docs/alerts.md describes it."""

import pkgutil
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from herdstream.records.errors import InputError
from herdstream.records.species import plain_species

Metres = Annotated[float, Meta(gt=0, le=1e6)]
Share = Annotated[float, Meta(gt=0, lt=1)]


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Settings for a site, a species or a herd. None leaves a key to the level above, or to `DEFAULTS`."""

    off: tuple[str, ...] | None = None
    immobile_hours: Annotated[float, Meta(ge=0.5, le=72)] | None = None
    immobile_radius_m: Metres | None = None
    no_motion_hours: Annotated[int, Meta(ge=1, le=72)] | None = None
    slow_drop: Share | None = None
    grazing_drop: Share | None = None
    rumination_drop: Share | None = None
    unwell_drop: Share | None = None
    oestrus_rise: Annotated[float, Meta(gt=0, le=20)] | None = None
    stay_inside: tuple[str, ...] | None = None
    keep_out: tuple[str, ...] | None = None
    follow_paddock: bool | None = None
    fence_margin_m: Annotated[float, Meta(ge=0, le=1e6)] | None = None
    fence_dwell_min: Annotated[float, Meta(ge=0, le=90)] | None = None
    near_m: dict[str, Metres] | None = None
    near_animal_m: dict[str, Metres] | None = None
    separated_m: Metres | None = None
    split_m: Metres | None = None
    stampede_m_s: Annotated[float, Meta(gt=0, le=100)] | None = None
    travel_m: Metres | None = None
    drift_index: Share | None = None
    pasture_below: dict[str, Annotated[float, Meta(ge=-1e30, le=1e30)]] | None = None
    silent_hours: Annotated[float, Meta(ge=0.5, le=2400)] | None = None
    battery_percent: Annotated[float, Meta(gt=0, lt=100)] | None = None
    battery_v: Annotated[float, Meta(gt=0, le=100)] | None = None

    def given(self) -> dict[str, Any]:
        found = {name: getattr(self, name) for name in Limits.__struct_fields__}
        return {name: value for name, value in found.items() if value is not None}


# Keys that are absent here are worked out from the species or from the collar's own history.
DEFAULTS = Limits(
    off=(),
    immobile_radius_m=25,
    no_motion_hours=2,
    slow_drop=0.15,
    grazing_drop=0.2,
    rumination_drop=0.2,
    unwell_drop=0.15,
    oestrus_rise=0.2,
    stay_inside=(),
    keep_out=(),
    follow_paddock=True,
    fence_margin_m=25,
    fence_dwell_min=5,
    near_m={},
    near_animal_m={},
    separated_m=150,
    split_m=150,
    stampede_m_s=1.5,
    travel_m=1000,
    drift_index=0.2,
    pasture_below={"biomass_kg_ha": 1500},
    battery_percent=15,
)


class Alerts(Limits, frozen=True):
    zones: str | None = None
    species: dict[str, Limits] = {}
    herds: dict[str, Limits] = {}

    def limits(self, herd_id: str, species: str | None) -> Limits:
        """A herd's word wins over a species', and that over the site's. What any of them turns off is off."""
        of_species = {plain_species(name): each for name, each in self.species.items()}
        levels = [DEFAULTS, self, of_species.get(plain_species(species or "")), self.herds.get(herd_id)]
        given = [level.given() for level in levels if level]
        merged = {name: value for level in given for name, value in level.items()}
        merged["off"] = tuple(name for level in given for name in level.get("off", ()))
        return Limits(**merged)

    def check(self, places: dict[str, dict[str, Any]]) -> None:
        """`places` holds the GeoJSON geometries of the zones and paddocks."""
        levels: dict[str, Limits] = {"alerts": self}
        levels |= {f"alerts.species.{name}": each for name, each in self.species.items()}
        levels |= {f"alerts.herds.{name}": each for name, each in self.herds.items()}
        for key, level in levels.items():
            for name in level.off or ():
                if name not in rule_names():
                    raise InputError(
                        f"{key}.off: there is no rule {name!r}. The rules are {', '.join(rule_names())}"
                    )
            for setting in ("stay_inside", "keep_out", "near_m"):
                for name in getattr(level, setting) or ():
                    if name not in places:
                        known = (
                            ", ".join(list(places)[:20]) or "none; name a GeoJSON or KML file as alerts.zones"
                        )
                        raise InputError(
                            f"{key}.{setting}: no zone or paddock is named {name!r}. There are {known}"
                        )
                    if setting != "near_m" and "Polygon" not in places[name]["type"]:
                        raise InputError(
                            f"{key}.{setting}: {name!r} is no polygon; use near_m for lines and points"
                        )


def rule_names() -> list[str]:
    """A rule is named after its file. The folder is listed, since this layer cannot import it."""
    folder = Path(__file__).parents[2] / "streams" / "alerts" / "rules"
    return sorted(module.name for module in pkgutil.iter_modules([str(folder)]))
