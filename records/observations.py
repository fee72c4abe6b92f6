"""The three kinds of observation, as Arrow tables. Readers, frames and the archive all use these."""

import pyarrow as pa

TEXT = pa.dictionary(pa.int32(), pa.string())
TIME = pa.timestamp("us", tz="UTC")

# A null time is one that was absent or impossible. A fix has lon and lat (WGS 84) or else x and y
# (metres on a plane). Acceleration is in m/s², gravity included. Absent numbers are null.
SCHEMAS: dict[str, pa.Schema] = {
    "fixes": pa.schema(
        {"herd_id": TEXT, "animal_id": TEXT, "time": TIME}
        | dict.fromkeys(("lon", "lat", "x", "y", "hdop"), pa.float64())
    ),
    "samples": pa.schema(
        {"herd_id": TEXT, "animal_id": TEXT, "time": TIME}
        | dict.fromkeys(("acc_x", "acc_y", "acc_z"), pa.float32())
        | {"activity": TEXT}
    ),
    "measurements": pa.schema(
        {"herd_id": TEXT, "paddock": TEXT, "time": TIME, "variable": TEXT, "value": pa.float64()}
    ),
}

# Tables by kind. A kind with no rows is left out.
Observations = dict[str, pa.Table]

# The herd of animals that are given neither a herd nor a species.
DEFAULT_HERD = "herd"
# Holds measurements that name a paddock and no herd.
NO_HERD = "(no herd)"
# The simulator's herds are named so, and a model trained on them is used on no other herd.
SIMULATED_PREFIX = "simulated-"

MAX_ID_CHARACTERS = 200
