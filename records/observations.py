"""The kinds of observation, as Arrow tables. Readers, frames and the archive all use these."""

import pyarrow as pa

TEXT = pa.dictionary(pa.int32(), pa.string())
TIME = pa.timestamp("us", tz="UTC")

# What collars report besides positions and acceleration.
READING_COLUMNS = ("battery_v", "battery_percent", "temperature_c", "grazing_min", "rumination_min")

# Ids are as they were received: `animal_id` is the device's id where no animal was named, and the site's
# deployments and herds are applied on reading. A null time is one that was absent or impossible. A fix has
# lon and lat (WGS 84) or else x and y (metres on a plane). Acceleration is in m/s², gravity included.
# Absent numbers are null.
_OF_AN_ANIMAL = {"herd_id": TEXT, "animal_id": TEXT, "time": TIME}
SCHEMAS: dict[str, pa.Schema] = {
    "fixes": pa.schema(_OF_AN_ANIMAL | dict.fromkeys(("lon", "lat", "x", "y", "hdop"), pa.float64())),
    "samples": pa.schema(
        _OF_AN_ANIMAL | dict.fromkeys(("acc_x", "acc_y", "acc_z"), pa.float32()) | {"activity": TEXT}
    ),
    "measurements": pa.schema(
        {"herd_id": TEXT, "paddock": TEXT, "time": TIME, "variable": TEXT, "value": pa.float64()}
    ),
    # `other` holds every other filled column of the row, by name and as text.
    "readings": pa.schema(
        _OF_AN_ANIMAL
        | dict.fromkeys(READING_COLUMNS, pa.float64())
        | {"other": pa.map_(pa.string(), pa.string())}
    ),
}

# Columns that may follow those, in any order, where a source has them. Any of their values may be null.
_IDENTITY = {"device_id": TEXT, "species": TEXT}
OPTIONAL_COLUMNS: dict[str, dict[str, pa.DataType]] = {
    # `doubt` is a `models.flag_reasons.Flag` that only the source can know of, such as a vendor's own mark.
    "fixes": _IDENTITY | {"doubt": pa.uint8()},
    # With `two_axes`, the sensor has no third axis, and that axis is 0.
    "samples": _IDENTITY | {"doubt": pa.uint8(), "two_axes": pa.bool_()},
    "measurements": {},
    "readings": _IDENTITY,
}

# Tables by kind. A kind with no rows is left out.
Observations = dict[str, pa.Table]

# The herd of animals that are given neither a herd nor a species.
DEFAULT_HERD = "herd"
# Holds measurements that name a paddock and no herd.
NO_HERD = "(no herd)"
# The simulator's herds are named so, and a model trained on them is used on no other herd.
SIMULATED_PREFIX = "simulated-"


def may_use_model(herd_id: str, trained_on_simulation: bool) -> bool:
    """A model of simulated animals says nothing about real ones."""
    return not trained_on_simulation or herd_id.startswith(SIMULATED_PREFIX)
