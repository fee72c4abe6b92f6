import gzip
import io
import json
import subprocess
import sys
import zipfile
from datetime import UTC, date, datetime, time

import openpyxl
import pandas as pd
import pytest

from herdstream.records.errors import InputError
from herdstream.records.reading import unpacking
from herdstream.records.reading.files import Reader, ReadOptions
from support.reading import as_columns, read, save

T = "2026-05-10T08:00:00Z"
TRACK = f"time,x,y\n{T},1,2\n"


def zipped(members, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for at, row in rows.items():
            for column, cell in row.items() if isinstance(row, dict) else enumerate(row, 1):
                sheet.cell(at, column, cell)
    book.save(data)
    return data.getvalue()


def test_every_table_of_a_zip_is_read_and_the_rest_is_named(tmp_path):
    members = {
        "reference.csv": "tag-id,animal-id,deploy-on-date\nT8,Queen,2026-01-01\n",
        "readme.txt": "Cite us.",
        "../../01.csv": TRACK,
        "empty.csv": "time,x,y\n",
        "deep/02.csv.gz": gzip.compress(TRACK.encode()),
        "03.parquet": pd.read_csv(io.StringIO(TRACK)).to_parquet(),
        "04.xlsx": workbook(data={1: ["time", "x", "y"], 2: [T, 1, 2]}),
        "__MACOSX/._01.csv": b"\0\5",
    }
    reader = Reader(save(tmp_path, zipped(members), "study.zip"), ReadOptions())
    assert as_columns(reader)["fixes"]["animal_id"] == ["01", "02", "03", "04"]
    assert (reader.format, reader.rows_read, len(reader.deployments)) == ("csv", 5, 1)
    passed_over = [note for note in reader.notes if note.startswith("Passed over")]
    assert [note.split("'")[1] for note in passed_over] == ["readme.txt", "empty.csv"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({}), "is empty"),
        (
            zipped({"a.txt": "Hi", "b.csv": "time,GPS_X,GPS_Y,and,more\n"}),
            "member 'b.csv', line 1: .* --column",
        ),
        (zipped({"a.csv": TRACK, "b.csv": TRACK + f"{T},far,2"}), "member 'b.csv', line 3, column x"),
        (
            zipped({"a.csv": TRACK, "b.csv": TRACK + "\n"}, zipfile.ZIP_STORED).replace(b"2\n\n", b"3\n\n"),
            "CRC",
        ),
        (zipped({"a.csv": TRACK}, zipfile.ZIP_BZIP2), "unusual method"),
        (zipped({"a.zip": zipped({"a.csv": TRACK})}), "zip within a zip"),
        (zipped({"xl/workbook.xml": "<"}), "cannot be read as xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_archive_that_cannot_be_used_is_named_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(save(tmp_path, content, "a.zip"))


def test_a_workbook_keeps_its_cells_types_and_names_its_rows(tmp_path):
    rows = {
        2: ["Collars,\nMay"],
        4: ["Animal ID", "Date", "Time", "Longitude", "Latitude"],
        5: [7, date(2026, 5, 4), time(8, 0, 1), 36.5, -1],
        7: ["007", None, datetime(2026, 5, 4, 9), 36.125, -1.25],
    }
    reader = Reader(save(tmp_path, workbook(notes={1: ["Cite us."]}, fixes=rows), "a.bin"), ReadOptions())
    fixes = as_columns(reader)["fixes"]
    assert (reader.format, fixes["animal_id"], fixes["lon"]) == ("xlsx", ["7", "007"], [36.5, 36.125])
    assert fixes["time"] == [datetime(2026, 5, 4, 8, 0, 1, tzinfo=UTC), datetime(2026, 5, 4, 9, tzinfo=UTC)]
    with pytest.raises(InputError, match="sheet 'fixes', line 9, column Longitude: 'east'"):
        read(save(tmp_path, workbook(fixes=rows | {9: [7, None, T, "east", 1]}), "a.xlsx"))


def test_a_json_file_of_plain_rows_names_those_it_skips(tmp_path):
    rows = [{"animal_id": "a", "time": T, "lon": 1, "lat": lat} for lat in (2, "north")]
    reader = Reader(save(tmp_path, json.dumps(rows)), ReadOptions())
    assert as_columns(reader)["fixes"]["lat"] == [2]
    assert (reader.format, reader.rows_read) == ("json", 2)
    assert "skipped: 1 (row 2: lat: 'north'" in reader.notes[0]


def test_the_unpacked_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_UNPACKED_BYTES", 20)
    for content in (gzip.compress(TRACK.encode()), zipped({"a.csv": TRACK})):
        with pytest.raises(InputError, match=r"unpacks to over .* GiB"):
            read(save(tmp_path, content))


CAPPED = """
import pathlib, re, resource, sys
from herdstream.records.errors import InputError
from herdstream.records.reading.files import Reader, ReadOptions
used_kb = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1])
resource.setrlimit(resource.RLIMIT_DATA, (used_kb * 1024 + (1500 << 20),) * 2)
for path in sys.argv[1:]:
    try:
        print(sum(len(table) for chunk in Reader(pathlib.Path(path), ReadOptions()) for table in chunk.values()))
    except InputError as error:
        print(error)
print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1000)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_files_beyond_the_limits_are_refused_under_a_cap_on_memory(tmp_path):
    blank = gzip.compress(b"\n" * (16 << 20))
    entities = "".join(f'<!ENTITY e{at + 1} "{f"&e{at};" * 10}">' for at in range(10))
    wide = "time,x,y," + ",".join(f"{at:n>95}" for at in range(997)) + "\n"
    cases = [
        (gzip.compress(TRACK.encode()) + blank * 600, "over 200 times its size"),
        (zipped({"a.csv": TRACK + "\n" * (33 << 20)}), "over 200 times its size"),
        (zipped({f"{at}.gz": gzip.compress(TRACK.encode()) + blank for at in range(50)}), "over 200 times"),
        (zipped({str(at): "" for at in range(1001)}), "more than 1,000 files"),
        (gzip.compress(b"a" * (16 << 20)) * 600, "line 1: is longer than 100,000 bytes"),
        (TRACK + "\n" * 200 + "1" * 100_001 + "\n" + TRACK, "line 203: is longer than 100,000 bytes"),
        ("time,x,y" + ",a" * 998, "more than 1,000 columns"),
        ("<a>" * 1_000_000, "more than 32 levels"),
        ("<a><b " + "c" * (3 << 20), "element is over 1 MiB"),
        (f'<?xml version="1.0"?><!DOCTYPE a [<!ENTITY e0 "a">{entities}]><a>&e10;</a>', "DOCTYPE"),
        ('[{"a":' + "[" * 1_000_000, "nested"),
        (b"[{" + b" " * (64 << 20), "over 64 MiB"),
        (workbook(far={1: ["time"], 1_000_000: {90: 1}}), "768 MiB of memory"),
        (wide + (f"{T},1,2" + ",1" * 997 + "\n") * 3000, "6000"),
    ]
    paths = [save(tmp_path, content, f"case-{at}") for at, (content, _) in enumerate(cases)]
    *said, peak_mb = subprocess.check_output([sys.executable, "-c", CAPPED, *paths], text=True).splitlines()
    for (_, expected), message in zip(cases, said, strict=True):
        assert expected in message
    assert int(peak_mb) < 600
