"""What release 0.2.0 stored of alerts, incidents, labels and models opens whole, and goes on as it did there."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import herdstream
from herdstream.offline.jobs.publishing import job_of
from herdstream.records.storage.labels import read_labels
from herdstream.records.storage.registry import Registry, kind_of
from herdstream.records.storage.store import Store
from support.incidents import SECRET, Farm, Receiver, webhook
from support.mock_http import mock_server
from support.partitions import consume
from support.tables import START_US

HOUR_US = 3600 * 10**6
SCORED = ("activity", "environment", "steps", "clusters", "jsmm")


@pytest.fixture
def sample(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("release-0.2.0.zip"), tmp_path)
    return tmp_path


def exported(sample, table):
    return pd.read_csv(io.StringIO(herdstream.export(table, sample / "data").to_csv(index=False)))


def wordless(rows):
    """Sentences may be reworded."""
    return rows.drop(columns=["note", "message", "evidence"], errors="ignore")


def assert_rows(found, expected, name):
    keys = [key for key in ("herd_id", "animal_id", "time") if key in expected]
    found, expected = (each.sort_values(keys, ignore_index=True) for each in (found, expected))
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, rtol=1e-3, obj=name)


def go_on_live(sample):
    """The log's earlier messages are not given, so all that the partition knows is from its checkpoint."""
    later = {int(path.stem): path.read_bytes() for path in (sample / "next").glob("*.message")}
    consume(sample / "data", [later.get(offset) for offset in range(max(later) + 1)])


def test_the_results_read_as_they_did_also_after_compaction(sample):
    for _ in ("as stored", "compacted"):
        for table in ("alerts", *SCORED):
            assert_rows(exported(sample, table), pd.read_csv(sample / "before" / f"{table}.csv"), table)
        herdstream.compact(sample / "data")


def test_a_checkpoint_and_the_caches_lead_to_the_rows_that_the_release_gave(sample, caplog):
    go_on_live(sample)
    herdstream.process(sample / "next" / "fixes.csv", sample / "data")
    assert "cannot be used" not in caplog.text and exported(sample, "dead_letters").empty
    for table in SCORED:
        expected = pd.concat(pd.read_csv(sample / part / f"{table}.csv") for part in ("before", "after"))
        assert_rows(exported(sample, table), wordless(expected), table)
    fallen = pd.read_csv(sample / "after" / "alerts.csv").query("problem == 'down'")
    assert fallen["closed"].notna().tolist() == [True]
    assert_rows(exported(sample, "alerts").query("problem == 'down'"), wordless(fallen), "alerts")


def test_each_version_scores_its_held_out_cases_as_it_did(sample):
    registry = Registry(Store(sample / "data"))
    for name, loss in json.loads((sample / "losses.json").read_text()).items():
        found = job_of(kind_of(name)).held_out_loss(registry.load(name), registry.held_out(name))
        assert np.nanmean(found) == pytest.approx(loss, rel=1e-3, abs=1e-6), name


def test_the_history_of_publications_can_be_rolled_back(sample):
    listed = herdstream.list_models(sample / "data")
    assert set(listed["version"][listed["active"]]) == {
        f"{kind}-{1 + (kind == 'clusters')}" for kind in SCORED
    }
    assert herdstream.rollback_model("clusters", sample / "data") == "clusters-1"


def test_the_label_is_there(sample):
    (label,) = read_labels(Store(sample / "data"))
    assert (label.animal_id, label.activity, label.start_us) == ("live-1", "grazing", START_US + HOUR_US)


def test_incidents_are_as_they_were_and_only_their_end_is_told(sample, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", SECRET)
    with mock_server(receiver := Receiver()) as url:
        farm = Farm(sample, webhook(url, more="simulated = true"), START_US + 9 * HOUR_US)
        stored = json.loads((sample / "incidents.json").read_text())
        assert [each["id"] for each in farm.incidents()] == [each["id"] for each in stored]
        for incident in stored:
            found = farm.read(lambda inbox, incident=incident: inbox.details(incident["id"]))
            assert {key: found[key] for key in incident} == incident
        assert not receiver.requests
        go_on_live(sample)
        farm.wait(5 * 60)
        farm.wait(20)
    (fallen,) = (each["id"] for each in stored if each["acknowledged_by"] == "sam")
    assert [each["type"] for each in receiver.bodies() if each["data"]["id"] == fallen] == [
        "incident.resolved"
    ]
