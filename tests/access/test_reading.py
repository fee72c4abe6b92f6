"""Exports over HTTP: the same as the command's, within the token's herds, grid and delay."""

import io
import json
import threading
import time

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyproj
import pytest

import herdstream
from herdstream.records.model_kinds import FOLLOWER_KINDS
from herdstream.records.results import RESULTS, result
from herdstream.records.storage.commits import FORMAT, Commit
from herdstream.records.storage.draft import Draft
from herdstream.records.storage.store import Store
from herdstream.streams.export import formats as export_formats
from herdstream.streams.export.tables import TABLES
from herdstream.streams.export.viewing import VEILED_TABLES, snap_to_grid
from herdstream.streams.web.export_routes import CHUNK_BYTES, EXPORTS_AT_ONCE
from support.incidents import alert_row, commit_alerts
from support.service import eventually
from support.tables import START, at, shaking, wandering
from support.web import serving

SECONDS = np.arange(0, 7200, 10)
GRID_M = 2000


def herd(name, shift_deg=0.0, stretch=1.0):
    fixes = wandering(3, SECONDS)
    for axis, origin in (("lon", 15.0), ("lat", -22.0)):
        fixes[axis] = origin + shift_deg + stretch * (fixes[axis] - origin)
    fixes = fixes.assign(herd_id=name, battery_v=3.6, **{f"{name}_spot": fixes["lon"]})
    measured = pd.DataFrame(
        {"time": at([0, 3700]), "variable": "biomass", "value": [1.0, 2.0], "paddock": "river"}
    )
    samples = shaking("shaker", np.arange(960) / 32)
    samples = pd.concat([samples, samples[:1]])
    return [fixes, samples.assign(herd_id=name), measured.assign(herd_id=name)]


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    data = tmp_path_factory.mktemp("reading") / "data"
    # Both herds keep to the middle of one cell, and south is north moved and stretched.
    lon, lat = (each[0] for each in snap_to_grid(np.array([15.0]), np.array([-22.0]), GRID_M))
    north, south = herd("north"), herd("south", 1e-3, 2.0)
    for fixes in (north[0], south[0]):
        fixes[["lon", "lat"]] += [lon - 15.0, lat + 22.0]
    plane = pd.DataFrame({"herd_id": "plane", "animal_id": "p", "time": at([0]), "x": -12.5, "y": 2345.6})
    doubtful = north[0][:1].assign(animal_id="doubtful", hdop=50.0)
    herdstream.process([*north, *south, plane, doubtful], data)
    store, draft = Store(data), Draft(Store(data))
    for herd_id in ("north", "south"):
        commit_alerts(store, alert_row("down", "a0", herd=herd_id))
        for kind in FOLLOWER_KINDS:
            row = {
                "animal_id": "a0",
                "time": START,
                "herd_id": herd_id,
                "model": f"{kind}-1",
                "surprise": 1.0,
            }
            draft.add(result(kind), herd_id, pa.Table.from_pylist([row], RESULTS[kind].schema))
    draft.commit(Commit(FORMAT), 0)
    with serving(data) as web:
        yield web


def read(web, table, token, **query):
    reply = web.ask("GET", f"/v1/export/{table}", token, params=query | {"format": "parquet"})
    assert reply.status_code == 200, reply.text
    return pd.read_parquet(io.BytesIO(reply.content))


@pytest.mark.parametrize("format_name", export_formats.WRITERS)
def test_each_format_and_filter_is_that_of_the_command(web, format_name, tmp_path):
    filters = {
        "herd": ["north", "south"],
        "animal": ["a0", "a2"],
        "start": "2024-05-01T08:10",
        "end": "2024-05-02",
    }
    web.export("fixes", out=tmp_path / "out", format=format_name, **filters)
    reply = web.ask("GET", "/v1/export/fixes", web.token("viewer"), params=filters | {"format": format_name})
    assert reply.content == (tmp_path / "out").read_bytes()


@pytest.mark.parametrize("table", sorted(set(TABLES) - {"dead_letters"}))
def test_a_token_reads_its_own_herds_and_nothing_of_the_others(web, table):
    found = read(web, table, web.token("viewer", herd=["north", "to come"]))
    assert set(found["herd_id"]) == {"north"} and "south" not in str(list(found))
    assert read(web, table, web.token("viewer", herd="to come")).empty


