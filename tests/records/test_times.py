from datetime import UTC, date, datetime, time, timedelta, timezone

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdstream.records.errors import InputError
from herdstream.records.reading import csv_source
from herdstream.records.site.settings import Site
from support.reading import read, save

MOMENT = datetime(2026, 5, 20, 13, 4, 5, tzinfo=UTC)


def read_times(folder, written, **options):
    path = save(folder, "time,x,y\n" + "".join(f'"{cell}",1,2\n' for cell in written))
    tables, notes = read(path, **options)
    return tables["fixes"]["time"], notes


@pytest.mark.parametrize(
    "written",
    [
        "2026-05-20T13:04:05Z",
        "2026-05-20 16:04:05+03:00",
        "2026-05-20 9:34:05 -0330",
        "2026-05-20t13:04:05.000000000z",
        "2026/5/20 13:04:05 UTC",
        "20/05/2026 13:04:05",
        "5/20/2026 1:04:05 PM",
        "20 May 2026 13:04:05",
        "20-MAY-2026 13:04:05",
        "May 20, 2026, 1:04:05 pm",
        "20260520T130405Z",
        "1779282245",
        "1779282245.0",
        "1779282245000",
        "1779282245000000000",
    ],
)
def test_usual_spellings_need_no_option(tmp_path, written):
    assert read_times(tmp_path, [written])[0] == [MOMENT]


@given(
    moments=st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)), min_size=1, max_size=5),
    offset_min=st.integers(-720, 840),
    time_format=st.sampled_from(
        ["%d/%m/%y %I:%M:%S.%f %p%z", "%Y%d%m%H%M%S%f%z", "(%B %d %Y) %H.%M.%S,%f %z"]
    ),
)
def test_a_stated_format_undoes_strftime(tmp_path_factory, moments, offset_min, time_format):
    moments = [moment.replace(tzinfo=timezone(timedelta(minutes=offset_min))) for moment in moments]
    written = [moment.strftime(time_format) for moment in moments]
    assert read_times(tmp_path_factory.getbasetemp(), written, time_format=time_format)[0] == moments


@pytest.mark.parametrize(
    "written",
    [
        "",
        "NA",
        "0",
        "2026-02-30 08:00",
        "2026-02-29",
        "2026-13-01",
        "2026-05-00",
        "2026-05-20 24:00",
        "0001-01-01",
    ],
)
@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_a_blank_or_impossible_time_is_null_and_noted(tmp_path, written, zone):
    times, notes = read_times(tmp_path, ["2024-02-29", written, "2026-05-20"], timezone=zone)
    assert [moment is None for moment in times] == [False, True, False]
    assert "no usable time: 1 (line 3: " in notes


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (["2026-05-20", "noon"], "line 3, column time: 'noon' is not a time"),
        (["2026-05-20", "20/05/2026"], "line 3, .* one format"),
        (["08:00:00"], "line 2, .* is not a time"),
        (["20/05/26 08:00"], "line 2, .* --time-format"),
        (["46152.5"], "line 2, .* no Unix time"),
        (["20260520130405"], "line 2, .* no Unix time"),
        (["04/05/2026", "05/05/2026"], "line 2, .* day first or month first.* --time-format"),
        (["13/05/2026", "05/13/2026"], "day first or month first"),
        (["2026-20-05", "2026-21-05", "2026-01-06"], "most rows .*line 2: '2026-20-05'.* --time-format"),
    ],
)
def test_times_that_would_need_a_guess_are_refused(tmp_path, written, message):
    with pytest.raises(InputError, match=message):
        read_times(tmp_path, written)


@pytest.mark.parametrize(("last", "first_month"), [("13/05/2026", 5), ("04/13/2026", 4)])
def test_a_date_in_a_later_block_settles_the_whole_file(tmp_path, monkeypatch, last, first_month):
    monkeypatch.setattr(csv_source, "BLOCK_BYTES", 30)
    times, _ = read_times(tmp_path, ["04/05/2026"] * 10 + [last])
    assert [moment.month for moment in times] == [first_month] * 11


def test_a_stated_format_holds_even_for_what_looks_like_iso(tmp_path):
    assert read_times(tmp_path, ["2026-04-05"], time_format="%Y-%d-%m")[0][0].month == 5


@pytest.mark.parametrize(
    ("options", "hour", "note"),
    [
        ({}, 12, "taken as UTC"),
        ({"site": Site("Africa/Nairobi")}, 9, "Africa/Nairobi, from the site file"),
        ({"site": Site("Africa/Nairobi"), "timezone": "Europe/Berlin"}, 10, "Europe/Berlin, from --timezone"),
    ],
)
def test_only_times_with_no_zone_take_one_from_the_settings(tmp_path, options, hour, note):
    times, notes = read_times(tmp_path, ["2026-07-01 12:00:00", "2026-07-01T12:00:00Z"], **options)
    assert [moment.hour for moment in times] == [hour, 12]
    assert note in notes


def test_offsets_tell_the_repeated_hour_apart(tmp_path):
    written = ["2026-10-25T02:30:00+02:00", "2026-10-25T02:30:00+01:00"]
    (first, second), notes = read_times(tmp_path, written, timezone="Europe/Berlin")
    assert second - first == timedelta(hours=1)
    assert "no zone" not in notes


@pytest.mark.parametrize(
    ("written", "message"), [("2026-10-25 02:30", "is ambiguous"), ("2026-03-29 02:00", "does not exist")]
)
def test_a_local_time_at_a_clock_change_is_refused(tmp_path, written, message):
    with pytest.raises(InputError, match=f"line 3, column time: '{written}' {message} in Europe/Berlin"):
        read_times(tmp_path, ["2026-01-01 00:00", written], timezone="Europe/Berlin")


@pytest.mark.parametrize(
    "columns",
    [
        {"date": [date(2026, 5, 20)], "time": [time(13, 4, 5)]},
        {"date": [datetime(2026, 5, 20)], "time": ["13:04:05"]},
        {"date": ["2026-05-20"], "time": ["2026-05-20T13:04:05Z"]},
        {"date": ["2026-05-20"], "time": [1779282245]},
        {"date": ["2026-05-20"], "time": [timedelta(hours=13, minutes=4, seconds=5)]},
        {"date": [MOMENT]},
        {"time": [1779282245000]},
    ],
)
def test_typed_dates_and_times(tmp_path, columns):
    columns = columns | {"animal_id": ["a"], "x": [1], "y": [2]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    for source in (tmp_path / "a.parquet", pd.DataFrame(columns)):
        assert read(source)[0]["fixes"]["time"] == [MOMENT]
