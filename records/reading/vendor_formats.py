"""The vendors' formats. To read another, declare it here, add it to FORMATS and list it in docs/formats.md."""

from collections.abc import Iterable
from dataclasses import replace

from herdstream.records.reading.columns import SYNONYMS, Vocabulary, plain, with_own_names
from herdstream.records.reading.formats import Format

_MOVEBANK_IDS = ("individual-local-identifier", "tag-local-identifier")
MOVEBANK_GPS = Format(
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
MOVEBANK_EOBS_ACC = replace(
    MOVEBANK_GPS, name="movebank_eobs_acc", signatures=("eobs:accelerations-raw", "accelerations-raw")
)
MOVEBANK_SENSORS = replace(
    MOVEBANK_GPS,
    name="movebank_sensors",
    signatures=tuple(
        f"timestamp + {name}" for name in (*_MOVEBANK_IDS, "acceleration-raw-x", "sensor-type-id")
    ),
)
MOVEBANK_REFERENCE = Format(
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
VECTRONIC = Format(
    "vectronic",
    signatures=(
        "UTC_Date + UTC_Time + CollarID",
        "UTC_Date + UTC_Time + LMT_Date",
        "idCollar + acquisitionTime",
        "Collar ID + Acq. Time [UTC]",
    ),
    columns={
        "device_id": ("CollarID", "idCollar"),
        "date": ("UTC_Date",),
        "time": ("UTC_Time", "acquisitionTime", "Acq. Time [UTC]"),
        "hdop": ("DOP",),
        "battery_v": ("Main [V]", "mainVoltage"),
    },
    utc=True,
    day_first_with=".",
    invalid={"FixType": "no ?fix", "idFixType": "0"},
    encodings={b"[\xb0]": "latin-1", b"[\xb0C]": "latin-1"},
)
LOTEK = Format(
    "lotek",
    signatures=(
        "Date & Time [GMT] + Device ID",
        "Date & Time [GMT] + Device Name",
        "Date & Time [GMT] + Fix Status",
        "GMT Time + Latitude",
        "Date (GMT) + Time (GMT) + DOP",
        "RecDateTime + DeviceID",
    ),
    columns={
        "animal_id": ("animal_id", "Device Name", "DevName"),
        "date": ("Date (GMT)",),
        "time": ("Date & Time [GMT]", "GMT Time", "Time (GMT)", "RecDateTime"),
        "hdop": ("HDOP", "DOP", "PDOP"),
        "battery_v": ("Main [V]", "Main Voltage", "Voltage"),
        "temperature_c": ("Temperature (Celcius)",),
    },
    utc=True,
    day_first_with=".",
    invalid=dict.fromkeys(("Fix Status", "Navigation", "Status"), "no( ?(sats?|fix))?|not ?enough ?sats"),
    device_in_title=r"Product ID[^\w\n]+(\w+)",
)
TELONICS = Format(
    "telonics",
    signatures=(
        "GPS Fix Attempt + GPS Latitude",
        "Acquisition Time + GPS Latitude",
        "GPS Fix Time + GPS Latitude",
    ),
    columns={
        "device_id": ("CTN",),
        "time": ("GPS Fix Time", "Acquisition Time"),
        "lon": ("GPS Longitude",),
        "lat": ("GPS Latitude",),
        "hdop": ("GPS Horizontal Dilution", "GPS Positional Dilution"),
    },
    spare_time="Acquisition Time",
    invalid={"GPS Fix Attempt": "(failed|unresolved).*"},
    device_in_title=r"\bCTN[^\w\n]+(\w+)",
)
ATS_XML = Format(
    "ats_xml",
    signatures=("AtsSerialNum + DateYearAndJulian",),
    columns={"device_id": ("AtsSerialNum",), "time": ("DateYearAndJulian",)},
)
IGOTU = Format(
    "igotu",
    signatures=tuple(
        f"Date + Time + Latitude + Longitude + {name}"
        for name in ("Essential", "EHPE", "Speed + Course + Type + Distance")
    ),
    encodings={"Latitude".encode("utf-16-le"): "utf-16-le"},
)
_DATE, _CLOCK, _DEGREES = r"\d+[-/.]\d+[-/.]\d+", r"\d+:\d+:[\d.]+", r"-?\d+[.,]\d+"
_AFTER_THE_TIME = rf"(\n{_DEGREES}){{2}}(\n[-\d.,]+){{2}}\n\d+(\n[-\d.,]+){{2}}"
_GPS_COLUMNS = ("latitude", "longitude", "altitude", "speed", "satellites", "hdop", "signal")
TECHNOSMART = Format(
    "technosmart",
    signatures=("TagID + Timestamp + X + Y + Z + Activity", "location-lon + location-lat"),
    columns={
        "lon": ("location-lon",),
        "lat": ("location-lat",),
        **{f"acc_{axis}_g": (axis, f"acc{axis}") for axis in "xyz"},
        "battery_v": ("Battery Voltage (V)", "Batt. V. (V)"),
    },
    day_first_with="-/.",
    headerless={
        rf"{_DATE}[, ]+{_CLOCK}{_AFTER_THE_TIME}": ("time", *_GPS_COLUMNS),
        rf"{_DATE}\n{_CLOCK}{_AFTER_THE_TIME}": ("date", "time", *_GPS_COLUMNS),
    },
)
ECOTONE = Format(
    "ecotone",
    signatures=("Logger ID + Year + Month + Day", "GpsNumber + GPSTime"),
    columns={
        "device_id": ("Logger ID", "GpsNumber"),
        "time": ("GPSTime",),
        "battery_v": ("Voltage", "BatteryVoltage"),
    },
    invalid={"No GPS - timeout": "1", "No GPS - diving": "1"},
)
WILDLIFE_COMPUTERS = Format(
    "wildlife_computers",
    signatures=("DeployID + Ptt", "Ptt + Instr", "Name + Day + Time + LocNumber"),
    columns={"animal_id": ("DeployID", "Name"), "device_id": ("Ptt",), "date": ("Date", "Day")},
    utc=True,
    invalid={"Type": "User", "Quality": "Z", "LocationQuality": "Z"},
)
NMEA = Format("nmea0183", utc=True, invalid={"status": "V", "fix_quality": "0", "mode": "N"})

# The first that fits is taken.
FORMATS = (
    MOVEBANK_EOBS_ACC,
    MOVEBANK_GPS,
    MOVEBANK_REFERENCE,
    MOVEBANK_SENSORS,
    VECTRONIC,
    LOTEK,
    TELONICS,
    ATS_XML,
    IGOTU,
    TECHNOSMART,
    ECOTONE,
    WILDLIFE_COMPUTERS,
)
ALL_NAMES = Vocabulary(with_own_names(SYNONYMS), *(each.columns for each in FORMATS))


def recognise(names: Iterable[str]) -> Format | None:
    """None for a plain table."""
    plain_names = set(map(plain, names))
    return next((each for each in FORMATS if each.fits(plain_names)), None)
