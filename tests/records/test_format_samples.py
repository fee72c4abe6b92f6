"""Real exports, against the reading that comes with them."""

import gzip
import json
import zipfile
from datetime import UTC, datetime, timedelta

import pytest

from herdstream.records.reading.files import Reader, ReadOptions
from support import SHARED_DATA, shared
from support.reading import as_columns, read, save

_LISTED = SHARED_DATA / "formats" / "expected.json"
EXPECTED = json.loads(_LISTED.read_text()) if _LISTED.exists() else {}
WITH_FIXES = [name for name, expected in EXPECTED.items() if expected["valid_fixes"]]


def valid_fixes(fixes):
    rows = (dict(zip(fixes, values, strict=True)) for values in zip(*fixes.values(), strict=True))
    return [
        row
        for row in rows
        if None not in (row["time"], row["lon"], row["lat"])
        and abs(row["lon"]) <= 180
        and abs(row["lat"]) <= 90
        and (row["lon"], row["lat"]) != (0, 0)
        and not row.get("doubt")
    ]


def as_us(written):
    return written and round(datetime.fromisoformat(written).timestamp() * 1e6)


@pytest.mark.parametrize("name", WITH_FIXES)
def test_a_sample_gives_its_expected_fixes(name):
    expected, path = EXPECTED[name], shared(f"formats/{name}")
    reader = Reader(path, ReadOptions())
    fixes = valid_fixes(as_columns(reader)["fixes"])
    assert (reader.format, reader.rows_read) == (expected["format"], expected["data_rows"])
    assert len(fixes) == expected["valid_fixes"]
    assert (
        len({(row["animal_id"], row.get("device_id"), row["time"]) for row in fixes})
        == expected["distinct_fixes"]
    )
    assert sorted({row.get("device_id") for row in fixes} - {None}) == expected["device_ids"]
    animals = expected["animal_ids"] or expected["device_ids"] or [path.stem]
    assert sorted({row["animal_id"] for row in fixes}) == animals
    first, last = (pick(fixes, key=lambda row: row["time"]) for pick in (min, max))
    assert (first["lon"], first["lat"]) == pytest.approx(
        (expected["first_lon"], expected["first_lat"]), abs=1e-7
    )
    tolerance = timedelta(seconds=expected.get("time_tolerance_s", 0.001))
    assert abs(first["time"] - datetime.fromisoformat(expected["first_time_utc"])) < tolerance
    assert abs(last["time"] - datetime.fromisoformat(expected["last_time_utc"])) < tolerance
    assert not any(note.startswith("Rows") for note in reader.notes)


@pytest.mark.parametrize("name", WITH_FIXES)
def test_a_zone_applies_only_where_the_format_states_none(name):
    path = shared(f"formats/{name}")
    usual, local = (read(path, timezone=zone)[0]["fixes"]["time"][0] for zone in (None, "Africa/Nairobi"))
    assert usual - local == timedelta(hours=3 * EXPECTED[name]["time_zone"].endswith("read as UTC"))


@pytest.mark.parametrize("name", WITH_FIXES)
def test_a_packed_sample_reads_the_same_whatever_it_is_called(tmp_path, name):
    path = shared(f"formats/{name}")
    packed = save(tmp_path, gzip.compress(path.read_bytes()), f"{path.stem}.dat")
    with zipfile.ZipFile(tmp_path / "download", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("readme.txt", "Terms of use: cite the time, place and owner.\n")
        archive.write(path, f"study/{name}")
    assert read(packed)[0] == read(tmp_path / "download")[0] == read(path)[0]


def test_reference_data_give_deployments_and_no_observations():
    name = "movebank_reference_oystercatcher.csv"
    reader = Reader(shared(f"formats/{name}"), ReadOptions(timezone="Africa/Nairobi"))
    assert [(each.device, each.animal, each.start_us, each.end_us) for each in reader.deployments] == [
        (each["device_id"], each["animal_id"], as_us(each["start_utc"]), as_us(each["end_utc"]))
        for each in EXPECTED[name]["deployments"]
    ]
    assert list(reader) == []
    assert (reader.format, reader.rows_read) == ("movebank_reference", 7)
    assert {each.species for each in reader.deployments} == {"Haematopus ostralegus"}


def test_the_albatross_bursts_become_samples_of_two_axes():
    name = "movebank_eobs_acc_albatross.csv"
    tables, notes = read(shared(f"formats/{name}"))
    samples, expected = tables["samples"], EXPECTED[name]["acceleration"]
    assert len(samples["time"]) == expected["samples"]
    assert sorted(set(samples["animal_id"])) == expected["animal_ids"]
    assert min(samples["time"]) == datetime.fromisoformat(expected["first_time_utc"])
    assert max(samples["time"]) == datetime(2008, 7, 27, 1, 0, 11, 800_000, tzinfo=UTC)
    first = [samples[axis][0] / 9.80665 * 512 + 2048 for axis in ("acc_x", "acc_y")]
    assert first == pytest.approx(expected["first_row_first_sample"])
    assert (set(samples["acc_z"]), set(samples["two_axes"])) == ({0}, {True})
    assert len(tables["fixes"]["time"]) == 9
    assert "no tag number" in notes


@pytest.mark.parametrize(
    ("name", "battery_v", "temperature_c", "other"),
    [
        ("movebank_gps_albatross_envdata.csv", 3.697, 24, ("heading", "327.02")),
        ("vectronic_gpsplus.csv", 3.68, 4, ("Beacon [V]", "0")),
        ("vectronic_api.csv", 3.38, 26, ("scts", "2018-07-10T09:30:45")),
        ("lotek_dotted_dates.csv", 3.44, 14, ("(column 16)", "5")),
        ("ecotone_gps.csv", 4.11, None, ("Raw latitude", "7256603N")),
        ("ats_datapoints.xml", None, 24, ("NumSats", "08")),
    ],
)
def test_a_vendors_readings_are_kept_in_our_units(name, battery_v, temperature_c, other):
    readings = read(shared(f"formats/{name}"))[0]["readings"]
    assert (readings["battery_v"][0], readings["temperature_c"][0]) == pytest.approx(
        (battery_v, temperature_c)
    )
    assert other in readings["other"][0]
