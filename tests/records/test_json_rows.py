import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdstream.records.errors import InputError
from herdstream.records.reading.columns import SYNONYMS
from herdstream.records.reading.files import ReadOptions
from herdstream.records.reading.json_rows import MAX_DISTINCT_KEYS, read_messages, read_rows
from herdstream.records.reading.json_text import MAX_NESTING, MAX_ROW_BYTES, MAX_ROWS, MAX_VALUES, TooLarge
from herdstream.records.site.settings import Site
from support.reading import as_columns, read

T = "2026-05-10T08:00:00Z"
FIX = {"animal_id": "a", "time": T, "lon": 36.5, "lat": -1.25}


def post(rows, **options):
    body = rows if isinstance(rows, bytes) else json.dumps(rows).encode()
    observations, rejections = read_rows(body, ReadOptions(**options))
    return as_columns([observations]), rejections


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


def test_mixed_rows_mean_what_they_mean_in_a_table():
    rows = [
        FIX,
        {"device_id": 7, "time": 1778400001.5, "acc_x": 0, "acc_y": 0, "acc_z": 9.5, "activity": "resting"},
        {"animal_id": "b", "herd_id": 3, "time": "2026-05-10 11:00:02", "x": 500_000, "y": 0},
        {"animal_id": "c", "time": T, "battery_mv": 3600, "sats": 9},
        {"paddock": "p", "time": T, "variable": "biomass", "value": 2000},
    ]
    options = {"site": Site("Africa/Nairobi"), "crs": "EPSG:32637"}
    tables, rejections = post(rows, **options)
    assert rejections == []
    assert tables == read(pd.DataFrame(rows), **options)[0]
    assert tables["fixes"]["lon"] == pytest.approx([36.5, 39])
    assert tables["samples"]["device_id"] == ["7"]
    assert (tables["readings"]["battery_v"], tables["readings"]["other"]) == ([3.6], [[("sats", "9")]])
    assert tables["samples"]["time"][0].isoformat() == "2026-05-10T08:00:01.500000+00:00"


def test_each_row_may_spell_its_keys_its_own_way():
    other = {"Animal ID": "a", "timestamp": 1778400000, "longitude": "36.5", "LAT": -1.25}
    assert post([FIX, other]) == post([FIX, FIX])


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"lat": "north"}, "lat: 'north' is not a number"),
        (FIX | {"lat": True}, "lat: expected text or a number, got bool"),
        (FIX | {"animal_id": ["a"]}, "animal_id: expected text or a number, got list"),
        (FIX | {"animal_id": " "}, "no animal_id"),
        (FIX | {"animal_id": "a" * 201}, "longer than 200"),
        (FIX | {"time": None}, "the time is blank"),
        (FIX | {"time": "2026-02-30T08:00:00Z"}, "impossible time"),
        (FIX | {"time": "04/05/2026"}, "is not a time"),
        (FIX | {"time": 10**30}, "no Unix time"),
        (FIX | {"time": "2026-10-25 02:30"}, "ambiguous"),
        (FIX | {"LON": 1}, "twice"),
        ({"animal_id": "a", "time": T, "lattitude": 3.6}, "no observation"),
        (FIX | {"note": nested(MAX_NESTING)}, "nested more than 32 levels"),
        (FIX | {f"key{at}": 1 for at in range(1000)}, "more than 1,000 keys"),
        (None, "Expected `object`"),
    ],
)
def test_a_bad_row_does_not_sink_its_neighbours(row, reason):
    tables, (rejection,) = post([FIX, row, FIX], timezone="Europe/Berlin")
    assert tables == post([FIX, FIX])[0]
    assert (rejection.row, rejection.text) == (1, json.dumps(row))
    assert reason in rejection.reason


@pytest.mark.parametrize("bad", [b'{"lat": 1e999}', b'{"animal_id": "\xff"}'])
def test_a_value_that_cannot_be_decoded_costs_one_row(bad):
    tables, (rejection,) = post(b"[%s,%s]" % (bad, json.dumps(FIX).encode()))
    assert (rejection.row, tables) == (0, post([FIX])[0])


@pytest.mark.parametrize(
    "body", [b"\xff\xfe", b"", b"7", b"{", b"[{}", b"[" * 100_000 + b"]" * 100_000], ids=len
)
def test_a_body_that_is_no_list_is_refused(body):
    with pytest.raises(InputError, match="not a JSON list"):
        post(body)


