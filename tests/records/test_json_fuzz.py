"""Whatever arrives is refused with a reason or gives tables that fit a frame.

For a longer run, set HERDSTREAM_FUZZ_EXAMPLES.
"""

import json
import os
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from herdstream.records import arrays, messages
from herdstream.records.errors import InputError
from herdstream.records.reading.json_rows import read_rows
from herdstream.records.reading.options import ReadOptions
from herdstream.records.site.devices import UNITS, DecodedField, DeviceProfile
from herdstream.records.site.settings import Site
from support.reading import as_columns
from support.uplinks import RECEIVED, chirpstack, things_stack

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
fuzzing = settings(max_examples=int(os.environ.get("HERDSTREAM_FUZZ_EXAMPLES", "120")))

ODD = [
    RECEIVED,
    1778400000,
    "2261-12-31 23:59:59",
    "9999-99-99T99:99",
    "",
    " ",
    "NA",
    "nan",
    "inf",
    "1e999",
    "٣",
    "²",
    "g",
]
EXTREME = [10**400, -(2**63), 2**64, 1e308, 5e-324, "\0", "counts", "1_0"]
SCALARS = st.sampled_from([None, True, *ODD, *EXTREME]) | st.integers() | st.floats() | st.text(max_size=3)
FIELDS = (
    "lat lon lat_1 lon_1 time ts hdop battery temp gps_fix gps value type measurementValue last 0 ² a a.a"
)
NAMES = st.sampled_from(["", *FIELDS.split()])
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=5),
    max_leaves=12,
)
BURST = {"device_id": "a", "time": RECEIVED, "rate_hz": 10, "acc_x": [1, 2], "acc_y": [1, 2], "acc_z": [1, 2]}
BURST_KEYS = [
    *BURST,
    "acc_unit",
    "counts_per_g",
    "zero_count",
    "acc_x_g",
    "date",
    "lat",
    "variable",
    "battery",
    "",
]
BURSTS = st.dictionaries(
    st.sampled_from(BURST_KEYS), SCALARS | st.lists(SCALARS, min_size=2, max_size=2) | VALUES, max_size=3
).map(lambda change: BURST | change)
CHANNELS = st.sampled_from(
    [("0175", 1), ("8367", 3), ("0488", 9), ("06d9", 9), ("20ce", 12), ("0367", 2), ("0588", 9)]
)
ITEMS = CHANNELS.flatmap(
    lambda each: st.binary(min_size=each[1], max_size=each[1]).map(bytes.fromhex(each[0]).__add__)
)
UPLINKS = st.builds(
    lambda wrap, **fields: wrap(**fields),
    st.sampled_from([chirpstack, things_stack]),
    decoded=st.none() | st.dictionaries(NAMES, VALUES, max_size=6),
    payload=st.lists(ITEMS, max_size=3).map(b"".join) | st.binary(max_size=6),
    port=st.just(85) | SCALARS,
    time=st.just(RECEIVED) | SCALARS,
)
PATHS = st.sampled_from(["a", "lat", "lon", "*", "gps.*", "*.lat", "*.lon", "gps.*.ts"])
DEVICES = st.builds(
    DeviceProfile,
    codec=st.sampled_from([None, None, "milesight_at101", "cayenne_lpp"]),
    fields=st.dictionaries(
        st.sampled_from(list(UNITS)),
        st.builds(DecodedField, PATHS, st.sampled_from([1.0, 1e300])),
        max_size=3,
    ),
)


def check(body, device=None):
    site = Site("Europe/Berlin", devices={"default": device} if device else {})
    observations, rejections = read_rows(body, ReadOptions(site))
    for columns in as_columns([observations]).values():
        assert None not in columns["time"] + columns.get("animal_id", [])
    for herd_id, tables in arrays.by_herd(observations).items():
        for frame in messages.pack(herd_id, tables, 0):
            messages.unpack(messages.decode(frame))
    assert all(rejection.reason.encode() for rejection in rejections)
    return observations, {rejection.row for rejection in rejections}


def encoded(rows):
    return json.dumps(rows).encode()


@fuzzing
@given(st.lists(BURSTS, max_size=3))
def test_bursts(rows):
    observations, rejected = check(encoded([*rows, BURST | {"device_id": "last", "acc_x": [7, 8]}]))
    assert len(rows) not in rejected
    last = observations["samples"][-2:].to_pydict()
    assert (last["animal_id"], last["acc_x"]) == (["last", "last"], [7, 8])


@fuzzing
@given(st.lists(UPLINKS, max_size=3), DEVICES)
def test_uplinks(events, device):
    _, rejected = check(encoded(events), device)
    assert rejected == {at for at, event in enumerate(events) if check(encoded([event]), device)[1]}


@fuzzing
@given(
    st.sampled_from([BURST, [BURST], chirpstack({"lat": 1, "lon": 2}), [things_stack({"a": [1]})]]).map(
        encoded
    ),
    st.lists(
        st.tuples(
            st.floats(0, 1),
            st.integers(0, 3),
            st.sampled_from([b"\n", b"NaN", b'"', b"\\"]) | st.binary(max_size=2),
        )
    ),
)
@example(b"{}\n" + b"[" * 5000, [])
@example(rb'[{"time": "\ud800"}]', [])
def test_damaged_text(body, edits):
    for place, removed, inserted in edits[:3]:
        at = int(place * len(body))
        body = body[:at] + inserted + body[at + removed :]
    with suppress(InputError):
        check(body)
