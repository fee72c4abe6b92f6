import json
import struct
from datetime import datetime, timedelta

import pytest

from herdstream.models.flag_reasons import Flag
from herdstream.records.errors import InputError
from herdstream.records.reading.json_rows import read_rows
from herdstream.records.reading.options import ReadOptions
from herdstream.records.site.settings import load_site
from herdstream.records.uplinks.saved import uplink_format
from support import shared
from support.reading import as_columns, save
from support.uplinks import EUI, RECEIVED, chirpstack, things_stack

FIXED_S = 1778400000
FIXED, HEARD = datetime.fromisoformat("2026-05-10T08:00:00Z"), datetime.fromisoformat(RECEIVED)
HERE = {"latitude": -24.5, "longitude": 30.25}
AT101 = bytes.fromhex("017550 0367f6ff 0488") + struct.pack("<iiB", -24_500_000, 30_250_000, 0x12)


@pytest.fixture(params=[chirpstack, things_stack])
def wrap(request):
    return request.param


@pytest.fixture
def read(tmp_path):
    def read(events, site=None):
        options = ReadOptions(load_site(site and save(tmp_path, site, "site.toml")))
        data = events if isinstance(events, bytes) else json.dumps(events).encode()
        observations, rejections = read_rows(data, options, only_uplinks=True)
        return as_columns([observations]), [rejection.reason for rejection in rejections]

    return read


def fixes_of(tables):
    fixes = tables.get("fixes", {"time": [], "lat": [], "lon": []})
    return list(zip(fixes["time"], fixes["lat"], fixes["lon"], strict=True))


@pytest.mark.parametrize(
    "name", ["chirpstack_v4_uplink_at101.json", "tts_v3_uplink_at101.json", "tts_v3_uplink_wildlife_tag.json"]
)
def test_real_uplinks_give_their_fix(read, name):
    expected = json.loads(shared("formats/expected.json").read_text())[name]
    data = shared(f"formats/{name}").read_bytes()
    tables, reasons = read(data)
    ((time, lat, lon),) = fixes_of(tables)
    assert (uplink_format(data), reasons) == (expected["format"], [])
    assert (tables["fixes"]["device_id"], lat, lon) == (
        expected["device_ids"],
        expected["first_lat"],
        expected["first_lon"],
    )
    assert abs(time - datetime.fromisoformat(expected["first_time_utc"])) < timedelta(milliseconds=1)


@pytest.mark.parametrize(
    "data", [b"", b'[{"lat": 1}]', b'{"deviceInfo": {"name": 1}}', b'a,"end_device_ids":{']
)
def test_other_content_is_no_uplink(data):
    assert uplink_format(data) is None


def test_lines_lists_and_the_things_stacks_exports_read_alike(read):
    events = [things_stack(HERE), things_stack(HERE | {"timestamp": FIXED_S})]
    stored = "\n\n".join(json.dumps({"result": event}) for event in events).encode()
    assert uplink_format(stored) == "tts_v3"
    assert (
        read(stored)
        == read([{"name": "as.up.data.forward", "data": event} for event in events])
        == read(events)
    )
    assert len(fixes_of(read(stored)[0])) == 2


@pytest.mark.parametrize(
    ("decoded", "time"),
    [
        (HERE, HEARD),
        ({"Lat": "-24.5", "LNG": "30.25", "ts": FIXED_S * 1000}, FIXED),
        ({"latitudeDeg": -24.5, "longitudeDeg": 30.25, "gpsTime": "2026-05-10T10:00:00+02:00"}, FIXED),
        (HERE | {"timestamp": FIXED_S + 3, "fix_time": FIXED_S}, FIXED),
        (HERE | {"timestamp": 0}, HEARD),
        (HERE | {"time": 4711}, HEARD),
        (HERE | {"time": "08:00:00"}, HEARD),
        ({"timestamp": FIXED_S, "data": {"position": HERE}}, FIXED),
        ({"gps": HERE | {"time": FIXED_S}, "timestamp": FIXED_S + 3}, FIXED),
        ({"gps_1": HERE | {"altitude": 10}}, HEARD),
        ({"gpsLocation": {"1": HERE}}, HEARD),
        ({"positions": [HERE]}, HEARD),
        ({"gps": HERE, "last_position": {"lat": 1, "lon": 2}, "geofence": {"lat": 3, "lon": 4}}, HEARD),
        (
            {
                "messages": [
                    [
                        {"type": "Longitude", "measurementValue": 30.25, "timestamp": FIXED_S * 1000},
                        {"type": "Latitude", "measurementValue": -24.5, "timestamp": FIXED_S * 1000},
                    ]
                ]
            },
            FIXED,
        ),
    ],
)
def test_usual_field_names_need_no_settings(read, wrap, decoded, time):
    tables, reasons = read(wrap(decoded))
    assert (fixes_of(tables), reasons) == ([(time, -24.5, 30.25)], [])


