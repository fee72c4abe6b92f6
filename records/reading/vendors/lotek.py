"""Lotek's exports, and the rows of its web service."""

from herdstream.records.reading.formats import Format

FORMATS = (
    Format(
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
    ),
)