def test_errors_tell_nothing_of_other_herds(web):
    token = web.token("admin", herd="north")
    real, unreal = (
        web.ask("GET", f"/v1/export/fixes?herd=north&herd={name}", token) for name in ("south", "west")
    )
    assert (real.status_code, real.text) == (403, unreal.text)
    for path in ("nothing", "fixes?start=soon", "herd?format=geojson", "herd?animal=a0", "fixes?herds=north"):
        reply = web.ask("GET", f"/v1/export/{path}", token)
        assert reply.status_code == 400 and "south" not in reply.text and str(web.data) not in reply.text
    tokens = (token, web.token("viewer"), web.admin)
    assert [web.ask("GET", "/v1/export/dead_letters", each).status_code for each in tokens] == [403, 403, 200]


@pytest.mark.parametrize("table", TABLES)
def test_a_coarse_viewer_cannot_tell_a_herd_from_its_moved_and_stretched_twin(web, table):
    token = web.token("viewer", coarse_m=GRID_M)
    if table not in VEILED_TABLES:
        assert web.ask("GET", f"/v1/export/{table}", token).status_code == 403
        return
    north, south = (read(web, table, token, herd=name).drop(columns="herd_id") for name in ("north", "south"))
    if table in ("collars", "readings"):
        north = north[north["animal_id"] != "doubtful"].reset_index(drop=True)
    assert len(north)
    # These rest on a path cut into steps of one metre, and so change a little with its scale.
    scaled = ["directedness", "polarisation"]
    pd.testing.assert_frame_equal(
        *(each.drop(columns=scaled, errors="ignore") for each in (north, south)), atol=1e-3
    )


def test_every_format_has_the_snapped_position_alone(web):
    token = web.token("viewer", herd="north", coarse_m=GRID_M)
    (position,) = set(read(web, "fixes", token)[["lon", "lat"]].itertuples(index=False, name=None))
    assert set(read(web, "herd_hourly", token)[["lon", "lat"]].itertuples(index=False, name=None)) == {
        position
    }
    features = web.ask("GET", "/v1/export/fixes?format=geojson", token).json()["features"]
    assert {tuple(each["geometry"]["coordinates"]) for each in features} == {position}
    assert {(each["properties"]["lon"], each["properties"]["lat"]) for each in features} == {position}
    events = pd.read_csv(io.BytesIO(web.ask("GET", "/v1/export/fixes?format=movebank", token).content))
    assert np.allclose(events[["location-long", "location-lat"]], position, rtol=0, atol=1e-9)
    plane = read(web, "fixes", web.token("viewer", coarse_m=GRID_M), herd="plane")
    assert plane[["x", "y"]].to_numpy().tolist() == [[-1000, 3000]] and plane["lon"].isna().all()


@pytest.mark.parametrize("size_m", [10, 1000, 50_000])
def test_cells_have_their_size_everywhere_on_earth(size_m):
    random, geod = np.random.default_rng(0), pyproj.Geod(ellps="WGS84")
    lon = np.append(random.uniform(-180, 180, 5000), [180, -180, 0, 0])
    lat = np.append(random.uniform(-90, 90, 5000), [0, 0, 90, -90])
    centre = snap_to_grid(lon, lat, size_m)
    moved_m = geod.inv(lon, lat, *centre)[2]
    assert moved_m.max() < size_m
    # The mean distance from the centre of a unit square is 0.383.
    assert moved_m.mean() == pytest.approx(0.383 * size_m, rel=0.03)
    assert np.array_equal(snap_to_grid(*centre, size_m), centre)


