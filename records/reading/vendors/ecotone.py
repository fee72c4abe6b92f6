"""Ecotone's exports."""

from herdstream.records.reading.formats import Format

FORMATS = (
    Format(
        "ecotone",
        signatures=("Logger ID + Year + Month + Day", "GpsNumber + GPSTime"),
        columns={
            "device_id": ("Logger ID", "GpsNumber"),
            "time": ("GPSTime",),
            "battery_v": ("Voltage", "BatteryVoltage"),
        },
        invalid={"No GPS - timeout": "1", "No GPS - diving": "1"},
    ),
)
