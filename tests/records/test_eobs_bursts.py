from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.reading import read, save

START = datetime(2026, 5, 20, 10, tzinfo=UTC)
HEADER = (
    "timestamp,tag_local_identifier,eobs_acceleration_axes,"
    "eobs_acceleration_sampling_frequency_per_axis,eobs_accelerations_raw\n"
)
GOOD = ("5000", "XYZ", "10", "2048 2048 2560")


def read_bursts(folder, bursts, **options):
    rows = "".join(f"{START:%F %T},{','.join(burst)}\n" for burst in bursts)
    tables, notes = read(save(folder, HEADER + rows), **options)
    return tables["samples"], notes


@pytest.mark.parametrize(
    ("tag", "options", "g_per_count"),
    [
        ("2241", {}, 0.001),
        ("2242", {}, 0.0022),
        ("4117", {}, 0.0022),
        ("4118", {}, 1 / 512),
        ("161", {"counts_per_g": 370, "zero_count": 2048}, 1 / 370),
    ],
)
def test_the_slope_follows_the_tags_number(tmp_path, tag, options, g_per_count):
    samples, notes = read_bursts(tmp_path, [(tag, "XYZ", "10", "2048 1048 2148")], **options)
    in_counts = [samples[axis][0] / 9.80665 / g_per_count for axis in ("acc_x", "acc_y", "acc_z")]
    assert in_counts == pytest.approx([0, -1000, 100])
    assert ("high sensitivity" in notes) == (tag == "2241")


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["XYZ", "XY", "XZ", "YZ", "zyx"]),
            st.sampled_from([5, 10.54, 33.33]),
            st.lists(st.tuples(*[st.integers(0, 4095)] * 3), min_size=1, max_size=4),
        ),
        min_size=1,
        max_size=4,
    )
)
def test_bursts_of_any_shape_come_back_as_they_were_written(tmp_path_factory, bursts):
    rows, expected, times = [], [], []
    for axes, rate_hz, counts in bursts:
        places = ["XYZ".index(axis) for axis in axes.upper()]
        rows.append(("5000", axes, str(rate_hz), " ".join(str(one[at]) for one in counts for at in places)))
        expected += [[(one[at] - 2048) * (at in places) for at in range(3)] for one in counts]
        times += [START + timedelta(seconds=step / rate_hz) for step in range(len(counts))]
    samples, _ = read_bursts(tmp_path_factory.getbasetemp(), rows)
    found = zip(samples["acc_x"], samples["acc_y"], samples["acc_z"], strict=True)
    assert [[round(value / 9.80665 * 512) for value in one] for one in found] == expected
    assert samples["time"] == times


@pytest.mark.parametrize(
    ("burst", "reason"),
    [
        (("XYZ", "10", "1 2 3 4"), "as many counts for each axis"),
        (("XYZ", "10", "1 2 x"), "no burst of counts"),
        (("XYZ", "10", "1 2 1e999"), "no burst of counts"),
        (("XXY", "10", "1 2 3"), "two or three of the axes"),
        (("Z", "10", "1 2 3"), "two or three of the axes"),
        (("", "10", "1 2 3"), "two or three of the axes"),
        (("XYZ", "0", "1 2 3"), "no sampling rate"),
        (("XYZ", "fast", "1 2 3"), "no sampling rate"),
    ],
)
def test_a_damaged_burst_is_skipped_and_its_neighbours_are_not_shifted(tmp_path, burst, reason):
    samples, notes = read_bursts(tmp_path, [GOOD, ("5000", *burst), GOOD])
    assert samples["acc_z"] == pytest.approx([9.80665] * 2)
    assert "skipped: 1 (line 3: " in notes
    assert reason in notes


def test_overlapping_bursts_share_their_instants_exactly(tmp_path):
    rows = "".join(
        f"2026-05-20 10:00:0{second},5000,XYZ,32,{' '.join([GOOD[3]] * 64)}\n" for second in (0, 1)
    )
    times = read(save(tmp_path, HEADER + rows))[0]["samples"]["time"]
    assert (len(times), len(set(times))) == (128, 96)