def test_a_delay_withholds_rows_until_all_their_data_are_old_enough(web, monkeypatch):
    now = START + pd.Timedelta("7h 30min")
    monkeypatch.setattr("herdstream.streams.web.export_routes.now_us", lambda: now.value // 1000)
    token = web.token("viewer", herd="north", delay="6h")
    expected = web.export("fixes", herd="north", end=now - pd.Timedelta("6h")).query("flag == ''")
    for query in ({}, {"end": "2030-01-01"}):
        assert read(web, "fixes", token, **query)["lon"].tolist() == expected["lon"].tolist()
    assert read(web, "fixes", token, start="2024-05-01T09:45").empty
    assert read(web, "herd_hourly", token)["time"].tolist() == [START]
    for table in VEILED_TABLES.keys() - {"collars"}:
        assert (read(web, table, token)["time"] < now - pd.Timedelta("6h")).all()
    assert "north_spot" not in read(web, "readings", token)


@pytest.mark.parametrize("cause", ["revocation", "damage"])
def test_an_export_that_cannot_finish_is_cut_off_visibly(web, monkeypatch, cause):
    go_on = threading.Event()

    def write(_, out):
        out.write(bytes(CHUNK_BYTES))
        go_on.wait()
        if cause == "damage":
            raise herdstream.HerdstreamError("a file is damaged")
        out.write(bytes(CHUNK_BYTES))

    monkeypatch.setitem(export_formats.WRITERS, "csv", write)
    headers = {"Authorization": f"Bearer {web.token('viewer', cause)}"}
    with web.client.stream("GET", "/v1/export/fixes", headers=headers) as reply:
        if cause == "revocation":
            herdstream.revoke_token(cause, web.data)
        go_on.set()
        with pytest.raises(httpx.RemoteProtocolError):
            reply.read()


def test_a_reader_who_leaves_frees_the_place(web, monkeypatch):
    def endless(_, out):
        while True:
            out.write(bytes(CHUNK_BYTES))

    monkeypatch.setitem(export_formats.WRITERS, "csv", endless)
    request = web.client.build_request(
        "GET", "/v1/export/fixes", headers={"Authorization": f"Bearer {web.admin}"}
    )
    replies = [web.client.send(request, stream=True) for _ in range(EXPORTS_AT_ONCE + 1)]
    for reply in replies:
        reply.close()
    assert [reply.status_code for reply in replies] == [200] * EXPORTS_AT_ONCE + [429]
    eventually(lambda: web.ask("GET", "/v1/export/fixes?format=parquet", web.admin).status_code == 200)


PAGES = ("positions", "tracks?hours=2", "herd", "animals", "animal?animal=a0", "data-health")


def page(web, name, token, herd_id):
    path, _, query = name.partition("?")
    reply = web.ask("GET", f"/v1/{path}?{query}&herd={herd_id}", token)
    assert reply.status_code == 200, reply.text
    return reply.text


@pytest.mark.parametrize("name", PAGES)
def test_no_page_lets_a_coarse_viewer_tell_the_twins_apart(web, name):
    def twins(token):
        replies = (page(web, name, token, herd_id).replace(herd_id, "twin") for herd_id in ("north", "south"))
        return list(map(json.loads, replies))

    north, south = twins(web.token("viewer", coarse_m=GRID_M))
    exact_north, exact_south = twins(web.admin)
    assert exact_north != exact_south
    if name == "herd":
        assert set(north["measures"]["values"]) == {
            "animals",
            "polarisation",
            "elongation",
            "tilt",
            "directedness",
        }
        assert (north["budget"], north["environment"]) == (south["budget"], south["environment"])
        assert not north["environment"][0]["measured"]["time_s"]
    elif name == "animals":
        assert set(north["measures"]) == {"grazing"} < set(exact_north["measures"])
    elif name == "data-health":
        assert north["herds"][0]["fix_flags"] == {} != exact_north["herds"][0]["fix_flags"]
    else:
        assert north == south


def test_a_coarse_viewers_map_is_on_the_grid_also_when_live(web):
    token = web.token("viewer", coarse_m=GRID_M)
    web.ask(
        "POST",
        "/v1/observations",
        web.admin,
        json=[{"herd_id": "live", "animal_id": "l", "time": time.time() - 1, "lon": 15.0, "lat": -22.0}],
    )
    eventually(lambda: "live" in web.ingest.log.latest.herds())
    centre = [round(each[0], 6) for each in snap_to_grid(np.array([15.0]), np.array([-22.0]), GRID_M)]
    for herd_id in ("north", "live"):
        (found,) = json.loads(page(web, "positions", token, herd_id))["herds"]
        assert {*zip(found["x"], found["y"], strict=True)} == {tuple(centre)}
    assert web.ask("GET", "/v1/layers/steps?herd=north", token).status_code == 403
    delayed = web.token("viewer", delay="1h")
    web.flush()
    assert json.loads(page(web, "positions", delayed, "live"))["herds"][0]["x"] == []


@pytest.mark.parametrize(
    "name", [*PAGES, "site", "positions?time=2030-01-01T00:00Z", "herd?end=2030-01-01T00:00Z"]
)
def test_no_page_tells_a_delayed_viewer_of_a_later_time(web, name, monkeypatch):
    def times_s(value, key=""):
        if isinstance(value, dict | list):
            pairs = value.items() if isinstance(value, dict) else ((key, each) for each in value)
            return [time_s for key, each in pairs for time_s in times_s(each, key)]
        if value and key in ("time_s", "heard_s"):
            return [value]
        return (
            [pd.Timestamp(value).timestamp()]
            if value and key in ("heard", "last", "end", "regime_changes")
            else []
        )

    cut_s = START.timestamp() + 5400
    monkeypatch.setattr("herdstream.streams.dashboard.routes.now_us", lambda: int(cut_s + 86_400) * 10**6)
    delayed, plain = (web.token("viewer", herd="north", **limits) for limits in ({"delay": "1d"}, {}))
    newest_s = [max(times_s(json.loads(page(web, name, token, "north")))) for token in (delayed, plain)]
    assert cut_s - 60 <= newest_s[0] <= cut_s < newest_s[1]
