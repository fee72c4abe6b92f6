"""From tracks to groups, and back to the stream and its alerts."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely

import herdstream
from herdstream import InputError
from herdstream.models.clusters.occasions import forgetting_time_us, occasion_of
from herdstream.models.units import DAY_US, END_US, HOUR_US
from herdstream.records.identity import Resolver
from herdstream.records.roster import Roster
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.snapshot import Snapshot
from herdstream.records.storage.store import Store
from herdstream.streams.alerts.watch import Watch
from herdstream.streams.live.clusters import load
from herdstream.streams.live.following import Fixes
from herdstream.streams.live.layers import herd_layer
from support import shared
from support.space_use import home_ranges

WEST, EAST, AWAY = [0, 0], [900, 0], [0, 9000]
QUICK = {"chains": 2, "sweeps": 40}


def two_groups(seed=0):
    return home_ranges(np.random.default_rng(seed), [WEST] * 6 + [EAST] * 5, 24 * 20, crossing_h=3)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clusters")
    found = herdstream.fit_clusters(two_groups(), folder, publish=True, **QUICK)
    assert list(found["membership"].values()) == [1] * 6 + [2] * 5
    return folder


@pytest.fixture(scope="module")
def follower(data):
    return load(Registry(Store(data)).load("clusters-1"))


def as_fixes(tracks):
    animal = tracks["animal_id"].str[1:].to_numpy(np.int64)
    time_us = tracks["time"].to_numpy("M8[us]").astype(np.int64)
    names = [f"a{each:02}" for each in range(animal.max() + 1)]
    return Fixes(animal, time_us, tracks[["lon", "lat"]].to_numpy(), False, names, [None] * len(names))


def rows_of(follower, *batches):
    memory, parts = {}, []
    for batch in batches:
        scored = follower.follow(memory, fixes := as_fixes(batch))
        keys = {
            "animal_id": np.array(fixes.animal_ids)[scored.animal],
            "time": pd.to_datetime(scored.time_us, unit="us", utc=True),
        }
        parts.append(pa.table(keys | scored.columns).to_pandas())
    return pd.concat(parts).sort_values(["animal_id", "time"], ignore_index=True).assign(model="clusters-1")


def season(*moves):
    """Thirty days. Each move is where an animal goes on the tenth, and for how many days."""
    centres = np.zeros((len(moves), 24 * 30, 2))
    for own, (place, days) in zip(centres, moves, strict=True):
        own[240 : 240 + 24 * days] = place
    return home_ranges(np.random.default_rng(5), centres, 24 * 30, crossing_h=3, start="2026-05-01")


def alerts_of(rows):
    watch = Watch()
    watch.observe({"clusters": pa.Table.from_pandas(rows.astype({"time": "datetime64[us, UTC]"}))})
    found = watch.advance("plain", END_US, Resolver(Roster()), live=False)
    return {} if found is None else {alert["animal_id"]: alert for alert in found.to_pylist()}


def test_the_occasion_follows_the_tracks_own_memory():
    tracks = home_ranges(np.random.default_rng(0), [WEST] * 60, 3000, crossing_h=10)
    fixes = as_fixes(tracks)
    found_us = forgetting_time_us(np.arange(61) * 3000, fixes.time_us, fixes.positions)
    assert found_us / HOUR_US == pytest.approx(10 * np.log(10), rel=0.2)


def test_daily_occasions_begin_at_all_hours():
    hours = np.arange(24 * 200)
    firsts = np.unique(occasion_of(hours * HOUR_US, DAY_US), return_index=True)[1]
    assert np.bincount(firsts % 24, minlength=24).min() >= 5


def test_one_slow_herd_is_one_group_where_the_papers_model_on_every_fix_finds_many(tmp_path):
    tracks = home_ranges(np.random.default_rng(1), [WEST] * 12, 24 * 30, crossing_h=24)
    assert herdstream.fit_clusters(tracks, tmp_path, **QUICK)["groups"] == 1
    assert herdstream.fit_clusters(tracks, tmp_path, model="paper", occasion="1s", **QUICK)["groups"] > 4


def test_of_three_buffalo_the_far_one_is_apart(tmp_path):
    wide = pd.read_csv(shared("correlation/buffalo_trio.csv"))
    tracks = [
        pd.DataFrame({"animal_id": each, "time": wide["t"], "x": wide[f"x{each}"], "y": wide[f"y{each}"]})
        for each in "123"
    ]
    assert herdstream.fit_clusters(tracks, tmp_path, **QUICK)["membership"] == {"1": 1, "2": 1, "3": 2}


def test_polygons_periods_and_the_report(tmp_path):
    boxes = {
        "$west$ <b>": (-600, -600, 450, 600),
        "east": (450, -600, 1500, 600),
        "pool": (300, -150, 600, 150),
    }
    features = [
        {
            "type": "Feature",
            "properties": {"Name": name},
            "geometry": shapely.geometry.mapping(shapely.box(*(np.array(box) / 111_000 + [36, 0, 36, 0]))),
        }
        for name, box in boxes.items()
    ]
    (sites := tmp_path / "sites.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    tracks = season(*[(WEST, 0)] * 5, *[(EAST, 20)] * 4)
    tracks["time"] = tracks["time"].max() - (tracks["time"] - tracks["time"].min())
    found = herdstream.fit_clusters(
        tracks, tmp_path / "data", sites=sites, splits="2026-05-21", out=tmp_path, **QUICK
    )
    assert [(each["group"], each["into"]) for each in found["invasions"]] == [(2, 1)]
    rates = found.tables["visitation"].groupby("site")["rate"].max()
    assert set(rates.index) == {*boxes, "elsewhere"} and 0.02 < rates["pool"] < 0.15
    page = (tmp_path / "report.html").read_text()
    assert "Group 2 has moved into the sites of group 1" in page and "<b>" not in page
    assert len(json.loads((tmp_path / "visitation.geojson").read_text())["features"]) == 3


def test_a_split_outside_the_tracks_is_refused(tmp_path):
    with pytest.raises(InputError, match="--split 2020-01-01 must lie within the fixes"):
        herdstream.fit_clusters(two_groups(), tmp_path, splits="2020-01-01")


def test_a_worse_model_does_not_replace_the_active_one(data):
    counts = pd.DataFrame({"animal_id": ["a", "b"], "here": [9, 8], "there": [1, 2]})
    for table, options in ((two_groups(1), {"max_groups": 1}), (counts, {})):
        with pytest.raises(InputError, match="scores worse"):
            herdstream.fit_clusters(table, data, publish=True, **options, **QUICK)


def test_rows_do_not_depend_on_batches(follower):
    tracks = two_groups(2)[lambda own: own["time"] < "2026-03-04"]
    tracks = pd.concat([tracks, tracks.assign(time=tracks["time"] + pd.Timedelta("20min"))])
    tracks = tracks.sort_values(["animal_id", "time"])
    cuts = pd.to_datetime(["2026-03-01 00:00", "2026-03-01 07:10", "2026-03-02 13:10", "2026-03-05 00:00"])
    batches = [tracks[tracks["time"].between(start, end)] for start, end in pairwise(cuts)]
    pd.testing.assert_frame_equal(rows_of(follower, *batches), rows_of(follower, tracks))


def test_a_lasting_switch_opens_an_alert_and_a_day_out_does_not(follower):
    rows = rows_of(follower, season(*[(WEST, 0)] * 5, (EAST, 1), (AWAY, 1), (EAST, 20), (AWAY, 20)))
    last = rows.groupby("animal_id").last()
    assert last["outcome"].tolist() == ["group 1"] * 7 + ["group 2", "unlike any group"]
    assert last["surprise"]["a08"] > 0 and (rows[rows["animal_id"] < "a05"]["group"] == 1).mean() > 0.98
    alerts = alerts_of(rows)
    assert {name: alert["rule"] for name, alert in alerts.items()} == dict.fromkeys(
        ["a07", "a08"], "group_switch"
    )
    assert "group 2" in alerts["a07"]["message"] and "unlike" in alerts["a08"]["message"]
    assert all(11 <= alert["opened"].day <= 16 and alert["closed"] for alert in alerts.values())
    assert not alerts_of(rows.assign(model=np.where(rows["time"].dt.day < 12, "clusters-1", "clusters-2")))


def test_a_herd_that_moves_away_together_opens_none(follower):
    assert not alerts_of(rows_of(follower, season(*[(AWAY, 20)] * 4)))


def test_the_layer_draws_each_site_under_its_group(follower):
    features = follower.layer(None, None)["features"]
    for lon, label in ((36.0, "Group 1"), (36.0085, "Group 2")):
        (under,) = [
            each
            for each in features
            if shapely.geometry.shape(each["geometry"]).contains(shapely.Point(lon + 1e-4, 1e-4))
        ]
        assert under["properties"]["label"] == label and under["properties"]["value"] > 0.4


def test_a_herd_alone_is_not_shown_the_sites_of_others(tmp_path):
    herdstream.fit_clusters(two_groups(), tmp_path, publish=True, **QUICK)
    west = two_groups(3)[lambda own: (own["time"] < "2026-03-03") & (own["animal_id"] == "a00")]
    herdstream.process(west.assign(herd_id="west"), tmp_path)
    every, own = (
        herd_layer(Snapshot(Store(tmp_path)), "west", "clusters", alone)["features"]
        for alone in (False, True)
    )
    places = shapely.multipoints(west[["lon", "lat"]].to_numpy())
    assert own == [each for each in every if shapely.geometry.shape(each["geometry"]).intersects(places)]
    assert 0 < len(own) < len(every)


def test_processed_files_get_groups_and_the_archive_refits(tmp_path):
    herdstream.fit_clusters(two_groups(), tmp_path, publish=True, **QUICK)
    herdstream.process(two_groups(3)[lambda own: own["time"] < "2026-03-04"], tmp_path)
    last = (
        herdstream.export("clusters", tmp_path).sort_values("time").groupby("animal_id", observed=True).last()
    )
    assert last["group"].sort_index().tolist() == [1] * 6 + [2] * 5
    assert herdstream.fit_clusters(data=tmp_path, animals=["a00", "a01", "a07", "a08", "a09"], **QUICK)[
        "membership"
    ] == {"a00": 1, "a01": 1, "a07": 2, "a08": 2, "a09": 2}
