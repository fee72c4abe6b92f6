"""Whatever happens to the service or its files, nobody is told twice."""

import json
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest

import herdstream
from herdstream.records.site.settings import Retention
from herdstream.records.storage.registry import active_path
from herdstream.records.storage.snapshot import Snapshot
from herdstream.records.storage.store import commit_path
from herdstream.streams.incidents import outbox
from herdstream.streams.incidents.desk import Desk
from herdstream.streams.progress import no_progress
from herdstream.streams.upkeep.compaction import GRACE_S, compact
from support.incidents import Farm, alert_row, commit_alerts, webhook
from support.mock_http import Reply, mock_server
from support.service import eventually

ONE_ATTEMPT = """
import sys
from pathlib import Path
from herdstream.records.site.settings import load_site
from herdstream.records.storage.store import Store
from herdstream.streams.incidents.courier import deliver_next
from herdstream.streams.incidents.ledger import Ledger
folder, now_us = Path(sys.argv[1]), int(sys.argv[2])
deliver_next(Ledger(Store(folder / "data"), lambda: load_site(folder / "site.toml"), lambda: now_us), "hook")
"""


def animals(receiver):
    return [each["data"]["animal_id"] for each in receiver.bodies()]


def test_restarts_and_replays_change_nothing(farm, receiver):
    row = farm.alert("down")
    farm.start()
    farm.store_rows(row)
    farm.wait(20)
    farm.close(row)
    farm.wait(20)
    history = farm.history()
    farm.store_rows(row)
    farm.start()
    farm.wait(600)
    assert (receiver.kinds(), farm.states(), farm.history()) == (
        ["opened", "resolved"],
        ["resolved"],
        history,
    )


def test_a_kill_between_sending_and_recording_repeats_the_same_message(tmp_path, receiver):
    def take_and_kill(request):
        reply = receiver(request)
        if len(receiver.requests) == 1:
            sender.kill()
            sender.wait()
        return reply

    with mock_server(take_and_kill) as url:
        farm = Farm(tmp_path, webhook(url))
        commit_alerts(farm.store, row := alert_row("down"))
        farm.follower.catch_up()
        sender = subprocess.Popen([sys.executable, "-c", ONE_ATTEMPT, tmp_path, str(farm.now_us)])
        assert sender.wait(120) == -signal.SIGKILL
        commit_alerts(farm.store, row | {"closed": farm.now_us})
        farm.now_us += 3600 * 10**6
        farm.start()
        farm.wait(15)
    first, again, all_clear = receiver.accepted
    assert (first.headers["webhook-id"], first.body) == (again.headers["webhook-id"], again.body)
    assert json.loads(all_clear.body)["type"] == "incident.resolved"


