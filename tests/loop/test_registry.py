import json
import shutil
import threading

import numpy as np
import pandas as pd
import pytest

import herdstream
from herdstream.offline.jobs import publishing
from herdstream.records import messages
from herdstream.records.errors import InputError
from herdstream.records.messages import Tick
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.store import Store
from support.partitions import consume, frames
from support.service import eventually, run, running
from support.tables import START_US, as_rows, shaking


def labelled(start_s=0, seed=None):
    """With a seed, the labels are drawn at random."""
    seconds = np.arange(4800) / 10
    moving = seconds % 60 < 30
    animals = []
    for place, name in enumerate("abc"):
        said = moving if seed is None else np.random.default_rng([seed, place]).random(80).repeat(60) < 0.5
        signal = shaking(name, start_s + seconds, np.where(moving, 2, 0.02))
        animals.append(signal.assign(activity=np.where(said, "grazing", "lying")))
    return pd.concat(animals)


@pytest.fixture(scope="module")
def two_versions(tmp_path_factory):
    data = tmp_path_factory.mktemp("versions")
    for start_s in (0, 7200):
        herdstream.fit_activity(labelled(start_s), data, window_s=3, model="logistic")
    return data


@pytest.fixture
def data(two_versions, tmp_path):
    """The first version is active."""
    shutil.copytree(two_versions, tmp_path / "data")
    # Workers keep a version by the id of its data directory.
    (tmp_path / "data" / "store.json").unlink()
    Store(tmp_path / "data")
    herdstream.publish_model("activity-1", tmp_path / "data")
    return tmp_path / "data"


def active(data):
    listed = herdstream.list_models(data)
    return listed.loc[listed["active"], "version"].tolist()


def damage(data, version):
    path = data / "models" / "activity" / f"{version}.npz"
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 64] = bytes(64 * [7])
    path.write_bytes(content)


def test_publishing_and_rolling_back_by_command(data):
    assert run("models", "publish", "activity-2", "--data", data).stdout == "activity-2 is active.\n"
    listing = run("models", "list", "--data", data).stdout.splitlines()
    assert [line.split()[:2] for line in listing] == [["activity-2", "active"], ["activity-1", "earlier"]]
    assert run("models", "rollback", "activity", "--data", data).stdout == "activity-1 is active.\n"
    assert herdstream.rollback_model(data=data) is None and active(data) == []
    with pytest.raises(InputError, match="no model is active"):
        herdstream.rollback_model(data=data)


@pytest.mark.parametrize(("start_s", "seed"), [(0, 0), (20_000, 2)])
def test_a_fit_to_noise_does_not_replace_a_good_model(data, start_s, seed):
    with pytest.raises(InputError, match=r"activity-3 is saved, and not published: it scores worse"):
        herdstream.fit_activity(labelled(start_s, seed), data, window_s=3, publish=True, model="logistic")
    assert active(data) == ["activity-1"]
    herdstream.publish_model("activity-3", data, even_if_worse=True)
    assert active(data) == ["activity-3"]


def test_the_active_versions_cases_decide_where_there_are_no_others(data, monkeypatch):
    found = {"activity-2": None, "activity-1": publishing.Comparison(36, 1.0, 5.0, 1.5)}
    monkeypatch.setattr(publishing, "compare", lambda _, version, __: found[version])
    with pytest.raises(InputError, match="a loss of 5 against 1"):
        herdstream.publish_model("activity-2", data)


def test_what_cannot_be_overruled(data):
    registry = Registry(Store(data))
    good = registry.load("activity-2")
    damage(data, "activity-2")
    unconverged = registry.save("activity", good.arrays, good.description | {"converged": False})
    misfit = registry.save(
        "activity", {name: each.reshape(-1)[:1] for name, each in good.arrays.items()}, good.description
    )
    for version, cause in {
        "activity-2": "cannot be read",
        unconverged: "did not converge",
        misfit: "does not fit",
        "activity-9": "there is no model activity-9",
        "../store": "is not a model version",
    }.items():
        with pytest.raises(InputError, match=cause):
            herdstream.publish_model(version, data, even_if_worse=True)
    assert active(data) == ["activity-1"]


def test_a_model_of_simulated_animals_does_not_replace_one_of_real_animals(data):
    with pytest.raises(InputError, match="real herds would lose activity-1"):
        herdstream.fit_activity(labelled().assign(herd_id="simulated-1"), data, window_s=3, publish=True)


def test_a_version_damaged_after_publication_leaves_the_old_one_running(data):
    herdstream.publish_model("activity-2", data)
    damage(data, "activity-2")
    tick = Tick(clock_us=START_US + 10**9, models={"activity": "activity-2"})
    consume(data, [*frames(shaking("a", np.arange(300) / 10)), messages.encode(tick)])
    herdstream.process(shaking("b", 7200 + np.arange(300) / 10), data)
    windows = herdstream.export("activity", data)
    assert set(windows["animal_id"]) == {"a", "b"} and set(windows["model"]) == {"activity-1"}
    [newest, _] = json.loads(run("models", "list", "--json", "--data", data).stdout)
    assert "cannot be read" in newest["problem"]


def test_every_worker_swaps_models_under_load_and_no_window_is_lost(data, broker):
    herds, sent, stopping = [f"herd-{number}" for number in range(8)], [], threading.Event()

    def send():
        while not stopping.wait(0.05):
            signal = shaking("a", 6 * len(sent) + np.arange(60) / 10)
            reply = service.post(as_rows(pd.concat(signal.assign(herd_id=herd) for herd in herds)))
            sent.append(reply.status_code)

    def all_run(version):
        partitions = service.client.get("/v1/status").json()["partitions"]
        return len(partitions) == 12 and all(each["models"] == {"activity": version} for each in partitions)

    def send_more():
        before = len(sent)
        eventually(lambda: len(sent) > before + 8)

    with running(data, broker, ["--workers", "2"]) as service:
        sender = threading.Thread(target=send)
        sender.start()
        try:
            send_more()
            service.flush()
            for path, version in (("activity-2/publish", "activity-2"), ("activity/rollback", "activity-1")):
                assert service.client.post(f"/v1/models/{path}").json() == {"active": version}
                eventually(lambda version=version: all_run(version))
                send_more()
                service.flush()
        finally:
            stopping.set()
            sender.join()
        refused = service.client.post("/v1/models/activity-7/publish")
        assert refused.status_code == 400 and "there is no model" in refused.json()["detail"]
        service.flush()
        windows = service.export("activity")
    assert set(sent) == {200} and set(windows["model"]) == {"activity-1", "activity-2"}
    for _, own in windows.groupby("herd_id"):
        assert len(own) >= 2 * len(sent) - 1 and (own["time"].diff()[1:] == pd.Timedelta(seconds=3)).all()
    assert windows["herd_id"].nunique() == len(herds)
