"""Telonics' reports."""

from herdstream.records.reading.formats import Format

FORMATS = (
    Format(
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
    ),
)
