import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from herdstream.records.errors import InputError
from herdstream.records.observations import DEFAULT_HERD, NO_HERD
from herdstream.records.reading import sources
from herdstream.records.reading.files import Reader, ReadOptions
from support import shared
from support.reading import read, save
from support.tables import wandering

T = "2026-05-10T08:00:00Z"


def test_the_dirty_goat_keeps_every_row_and_names_its_impossible_times():
    tables, notes = read(shared("group_gps/goats16/01.csv"))
    fixes = tables["fixes"]
    assert fixes["animal_id"] == ["01"] * 3599
    assert fixes["time"][0].isoformat() == "2015-09-10T07:00:00+00:00"
    assert [fixes[name].count(None) for name in ("time", "lon", "lat")] == [2, 1, 1]
    assert "line 25: '2015-13-10 7:00:24'" in notes
    assert "line 35: '2015-09-10 25:00:34'" in notes


def test_each_rumburk_row_is_a_fix_and_a_sample():
    tables, _ = read(shared("group_gps/rumburk_cows.csv.gz"))
    assert len(tables["fixes"]["time"]) == 66_714
    assert tables["fixes"]["time"] == tables["samples"]["time"]
    assert tables["fixes"]["lon"].count(0) == 19


def test_the_cows_keep_their_labels():
    tables, notes = read(shared("activity/wasp_cows.parquet"))
    assert len(tables["samples"]["time"]) == 164_183
    assert tables["samples"]["activity"].count("resting") == 47_826
    assert "kept as text: bout_id" in notes


def test_projected_deer_positions_come_out_as_their_published_degrees():
    frame = pd.read_csv(shared("ssf/deer.csv"))
    planar = frame.drop(columns=["lon", "lat"])
    both, projected = read(frame)[0]["fixes"], read(planar, crs="EPSG:3035")[0]["fixes"]
    assert both["lon"] == frame["lon"].tolist()
    assert projected["lon"] == pytest.approx(both["lon"], abs=1e-6)
    assert projected["lat"] == pytest.approx(both["lat"], abs=1e-6)
    assert set(both["x"]) == set(projected["x"]) == {None}
    assert read(planar)[0]["fixes"]["x"] == frame["x"].tolist()


def test_ids_stay_text(tmp_path):
    ids = ["007", "7", "NA", "1e3", "=1+1", "Zoë"]
    path = save(tmp_path, "Device ID,time,x,y\n" + "".join(f" {name} ,{T},1,2\n" for name in ids))
    assert read(path)[0]["fixes"]["animal_id"] == ids


def test_a_compressed_file_with_no_id_takes_its_stem(tmp_path):
    path = save(tmp_path, gzip.compress(f"time,x,y\n{T},1,2\n".encode()), "007.csv.gz")
    assert read(path)[0]["fixes"]["animal_id"] == ["007"]


@pytest.mark.parametrize(
    ("herd", "expected"),
    [(None, ["row", "row", "goat", DEFAULT_HERD]), ("option", ["row", "row", "option", "option"])],
)
def test_an_animals_herd_comes_from_the_first_place_that_names_one(tmp_path, herd, expected):
    rows = ["a,row,goat", "b,row,goat", "c,,goat", "d,,NA"]
    path = save(tmp_path, "animal_id,herd_id,species,time,x,y\n" + "".join(f"{r},{T},1,2\n" for r in rows))
    assert read(path, herd=herd)[0]["fixes"]["herd_id"] == expected


@pytest.mark.parametrize(
    ("herd", "expected"), [(None, ["row", NO_HERD, DEFAULT_HERD]), ("option", ["row", "option", "option"])]
)
def test_a_measurement_in_a_paddock_needs_no_herd(tmp_path, herd, expected):
    rows = "".join(f"{place},{T},biomass,1\n" for place in ("row,p", ",p", ","))
    measured = read(save(tmp_path, "herd_id,paddock,time,variable,value\n" + rows), herd=herd)[0]
    assert measured["measurements"]["herd_id"] == expected
    assert measured["measurements"]["paddock"] == ["p", "p", None]


def test_a_mixed_file_is_split_by_what_each_row_fills(tmp_path):
    text = f"""animal_id,time,lon,lat,acc_x,acc_y,acc_z,variable,value
a,{T},1,2,,,,NA,NA
b,{T},,,0,0,9.5,,
,{T},,,,,,biomass,2000
c,{T},,,,,,,
"""
    tables, notes = read(save(tmp_path, text))
    assert (tables["fixes"]["animal_id"], tables["samples"]["animal_id"]) == (["a"], ["b"])
    assert tables["measurements"]["value"] == [2000]
    assert "skipped: 1 (line 5" in notes


def test_doubtful_and_absent_positions_are_passed_on(tmp_path):
    rows = "".join(f"{T},{position}\n" for position in (",", "NAN,n/a", "0,0", "10,1653.7216"))
    fixes = read(save(tmp_path, "time,lon,lat\n" + rows))[0]["fixes"]
    assert fixes["lat"] == [None, None, 0, 1653.7216]
    assert fixes["lon"] == [None, None, 0, 10]


