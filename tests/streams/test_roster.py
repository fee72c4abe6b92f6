"""What the site file changes in results."""

import json

import numpy as np
import pandas as pd
import pytest

import herdstream
from herdstream.records.identity import Resolver
from herdstream.records.site.settings import load_site
from herdstream.records.storage import collars
from herdstream.records.storage.store import Store
from herdstream.streams.engine.herd import HerdEngine
from support import shared
from support.tables import (
    START_US,
    assert_same,
    assert_same_results,
    at,
    deployments,
    frames_of,
    observations_of,
    shaking,
    wandering,
)

HERDS = '[herds.north]\nanimals = ["Ann", "Bea", "Cat"]\n[herds.south]\nanimals = ["Dot", "Eve"]\n'
WORN = [
    ("a1", "Bea", None, None),
    ("a2", "Cat", None, None),
    ("a3", "Dot", None, None),
    ("a4", "Eve", None, None),
]
RIGHT = HERDS + deployments(("a0", "Ann", None, 7000), ("a0", "Fay", 9000, None), *WORN)


@pytest.fixture(scope="module")
def by_collar():
    frame = pd.concat([wandering(6, np.arange(0, 4 * 3600, 20)), shaking("a0", np.arange(6900, 9100, 0.1))])
    return frame.rename(columns={"animal_id": "device_id"})


def site(tmp_path, text):
    (tmp_path / "site.toml").write_text(text)
    return tmp_path / "site.toml"


def test_results_are_those_of_the_animals_that_wore_the_collars(by_collar, tmp_path):
    herdstream.process(by_collar, tmp_path / "data", site=site(tmp_path, RIGHT))
    off, on = at([7000, 9000])
    named = by_collar.assign(
        animal_id=by_collar["device_id"].replace({"a0": "Ann"} | {row[0]: row[1] for row in WORN})
    )
    named.loc[(named["animal_id"] == "Ann") & (named["time"] >= on), "animal_id"] = "Fay"
    named = named[(named["animal_id"] != "Ann") | (named["time"] < off)].drop(columns="device_id")
    herds = dict.fromkeys(["Ann", "Bea", "Cat"], "north") | dict.fromkeys(["Dot", "Eve"], "south")
    herdstream.process(named.assign(herd_id=named["animal_id"].map(herds)), tmp_path / "named")
    assert_same_results(tmp_path / "data", tmp_path / "named", ["activity", "herd", "correlation", "hourly"])

    undeployed = herdstream.export("fixes", tmp_path / "data").query("flag == 'undeployed'")
    assert (len(undeployed), set(undeployed["device_id"])) == (100, {"a0"})
    listed = herdstream.export("collars", tmp_path / "data")
    assert listed.query("standing == 'unknown'")["device_id"].tolist() == ["a5"]
    assert listed.query("device_id == 'a0'")["animal_id"].tolist() == ["Ann", "a0", "Fay"]


@pytest.mark.parametrize(
    "wrong",
    [
        pytest.param("", id="no site at first"),
        pytest.param(
            HERDS + deployments(("a0", "Ann", None, 8000), ("a0", "Fay", 8000, None), *WORN), id="dates"
        ),
        pytest.param(
            RIGHT.replace('"Cat"]', '"Cat", "Dot"]').replace('["Dot", "Eve"]', '["Eve"]'), id="herd"
        ),
        pytest.param(
            RIGHT + '[[moves]]\nanimal = "Bea"\nherd = "east"\nat = 2024-05-01T10:30:00Z', id="a move"
        ),
    ],
)
def test_a_correction_gives_the_results_of_a_site_that_was_right_all_along(by_collar, wrong, tmp_path):
    herdstream.process(by_collar, tmp_path / "corrected", site=site(tmp_path, wrong))
    herdstream.recompute(tmp_path / "corrected", site=site(tmp_path, RIGHT))
    herdstream.process(by_collar, tmp_path / "right", site=site(tmp_path, RIGHT))
    assert_same_results(tmp_path / "corrected", tmp_path / "right")


def test_a_correction_touches_no_other_herd_and_the_store_remembers_the_site(by_collar, tmp_path):
    herdstream.process(by_collar[:1000], tmp_path / "data", site=site(tmp_path, RIGHT))
    herdstream.process(by_collar[1000:], tmp_path / "data")
    assert herdstream.export("herd", tmp_path / "data", herd="south")["time"].max() > at([14_000])[0]
    counts = herdstream.recompute(tmp_path / "data", site=site(tmp_path, RIGHT.replace("Eve", "Eva")))
    assert set(counts["herd_id"]) == {"south"}
    assert herdstream.recompute(tmp_path / "data", site=tmp_path / "site.toml").empty