@pytest.mark.parametrize(
    "logged",
    [
        {"history": [{"time": FIXED_S - 60 * at, "gps": {"lat": at, "lon": 9}} for at in (1, 2)]},
        {"lat": [1, 2], "lon": [9, 9], "ts": [FIXED_S - 60, FIXED_S - 120]},
        {"lat1": 1, "lon1": 9, "time1": FIXED_S - 60, "lat2": 2, "lon2": 9, "time2": FIXED_S - 120},
    ],
)
def test_logged_positions_keep_their_own_times(read, wrap, logged):
    earlier = [(FIXED - timedelta(minutes=at), at, 9) for at in (1, 2)]
    assert fixes_of(read(wrap(HERE | logged))[0]) == [(HEARD, -24.5, 30.25), *earlier]
    assert fixes_of(read(wrap(logged))[0]) == earlier


def test_a_devices_time_with_no_zone_is_utc_wherever_the_site_is(read):
    tables, _ = read(chirpstack(HERE | {"time": "2026-05-10 08:00:00"}), 'timezone = "Africa/Nairobi"')
    assert tables["fixes"]["time"] == [FIXED]


def test_several_positions_are_not_given_one_time(read, wrap):
    tables, (reason,) = read(wrap({"log": [HERE, {"lat": 1, "lon": 2}]}))
    assert tables == {}
    assert "no time of their own" in reason


@pytest.mark.parametrize(
    "decoded",
    [
        {"gateway": HERE},
        {"geofence_center_config": HERE},
        {"last_known": HERE},
        {"latitude": 1},
        {"lat": "", "lon": ""},
    ],
)
def test_no_other_position_is_taken_for_a_fix(read, wrap, decoded):
    tables, reasons = read(wrap(decoded))
    assert (list(tables), reasons) == (["readings"], [])


@pytest.mark.parametrize(
    "decoded",
    [
        HERE | {"gps_fix": False},
        HERE | {"fixFailed": True},
        {"gps_valid": 0, "gps": HERE | {"time": FIXED_S}},
        {"latitude": -0.000001, "longitude": -0.000001},
    ],
)
def test_a_fix_that_the_device_disowns_is_doubted(read, decoded):
    assert read(chirpstack(decoded))[0]["fixes"]["doubt"] == [Flag.MARKED_INVALID]


def test_readings_and_every_other_field_are_kept(read, wrap):
    decoded = {"hdop": 1.5, "BatV": 3.6, "temperatureSensor": {"3": 21.5}, "rumination_min": 12}
    tables, _ = read(wrap(HERE | decoded | {"x": 1, "id": "b", "alarms": {"tamper": False}}))
    readings = {name: cells[0] for name, cells in tables["readings"].items()}
    assert (tables["fixes"]["hdop"], tables["fixes"]["animal_id"]) == ([1.5], [EUI])
    assert (readings["battery_v"], readings["temperature_c"], readings["rumination_min"]) == (3.6, 21.5, 12)
    assert dict(readings["other"]) == {
        "f_port": "2",
        "f_cnt": "1",
        "x": "1",
        "id": "b",
        "alarms.tamper": "false",
    }


