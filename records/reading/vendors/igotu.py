"""Exports of i-gotU loggers."""

from herdstream.records.reading.formats import Format

FORMATS = (
    Format(
        "igotu",
        signatures=tuple(
            f"Date + Time + Latitude + Longitude + {name}"
            for name in ("Essential", "EHPE", "Speed + Course + Type + Distance")
        ),
        encodings={"Latitude".encode("utf-16-le"): "utf-16-le"},
    ),
)
