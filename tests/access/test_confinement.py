"""A token of the herd north writes nothing to any other."""

import msgspec
import numpy as np
import pandas as pd
import pytest

import herdstream
from herdstream.records import messages
from herdstream.records.observations import NO_HERD
from support.tables import START_US, at, deployments, observations_of, wandering
from support.web import serving

SITE = f"""
[herds.north]
animals = ["a0", "a1", "mover", "leaver"]
[herds.south]
animals = ["rhino"]
[[moves]]
animal = "mover"
herd = "south"
at = {at([100])[0].isoformat()}
{deployments(("tag", "rhino", 100, None))}"""


def fix(seconds=0, **ids):
    return {"time": at([seconds])[0].isoformat(), "lon": 15.0, "lat": -22.0} | ids


def measurement(**ids):
    return {"time": at([0])[0].isoformat(), "variable": "biomass", "value": 1.0} | ids


FOREIGN = {
    "another herd_id": fix(animal_id="x", herd_id="south"),
    "a herd that does not exist": fix(animal_id="x", herd_id="west"),
    "no herd": fix(animal_id="x"),
    "a species as its herd": fix(animal_id="x", species="south"),
    "an animal listed elsewhere": fix(animal_id="rhino", herd_id="north"),
    "an animal that has moved": fix(200, animal_id="mover", herd_id="north"),
    "a collar worn elsewhere": fix(200, device_id="TAG", herd_id="north"),
    "a collar worn elsewhere, under our animal's name": fix(200, device_id="tag", animal_id="a0"),
    "a collar worn elsewhere later": fix(device_id="tag", herd_id="north"),
    "a reading": {"animal_id": "rhino", "time": fix()["time"], "battery_v": 3.6},
    "a sample": {"animal_id": "rhino", "time": fix()["time"], "acc_x": 0, "acc_y": 0, "acc_z": 9.8},
    "a measurement": measurement(herd_id="south"),
    "a paddock's measurement": measurement(paddock="river"),
}


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    folder = tmp_path_factory.mktemp("confinement")
    (folder / "site.toml").write_text(SITE)
    with serving(folder / "data", folder / "site.toml") as web:
        web.north = web.token("ingest", herd="north")
        yield web


@pytest.fixture
def nothing_stored(web, monkeypatch):
    appended = []
    monkeypatch.setattr(web.ingest.log, "append", appended.append)
    archive = set(web.data.glob("archive/**/*.parquet"))
    yield
    assert (appended, set(web.data.glob("archive/**/*.parquet"))) == ([], archive)


def post_frame(web, token, frame):
    return web.ask("POST", "/v1/frames", token, content=frame)


def frame_of(rows, herd_id="north", **changes):
    (frame,) = messages.pack(herd_id, observations_of(pd.DataFrame(rows)), 0)
    return messages.encode(msgspec.structs.replace(messages.decode(frame), **changes))


@pytest.mark.parametrize("row", FOREIGN.values(), ids=FOREIGN)
def test_a_foreign_row_sinks_its_request_by_every_route(web, row, nothing_stored):
    replies = [
        web.ask("POST", "/v1/observations", web.north, json=[fix(animal_id="a0"), {"bad": "row"}, row]),
        web.ask("POST", "/v1/files?name=a.csv", web.north, content=pd.DataFrame([row]).to_csv(index=False)),
        post_frame(web, web.north, frame_of([row])),
        post_frame(web, web.north, frame_of([row], copy=True)),
        post_frame(web, web.north, frame_of([row], played_until_us=START_US, last=True)),
    ]
    assert [reply.status_code for reply in replies] == [403] * 5
    assert not any("south" in reply.text for reply in replies)
    assert "rhino" in str(row) or not any("rhino" in reply.text for reply in replies)


def test_bursts_clocks_and_reference_data_are_held_to_the_herds(web, nothing_stored):
    burst = {"animal_id": "rhino", "time": fix()["time"], "rate_hz": 8, "acc_x": [0, 1], "acc_y": [9, 9]}
    reference = "tag-id,animal-id,deploy-on-date\nstray,a0,2024-01-01 00:00:00\n"
    replies = [
        web.ask("POST", "/v1/observations", web.north, json=[burst]),
        web.ask("POST", "/v1/files?name=reference.csv", web.north, content=reference),
        post_frame(web, web.north, messages.ending("south", 0)),
        post_frame(
            web, web.north, messages.encode(messages.Frame(herd_id="south", received_us=0, played_until_us=1))
        ),
        post_frame(web, web.token("ingest", herd=NO_HERD), frame_of([measurement(paddock="river")], NO_HERD)),
    ]
    assert [reply.status_code for reply in replies] == [403] * 5
    assert not web.ingest.store.roster(web.ingest.store.head()).imported_deployments


def test_ending_a_play_ends_only_the_senders_own_herds(web, monkeypatch):
    appended = []
    monkeypatch.setattr(web.ingest.log, "append", appended.extend)
    for token, animal in ((web.admin, "rhino"), (web.north, "a0")):
        frame = frame_of([fix(animal_id=animal)], "herd", played_until_us=START_US)
        assert post_frame(web, token, frame).status_code == 200
    for token, ended in ((web.north, {"north"}), (web.admin, {"south", "herd"})):
        appended.clear()
        assert post_frame(web, token, messages.ending("herd", 0)).status_code == 200
        assert {herd_id for herd_id, _ in appended} == ended


def test_send_works_with_an_ingest_token_of_the_herd(web):
    assert herdstream.send(wandering(2, np.arange(0, 600, 10)), web.url, token=web.north) == 120
    assert len(web.export("herd_hourly", herd="north")) == 1
    with pytest.raises(herdstream.HerdstreamError, match="403"):
        herdstream.send(wandering(3, np.arange(0, 600, 10)), web.url, token=web.north)


def test_rows_stay_in_the_herd_when_the_site_no_longer_lists_their_animal(web, tmp_path):
    rows = [fix(seconds, animal_id="leaver", herd_id="south") for seconds in (0, 10)]
    own = [rows[0], fix(animal_id="mover"), measurement(herd_id="north", paddock="river")]
    assert web.ask("POST", "/v1/observations", web.north, json=own).json()["accepted"] == 3
    file = pd.DataFrame(rows[1:]).to_csv(index=False)
    assert web.ask("POST", "/v1/files?name=a.csv", web.north, content=file).json()["herds"] == ["north"]
    web.flush()
    herdstream.backup(tmp_path / "copy", web.data)
    (tmp_path / "site.toml").write_text(SITE.replace(', "leaver"', ""))
    herdstream.recompute(tmp_path / "copy", site=tmp_path / "site.toml")
    assert herdstream.export("fixes", tmp_path / "copy", animal="leaver")["herd_id"].tolist() == ["north"] * 2
