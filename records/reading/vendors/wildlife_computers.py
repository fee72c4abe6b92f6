"""Wildlife Computers' exports."""

from herdstream.records.reading.formats import Format

FORMATS = (
    Format(
        "wildlife_computers",
        signatures=("DeployID + Ptt", "Ptt + Instr", "Name + Day + Time + LocNumber"),
        columns={"animal_id": ("DeployID", "Name"), "device_id": ("Ptt",), "date": ("Date", "Day")},
        utc=True,
        invalid={"Type": "User", "Quality": "Z", "LocationQuality": "Z"},
    ),
)
