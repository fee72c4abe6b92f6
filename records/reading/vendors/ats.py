"""The rows of the ATS web service."""

from herdstream.records.reading.formats import Format

FORMATS = (
    Format(
        "ats_xml",
        signatures=("AtsSerialNum + DateYearAndJulian",),
        columns={"device_id": ("AtsSerialNum",), "time": ("DateYearAndJulian",)},
    ),
)