def test_other_keys_are_kept_as_text_and_nested_ones_as_json():
    tables, _ = post(
        [FIX | {"mode": "eco", "moving": True, "cells": {"a": [1.5]}, "deep": nested(MAX_NESTING - 1)}]
    )
    deep = "[" * 31 + "]" * 31
    assert dict(tables["readings"]["other"][0]) == {
        "mode": "eco",
        "moving": "true",
        "cells": '{"a":[1.5]}',
        "deep": deep,
    }


def test_one_object_or_one_a_line_stands_for_a_list():
    line = json.dumps(FIX).encode()
    assert post(FIX) == post(b"\xef\xbb\xbf" + json.dumps(FIX, indent=2).encode()) == post([FIX])
    tables, (rejection,) = post(b"%s\r\n\n{cut short\n%s\n" % (line, line))
    assert (tables, rejection.row, rejection.text) == (post([FIX, FIX])[0], 1, "{cut short")


@pytest.mark.parametrize("animal", ["NaN,", 'a\\", NaN]', "b\\"])
def test_a_bare_nan_is_a_missing_value_and_one_in_a_string_is_text(animal):
    row = FIX | {"animal_id": animal}
    tables, rejections = post(
        [row | {"hdop": float("nan")}, row | {"hdop": float("-inf")}, row | {"hdop": 2}]
    )
    assert rejections == []
    assert (tables["fixes"]["animal_id"], tables["fixes"]["hdop"]) == ([animal] * 3, [None, None, 2])


def test_a_row_too_long_for_a_frame_costs_only_itself():
    tables, (rejection,) = post([FIX | {"note": "x" * MAX_ROW_BYTES}, FIX])
    assert tables == post([FIX])[0]
    assert "over 131,072 bytes" in rejection.reason


@pytest.mark.parametrize(
    ("make_body", "limit"),
    [
        (lambda: b"[" + b"{}," * MAX_ROWS + b"{}]", "500,000 rows"),
        (lambda: b"[[" + b"0," * MAX_VALUES + b"0]]", "5,000,000 values"),
        (lambda: b"{}\n" + b"x\n" * MAX_VALUES, "5,000,000 values"),
        (
            lambda: [{f"{row}-{at}": 1 for at in range(500)} for row in range(MAX_DISTINCT_KEYS // 500 + 1)],
            "10,000 different keys",
        ),
    ],
)
def test_a_body_over_a_limit_is_refused_whole(make_body, limit):
    with pytest.raises(TooLarge, match=limit):
        post(make_body())


def test_rows_keep_their_numbers_from_block_to_block():
    rows = [FIX | {"time": 1778400000 + at} for at in range(70_000)]
    rows[69_000]["lat"] = "north"
    observations, (rejection,) = read_rows(json.dumps(rows).encode(), ReadOptions())
    assert (rejection.row, len(observations["fixes"])) == (69_000, 69_999)


def test_messages_read_together_stay_apart():
    good, bad = json.dumps(FIX).encode(), b'{"lat": "north"}'
    observations, (rejection,), unreadable = read_messages(
        [good, b"\xff\xfe", b"[%s,%s]" % (good, bad), b""], ReadOptions()
    )
    assert as_columns([observations]) == post([FIX, FIX])[0]
    assert (rejection.row, rejection.text) == (1, bad.decode())
    assert [body for _, body in unreadable] == [b"\xff\xfe", b""]


def test_an_empty_list_holds_nothing():
    assert post([]) == ({}, [])


CELLS = st.one_of(
    st.sampled_from([None, True, [], "", "NA", "1,5", "1,234", T, "2026-05-10", "8:00", 1778400000, 7.0]),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(max_size=5),
)
CHANGES = st.dictionaries(st.sampled_from(list(SYNONYMS)), CELLS, max_size=3)


@settings(max_examples=150)
@given(st.lists(CHANGES | CHANGES.map(lambda change: FIX | change), max_size=6))
def test_a_row_reads_the_same_alone_as_in_company(rows):
    options = ReadOptions()
    together, rejections = read_rows(json.dumps(rows).encode(), options)
    alone = [read_rows(json.dumps([row]).encode(), options) for row in rows]
    assert as_columns([together]) == as_columns(observations for observations, _ in alone)
    assert [rejection.row for rejection in rejections] == [at for at, (_, bad) in enumerate(alone) if bad]
    assert all(bool(observations) != bool(bad) for observations, bad in alone)
