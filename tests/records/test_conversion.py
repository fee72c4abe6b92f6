"""Ids, units, readings and the user's word on columns."""

from datetime import UTC, datetime

import pandas as pd
import pytest

from herdstream.models.flag_reasons import Flag
from herdstream.records.errors import InputError
from herdstream.records.reading import csv_source
from herdstream.records.reading.files import Reader
from herdstream.records.reading.options import read_options
from support import shared
from support.reading import as_columns, read, save

T = "2026-05-10T08:00:00Z"
G = 9.80665


def test_an_eui_is_one_device_in_either_case_and_other_ids_stay_as_they_are(tmp_path):
    rows = "".join(f"{ids},{T},1,2\n" for ids in (",00ab12cd34ef5601", "cow,00AB12CD34EF5601", ",ab12"))
    fixes = read(save(tmp_path, "animal_id,device_id,time,x,y\n" + rows))[0]["fixes"]
    assert fixes["device_id"] == ["00AB12CD34EF5601", "00AB12CD34EF5601", "ab12"]
    assert fixes["animal_id"] == ["00AB12CD34EF5601", "cow", "ab12"]


def test_a_row_number_is_no_device(tmp_path):
    assert "device_id" not in read(save(tmp_path, f"id,animal_id,time,x,y\n1,cow,{T},1,2\n"))[0]["fixes"]


def test_the_species_option_fills_in_only_what_is_blank(tmp_path):
    fixes = read(save(tmp_path, f"species,time,x,y\ngoat,{T},1,2\n,{T},1,2\n"), species="sheep")[0]["fixes"]
    assert fixes["species"] == fixes["herd_id"] == ["goat", "sheep"]


def read_at_rest(folder, unit, cells, **options):
    tables, notes = read(save(folder, f"time,acc_x{unit},acc_y{unit},acc_z{unit}\n{T},{cells}\n"), **options)
    return [tables["samples"][axis][0] for axis in ("acc_x", "acc_y", "acc_z")], notes


@pytest.mark.parametrize(
    ("unit", "cells", "options"),
    [
        ("", f"0,0,{G}", {}),
        ("", "0,0,1", {"acc_unit": "g"}),
        ("", "0,0,1000", {"acc_unit": "mg"}),
        ("", "2048,2048,2560", {"acc_unit": "counts", "counts_per_g": 512, "zero_count": 2048}),
        ("_g", "0,0,1", {}),
        (" (mg)", "0,0,1000", {}),
        (" [m/s²]", f"0,0,{G}", {"acc_unit": "g"}),
    ],
)
def test_rest_is_the_same_in_every_unit(tmp_path, unit, cells, options):
    values, notes = read_at_rest(tmp_path, unit, cells, **options)
    assert values == pytest.approx([0, 0, G])
    assert "usual size" not in notes


@pytest.mark.parametrize(
    ("size", "options", "factor", "advice"),
    [
        (G, {"acc_unit": "g"}, G, "--acc-unit m/s2"),
        (1, {}, 1, "--acc-unit g"),
        (990, {}, 1, "--acc-unit mg"),
        (15_541, {}, 1, "--counts-per-g 16384"),
        (0.1, {}, 1, "Gravity seems"),
    ],
)
def test_an_implausible_unit_is_named_and_not_corrected(tmp_path, size, options, factor, advice):
    values, notes = read_at_rest(tmp_path, "", f"0,0,{size}", **options)
    assert values[2] == pytest.approx(size * factor)
    assert advice in notes


def test_the_rumburk_counts_are_recognised():
    reader = Reader(shared("group_gps/rumburk_cows.csv.gz"), read_options({}))
    list(reader)
    assert "--counts-per-g 1024" in " ".join(reader.notes)


def test_two_columns_are_two_axes_but_a_blank_cell_is_not(tmp_path):
    two = read(save(tmp_path, f"time,acc_x,acc_z\n{T},1,2\n"))[0]["samples"]
    assert (two["acc_y"], two["acc_z"], two["two_axes"]) == ([0], [2], [True])
    three = read(save(tmp_path, f"time,acc_x,acc_y,acc_z\n{T},1,,2\n"))[0]["samples"]
    assert (three["acc_y"], "two_axes" in three) == ([None], False)


def test_readings_are_converted_and_every_other_cell_is_kept(tmp_path):
    text = f"""time,lon,lat,Battery (mV),Temp (°F),rumination_s,note,note,
{T},1,2,3600,212,90,lame,left,9
{T},1,2,,,,,NA,
{T},,,low,32,,,,
"""
    tables, notes = read(save(tmp_path, text))
    assert "battery_mv were kept as text only: 'low'" in notes
    readings = tables["readings"]
    assert tables["fixes"]["lon"] == [1, 1]
    assert (readings["battery_v"], readings["rumination_min"]) == ([3.6, None], [1.5, None])
    assert readings["temperature_c"] == [100, 0]
    assert readings["other"] == [
        [("note", "lame"), ("note (column 8)", "left"), ("(column 9)", "9")],
        [("battery_mv", "low")],
    ]


def test_there_are_no_readings_when_there_is_nothing_to_keep(tmp_path):
    assert read(save(tmp_path, f"time,x,y,battery_v,note\n{T},1,2,,\n"))[0].keys() == {"fixes"}


def test_a_battery_with_no_unit_is_told_by_its_size_and_the_notes_say_so(tmp_path):
    tables, notes = read(
        save(tmp_path, "time,battery\n" + "".join(f"{T},{cell}\n" for cell in (3.5, 3500, 35, 5)))
    )
    assert tables["readings"]["battery_v"] == [3.5, 3.5, None, None]
    assert tables["readings"]["battery_percent"] == [None, None, 35, 5]
    assert "unit is not stated" in notes
    assert "no positions" in notes


