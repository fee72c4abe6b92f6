"""The ways in which vendors' files differ from the samples. The rows are made up."""

import json
from datetime import UTC, datetime

import pytest

from herdstream.models.flag_reasons import Flag
from herdstream.records.errors import InputError
from herdstream.records.reading.files import Reader, ReadOptions
from support.reading import as_columns, read, save

MOMENT = datetime(2026, 5, 20, 13, 4, 5, tzinfo=UTC)
T = "2026-05-20 13:04:05"
# Each is one fix at MOMENT and 24.5 S, 31.25 E: the format, the animal, and the file.
FILES = {
    "Movebank's API": (
        "movebank_gps",
        "Queen",
        "individual_id,tag_id,timestamp,location_lat,location_long,individual_local_identifier\n"
        f"99,98,{T}.000,-24.5,31.25,Queen\n",
    ),
    "Movebank through R, undeployed": (
        "movebank_gps",
        "T8",
        '"","timestamp","location.long","location.lat","tag.local.identifier","individual.local.identifier"\n'
        f'"1",{T},31.25,-24.5,"T8",NA\n',
    ),
    "GPS Plus in Windows-1252": (
        "vectronic",
        "17",
        "CollarID;UTC_Date;UTC_Time;Latitude [°];Longitude [°];Easting;Northing;Temp [°C]\r\n"
        "17;20.05.2026;13:04:05;-24,5;31,25;322000;7289000;4\r\n".encode("cp1252"),
    ),
    "Vectronic's web export": (
        "vectronic",
        "17",
        f"Collar ID,Acq. Time [UTC],Scts [UTC],Latitude[deg],Longitude[deg]\n17,{T},2026-06-01,-24.5,31.25\n",
    ),
    "GPS Plus through pandas": (
        "vectronic",
        "17",
        ",CollarID,AnimalID,UTC_Date,UTC_Time,Latitude,Longitude\n0,17.0,,2026-05-20,13:04:05,-24.5,31.25\n",
    ),
    "Vectronic's API": (
        "vectronic",
        "17",
        json.dumps(
            [{"idCollar": 17, "acquisitionTime": T, "latitude": -24.5, "longitude": 31.25, "dop": None}]
        ),
    ),
    "Lotek's API": ("lotek", "43", f"DevName,DeviceID,RecDateTime,Latitude,Longitude\n,43,{T},-24.5,31.25\n"),
    "Lotek from the collar": (
        "lotek",
        "100",
        "Product ID: 100\n\nGMT Time, Latitude, Longitude\n5/20/2026 1:04:05 PM, -24.5, 31.25\n",
    ),
    "Telonics, with a row of another sensor": (
        "telonics",
        "70A",
        "CTN,70A\n\nAcquisition Time,GPS Fix Time,GPS Latitude,GPS Longitude,Activity Count\n"
        "2026.05.20 13:00:00,,,,7\n2026.05.20 13:04:09,2026.05.20 13:04:05,-24.5,31.25,\n",
    ),
    "i-gotU with a byte-order mark": (
        "igotu",
        "table",
        "\ufeffDate, Time, Latitude, Longitude, EHPE\r\n2026/05/20, 13:04:05, -24.5, 31.25, 9\r\n".encode(
            "utf-16-le"
        ),
    ),
    "TechnoSmart, year first": (
        "technosmart",
        "table",
        "2026-05-20,13:04:05\t-24.5\t31.25\t0\t0\t4\t1.2\t90\n",
    ),
    "TechnoSmart, date and time apart": (
        "technosmart",
        "table",
        "20/05/2026\t13:04:05\t-24.5\t31.25\t0\t0\t4\t1.2\t90\t3.9\n",
    ),
    "Ecotone files joined end to end": (
        "ecotone",
        "A1",
        "Logger ID;Year;Month;Day;Hour;Minute;Second;Latitude;Longitude\n" * 2
        + "A1;2026;5;20;13;4;5;-24.5;31.25\n",
    ),
    "Wildlife Computers, with hemispheres": (
        "wildlife_computers",
        "164",
        "DeployID,Ptt,Date,Latitude,Longitude\n,164,13:04:05 20-May-2026,24.5S,31.25 E\n",
    ),
    "Wildlife Computers' FastGPS": (
        "wildlife_computers",
        "seal",
        "Name,Day,Time,LocNumber,InitLatitude,Latitude,Longitude\nseal,20-May-2026,13:04:05,1,0,-24.5,31.25\n",
    ),
}


