import re
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdstream.records.errors import InputError
from herdstream.records.reading import csv_source
from herdstream.records.reading.files import Reader, ReadOptions
from support.reading import read, save

T = "2026-05-10T08:00:00Z"
CLEAN = """animal_id,time,lon,lat,remark
007,2026-05-20 08:00:00,36.812,-1.25,
b,2026-05-20 08:00:01,,-1.5,lame
b,2026-05-21 18:00:02,36.75,-1.125,
"""
SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "other names": CLEAN.replace("animal_id,time,lon,lat", "Animal ID,TIMESTAMP,Longitude,Latitude"),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n  \n,\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separator on the header": CLEAN.replace("\n", ",\n", 1),
    "trailing separator on one row": CLEAN.replace("lame", "lame,"),
    "title": "Collars, by time\n\n" + CLEAN,
    "line break in a cell": CLEAN.replace("lame", '"lame,\nleft ""hind"""'),
    "inch mark": CLEAN.replace("lame", '5" cut'),
    "day first": re.sub(r"2026-05-(\d\d)", r"\1.05.2026", CLEAN),
}


@pytest.mark.parametrize("block_bytes", [1, 60, 10_000])
@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, monkeypatch, way, block_bytes):
    expected, _ = read(save(tmp_path, CLEAN))
    assert expected["fixes"]["lon"] == [36.812, None, 36.75]
    monkeypatch.setattr(csv_source, "BLOCK_BYTES", block_bytes)
    assert read(save(tmp_path, SAVED[way]))[0]["fixes"] == expected["fixes"]


@given(
    before=st.lists(st.sampled_from(["", ",,,", " ", f"{T},1,2,", f'{T},1,2,"two\nlines"', f"{T},1,2,,"])),
    bad=st.sampled_from([f"{T},north,2,", "soon,1,2,", f"{T},1", f"{T},1,5,2,5", f'{T},1,2,"open']),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    block_bytes=st.integers(1, 200),
)
def test_an_error_names_the_true_line(tmp_path_factory, before, bad, line_end, block_bytes):
    top = "\n".join(["Title", "", "time,x,y,remark", *before, ""])
    path = save(tmp_path_factory.getbasetemp(), f"{top}{bad}\n{T},1,2,\n".replace("\n", line_end))
    line = top.count("\n") + 1
    with (
        mock.patch.object(csv_source, "BLOCK_BYTES", block_bytes),
        pytest.raises(InputError, match=rf"table\.csv, line {line}\b"),
    ):
        read(path)


@pytest.mark.parametrize(
    ("separator", "written", "expected"),
    [
        (",", ["2.450", "980"], [2.45, 980]),
        (",", ['"2,450"', "980"], None),
        (",", ['"2,450"', '"0,5"'], [2.45, 0.5]),
        (";", ["2,450", "980"], [2.45, 980]),
        (";", ["2.450", "980"], None),
        (";", ["2.450", "0.5"], [2.45, 0.5]),
        ("\t", ["2.450", "0,5"], None),
    ],
)
def test_a_thousands_mark_is_never_taken_for_a_decimal(tmp_path, separator, written, expected):
    rows = [("time", "variable", "value"), *((T, "biomass", value) for value in written)]
    path = save(tmp_path, "\n".join(map(separator.join, rows)))
    if expected is None:
        with pytest.raises(InputError, match=r"line 2, column value: '2.450' .* thousands mark"):
            read(path)
    else:
        assert read(path)[0]["measurements"]["value"] == expected


def test_a_long_file_comes_in_bounded_chunks_with_progress(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_source, "BLOCK_BYTES", 25_000)
    reader = Reader(save(tmp_path, "time,x,y\n" + f"{T},1,2\n" * 10_000), ReadOptions())
    rows, fractions = zip(*((len(chunk["fixes"]), reader.fraction_read) for chunk in reader), strict=True)
    assert sum(rows) == 10_000
    assert max(rows) <= 1001
    assert fractions == pytest.approx([tenth / 10 for tenth in range(1, 11)], abs=0.05)