def test_a_data_frames_other_columns_may_be_of_any_type():
    frame = pd.DataFrame(
        {"animal_id": "a", "time": [T], "x": 1, "y": 2, "lame": True, "kg": 5.5, "tags": [[1]]}
    )
    assert read(frame)[0]["readings"]["other"] == [[("lame", "true"), ("kg", "5.5"), ("tags", "[1]")]]


ODD = "Export\nKuh;Zeit;GPS_X;GPS_Y;A1;A2;A3;lat\n7;04.05.26 08:00;36,5;-1,25;0;0;1024;x\n"
COLUMNS = ["animal_id=Kuh", "time=Zeit", "lon=gps_x", "lat=GPS_Y", "acc_x=A1", "acc_y=A2", "acc_z=A3"]


def test_any_table_is_read_by_options_or_by_the_site_file(tmp_path):
    pairs = "\n".join(pair.replace("=", '="') + '"' for pair in COLUMNS)
    site = save(
        tmp_path, f'[tables]\ntime_format="%d.%m.%y %H:%M"\ncounts_per_g=1024\n[tables.columns]\n{pairs}', "s"
    )
    for reading in (
        {"columns": COLUMNS, "time_format": "%d.%m.%y %H:%M", "counts_per_g": 1024},
        {"site": site},
    ):
        tables = as_columns(Reader(save(tmp_path, ODD), read_options(reading)))
        assert (tables["fixes"]["animal_id"], tables["fixes"]["lat"]) == (["7"], [-1.25])
        assert tables["fixes"]["time"] == [datetime(2026, 5, 4, 8, tzinfo=UTC)]
        assert tables["samples"]["acc_z"] == pytest.approx([G])
    usual = save(tmp_path, f"time,acc_x,acc_y,acc_z\n{T},0,0,9.5\n")
    assert as_columns(Reader(usual, read_options({"site": site})))["samples"]["acc_z"] == [9.5]


@pytest.mark.parametrize(
    ("reading", "message"),
    [
        ({}, "line 2: there is no column time. The columns found are 'Kuh'.* --column"),
        ({"columns": [*COLUMNS, "hdop=DOP"]}, "no column 'DOP', which --column gives for hdop"),
        ({"columns": ["GPS_X=lon"]}, "--column: 'GPS_X' is none of our columns"),
        ({"columns": ["lon"]}, "--column: 'lon' has no '='"),
        ({"acc_unit": "furlongs"}, "--acc-unit"),
        ({"acc_unit": "counts"}, "--counts-per-g"),
        ({"acc_unit": "g", "counts_per_g": 2}, "--acc-unit"),
        ({"counts_per_g": 0}, "--counts-per-g"),
    ],
)
def test_a_table_or_an_option_that_will_not_do_names_the_option(tmp_path, reading, message):
    with pytest.raises(InputError, match=message):
        Reader(save(tmp_path, ODD), read_options(reading))


def test_a_mistake_in_the_sites_tables_names_its_key(tmp_path):
    with pytest.raises(InputError, match=r"tables\.acc_unit"):
        read_options({"site": save(tmp_path, '[tables]\nacc_unit = "G-force"', "site.toml")})


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("year,month,day,hour,minute", "2026,5,10,8,30", {}),
        ("date,hour,minute", "2026-05-10,8,30", {}),
        ("date,hour", "2026-05-10 08:30,8", {}),
        ("date,hour", "2026-05-10,08:30", {}),
        ("time", "46152.35417", {"time_format": "excel"}),
    ],
)
def test_a_time_may_come_in_parts_or_as_a_spreadsheets_days(tmp_path, header, cells, options):
    fixes = read(save(tmp_path, f"{header},x,y\n{cells},1,2\n"), **options)[0]["fixes"]
    assert fixes["time"] == [datetime(2026, 5, 10, 8, 30, tzinfo=UTC)]


def test_a_hemisphere_gives_the_sign_and_is_never_set_against_one(tmp_path):
    fixes = read(save(tmp_path, f"time,lon,lat\n{T},W 70.5°,24.0s\n{T},70.5°E,24°\n"))[0]["fixes"]
    assert (fixes["lon"], fixes["lat"]) == ([-70.5, 70.5], [-24, 24])
    for lat in ("-24.0S", "24.0E"):
        with pytest.raises(InputError, match="is not a number"):
            read(save(tmp_path, f"time,lon,lat\n{T},1,{lat}\n"))


@pytest.mark.parametrize("block_bytes", [1, 10_000])
@pytest.mark.parametrize(
    ("days", "wrapped"),
    [
        (["2026-05-10", "2006-09-24", "2026-05-11"], [1]),
        (["2006-09-24", "2006-09-25", "2026-05-12"], [0, 1]),
        (["2019-04-06", "1999-08-22", "1999-10-15", "1999-12-10"], [1, 2, 3]),
        (["2006-09-24", "2006-09-25"], []),
        (["2000-01-01", "2026-05-10"], []),
        (["2006-09-24", "2016-01-01", "2022-01-01", "2026-05-10"], []),
        (["2006-09-24", "2240-01-01", "2259-08-17"], []),
    ],
)
def test_only_rows_1024_weeks_behind_the_rest_are_doubted(tmp_path, monkeypatch, days, wrapped, block_bytes):
    monkeypatch.setattr(csv_source, "BLOCK_BYTES", block_bytes)
    fixes = read(save(tmp_path, "time,x,y\n" + "".join(f"{day}T08:00:00Z,1,2\n" for day in days)))[0]["fixes"]
    assert [f"{moment:%F}" for moment in fixes["time"]] == days
    assert [at for at, doubt in enumerate(fixes.get("doubt", [])) if doubt == Flag.WEEK_ROLLOVER] == wrapped
