"""Which column of a table means what."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from herdstream.records.errors import InputError
from herdstream.records.reading.acceleration_units import M_S2, MILLI_G, G, Scale

MAX_COLUMNS = 1000
AXES = ("acc_x", "acc_y", "acc_z")
# Only vendors' formats have these.
BURST_COLUMNS = ("burst_counts", "burst_axes", "burst_hz")

Spellings = Mapping[str, Sequence[str]]


def _spell_axes(suffix: str, *units: str) -> dict[str, tuple[str, ...]]:
    stems = ("acc", "accel", "acceleration", "accelerometer", "a")
    return {
        f"acc_{axis}{suffix}": tuple(f"{stem}_{axis}{unit}" for stem in stems for unit in units)
        for axis in "xyz"
    }


def _spell(stems: str, units: str) -> tuple[str, ...]:
    return tuple(f"{stem}_{unit}" for stem in stems.split() for unit in units.split())


_BATTERY = "battery batt bat battery_voltage voltage vbat battery_level"
_MINUTES = "min mins minutes time_min"
READING_SYNONYMS: Spellings = {
    "battery_v": (*_spell(_BATTERY, "v volts"), "battery_volt"),
    "battery_mv": _spell(_BATTERY, "mv"),
    "battery_percent": (*_spell(_BATTERY, "percent percentage pct"), "battery_level"),
    # Volts, millivolts or per cent, told apart by size.
    "battery": ("batt", "battery_voltage", "voltage", "vbat"),
    "temperature_c": (*_spell("temperature temp", "c celsius deg_c"), "temperature", "temp"),
    "temperature_f": _spell("temperature temp", "f fahrenheit deg_f"),
    "grazing_min": _spell("grazing graze", _MINUTES),
    "grazing_s": _spell("grazing graze", "s sec seconds"),
    "rumination_min": _spell("rumination ruminating", _MINUTES),
    "rumination_s": _spell("rumination ruminating", "s sec seconds"),
}
# Other spellings of each column, the most trusted first.
SYNONYMS: Spellings = {
    "animal_id": ("animal", "individual_id", "individual"),
    "device_id": ("device", "collar_id", "collar", "tag_id", "dev_eui", "id"),
    "herd_id": ("herd",),
    "species": (),
    "time": ("timestamp", "datetime"),
    "date": (),
    "lon": ("longitude", "long", "lng", "longitude_deg", "lon_deg"),
    "lat": ("latitude", "latitude_deg", "lat_deg"),
    "x": ("x_m", "easting"),
    "y": ("y_m", "northing"),
    "hdop": (),
    **_spell_axes("", "", "_counts", "_raw"),
    **_spell_axes("_m_s2", "_m_s2", "_mps2"),
    **_spell_axes("_g", "_g"),
    **_spell_axes("_mg", "_mg"),
    "activity": ("behaviour", "behavior"),
    "paddock": ("paddock_id",),
    "variable": (),
    "value": (),
    **READING_SYNONYMS,
}
# Columns whose names state a unit: the column that each fills, and how.
IN_UNITS: dict[str, tuple[str, Scale]] = {
    **{
        axis + suffix: (axis, scale)
        for axis in AXES
        for suffix, scale in (("_m_s2", M_S2), ("_g", G), ("_mg", MILLI_G))
    },
    "battery_mv": ("battery_v", Scale("mV", 1e-3)),
    "temperature_f": ("temperature_c", Scale("°F", 5 / 9, 32)),
    "grazing_s": ("grazing_min", Scale("s", 1 / 60)),
    "rumination_s": ("rumination_min", Scale("s", 1 / 60)),
}
LABELS = ("animal_id", "device_id", "herd_id", "species", "activity", "paddock", "variable")
NUMBERS = tuple(column for column in SYNONYMS if column not in (*LABELS, "time", "date"))

# Any one of these sets makes an observation, and so do two of the axes.
_REQUIRED = (("lon", "lat"), ("x", "y"), AXES, ("variable", "value"))
EXPECTED = "lon and lat; x and y; acc_x, acc_y and acc_z; variable and value; or a reading such as battery_v"


class MissingColumn(InputError):
    def __init__(self, problem: str, column: str, other_remedy: str = "") -> None:
        super().__init__(problem)
        self.remedy = f"say which is which, as --column {column}=NAME{other_remedy}"


def plain(name: str) -> str:
    """A name without what people vary freely: letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.lower().replace("%", "percent").replace("²", "2"))