def test_parquet_and_data_frames_read_like_csv_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_ROWS", 2)
    frame = pd.DataFrame(
        {
            "animal_id": [7.0, 8.0, 7.0],
            "Herd": pd.Categorical(["n", None, "s"], categories=["unused", "n", "s"]),
            "time": pd.date_range("2026-05-10 11:00", periods=3, freq="s", tz="Africa/Nairobi", unit="ns"),
            "x": [1, 2, 3],
            "y": [0.5, float("nan"), 1.5],
        }
    )
    frame.to_parquet(tmp_path / "table.parquet")
    expected = read(save(tmp_path, frame.astype({"animal_id": int}).to_csv(index=False)))[0]
    assert expected["fixes"]["time"][0].hour == 8
    for source in (tmp_path / "table.parquet", frame, frame.set_index("time"), frame.astype(object)):
        assert read(source)[0] == expected
    reader = Reader(tmp_path / "table.parquet", ReadOptions())
    assert (reader.format, [reader.fraction_read for _ in reader]) == ("parquet", [2 / 3, 1])


def test_a_bad_parquet_value_names_its_row(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_ROWS", 2)
    pq.write_table(pa.table({"time": [T] * 3, "X": ["1", "2", "far"], "y": [1, 2, 3]}), tmp_path / "a.pq")
    with pytest.raises(InputError, match=r"a\.pq, row 3, column X: 'far' is not a number"):
        read(tmp_path / "a.pq")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", None, "No such file"),
        ("a.csv", b"", "the file is empty"),
        ("a.csv", b"\n \n", "the file is empty"),
        ("a.csv", b"time,x,y\n,,\n", "no observations"),
        ("a.csv", b"PK\x03\x04\x00\x00", "not a zip file"),
        ("a.csv", b"\x89PNG\x00\x00", "line 1: this is not UTF-8 text"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "save it as xlsx or CSV"),
        ("a.csv", b"time,x,y\n" + b"\n" * 200 + b"\xe9,1,2\n", "line 202: this is not UTF-8 text"),
        ("a.csv", b"title\n\ntime,lon\n", "line 3: there is no column lat"),
        ("a.csv", b"when,lon,lat\n", "no column time. The columns found are 'when', 'lon', 'lat'"),
        ("a.csv", b"time,speed\n", "no columns of observations"),
        ("a.csv", b"time,lon,lat,LAT\n", "'LAT' is there twice"),
        ("a.csv", f"animal_id,time,x,y\n,{T},1,2", "line 2, column animal_id: the row has no animal_id"),
        ("a.csv", f"animal_id,time,x,y\n{'a' * 201},{T},1,2", "line 2, column animal_id: .* longer than 200"),
        ("a.csv", f"time,variable,value\n{T},,2", "line 2, column variable"),
        ("a.csv.gz", gzip.compress(b"time,x,y\n" * 99)[:-20], "cannot be read"),
        ("a.parquet", b"PAR1 and no more", "cannot be read"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_with_the_cause(tmp_path, name, content, message):
    path = tmp_path / name if content is None else save(tmp_path, content, name)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(path)


@pytest.mark.parametrize(
    "option", [{"timezone": "Mars/Olympus"}, {"crs": "flat"}, {"time_format": "%Q"}, {"herd": "h" * 201}]
)
def test_a_bad_option_is_named(tmp_path, option):
    with pytest.raises(InputError, match="--" + next(iter(option)).replace("_", "-")):
        read(save(tmp_path, f"time,x,y\n{T},1,2"), **option)


def test_a_data_frame_needs_ids():
    with pytest.raises(InputError, match="no column animal_id"):
        read(pd.DataFrame({"time": [T], "x": [1], "y": [2]}))


def test_the_machines_zone_is_not_used_and_pyproj_is_not_loaded(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "America/Denver")
    script = """
import pathlib, sys
from herdstream.records.reading.files import Reader, ReadOptions
for zone in (None, "Africa/Nairobi"):
    (chunk,) = Reader(pathlib.Path(sys.argv[1]), ReadOptions(timezone=zone))
    print(chunk["fixes"]["time"][0].as_py().hour)
print("pyproj" in sys.modules)
"""
    path = save(tmp_path, "time,x,y\n2026-07-01 12:00:00,1,2\n")
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).split() == [
        "12",
        "9",
        "False",
    ]


def test_row_numbers_that_pandas_wrote_into_parquet_are_no_readings(tmp_path):
    wandering(2, np.arange(5)).iloc[[0, 1, 4]].to_parquet(tmp_path / "fixes.parquet")
    assert [list(chunk) for chunk in Reader(tmp_path / "fixes.parquet", ReadOptions())] == [["fixes"]]