def test_an_incident_is_never_stored_without_its_notices(farm, receiver, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(outbox, "save_notice", lambda *_: 1 / 0)
        farm.alert("down")
    assert farm.states() == []
    farm.work()
    assert receiver.kinds() == ["opened"]


@pytest.mark.parametrize("place", ["folder", "bucket"])
def test_alerts_that_were_compacted_while_the_service_was_away_are_told(farm, receiver, place, request):
    if place == "bucket":
        farm.start(request.getfixturevalue("bucket"))
    farm.alert("down", "before")
    commit_alerts(farm.store, alert_row("down", "meanwhile"))
    for later_s in (0, 2 * GRACE_S):
        compact(farm.store, Retention(), no_progress, time.time() + later_s)
    assert not farm.store.blobs.exists(commit_path(2))
    farm.start()
    farm.alert("down", "after")
    assert animals(receiver) == ["before", "meanwhile", "after"]


def test_following_reads_only_what_is_new(farm, monkeypatch):
    for name in "abc":
        farm.alert("down", name)
    commit_alerts(farm.store, alert_row("down"))
    paths, read = [], farm.store.blobs.read
    monkeypatch.setattr(farm.store.blobs, "read", lambda path: paths.append(path) or read(path))
    farm.work()
    farm.work()
    assert [path.split("/")[0] for path in paths] == ["commits", "results"]


@pytest.mark.parametrize("while_running", [False, True])
def test_lost_records_are_made_again_in_silence(farm, receiver, while_running):
    farm.alert("down")
    before = farm.incidents()
    farm.wait(1)
    farm.ledger.database.path.unlink()
    farm.work() if while_running else farm.start()
    assert farm.incidents() == before
    farm.wait(1)
    farm.alert("health")
    farm.alert("down", "bella")
    assert animals(receiver) == ["daisy", "bella"]


def test_a_restored_backup_keeps_incidents_and_repeats_nothing_that_the_original_sent(
    farm, receiver, tmp_path
):
    farm.alert("down", "seen")
    farm.handle("acknowledged")
    receiver.reply = Reply(status=503)
    farm.alert("down", "waiting")
    herdstream.backup(tmp_path / "backup", farm.store.address)
    receiver.reply = Reply()
    farm.wait(1)
    later = farm.alert("down", "later")
    farm.wait(1)
    herdstream.restore(tmp_path / "backup", tmp_path / "restored")
    farm.start(tmp_path / "restored")
    farm.store_rows(later)
    farm.wait(1)
    farm.alert("down", "new")
    assert animals(receiver) == ["seen", "seen", "waiting", "later", "new"]
    assert sorted(farm.states()) == ["acknowledged", "open", "open", "open"]


def test_a_damaged_file_of_alerts_holds_up_no_later_one(farm, receiver):
    farm.alert("down", "first")
    commit_alerts(farm.store, alert_row("down", "lost"))
    farm.store.blobs.replace(Snapshot(farm.store).recent_files[-1].path, b"rubbish")
    farm.alert("down", "last")
    assert animals(receiver) == ["first", "last"] and "damaged" in farm.follower.damage


def test_damaged_records_are_set_aside(farm, receiver):
    farm.alert("down")
    farm.wait(1)
    farm.ledger.database.path.write_bytes(b"rubbish" * 1000)
    with closing(Desk(farm.store, lambda: farm.site, lambda: farm.now_us)):
        eventually(farm.ledger.database.path.with_suffix(".damaged").exists)
        eventually(farm.incidents)
    farm.work()
    assert receiver.kinds() == ["opened"]


def test_a_recipient_that_hangs_holds_up_no_other_and_two_services_send_once(tmp_path, receiver):
    may_answer = threading.Event()
    with mock_server(lambda request: may_answer.wait(120) and receiver(request)) as slow:
        farm = Farm(tmp_path, webhook(slow, "a-slow") + webhook(receiver.url))
        desks = [Desk(farm.store, lambda: farm.site, lambda: farm.now_us) for _ in range(2)]
        try:
            for count, name in enumerate(("daisy", "bella"), 1):
                commit_alerts(farm.store, alert_row("down", name))
                eventually(lambda count=count: len(receiver.kinds()) == count)
            assert receiver.kinds("a-slow") == []
            may_answer.set()
            eventually(lambda: len(receiver.kinds("a-slow")) >= 2)
        finally:
            may_answer.set()
            for desk in desks:
                desk.close()
    assert len(receiver.requests) == 4


def test_old_incidents_are_bounded_and_those_that_go_on_stay(farm, receiver):
    farm.alert("down", "going")
    for name in "abc":
        farm.wait(24 * 60)
        farm.close(farm.alert("down", name))
    farm.ledger.prune(most=3)
    assert [each["animal_id"] for each in farm.incidents()] == ["c", "b", "going"]
    farm.wait(60)
    farm.change_site("[retention]\nresults_days = 1")
    farm.ledger.prune()
    assert [each["animal_id"] for each in farm.incidents()] == ["c", "going"]
    with farm.ledger.database.transaction() as connection:
        assert connection.execute("SELECT count(*) FROM evidence").fetchone() == (2,)


def test_a_backup_keeps_labels_and_what_a_rollback_needs(farm, tmp_path):
    kept = {"labels/a.json": b"{}", active_path("activity"): b"activity-1 5\nactivity-2 6"}
    for path, content in kept.items():
        farm.store.blobs.replace(path, content)
    herdstream.backup(tmp_path / "backup", farm.store.address)
    assert {path: (tmp_path / "backup" / path).read_bytes() for path in kept} == kept