def without_unit(column: str) -> str:
    return IN_UNITS[column][0] if column in IN_UNITS else column


class Vocabulary:
    """What names mean. Of two names for one column, that in the earlier set of spellings wins."""

    def __init__(self, *spellings: Spellings) -> None:
        self._meanings: dict[str, tuple[str, int]] = {}
        for known in spellings:
            for column, names in known.items():
                for name in names:
                    self._meanings.setdefault(plain(name), (column, len(self._meanings)))

    def count_known(self, names: Iterable[str]) -> int:
        return sum(plain(name) in self._meanings for name in names)

    def match(self, names: Sequence[str], chosen: Mapping[str, str] | None = None) -> dict[str, int]:
        """The position among `names` of each column that is there. `chosen` names win over known ones."""
        meanings = self._meanings
        if chosen:
            meanings = meanings | {plain(name): (column, -1) for column, name in chosen.items()}
        keys = [plain(name) for name in names]
        positions: dict[str, int] = {}
        filled: dict[str, int] = {}
        for _, column, at in sorted(
            (*meanings[key][::-1], at) for at, key in enumerate(keys) if key in meanings
        ):
            first = filled.setdefault(without_unit(column), at)
            if first == at:
                positions[column] = at
            elif keys[first] == keys[at] and column not in READING_SYNONYMS:
                raise InputError(f"column {names[at]!r} is there twice; remove or rename one")
        if "animal_id" in positions and "device_id" in positions:
            device = keys[positions["device_id"]]
            if device == "id" and meanings[device][1] >= 0:  # Beside an animal's id, it numbers the rows.
                del positions["device_id"]
        return positions


def with_own_names(spellings: Spellings) -> Spellings:
    return {column: (column, *names) for column, names in spellings.items()}


PLAIN = Vocabulary(with_own_names(SYNONYMS))
# These names can mean other things too. Each set counts only in a plain table with none of its columns.
LAST_RESORTS = {
    ("animal_id", "device_id"): Vocabulary(
        {
            "animal_id": ("animal_name", "cow_id", "cow", "ear_tag"),
            "device_id": ("collar_serial", "collar_number", "serial_number", "imei", "device_name"),
        }
    ),
    ("time", "date", "day"): Vocabulary({"time": ("gps_time", "fix_time")}),
}


def match_columns(names: Sequence[str]) -> dict[str, int]:
    """The position among `names` of each column of a plain table that is there."""
    return PLAIN.match(names)


def check_columns(chosen: Mapping[str, str], key: str) -> None:
    for column, name in chosen.items():
        if column not in SYNONYMS:
            raise InputError(f"{key}: {column!r} is none of our columns; use one of {', '.join(SYNONYMS)}")
        if not plain(name):
            raise InputError(f"{key}: {column} needs the name of one of the table's columns")


def keep_whole_kinds(positions: Mapping[str, int]) -> dict[str, int]:
    """The columns of a whole table that can be used. It must hold a time and one kind of observation."""
    if not positions.keys() & {"time", "date", "day"}:
        raise MissingColumn("there is no column time", "time")
    columns = set(map(without_unit, positions))
    has_bursts = columns >= set(BURST_COLUMNS)
    if BURST_COLUMNS[0] in columns and not has_bursts:
        raise InputError("the bursts need a column of their axes and one of their sampling frequency")
    if has_bursts:
        columns -= set(AXES)
    whole = [group for group in _REQUIRED if len(columns & set(group)) >= 2]
    if not whole and not has_bursts:
        _require_readings_alone(columns)
    spare = {column for group in _REQUIRED if group not in whole for column in group}
    spare.update(() if has_bursts else BURST_COLUMNS)
    for column, needed in (
        ("hdop", {"lon", "x"}),
        ("activity", {*AXES, *BURST_COLUMNS}),
        ("paddock", {"value"}),
    ):
        if not needed & (columns - spare):
            spare.add(column)
    return {column: at for column, at in positions.items() if without_unit(column) not in spare}


def _require_readings_alone(columns: Collection[str]) -> None:
    for group in _REQUIRED:
        if len(absent := [column for column in group if column not in columns]) < len(group):
            raise MissingColumn(
                f"there is no column {' or '.join(absent)} (needed: {', '.join(group)})", absent[0]
            )
    if not READING_SYNONYMS.keys() & columns:
        raise MissingColumn(
            f"there are no columns of observations (needed: {EXPECTED})",
            "lon",
            ". Field measurements take a row each, with the name (such as biomass) in a column variable and "
            "the number in a column value",
        )
