import io
import json
import subprocess

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely

import herdstream
from herdstream.records.storage.snapshot import Snapshot
from herdstream.streams.export import other_columns as export_other_columns
from herdstream.streams.export import tables as exporting
from herdstream.streams.export.formats import write_file
from herdstream.streams.export.safe_csv import write_csv
from support.service import COMMAND, run
from support.tables import START, assert_same, at, shaking, wandering

NAMES = ["=1+1", "../x", 'a,"b"']


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    herds = [
        wandering(3, np.arange(0, 7200, 10), seed).pipe(
            lambda fixes, herd=herd: fixes.assign(herd_id=herd, animal_id=herd + fixes["animal_id"])
        )
        for seed, herd in enumerate(("north", "south", "west"))
    ]
    odd = pd.DataFrame(
        {"animal_id": [*NAMES, "zero", "beyond", "timeless"], "time": [*at(np.arange(5) / 32), None]}
        | {"lon": [-15.0, -15.0, -15.0, 0.0, 200.0, 1.0], "lat": [2.0, 2.0, 2.0, 0.0, 95.0, 1.0]}
    )
    readings = pd.DataFrame(
        {"animal_id": ["r1", "r2", "r1"], "time": at([0, 1, 2]), "battery_v": [3.6, 3.5, None]}
        | {"rssi": ["-97", None, "-101.5"], "=cmd()": [None, "@SUM(A1)", None], "serial": ["007", "12", None]}
    )
    sources = [*herds, odd.assign(herd_id="odd"), readings.assign(herd_id="read")]
    herdstream.process([*sources, shaking("s", np.arange(1200) / 10).assign(herd_id="shaken")], folder)
    return folder


def written(data, tmp_path, name, table="fixes", **options):
    herdstream.export(table, data, out=tmp_path / name, **options)
    return tmp_path / name


@pytest.mark.parametrize("table", ["fixes", "gps_features", "hourly"])
def test_filters_give_the_rows_of_the_whole_table(data, table):
    whole = herdstream.export(table, data)
    animals = ["northa0", "southa1", "westa2"]
    wanted = whole["animal_id"].isin(animals[:2]) & (whole["time"] >= at([3600])[0])
    found = herdstream.export(
        table, data, herd=["south", "north", "south"], animal=animals, start="2024-05-01T11:00+02:00"
    )
    assert wanted.any()
    assert_same(found, whole.loc[wanted, found.columns])


def test_the_command_takes_the_same_filters_and_leaves_out_the_end(data):
    filters = ["--animal", "northa0", "--animal", "westa1", "--animal", "nobody"]
    done = run("export", "fixes", "--data", data, *filters, "--start", START.date(), "--end", at([20])[0])
    assert pd.read_csv(io.StringIO(done.stdout))["animal_id"].tolist() == ["northa0", "westa1"] * 2
    assert "'nobody'" in done.stderr


