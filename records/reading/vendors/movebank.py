"""Movebank's downloads and the replies of its API: events, and reference data."""

from dataclasses import replace

from herdstream.records.reading.formats import Format

_IDS = ("individual-local-identifier", "tag-local-identifier")
_GPS = Format(
    "movebank_gps",
    signatures=("location-long + location-lat",),
    columns={
        "animal_id": ("individual-local-identifier",),
        "device_id": ("tag-local-identifier",),
        "species": ("individual-taxon-canonical-name", "taxon-canonical-name"),
        "time": ("timestamp",),
        "lon": ("location-long",),
        "lat": ("location-lat",),
        "hdop": ("gps:hdop", "gps:dop"),
        **{f"acc_{axis}_g": (f"tilt-{axis}",) for axis in "xyz"},
        **{f"acc_{axis}": (f"acceleration-{axis}", f"acceleration-raw-{axis}") for axis in "xyz"},
        "burst_counts": ("eobs:accelerations-raw", "accelerations-raw"),
        "burst_axes": ("eobs:acceleration-axes", "acceleration-axes"),
        "burst_hz": (
            "eobs:acceleration-sampling-frequency-per-axis",
            "acceleration-sampling-frequency-per-axis",
        ),
        "activity": ("behavioural-classification",),
        "battery_mv": ("tag-voltage", "eobs:battery-voltage"),
        "battery_percent": ("battery-charge-percent",),
        "temperature_c": ("external-temperature", "eobs:temperature", "internal-temperature"),
    },
    utc=True,
    invalid={
        "visible": "false|f|0",
        **{f"{who}-marked-outlier": "true|t|1" for who in ("algorithm", "import", "manually")},
        "eobs:status": "[BCD]",
        "argos:lc": "Z",
    },
    valid={"manually-marked-valid": "true|t|1"},
)
_EOBS_ACC = replace(
    _GPS, name="movebank_eobs_acc", signatures=("eobs:accelerations-raw", "accelerations-raw")
)
_SENSORS = replace(
    _GPS,
    name="movebank_sensors",
    signatures=tuple(f"timestamp + {name}" for name in (*_IDS, "acceleration-raw-x", "sensor-type-id")),
)
_REFERENCE = Format(
    "movebank_reference",
    signatures=("deploy-on-date", "deploy-on-timestamp", "tag-id + animal-id + animal-taxon"),
    columns={
        "animal_id": ("animal-local-identifier", "individual-local-identifier", "animal-id"),
        "device_id": ("tag-local-identifier", "tag-id"),
        "species": ("animal-taxon", "animal-taxon-canonical-name", "individual-taxon-canonical-name"),
        "start": ("deploy-on-date", "deploy-on-timestamp"),
        "end": ("deploy-off-date", "deploy-off-timestamp"),
    },
    utc=True,
    lists_deployments=True,
)
FORMATS = (_EOBS_ACC, _GPS, _REFERENCE, _SENSORS)
