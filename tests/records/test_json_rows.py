import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdstream.records.columns import SYNONYMS
from herdstream.records.errors import InputError
from herdstream.records.json_rows import read_rows
from herdstream.records.reading import ReadOptions
from herdstream.records.site import Herd, Site
from support.reading import as_columns, read

T = "2026-05-10T08:00:00Z"
FIX = {"animal_id": "a", "time": T, "lon": 36.5, "lat": -1.25}


def post(rows, **options):
    body = rows if isinstance(rows, bytes) else json.dumps(rows).encode()
    observations, rejections = read_rows(body, ReadOptions(**options))
    return as_columns([observations]), rejections


def test_mixed_rows_mean_what_they_mean_in_a_table():
    rows = [
        FIX,
        {"device_id": 7, "time": 1778400001.5, "acc_x": 0, "acc_y": 0, "acc_z": 9.5, "activity": "resting"},
        {"animal_id": "b", "herd_id": 3, "time": "2026-05-10 11:00:02", "x": 500_000, "y": 0},
        {"paddock": "p", "time": T, "variable": "biomass", "value": 2000},
    ]
    options = {"site": Site("Africa/Nairobi", {"north": Herd(("7",))}), "crs": "EPSG:32637"}
    tables, rejections = post(rows, **options)
    assert rejections == []
    assert tables == read(pd.DataFrame(rows), **options)[0]
    assert tables["fixes"]["lon"] == pytest.approx([36.5, 39])
    assert tables["samples"]["herd_id"] == ["north"]
    assert tables["samples"]["time"][0].isoformat() == "2026-05-10T08:00:01.500000+00:00"


def test_each_row_may_spell_its_keys_its_own_way():
    other = {"Animal ID": "a", "timestamp": 1778400000, "longitude": "36.5", "LAT": -1.25, "extra": {}}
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
        ({"animal_id": "a", "time": T, "battery": 3.6}, "no observation"),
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


@pytest.mark.parametrize("body", [b"\xff\xfe", b"", b"{}", b"[{}", b"[" * 100_000 + b"]" * 100_000], ids=len)
def test_a_body_that_is_no_list_is_refused(body):
    with pytest.raises(InputError, match="not a JSON list"):
        post(body)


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
    options = ReadOptions(site=Site(herds={"north": Herd(("a",))}))
    together, rejections = read_rows(json.dumps(rows).encode(), options)
    alone = [read_rows(json.dumps([row]).encode(), options) for row in rows]
    assert as_columns([together]) == as_columns(observations for observations, _ in alone)
    assert [rejection.row for rejection in rejections] == [at for at, (_, bad) in enumerate(alone) if bad]
    assert all(bool(observations) != bool(bad) for observations, bad in alone)