MAPPED = """
[devices.default.fields]
lat = "a"
lon = "b"

[devices.model]
profiles = ["collars"]
fields = { lat = "b", lon = "a" }

[devices.odd]
euis = ["00:ab:12:cd:34:ef:56:01"]

[devices.odd.fields]
lat = { path = "log.*.la", scale = 0.25 }
lon = { path = "log.*.lo", scale = 0.25 }
time = { path = "log.*.t", offset = 946684800 }
valid = "log.*.ok"
battery_v = { path = "power", scale = 10, unit = "mV" }
temperature_c = { path = "temperature", unit = "F" }
"""


def test_a_mapping_gives_paths_scales_and_units(read, wrap):
    log = [{"la": -98, "lo": 121, "t": FIXED_S - 946684800 + at, "ok": at} for at in (0, 5)]
    tables, _ = read(
        wrap({"log": log, "power": 360, "temperature": 212, "battery": 50, "lat": 1, "lon": 1}), MAPPED
    )
    assert fixes_of(tables) == [(FIXED, -24.5, 30.25), (HEARD, -24.5, 30.25)]
    assert tables["fixes"]["doubt"] == [Flag.MARKED_INVALID, None]
    readings = tables["readings"]
    assert readings["battery_v"] + readings["temperature_c"] == pytest.approx([3.6, 100])
    assert ("battery", "50") in readings["other"][0]


def test_a_device_is_matched_by_eui_then_by_profile_then_by_default(read, wrap):
    decoded, other = {"a": 1, "b": 2}, "0000000000000002"
    events = [wrap(decoded), wrap(decoded, eui=other), wrap(decoded, eui=other, profile="tags")]
    assert fixes_of(read(events, MAPPED)[0]) == [(HEARD, 2, 1), (HEARD, 1, 2)]


def test_an_at101_is_recognised_by_its_port_and_whole_payload(read, wrap):
    history = b"\x20\xce" + struct.pack("<Iii", FIXED_S, -70_000_000, -33_000_000)
    tables, _ = read(wrap(payload=AT101 + history, port=85))
    assert fixes_of(tables) == [(HEARD, -24.5, 30.25), (FIXED, -33, -70)]
    assert (tables["readings"]["battery_percent"], tables["readings"]["temperature_c"]) == ([80], [-1])
    assert {("motion_status", "moving"), ("geofence_status", "outside")} < set(tables["readings"]["other"][0])


def test_an_at101_with_no_fix_gives_none(read):
    tables, reasons = read(chirpstack(payload=AT101[:9] + b"\xff" * 8 + b"\x33", port=85))
    assert (list(tables), reasons) == (["readings"], [])


@pytest.mark.parametrize(
    ("payload", "port"), [(AT101, 2), (AT101 + b"\0", 85), (AT101[:-1], 85), (AT101[:7], 85)]
)
def test_any_other_undecoded_uplink_asks_for_a_codec(read, wrap, payload, port):
    tables, (reason,) = read(wrap(payload=payload, port=port))
    assert tables == {}
    assert "a codec is needed" in reason


def test_a_named_codec_applies_on_any_port_and_must_fit(read):
    events = [chirpstack(payload=AT101), chirpstack(payload=AT101[:-1])]
    tables, (reason,) = read(events, 'devices.default.codec = "milesight_at101"')
    assert fixes_of(tables) == [(HEARD, -24.5, 30.25)]
    assert reason == "the payload does not fit the codec milesight_at101: it ends early"


def test_a_southern_latitude_keeps_its_sign(read, wrap):
    payload = bytes.fromhex("0188 FC5680 F2960A 0003E8 0367FFD7")
    tables, _ = read(wrap(payload=payload), 'devices.default.codec = "cayenne_lpp"')
    assert (fixes_of(tables), tables["readings"]["temperature_c"]) == ([(HEARD, -24.0, -87.9094)], [-4.1])


def test_a_latitude_out_of_range_is_neither_wrapped_nor_clamped(read, wrap):
    assert fixes_of(read(wrap({"lat": 1653.7216, "lon": 30}))[0]) == [(HEARD, 1653.7216, 30)]


def test_an_eui_in_either_case_is_one_collar(read):
    assert read([chirpstack(HERE), things_stack(HERE)])[0]["fixes"]["device_id"] == [EUI, EUI]


