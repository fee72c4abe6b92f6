import logging
import subprocess
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import herdstream
from herdstream.offline import refitting
from herdstream.records.errors import InputError
from herdstream.records.site.settings import load_site
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.store import Store
from support.service import COMMAND, eventually, run
from support.tables import shaking

WEEKLY = '[refit.activity]\nevery = "7d"\n'
DAY_S = 86_400
NOW_S = 20_000 * DAY_S


@pytest.fixture
def empty(tmp_path):
    return Store(tmp_path / "data")


@pytest.fixture
def labelled(empty):
    seconds = np.arange(1200) / 10
    moving = seconds % 60 < 30
    animals = [shaking(name, seconds, np.where(moving, 2, 0.02)) for name in "ab"]
    labels = np.where(moving, "grazing", "lying")
    herdstream.process(pd.concat(frame.assign(activity=labels) for frame in animals), empty.address)
    return empty


@pytest.fixture
def site_file(tmp_path):
    def write(text):
        (tmp_path / "site.toml").write_text(text)
        return tmp_path / "site.toml"

    return write


def test_a_job_is_due_by_the_age_of_its_last_attempt_across_restarts(labelled, site_file):
    site = load_site(site_file(WEEKLY))
    made = [
        refitting.run_due(Store(labelled.address), site, NOW_S + days * DAY_S) for days in (0, 6.9, 7, 13)
    ]
    assert made == [{"activity": "activity-1"}, {}, {"activity": "activity-2"}, {}]
    assert Registry(labelled).active() == {}


def test_a_failed_job_is_logged_changes_nothing_and_waits_its_turn(empty, site_file, caplog):
    site = load_site(site_file(WEEKLY + "publish = true"))
    assert [refitting.run_due(empty, site, NOW_S + each) for each in (0, 60)] == [{"activity": None}, {}]
    [error] = [record.getMessage() for record in caplog.records if record.levelno == logging.ERROR]
    assert "label" in error and "Next in 7d" in error
    assert empty.blobs.modified_s("models") == {} and empty.head() == 0


def test_a_job_whose_options_were_corrected_is_due_at_once(empty, site_file):
    for options, is_due in (('modle = "svm"', True), ('modle = "svm"', False), ('model = "svm"', True)):
        assert bool(refitting.run_due(empty, load_site(site_file(WEEKLY + options)), NOW_S)) == is_due


def test_a_job_that_was_stopped_stays_due_but_one_that_broke_does_not(empty, site_file, monkeypatch):
    site = load_site(site_file(WEEKLY))
    monkeypatch.setattr("herdstream.offline.activity.job.refit", Mock(side_effect=[SystemExit, MemoryError]))
    with pytest.raises(SystemExit):
        refitting.run_due(empty, site, NOW_S)
    assert [refitting.run_due(empty, site, NOW_S + each) for each in (60, 120)] == [{"activity": None}, {}]


def test_a_wrong_clock_or_a_damaged_note_does_not_stop_the_schedule(empty, site_file):
    site = load_site(site_file(WEEKLY))
    refitting.run_due(empty, site, NOW_S + 1000 * DAY_S)
    assert "activity" in refitting.run_due(empty, site, NOW_S)
    empty.blobs.replace("refits/activity.json", b"{")
    assert "activity" in refitting.run_due(empty, site, NOW_S)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[refit.activity]\nevery = "weekly"', "refit.activity: every: 'weekly' is no length of time"),
        ("[refit.activity]\npublish = true", "refit.activity: .*`every`"),
        ('[refit.actvity]\nevery = "7d"', "refit: .*`actvity`"),
    ],
)
def test_a_mistake_in_the_schedule_names_its_key(site_file, text, cause):
    with pytest.raises(InputError, match=cause):
        load_site(site_file(text))


def test_once_fails_when_a_job_does(empty, site_file):
    statuses = [
        run("refit", "--once", "--site", site_file(WEEKLY), "--data", empty.address) for _ in range(2)
    ]
    assert [each.returncode for each in statuses] == [1, 0]
    assert "The activity refit failed" in statuses[0].stderr and "Traceback" not in statuses[0].stderr


def test_the_command_waits_for_a_schedule_and_publishes_when_told(labelled, site_file, tmp_path):
    log = tmp_path / "refit.log"
    command = [*COMMAND, "refit", "--site", site_file(""), "--data", labelled.address]
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as process:

        def logged(text):
            assert process.poll() is None, log.read_text()
            return text in log.read_text()

        try:
            eventually(lambda: logged("No refit is scheduled"))
            site_file(WEEKLY + "publish = true")
            eventually(lambda: logged("Published activity-1"))
        finally:
            process.terminate()
    assert process.returncode == 0
    assert Registry(labelled).active() == {"activity": "activity-1"}
