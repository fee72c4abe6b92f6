import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from herdstream.records.reading.bursts import MAX_BURST_SAMPLES
from herdstream.records.reading.json_rows import read_rows
from herdstream.records.reading.options import ReadOptions
from support.reading import as_columns

START = datetime(2026, 5, 10, 8, tzinfo=UTC)
HEADER = {"animal_id": "a", "time": START.isoformat()}
BURST = HEADER | {"rate_hz": 32, "acc_x": [0, 1, 2], "acc_y": [3, 4, 5], "acc_z": [9.5, 9.75, 10]}


def post(rows, **options):
    observations, rejections = read_rows(json.dumps(rows).encode(), ReadOptions(**options))
    return as_columns([observations]), rejections


def test_a_burst_is_its_samples_as_rows():
    rows = [
        {"animal_id": "a", "time": (START + timedelta(seconds=at / 32)).isoformat(), "activity": "grazing"}
        | {axis: BURST[axis][at] for axis in ("acc_x", "acc_y", "acc_z")}
        for at in range(3)
    ]
    assert post(BURST | {"activity": "grazing"}) == post(rows)


def test_bursts_of_different_collars_and_rates_mix_with_plain_rows():
    other = {"device_id": 7, "time": START.timestamp(), "rate_hz": 3, "acc_x": [1, 2], "acc_z": [9, 9]}
    tables, rejections = post([BURST | {"battery_v": 3.6}, HEADER | {"lon": 1, "lat": 2}, other])
    samples = tables["samples"]
    assert rejections == []
    assert samples["animal_id"] == ["a", "a", "a", "7", "7"]
    assert [(time - START).microseconds for time in samples["time"]] == [0, 31_250, 62_500, 0, 333_333]
    assert (samples["acc_y"], samples["two_axes"]) == ([3, 4, 5, 0, 0], [None, None, None, True, True])
    assert (tables["fixes"]["lat"], tables["readings"]["battery_v"], tables["readings"]["other"]) == (
        [2],
        [3.6],
        [None],
    )


def test_rounding_does_not_build_up_over_a_long_burst():
    still = [0] * 30_001
    tables, _ = post(HEADER | {"rate_hz": 30, "acc_x": still, "acc_y": still})
    assert tables["samples"]["time"][-1] == START + timedelta(seconds=1000)


@pytest.mark.parametrize(
    "stated",
    [
        {"acc_x": [0], "acc_z": [9.80665]},
        {"acc_x": [0], "acc_z": [1], "acc_unit": "g"},
        {"acc_x": 0, "acc_z": "1", "acc_unit": "g"},
        {"acc_x": [0], "acc_z": [1000], "acc_unit": "mg"},
        {"acc_x_g": [0], "acc_z_g": [1]},
        {"acc_x": [2048], "acc_z": [2560], "acc_unit": "counts", "counts_per_g": 512, "zero_count": 2048},
    ],
)
def test_gravity_is_the_same_in_any_unit(stated):
    samples = post(HEADER | stated)[0]["samples"]
    np.testing.assert_allclose([samples["acc_x"], samples["acc_y"], samples["acc_z"]], [[0], [0], [9.80665]])


def test_a_missing_sample_keeps_its_place():
    samples = post(BURST | {"acc_x": [None, float("nan"), 2]})[0]["samples"]
    assert (samples["acc_x"], samples["acc_y"]) == ([None, None, 2], [3, 4, 5])
    assert "two_axes" not in samples


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"rate_hz": None}, "needs rate_hz"),
        ({"rate_hz": 0}, "rate_hz"),
        ({"rate_hz": 1e-300}, "rate_hz"),
        ({"rate_hz": "fast"}, "rate_hz"),
        ({"acc_y": [1, 2]}, "acc_x has 3, acc_y has 2"),
        ({"acc_y": 1}, "acc_y has 1"),
        ({"acc_y": [], "acc_z": None}, "at least two"),
        ({"acc_y": [1, "up", 3]}, "acc_y: Expected `float | null`, got `str` - at `$[1]`"),
        ({"acc_y": [1, [2], 3]}, "acc_y: Expected"),
        ({"acc_unit": "furlongs"}, "acc_unit: 'furlongs' is no known unit"),
        ({"acc_unit": "counts"}, "counts_per_g"),
        ({"time": "soon"}, "is not a time"),
        ({"animal_id": None}, "no animal_id"),
        ({"note": "x" * 200_000}, "over 131,072 bytes"),
        (
            dict.fromkeys(("acc_x", "acc_y", "acc_z"), [0] * (MAX_BURST_SAMPLES + 1)),
            "more than 100,000 samples",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_burst_does_not_shift_its_neighbours(change, reason):
    last = BURST | {"animal_id": "b", "acc_x": [7, 8, 9]}
    tables, (rejection,) = post([BURST, BURST | {"acc_x": [4, 4, 4]} | change, last])
    assert tables == post([BURST, last])[0]
    assert rejection.row == 1
    assert reason in rejection.reason