def test_an_absent_counter_is_zero_and_a_repeated_one_is_no_duplicate(read, wrap):
    events = [wrap(HERE | {"ts": FIXED_S + at}, counter=counter) for at, counter in enumerate((1, 0, 1))]
    tables, _ = read(events)
    assert len(fixes_of(tables)) == 3
    assert [dict(other)["f_cnt"] for other in tables["readings"]["other"]] == ["1", "0", "1"]


def test_events_that_are_no_uplinks_give_nothing_and_no_error(read):
    device, ids = {"deviceInfo": {"devEui": EUI}, "time": RECEIVED}, {"end_device_ids": {"dev_eui": EUI}}
    events = [
        device | {"devAddr": "00189440"},
        device | {"margin": 6, "batteryLevel": 80},
        device | {"location": HERE},
        device | {"integrationName": "loracloud", "object": HERE},
        ids | {"join_accept": {}},
        ids | {"location_solved": {"location": HERE}},
        ids | {"downlink_sent": {"f_port": 1, "frm_payload": "AQ=="}},
        chirpstack(port=0),
        things_stack(payload=b""),
    ]
    assert read(events) == ({}, [])


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (chirpstack(HERE, time=None), "time is blank"),
        (chirpstack({"mode": 1}, time=None), "time is blank"),
        (chirpstack({"mode": 1}, eui=""), "device's id"),
        (chirpstack(HERE) | {"data": "not base64"}, "not an uplink of ChirpStack v4: Invalid base64"),
        (things_stack({"lat": "north", "lon": 1}), "lat: 'north' is not a number"),
        (things_stack({"spectrum": [0] * 2001}), "more than 2,000 decoded fields"),
        (things_stack({"k" * 101: 1}), "longer than 100"),
        (things_stack({"": json.loads("[" * 40 + "]" * 40)}), "nested"),
        ({"animal_id": "a", "time": RECEIVED} | HERE, "no event of"),
    ],
)
def test_a_bad_uplink_is_rejected_alone(read, event, reason):
    tables, (found,) = read([event, chirpstack(HERE)])
    assert tables == read(chirpstack(HERE))[0]
    assert reason in found


@pytest.mark.parametrize(
    ("by_gateway", "believed"),
    [
        ("2026-05-10T08:00:04.123456789+00:00", True),
        ("2026-05-09T20:00:00+00:00", True),
        ("1970-01-01T00:12:00+00:00", False),
        ("2026-05-10T10:00:05+00:00", False),
    ],
)
def test_a_gateways_wrong_clock_does_not_date_a_fix(read, by_gateway, believed):
    event = chirpstack(HERE, time=by_gateway) | {"rxInfo": [{"gwTime": by_gateway, "nsTime": RECEIVED}]}
    ((time, _, _),) = fixes_of(read(event)[0])
    assert abs(time - (datetime.fromisoformat(by_gateway) if believed else HEARD)) < timedelta(seconds=0.001)


def test_a_payload_that_is_still_encrypted_is_not_decoded(read):
    events = [wrap(payload=AT101, port=85) for wrap in (chirpstack, things_stack)]
    events[0]["joinServerContext"] = {"sessionKeyId": "0102"}
    events[1]["uplink_message"]["app_s_key"] = {"kek_label": "own"}
    tables, reasons = read(events)
    assert not fixes_of(tables) and ["still encrypted" in each for each in reasons] == [True, True]


def test_an_uplink_made_up_in_the_console_says_so():
    observations, _ = read_rows(json.dumps(things_stack(HERE) | {"simulated": True}).encode(), ReadOptions())
    assert ("simulated", "true") in observations["readings"]["other"][0].as_py()


@pytest.mark.parametrize(
    "body",
    [
        b"\n$3ac7e3c4-4401-4b8d-9386-a5c902f9202d\x12\x06\x08\x85\xa0\xc1\xd0\x06",
        b"\n\x0f\n\x05cow-7\x12\x06\n\x04farm",
    ],
)
def test_protobuf_is_named_as_the_cause(read, body):
    with pytest.raises(InputError, match="encoding to JSON"):
        read(body)
