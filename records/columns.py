"""Which column of a table means what."""

import re
from collections.abc import Collection, Iterable, Sequence

from herdstream.records.errors import InputError

# Other spellings of each column, the most trusted first.
SYNONYMS: dict[str, tuple[str, ...]] = {
    "animal_id": ("animal", "individual_id", "individual"),
    "device_id": ("device", "collar_id", "collar", "tag_id", "id"),
    "herd_id": ("herd",),
    "species": (),
    "time": ("timestamp", "datetime"),
    "date": (),
    "lon": ("longitude", "long", "lng"),
    "lat": ("latitude",),
    "x": ("x_m", "easting"),
    "y": ("y_m", "northing"),
    "hdop": (),
    "acc_x": ("accel_x", "acceleration_x"),
    "acc_y": ("accel_y", "acceleration_y"),
    "acc_z": ("accel_z", "acceleration_z"),
    "activity": ("behaviour", "behavior"),
    "paddock": ("paddock_id",),
    "variable": (),
    "value": (),
}
LABELS = ("animal_id", "device_id", "herd_id", "species", "activity", "paddock", "variable")
NUMBERS = ("lon", "lat", "x", "y", "hdop", "acc_x", "acc_y", "acc_z", "value")

# Any one of these sets makes an observation.
_REQUIRED = (("lon", "lat"), ("x", "y"), ("acc_x", "acc_y", "acc_z"), ("variable", "value"))
EXPECTED = "lon and lat; x and y; acc_x, acc_y and acc_z; or variable and value"


def plain(name: str) -> str:
    """A name without what people vary freely: letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


_MEANINGS = {
    plain(spelling): (column, rank)
    for column, synonyms in SYNONYMS.items()
    for rank, spelling in enumerate((column, *synonyms))
}


def count_known(names: Iterable[str]) -> int:
    return sum(plain(name) in _MEANINGS for name in names)


def match_columns(names: Sequence[str]) -> dict[str, int]:
    """The position among `names` of each column that is there."""
    known = sorted((_MEANINGS[plain(name)], at) for at, name in enumerate(names) if plain(name) in _MEANINGS)
    first: dict[tuple[str, int], int] = {}
    positions: dict[str, int] = {}
    for meaning, at in known:
        if first.setdefault(meaning, at) != at:
            raise InputError(f"column {names[at]!r} is there twice; remove or rename one")
        positions.setdefault(meaning[0], at)
    return positions


def choose_columns(names: Sequence[str], place: str) -> dict[str, int]:
    """As `match_columns`, for a whole table: it must hold a time and one whole kind of observation."""
    try:
        positions = match_columns(names)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    if problem := _find_lack(positions):
        found = ", ".join(repr(name[:30]) for name in names[:20])
        raise InputError(f"{place}: {problem}. The columns found are {found}; rename or add to them")
    partial = {column for group in _REQUIRED if not set(group) <= set(positions) for column in group}
    return {column: at for column, at in positions.items() if column not in partial}


def _find_lack(columns: Collection[str]) -> str | None:
    if "time" not in columns and "date" not in columns:
        return "there is no column time"
    lacking = {group: [column for column in group if column not in columns] for group in _REQUIRED}
    if not all(lacking.values()):
        return None
    for group, absent in lacking.items():
        if len(absent) < len(group):
            return f"there is no column {' or '.join(absent)} (needed: {', '.join(group)})"
    return f"there are no columns of observations (needed: {EXPECTED})"