@pytest.mark.parametrize("variety", FILES)
def test_a_vendors_other_layouts_are_recognised(tmp_path, variety):
    format_name, animal, content = FILES[variety]
    reader = Reader(save(tmp_path, content), ReadOptions())
    fixes = as_columns(reader)["fixes"]
    assert reader.format == format_name
    assert [fixes[name] for name in ("animal_id", "time", "lon", "lat")] == [
        [animal],
        [MOMENT],
        [31.25],
        [-24.5],
    ]


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        ("timestamp,location-long,location-lat,visible", "true", "FALSE"),
        (
            "timestamp,location_long,location_lat,import_marked_outlier,manually_marked_valid",
            "true,true",
            "true,",
        ),
        ("timestamp,location-long,location-lat,argos:lc", "B", "Z"),
        ("acquisitiontime,longitude,latitude,idcollar,idfixtype", "1,10", "1,0"),
        ("Date & Time [GMT],Longitude,Latitude,Fix Status", "3D Fix", "No Sats"),
        ("GPS Fix Time,GPS Longitude,GPS Latitude,GPS Fix Attempt", "Resolved QFP", "Unresolved QFP"),
        ("Date,Longitude,Latitude,DeployID,Ptt,Type,Quality", "a,1,Argos,B", "a,1,Argos,Z"),
        ("Date,Longitude,Latitude,DeployID,Ptt,Type,Quality", "a,1,FastGPS,", "a,1,User,"),
    ],
)
def test_a_row_that_the_vendor_marks_is_kept_and_doubted(tmp_path, header, good, bad):
    fixes = read(save(tmp_path, f"{header}\n{T},1,2,{good}\n{T},1,2,{bad}\n"))[0]["fixes"]
    assert fixes["doubt"] == [None, Flag.MARKED_INVALID]


def test_a_mark_on_a_position_leaves_the_rows_acceleration_alone(tmp_path):
    header = "timestamp,visible,location-long,location-lat,acceleration-raw-x,tilt-x,tilt-y,tilt-z"
    tables, _ = read(save(tmp_path, f"{header}\n{T},false,1,2,900,0,0,1\n{T},false,,,900,0,0,1\n"))
    assert tables["fixes"]["doubt"] == [Flag.MARKED_INVALID]
    assert tables["samples"]["doubt"] == [None, Flag.MARKED_INVALID]
    assert tables["samples"]["acc_z"] == pytest.approx([9.80665] * 2)


def test_technosmart_acceleration_is_in_g_and_its_activity_is_no_label(tmp_path):
    text = "TagID,Timestamp,X,Y,Z,Activity,location-lat,location-lon\n" + (
        "A1,20/05/2026 13:04:05.00,0,0,1,Active/Dry,-24.5,31.25\nA1,20/05/2026 13:04:05.04,0,1,0,Active/Dry,,\n"
    )
    tables, _ = read(save(tmp_path, text))
    assert tables["samples"]["acc_y"] == pytest.approx([0, 9.80665])
    assert tables["samples"]["activity"] == [None, None]
    assert tables["fixes"]["lon"] == [31.25]


@pytest.mark.parametrize("columns", ["x,y,z,hdop", "acc_x,acc_y,acc_z,activity"])
def test_a_plain_table_is_not_taken_for_a_vendors(tmp_path, columns):
    reader = Reader(save(tmp_path, f"tag_id,timestamp,{columns}\n7,{T},1,2,3,4\n"), ReadOptions())
    assert reader.format == "csv"


def test_an_unclear_date_is_day_first_only_where_the_format_writes_it_so(tmp_path):
    header = "GMT Time,Latitude,Longitude\n"
    tables, notes = read(save(tmp_path, header + "04.05.2026 08:00,1,2\n"))
    assert tables["fixes"]["time"][0].month == 5
    assert "day first, as this format" in notes
    with pytest.raises(
        InputError, match=r"line 2, column GMT Time: .* day first or month first.* --time-format"
    ):
        read(save(tmp_path, header + "04/05/2026 08:00,1,2\n"))


def test_a_local_column_that_the_user_prefers_is_not_taken_for_utc(tmp_path):
    text = f"Device ID,Date & Time [GMT],Local,Latitude,Longitude\n1,2026-01-01,{T},1,2\n"
    tables, _ = read(save(tmp_path, text), columns={"time": "Local"}, timezone="Africa/Nairobi")
    assert tables["fixes"]["time"] == [MOMENT.replace(hour=10)]


def test_what_was_understood_names_the_files_columns_and_units(tmp_path):
    text = f"timestamp,location-long,location-lat,tag-voltage,tag-local-identifier\n{T},1,2,3600,T8\n"
    assert Reader(save(tmp_path, text), ReadOptions()).understood == {
        "time": "timestamp (UTC)",
        "device_id": "tag-local-identifier",
        "lon": "location-long (degrees)",
        "lat": "location-lat (degrees)",
        "battery_v": "tag-voltage (mV)",
    }


def test_reference_data_from_the_api_skip_a_tag_that_is_on_no_animal(tmp_path):
    header = "tag_id,tag_local_identifier,animal_local_identifier,deploy_on_timestamp,deploy_off_timestamp\n"
    reader = Reader(save(tmp_path, header + "9,T8,Queen,1970-01-01 00:00:01.000,\n8,T9,,,\n"), ReadOptions())
    assert list(reader) == []
    assert [(each.device, each.animal, each.start_us, each.end_us) for each in reader.deployments] == [
        ("T8", "Queen", 1_000_000, None)
    ]
    assert "skipped: 1 (line 3" in reader.notes[0]


def test_an_impossible_end_does_not_leave_a_deployment_open(tmp_path):
    text = f"tag-id,animal-id,deploy-on-date,deploy-off-date\nT8,Queen,{T},2026-06-31 00:00:00\n"
    with pytest.raises(InputError, match=r"line 2, column deploy-off-date: .* impossible"):
        read(save(tmp_path, text))
