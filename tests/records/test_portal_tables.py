"""Tables as collar portals and spreadsheets write them."""

import re
from datetime import UTC, datetime

import pytest

from herdstream.records.errors import InputError
from support.reading import read, save

T = "2026-05-10T08:00:00Z"


@pytest.mark.parametrize(
    ("header", "row", "animal", "others"),
    [
        ("Serial Number,GPS Time", f"4101,{T}", "4101", []),
        ("Cow,IMEI,time", f"Daisy,4101,{T}", "Daisy", []),
        ("Cow,collar,time,Fix Time", f"Daisy,4101,{T},45", "4101", ["Cow", "Fix Time"]),
        ("animal,Serial Number,date,GPS Time", f"Daisy,1,{T},45", "Daisy", ["Serial Number", "GPS Time"]),
    ],
)
def test_vague_names_count_only_where_no_other_column_serves(header, row, animal, others, tmp_path):
    tables, _ = read(save(tmp_path, f"{header},lon,lat\n{row},1,2\n"))
    assert tables["fixes"]["animal_id"] == [animal]
    assert tables["fixes"]["time"] == [datetime.fromisoformat(T)]
    assert [name for kept in tables.get("readings", {}).get("other", ()) for name, _ in kept] == others


@pytest.mark.parametrize(
    ("serials", "animals"),
    [
        ("1 2 3", "daisy daisy daisy"),
        ("0 1 2", "daisy daisy daisy"),
        ("001 002 003", "daisy daisy daisy"),
        ("1 2 1", "1 2 1"),
        ("4101 4102 4103", "4101 4102 4103"),
    ],
)
def test_a_serial_number_that_counts_the_rows_is_no_id(serials, animals, tmp_path):
    rows = [f"{serial},2026-05-10T08:0{at}:00Z,1,2\n" for at, serial in enumerate(serials.split())]
    (path := tmp_path / "daisy.csv").write_text("Serial Number,time,lon,lat\n" + "".join(rows))
    assert read(path)[0]["fixes"]["animal_id"] == animals.split()


@pytest.mark.parametrize("shortened", ["8,61235E+14", "8.61235E+14", "9E+14", "8.61235e+14"])
def test_ids_that_a_spreadsheet_has_shortened_are_refused(shortened, tmp_path):
    path = save(tmp_path, f"Collar ID;time;lon;lat\n1E14;{T};1;2\n{shortened};{T};1;2\n")
    with pytest.raises(InputError, match=r"line 3, column Collar ID: .* spreadsheet has shortened"):
        read(path)


def test_a_round_id_as_r_writes_it_is_not_refused(tmp_path):
    tables, _ = read(save(tmp_path, f"animal_id,time,lon,lat\n1e+05,{T},1,2\n100001,{T},1,2\n"))
    assert tables["fixes"]["animal_id"] == ["1e+05", "100001"]


@pytest.mark.parametrize(
    "written",
    ["02/01/2027 16:06", "2.1.2027, 4:06:00 PM", "02-01-2027T17:06:00.000+01:00", "2/1/2027 16:06 UTC"],
)
def test_the_formats_offered_for_an_unclear_date_read_it(written, tmp_path):
    path = save(tmp_path, f'time,lon,lat\n"{written}",1,2\n')
    with pytest.raises(InputError) as refusal:
        read(path)
    offered = re.search(r"--time-format '(.+)' or '(.+)'", str(refusal.value)).groups()
    assert [read(path, time_format=each)[0]["fixes"]["time"][0] for each in offered] == [
        datetime(2027, 1, 2, 16, 6, tzinfo=UTC),
        datetime(2027, 2, 1, 16, 6, tzinfo=UTC),
    ]


@pytest.mark.parametrize(
    ("header", "advice"),
    [
        ("When,lon,lat", "--column time=NAME"),
        ("time,lon,North", "--column lat=NAME"),
        ("time,biomass", "a row each"),
    ],
)
def test_the_advice_is_about_the_missing_column(header, advice, tmp_path):
    with pytest.raises(InputError, match=advice):
        read(save(tmp_path, f"{header}\n"))


def test_rows_of_a_tag_that_no_animal_wore_are_noted(tmp_path):
    _, notes = read(save(tmp_path, f"animal,tag_id,time,lon,lat\nDaisy,7,{T},1,2\n,8,{T},1,2\n"))
    assert "Rows with a device and no animal, kept under the device's id: 1." in notes
