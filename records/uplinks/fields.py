"""An uplink's decoded fields as rows of a plain table.

Each object that has a time of its own gives a row, and so does the uplink as a whole. A field belongs to the
nearest of those round it.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple

from herdstream.models.flag_reasons import Flag
from herdstream.records.errors import InputError
from herdstream.records.reading.cells import MISSING
from herdstream.records.reading.columns import READING_SYNONYMS, plain, with_own_names, without_unit
from herdstream.records.reading.json_text import check_nesting
from herdstream.records.site.devices import UNITS, DecodedField, DeviceProfile
from herdstream.records.uplinks.milesight_at101 import recognise_payload
from herdstream.records.uplinks.uplink import Decoded, Uplink

MAX_DECODED_FIELDS = 2000
MAX_PATH_CHARACTERS = 100

Path = tuple[str, ...]
# Values by column name, and the fields that fill no column by their paths.
Row = dict[str | Path, Any]

# What decoders call each column, the most trusted first.
_NAMES = {
    "lat": "latitude lat latitude_deg gps_latitude gps_lat gnss_latitude",
    "lon": "longitude lon lng long longitude_deg gps_longitude gps_lon gps_lng gnss_longitude",
    "time": "fix_time fix_timestamp gps_time gps_timestamp gnss_time timestamp unix_time datetime time utc ts",
    "hdop": "hdop gps_hdop",
    "valid": "gps_fix gnss_fix gps_valid fix_valid valid_fix has_fix fix",
    "failed": "fix_failed",
    "battery": "bat",
    "temperature_c": "air_temperature temperature_sensor",
}
_VOCABULARY = [with_own_names(READING_SYNONYMS), {column: names.split() for column, names in _NAMES.items()}]
_MEANINGS = {
    plain(name): (column, rank)
    for spellings in _VOCABULARY
    for column, names in spellings.items()
    for rank, name in enumerate(names)
}
# Objects that describe a place or a setting, not the animal.
_NOT_THE_ANIMAL = re.compile(
    r"gateway|\bgw|fence|config|setting|threshold|home|target|regist|reference|station(?!ary)|beacon|anchor",
    re.IGNORECASE,
)
_STALE = re.compile(r"last|prev|cached", re.IGNORECASE)
_CHANNEL = re.compile(r"(.*?)_?(\d{0,3})", re.DOTALL)
_DATE_AND_TIME = re.compile(r"(19[89]|2\d\d)\d[-/]\d\d?[-/]\d\d?[T ]\d\d?:\d\d")
_NO = (False, "false", "no", "none", "0", "invalid", "nofix")
# The AT101's own decoder gives this for both coordinates when there was no fix.
_NO_FIX_DEG = -1e-6
# Smaller numbers count seconds since the device started.
_LEAST_UNIX_TIME_S = 3 * 10**8


class _Field(NamedTuple):
    column: str
    value: Any
    path: Path
    # The object that holds it. `lat_2` and the second of a list `lat` are held by an object "2".
    holder: Path
    # Where fields compete for a column, the lowest wins.
    rank: tuple[int, int]


def uplink_rows(uplink: Uplink, device: DeviceProfile) -> list[Row]:
    """The first row is the uplink's own, and holds the fields that no row took."""
    decoded = _decode(uplink, device)
    check_nesting(decoded)
    leaves: dict[Path, Any] = {}
    _flatten(decoded, (), leaves)
    mapping = device.mapped_fields
    mapped = list(_mapped_fields(leaves, mapping))
    taken = {field.path for field in mapped}
    usual = _usual_fields({path: value for path, value in leaves.items() if path not in taken})
    settled = {*mapping, "battery"} if mapping.keys() & {"battery_v", "battery_percent"} else set(mapping)
    records = _group(mapped + [field for field in usual if without_unit(field.column) not in settled])

    rows: list[Row] = [{column: field.value for column, field in record.items()} for record in records]
    for row in rows:
        row["device_id"] = uplink.device_id
        row.setdefault("time", uplink.received_at)
        if not row.pop("valid", True) or row.get("lat") == row.get("lon") == _NO_FIX_DEG:
            row["doubt"] = Flag.MARKED_INVALID.value
    used = {field.path for record in records for field in record.values()}
    rows[0].update({("f_port",): uplink.port, ("f_cnt",): uplink.counter})
    if uplink.is_simulated:
        rows[0][("simulated",)] = True
    rows[0].update((path, value) for path, value in leaves.items() if path not in used)
    return rows


def _decode(uplink: Uplink, device: DeviceProfile) -> Decoded:
    if device.codec is not None and uplink.payload:
        try:
            return dict(import_module(f"herdstream.records.uplinks.{device.codec}").decode(uplink.payload))
        except InputError as error:
            raise InputError(f"the payload does not fit the codec {device.codec}: {error}") from None
    if decoded := uplink.decoded or recognise_payload(uplink.port, uplink.payload):
        return decoded
    raise InputError(
        f"the uplink of {uplink.device_id[:40]} on port {uplink.port} is not decoded, so a codec is needed: "
        "set one in the network server, or name a built-in one under [devices] in the site file"
    )


def _flatten(value: Any, path: Path, leaves: dict[Path, Any]) -> None:
    if sum(map(len, path)) > MAX_PATH_CHARACTERS:
        raise InputError(f"a decoded field's path is longer than {MAX_PATH_CHARACTERS} characters")
    if type(value) is list:
        value = _by_type(value) or {str(at): item for at, item in enumerate(value[: MAX_DECODED_FIELDS + 1])}
    if type(value) is dict:
        for key, inner in value.items():
            _flatten(inner, (*path, key), leaves)
    elif value is not None:
        leaves[path] = value
        if len(leaves) > MAX_DECODED_FIELDS:
            raise InputError(f"the uplink has more than {MAX_DECODED_FIELDS:,} decoded fields")


