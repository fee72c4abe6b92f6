"""Vectronic's exports, and the positions of its API."""

from herdstream.records.reading.formats import Format

FORMATS = (
    Format(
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
    ),
)
