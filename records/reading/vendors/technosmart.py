"""TechnoSmArt's loggers, whose GPS files may have no header."""

from herdstream.records.reading.formats import Format

_DATE, _CLOCK, _DEGREES = r"\d+[-/.]\d+[-/.]\d+", r"\d+:\d+:[\d.]+", r"-?\d+[.,]\d+"
_AFTER_THE_TIME = rf"(\n{_DEGREES}){{2}}(\n[-\d.,]+){{2}}\n\d+(\n[-\d.,]+){{2}}"
_GPS_COLUMNS = ("latitude", "longitude", "altitude", "speed", "satellites", "hdop", "signal")
FORMATS = (
    Format(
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
    ),
)
