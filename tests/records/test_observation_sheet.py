import numpy as np
import pandas as pd
import pytest

from herdstream.records.errors import InputError
from herdstream.records.reading.options import ReadOptions
from herdstream.records.sheets.observation_sheet import read_sheet

EXPECTED = [
    ("Daisy", "06-05 21:50:00", "06-05 21:58:00", "grazing"),
    ("Daisy", "06-05 21:58:00", "06-05 22:05:00", "lying ruminating"),
    ("17", "06-05 22:10:00", "06-05 22:12:00", "walking"),
]


def read(tmp_path, text, month="06"):
    """Of a farm in Amsterdam whose collars ran for one month."""
    path = tmp_path / "sheet.csv"
    path.write_text(text)
    sheet = read_sheet(
        path,
        ReadOptions(timezone="Europe/Amsterdam"),
        lambda time_us: time_us.astype("M8[us]").astype("M8[M]") == np.datetime64(f"2024-{month}"),
    )
    return [
        (animal, *(f"{pd.Timestamp(at_us, unit='us'):%m-%d %H:%M:%S}" for at_us in span_us), activity)
        for animal, *span_us, activity in sheet.bouts
    ]


@pytest.mark.parametrize(
    "text",
    [
        "animal_id,start,end,activity\n"
        "Daisy,2024-06-05T21:50:00Z,2024-06-05T21:58:00Z,grazing\n"
        "Daisy,2024-06-05 23:58,2024-06-06 00:05,lying ruminating\n"
        "17,2024-06-06T00:10:00+02:00,2024-06-05T22:12Z,walking\n",
        "Night watch;;;;\n\nDate;Cow no.;From (hh:mm);To (hh:mm);Behaviour\n"
        "5.6.24;Daisy;23.50;23h58;Grazing \n;;2358;0:05;Lying  ruminating\n;;;;\n;17;0:10;0:12;WALKING\n",
        "Date,Subject,Start time,Stop time,Posture,Ruminating\n"
        "Wed 6/5/2024,Daisy,11:50 p.m.,11:58PM,grazing,no\n"
        "ditto,ditto,11:58 pm,12:05 am,lying,yes\n6/6/2024,17,12:10 am,12:12 am,walking,\n",
        "date,animal,time,activity\n05-Jun-24,Daisy,23:50,grazing\n,,23:58,lying ruminating\n,,00:05,out of sight\n"
        "6 June 2024,17,00:10,walking\n,,00:12,resting\n",
        "animal,date,start,end,activity\nDaisy,45448,23:50,23:58,grazing\n"
        "Daisy,45448,23:58,0:05,lying ruminating\n17,45449,0:10,0:12,walking\n",
        "id,date,start,duration (min),activity\nDaisy,2024-06-05 00:00:00,23:50:00,8,grazing\n"
        "Daisy,2024-06-05 00:00:00,23:58:00,7.0,lying ruminating\n17,2024-06-06 00:00:00,00:10:00,2,walking\n",
    ],
)
def test_the_same_watch_as_different_people_type_it(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


def test_the_collars_dates_settle_day_and_month(tmp_path):
    text = "animal,date,start,end,activity\na,05/06/2024,10:00,10:05,grazing\n"
    assert [read(tmp_path, text, month)[0][1][:5] for month in ("05", "06")] == ["05-06", "06-05"]
    with pytest.raises(InputError, match="day first or month first"):
        read(tmp_path, text, "07")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a,2024-06-05,12:55,1:05,grazing", "row 1 .* ends before it starts"),
        ("a,2024-06-05,10.1,10.15,grazing", "row 1 .*10.1.* is not a date and time"),
        ("a,2024-06-31,10:00,10:05,grazing", "row 1 .* is not a date and time"),
        ("a,2024-10-27,02:30,02:35,grazing", "clocks went back"),
        ("a,,10:00,10:05,grazing", "has no date"),
        (",2024-06-05,10:00,10:05,grazing", "has no animal"),
        ("a,2024-06-05,,10:05,grazing", "has no start"),
        ("a,2024-06-05,10:00,,grazing", "no row has"),
    ],
)
def test_a_row_that_cannot_be_meant_is_named(tmp_path, row, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, f"animal,date,start,end,activity\n{row}\n")


def test_a_missing_column_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no column for the activity.*It has: animal, start, what"):
        read(tmp_path, "animal,start,what\na,2024-06-05 10:00,grazing\n")