def test_reference_data_can_be_processed_after_the_fixes(tmp_path):
    fixes = pd.DataFrame(
        {"device_id": "5635", "time": ["2019-05-01T00:00Z", "2019-05-20T00:00Z"], "lon": 6.5, "lat": 53}
    )
    herdstream.process(fixes, tmp_path)
    herdstream.process(shared("formats/movebank_reference_oystercatcher.csv"), tmp_path)
    assert herdstream.export("fixes", tmp_path)[["animal_id", "flag"]].values.tolist() == [
        ["5515867", ""],
        ["5635", "undeployed"],
    ]


def test_species_form_herds_set_the_speed_limit_and_solitary_ones_get_no_herd_measures(tmp_path):
    frames = []
    for species in ("cattle", "Panthera pardus", "white stork"):
        fixes = wandering(3, np.arange(0, 3600, 60)).assign(species=species)
        fixes.loc[90, "lat"] += 0.012  # 22 m/s for a minute.
        frames.append(fixes.assign(animal_id=species + fixes["animal_id"]))
    herdstream.process(frames, tmp_path)
    assert herdstream.export("fixes", tmp_path).query("flag == 'jump'")["herd_id"].tolist() == ["cattle"]
    assert set(herdstream.export("herd", tmp_path)["herd_id"]) == {"cattle", "white stork"}
    assert len(herdstream.export("hourly", tmp_path, herd="Panthera pardus")) == 3


def test_a_paddocks_measurements_teach_the_herd_that_was_in_it(tmp_path):
    def paddock(name, west):
        ring = [(west, -23), (west + 1, -23), (west + 1, -21), (west, -21), (west, -23)]
        return {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": {"type": "Polygon", "coordinates": [ring]},
        }

    features = [paddock("here", 14.5), paddock("there", 20)]
    (tmp_path / "p.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    fixes = wandering(3, np.arange(0, 20 * 3600, 600))
    measured = pd.DataFrame({"time": at(np.arange(15) * 3600), "variable": "grass", "value": np.arange(15.0)})
    herdstream.process([fixes, measured], tmp_path / "by-herd")
    herdstream.process(
        [fixes, measured.assign(paddock="here"), measured.assign(paddock="there", value=1e6)],
        tmp_path / "data",
    )
    assert herdstream.export("environment", tmp_path / "data").empty
    herdstream.recompute(tmp_path / "data", site=site(tmp_path, 'paddocks = "p.geojson"'))
    assert_same(
        herdstream.export("environment", tmp_path / "data"),
        herdstream.export("environment", tmp_path / "by-herd"),
    )


def test_a_herd_over_the_limit_is_refused_whole(tmp_path):
    count = collars.MAX_HERD_COLLARS + 1
    with pytest.raises(herdstream.InputError, match="20,001 collars, and the limit is 20,000"):
        herdstream.process(wandering(count, np.arange(1)), tmp_path)
    assert Store(tmp_path).head() == 0


def test_rows_that_name_the_default_herd_and_a_species_get_results(tmp_path):
    herdstream.process(wandering(2, np.arange(5)).assign(herd_id="herd", species="cattle"), tmp_path)
    assert herdstream.export("fixes", tmp_path)["herd_id"].tolist() == ["cattle"] * 10


def test_an_engine_follows_a_collar_to_its_next_wearer(tmp_path):
    """The same ids come in every batch, and do not always stand for the same animals."""
    resolver = Resolver(
        load_site(site(tmp_path, deployments(("a0", "Ann", None, 7000), ("a0", "Fay", 9000, None)))).roster
    )
    engine, outputs = HerdEngine("herd"), []
    for start_s in range(6600, 9600, 300):
        engine.observe(
            observations_of(wandering(2, np.arange(start_s, start_s + 300, 20))),
            played=True,
        )
        outputs.append(engine.tick(START_US + (start_s + 300) * 10**6, resolver=resolver))
    counts = (
        frames_of(outputs)["fixes"]
        .astype({"animal_id": str, "flag": str})
        .value_counts(["animal_id", "flag"])
    )
    assert counts.to_dict() == {("a1", ""): 150, ("a0", "undeployed"): 100, ("Fay", ""): 30, ("Ann", ""): 20}