def _by_type(items: list[Any]) -> Decoded | None:
    """SenseCAP's list of measurements, each with its `type` and `measurementValue`, as one object."""
    if not all(type(item) is dict and type(item.get("type")) is str for item in items):
        return None
    named = {item["type"]: item["measurementValue"] for item in items if "measurementValue" in item}
    return named | {"timestamp": items[0].get("timestamp")} if items and len(named) == len(items) else None


def _mapped_fields(leaves: dict[Path, Any], mapping: dict[str, DecodedField]) -> Iterator[_Field]:
    for column, field in mapping.items():
        steps = field.path.split(".")
        last_star = max((at for at, step in enumerate(steps) if step == "*"), default=-1)
        for path, value in leaves.items():
            if len(path) == len(steps) and all(
                step in ("*", key) for step, key in zip(steps, path, strict=True)
            ):
                in_own_list = last_star == len(steps) - 1
                holder = (*path[:-2], path[-1]) if in_own_list else path[: last_star + 1]
                yield _Field(column, _convert(column, value, field), path, holder, (-1, 0))


def _convert(column: str, value: Any, field: DecodedField) -> Any:
    if column == "valid":
        return _is_yes(value)
    if (number := _as_number(value)) is None:
        return value
    factor, offset = UNITS[column][field.unit] if field.unit else (1.0, 0.0)
    return (number * field.scale + field.offset) * factor + offset


def _usual_fields(leaves: dict[Path, Any]) -> list[_Field]:
    fields = []
    for path, value in leaves.items():
        if meaning := _meaning(path):
            column, holder, rank = meaning
            if found := _interpret(column, value):
                fields.append(_Field(*found, path, holder, rank))
    return fields


@lru_cache(maxsize=4096)
def _meaning(path: Path) -> tuple[str, Path, tuple[int, int]] | None:
    """The column that a field's name suggests, its holder and its rank."""
    end = len(path)
    while end > 1 and (path[end - 1].isdecimal() or path[end - 1] == "value"):
        end -= 1
    parents, split = path[: end - 1], _CHANNEL.fullmatch(path[end - 1])
    if split is None or _NOT_THE_ANIMAL.search(".".join(parents)):
        return None
    name, channel = plain(split[1]), split[2]
    meaning = _MEANINGS.get(plain("".join(parents[-1:])) + name) or _MEANINGS.get(name)
    holder = (*parents, *(step for step in (channel, *path[end:]) if step.isdecimal()))
    return (meaning[0], holder, (len(holder), meaning[1])) if meaning else None


def _interpret(column: str, value: Any) -> tuple[str, Any] | None:
    """The column and value of a field with a usual name, unless its value says that it is something else."""
    number = _as_number(value)
    if column in ("lat", "lon"):
        return None if value in MISSING else (column, value)
    if column in ("valid", "failed"):
        return "valid", _is_yes(value) == (column == "valid")
    if column == "time":
        is_time = _DATE_AND_TIME.match(str(value)) if number is None else number >= _LEAST_UNIX_TIME_S
        return (column, value) if is_time else None
    return None if number is None else (column, number)


def _group(fields: list[_Field]) -> list[dict[str, _Field]]:
    """The fields of each row by column, the uplink's own first."""
    timed = {field.holder for field in fields if field.column == "time"}
    by_record: defaultdict[Path, list[_Field]] = defaultdict(list, {(): []})
    for field in sorted(fields, key=lambda field: field.rank):
        owner = field.holder
        while owner and owner not in timed:
            owner = owner[:-1]
        by_record[owner].append(field)
    whole, *parts = (_choose(candidates) for candidates in by_record.values())
    positions = [record for record in parts if "lat" in record]
    if "lat" not in whole and len(positions) == 1:
        for column in whole.keys() & {"hdop", "valid"}:
            positions[0].setdefault(column, whole[column])
    for record in (whole, *parts):
        if "lat" not in record:
            record.pop("hdop", None)
            record.pop("valid", None)
    return [whole, *(record for record in parts if record.keys() - {"time"})]


def _choose(candidates: list[_Field]) -> dict[str, _Field]:
    """The best of one row's fields for each column. Latitude and longitude come as a pair or not at all."""
    chosen = {field.column: field for field in reversed(candidates) if field.column not in ("lat", "lon")}
    timed_at = chosen["time"].holder if "time" in chosen else ()
    lons = {field.holder: field for field in reversed(candidates) if field.column == "lon"}
    lats = [
        field
        for field in candidates
        if field.column == "lat"
        and field.holder in lons
        and (field.rank[0] < 0 or not _STALE.search(".".join(field.holder[len(timed_at) :])))
    ]
    if not lats:
        return chosen
    if any(lat.rank[0] == lats[0].rank[0] and lat.holder != lats[0].holder for lat in lats):
        raise InputError(
            f"the uplink has several positions with no time of their own, such as {'.'.join(lats[0].path)}; "
            "name one position, or their times, under [devices] in the site file"
        )
    return chosen | {"lat": lats[0], "lon": lons[lats[0].holder]}


def _as_number(value: Any) -> float | None:
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and type(value) is not bool else None


def _is_yes(value: Any) -> bool:
    return (plain(value) if type(value) is str else value) not in _NO
