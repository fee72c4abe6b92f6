"""The same real data give the same results through files, the embedded service and Kafka."""

import pytest

import herdstream
from herdstream.records.storage.store import Store
from support import shared
from support.service import running
from support.tables import assert_same_results


@pytest.fixture(scope="module")
def files():
    return [*sorted(shared("group_gps/goats16").glob("*.csv")), shared("activity/wasp_cows.parquet")]


@pytest.fixture(scope="module")
def processed(files, tmp_path_factory):
    data = tmp_path_factory.mktemp("processed")
    herdstream.process(files, data)
    return data


def test_the_goats_dirt_is_flagged_and_kept(processed):
    fixes = herdstream.export("fixes", processed)
    assert len(fixes) == 57_429
    assert fixes["flag"].value_counts().drop("").to_dict() == {
        "bad_time": 2,
        "missing_value": 2,
        "duplicate": 1,
        "conflict": 1,
    }
    assert fixes.query("flag == 'conflict'")[["animal_id", "lat"]].values.tolist() == [["10", -22.379532]]


def test_the_goats_get_measures_each_minute_and_a_step_longer_than_one(processed):
    herd = herdstream.export("herd", processed)
    assert len(herd) == 59
    assert (herd["animals"] == 16).all()
    assert herd["spread_m"].between(2, 60).all()
    assert herdstream.export("correlation", processed)["step_s"].iloc[-1] > 60


def test_the_cows_repeated_samples_are_flagged(processed):
    assert len(herdstream.export("sample_flags", processed)) == 567
    assert len(herdstream.export("activity", processed)) > 5000


def test_a_service_agrees_with_process(files, processed, any_broker, tmp_path):
    with running(tmp_path / "data", any_broker) as service:
        service.send(files)
        assert_same_results(service.data, processed)
        assert not any(commit.revision for _, commit in Store(service.data).commits()), "the live path did it"