def test_only_the_files_of_the_herd_and_span_are_read(data, monkeypatch):
    load, loaded = Snapshot.load, []
    monkeypatch.setattr(
        Snapshot,
        "load",
        lambda *given, **named: loaded.append(given[1].group.herd_id) or load(*given, **named),
    )
    herdstream.export("fixes", data, herd=["north", "west"])
    herdstream.export("fixes", data, herd="south", start="2025-01-01")
    assert set(loaded) == {"north", "west"}


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        ("fixes", {"herd": "east"}, "has no herd 'east'"),
        ("fixes", {"animal": []}, "empty list"),
        ("herd", {"animal": "northa0"}, "takes no --animal"),
        ("collars", {"end": "2024-05-01"}, "takes no --start or --end"),
        ("fixes", {"start": "1/5/2024"}, "--start: '1/5/2024' is no time"),
        ("fixes", {"start": "2024-05-02", "end": "2024-05-01"}, "not before"),
        ("herd", {"format": "geojson"}, "is for the table fixes"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(data, tmp_path, table, options, words):
    with pytest.raises(herdstream.InputError, match=words):
        written(data, tmp_path, "out.csv", table, **options)
    assert not list(tmp_path.iterdir())


def test_csv_times_are_exact_and_of_one_spelling(data, tmp_path):
    times = pd.read_csv(written(data, tmp_path, "out.csv", herd="odd"))["time"].dropna()
    assert times[:2].tolist() == ["2024-05-01T08:00:00.000000Z", "2024-05-01T08:00:00.031250Z"]


def test_geojson_places_only_good_fixes(data, tmp_path):
    text = written(data, tmp_path, "out.geojson", herd="odd").read_text()
    fixes = {
        each["properties"]["animal_id"]: each for each in json.loads(text, parse_constant=int)["features"]
    }
    assert [shapely.geometry.shape(fixes[name]["geometry"]) for name in NAMES] == [shapely.Point(-15, 2)] * 3
    assert [fixes[name]["geometry"] for name in ("zero", "beyond", "timeless")] == [None] * 3
    assert (fixes["beyond"]["properties"]["flag"], fixes["beyond"]["properties"]["lon"]) == (
        "out_of_range",
        200,
    )


def test_movebank_csv_has_its_names_and_hides_flagged_fixes(data, tmp_path, caplog):
    events = pd.read_csv(written(data, tmp_path, "out.csv", herd="odd", format="movebank"), dtype=str)
    assert events["individual-local-identifier"].tolist() == ["'=1+1", *NAMES[1:], "zero", "beyond"]
    assert events["visible"].tolist() == ["true"] * 3 + ["false"] * 2
    assert events.loc[1, ["timestamp", "location-long", "tag-local-identifier"]].tolist() == [
        "2024-05-01 08:00:00.031",
        "-15",
        "../x",
    ]
    assert "needs a time: 1" in caplog.text


def test_every_format_can_be_empty(data, tmp_path):
    def empty(name, **options):
        return written(data, tmp_path, name, start="2030-01-01", end="2030-01-02", **options)

    assert json.loads(empty("out.geojson").read_text()) == {"type": "FeatureCollection", "features": []}
    assert pd.read_parquet(empty("out.parquet")).columns[:5].tolist() == [
        "animal_id",
        "time",
        "lon",
        "lat",
        "flag",
    ]
    assert empty("out.txt", format="movebank").read_text().count("\n") == 1


def test_other_readings_get_a_column_each(data, tmp_path, monkeypatch):
    monkeypatch.setattr(export_other_columns, "CELLS_AT_ONCE", 1)
    frame = herdstream.export("readings", data, herd="read")
    np.testing.assert_array_equal(frame["rssi"], [-97, np.nan, -101.5])
    assert frame["serial"][:2].tolist() == ["007", "12"]
    assert "other" not in frame
    text = pd.read_csv(written(data, tmp_path, "out.csv", "readings", herd="read"))
    assert (text["'=cmd()"][1], text["rssi"][0]) == ("'@SUM(A1)", -97)


def test_another_column_never_takes_the_place_of_ours():
    other = pa.array([[("time", "x"), ("other_time", "y")]], pa.map_(pa.string(), pa.string()))
    part = pa.table({"time": [1], "other": other})
    types = export_other_columns.find_other_columns([part])
    _, (spread,) = export_other_columns.spread_other_columns(part.schema, [part], types)
    assert spread.to_pylist() == [{"time": 1, "other_time": "y", "other_other_time": "x"}]


@pytest.mark.parametrize("table", ["herd", "hourly", "herd_hourly", "correlation"])
def test_numbers_that_are_never_defined_are_floats(data, table):
    for herd in ("odd", "shaken"):
        assert not any(kind == np.dtype(object) for kind in herdstream.export(table, data, herd=herd).dtypes)


def test_collars_can_be_filtered(data):
    assert herdstream.export("collars", data, herd="read")["animal_id"].tolist() == ["r1", "r2"]


def test_a_failure_leaves_the_earlier_file(tmp_path):
    def parts():
        yield pa.table({"a": [1]})
        raise herdstream.HerdstreamError("damaged")

    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(herdstream.HerdstreamError):
        write_file(exporting.Export(pa.schema({"a": pa.int64()}), parts()), write_csv, tmp_path / "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("format_name", ["csv", "parquet"])
def test_a_closed_pipe_is_no_error(data, format_name):
    command = [*COMMAND, "export", "fixes", "--data", data, "--format", format_name]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
