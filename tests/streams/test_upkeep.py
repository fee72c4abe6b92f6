"""Compaction, retention, damaged checkpoints, backups and other places to store and to compute."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import herdstream
from herdstream.records.reading.files import ReadOptions
from herdstream.records.site.settings import Retention
from herdstream.records.storage.commits import FORMAT, Commit
from herdstream.records.storage.snapshot import Snapshot
from herdstream.records.storage.store import Store, Superseded
from herdstream.streams.history.backlog import Backlog
from herdstream.streams.history.importing import import_sources
from herdstream.streams.progress import no_progress
from herdstream.streams.upkeep import compaction
from support.partitions import consume, live_log
from support.service import running
from support.tables import COMPARED, START, as_rows, assert_same, assert_same_results, at, shaking, wandering


def compact(data, later_s=0, retention=None):
    return compaction.compact(Store(data), retention or Retention(), no_progress, time.time() + later_s)


def compact_and_collect(data):
    compact(data)
    compact(data, compaction.GRACE_S)


def files_in(data, folder):
    return len(list(Path(data, folder).rglob("*.*")))


@pytest.fixture(scope="module")
def parts():
    """Overlapping pieces of two herds, some of which conflict, and measurements."""
    fixes = [
        wandering(3, np.arange(0, 12 * 3600, 300), seed).assign(herd_id=herd)
        for seed, herd in enumerate("ab")
    ]
    measured = pd.DataFrame(
        {"herd_id": "a", "time": at(np.arange(20) * 1800), "variable": "grass", "value": np.arange(20.0)}
    )
    conflicting = fixes[0][100:130].assign(lat=lambda frame: frame["lat"] + 1e-4)
    return [
        fixes[0][:200],
        fixes[0][180:],
        fixes[1][::2],
        fixes[1][1::2],
        conflicting,
        measured,
        shaking("a0", np.arange(900) / 10).assign(herd_id="a"),
    ]


@settings(max_examples=5)
@given(
    order=st.permutations(range(7)),
    compact_after=st.sets(st.integers(0, 6), min_size=1),
    small=st.sampled_from([500, 3000, 10**6]),
    groups=st.sampled_from([1, 1000]),
)
def test_compacting_at_any_time_changes_nothing(parts, tmp_path_factory, order, compact_after, small, groups):
    plain, compacted = (tmp_path_factory.mktemp("data") for _ in range(2))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compaction, "SMALL_VALUES", small)
        patch.setattr(compaction, "MANIFEST_GROUPS", groups)
        for step, place in enumerate(order):
            for data in (plain, compacted):
                herdstream.process(parts[place], data)
            if step in compact_after:
                compact_and_collect(compacted)
    assert_same_results(compacted, plain, [*COMPARED, "measurements"])
    for data in (plain, compacted):
        herdstream.recompute(data)
    assert_same_results(compacted, plain)


def test_compaction_leaves_a_file_a_table_and_a_slow_reader_keeps_its_own(parts, tmp_path):
    for part in parts:
        herdstream.process(part, tmp_path)
    reader, before = Snapshot(Store(tmp_path)), herdstream.export("fixes", tmp_path)
    compact(tmp_path)
    assert sum(map(len, reader.results("fixes"))) == len(before)
    compact(tmp_path, compaction.GRACE_S)
    assert files_in(tmp_path, "results/fixes") == files_in(tmp_path, "archive/fixes") == 1
    assert files_in(tmp_path, "commits") == 2
    herdstream.process(parts[0], tmp_path)
    assert_same(herdstream.export("fixes", tmp_path), before)


def test_waiting_work_the_roster_and_a_live_partition_survive_compaction(tmp_path):
    (tmp_path / "site.toml").write_text('[herds.north]\nanimals = ["a0", "a1"]')
    old = wandering(3, np.arange(-86_400, -80_000, 60))
    log = live_log()
    for data in (tmp_path / "plain", tmp_path / "compacted"):
        herdstream.process(old[:3], data, site=tmp_path / "site.toml")
        partition = consume(data, log[:40])
        follower = Backlog(Store(data))
        import_sources(Store(data), [old[3:]], ReadOptions(), no_progress)
        if data.name == "compacted":
            compact_and_collect(data)
            partition.handle(40, log[40])
            with pytest.raises(Superseded):
                partition.commit().result()
        assert "north" in {mark.herd_id for _, mark in follower.refresh()}
        consume(data, log)
        herdstream.compact(data)
    assert_same_results(tmp_path / "compacted", tmp_path / "plain")


def test_nothing_expires_by_default_and_results_outlive_their_archive(tmp_path):
    now = pd.Timestamp.now("UTC").floor("D")
    fixes = wandering(3, np.arange(0, 10 * 86_400, 600))
    fixes["time"] += now - pd.Timedelta(days=10) - START.floor("D") - pd.Timedelta(hours=8)
    herdstream.process(fixes, tmp_path)
    whole = herdstream.export("herd", tmp_path)
    herdstream.compact(tmp_path)
    assert sum(piece.group.rows for piece in Snapshot(Store(tmp_path)).archive_pieces()) == len(fixes)

    (tmp_path / "site.toml").write_text("[retention]\narchive_days = 3\nresults_days = 6")
    herdstream.compact(tmp_path, site=tmp_path / "site.toml")
    kept_days = sum(piece.group.rows for piece in Snapshot(Store(tmp_path)).archive_pieces()) / (3 * 144)
    assert kept_days == 3 + 3.5, "and the look-back of ten-minute collars"
    herdstream.recompute(tmp_path)
    kept = whole[whole["time"] >= now - pd.Timedelta(days=6)]
    assert_same(herdstream.export("herd", tmp_path), kept)
    assert not Backlog(Store(tmp_path)).refresh()


def test_only_old_files_that_nothing_lists_are_swept(tmp_path):
    consume(tmp_path, live_log())
    compact(tmp_path)
    before = herdstream.export("activity", tmp_path)
    (tmp_path / "results/activity/left-behind.parquet").touch()
    assert compaction.delete_orphans(Store(tmp_path)) == 0
    assert compaction.delete_orphans(Store(tmp_path), time.time() + 2 * compaction.ORPHAN_AGE_S) == 1
    assert_same(herdstream.export("activity", tmp_path), before)


@pytest.mark.parametrize("damaged", [1, 2], ids=["the last", "both"])
def test_a_damaged_checkpoint_falls_back_and_nothing_is_lost_or_doubled(damaged, tmp_path):
    log = live_log()
    calm = consume(tmp_path / "calm", log)
    for stop in (20, 41, 82):
        consume(tmp_path / "data", log[:stop])
    (position,) = Snapshot(Store(tmp_path / "data")).census.positions.values()
    for each in (position, position.before)[:damaged]:
        path = tmp_path / "data" / each.checkpoint
        path.write_bytes(path.read_bytes()[:-900] + bytes(900))
    assert consume(tmp_path / "data", [], commit=False).offset == (41, 0)[damaged - 1]
    assert consume(tmp_path / "data", log).status().counts == calm.status().counts
    assert_same_results(tmp_path / "data", tmp_path / "calm")
    assert files_in(tmp_path / "data", "checkpoints") == 3 - damaged


def test_a_commit_whose_answer_was_lost_is_made_once(tmp_path, monkeypatch):
    store = Store(tmp_path)
    create = store.blobs.create
    monkeypatch.setattr(store.blobs, "create", lambda *arguments: [create(*arguments) for _ in "ab"])
    assert store.append(Commit(FORMAT), 0) == store.head() == 1


def test_a_store_from_a_newer_release_is_refused_by_name(tmp_path):
    Store(tmp_path)
    (tmp_path / "commits").mkdir()
    (tmp_path / "commits/000000000001.json").write_text('{"format": 99, "files": 7}')
    with pytest.raises(herdstream.HerdstreamError, match="format 99, from a newer release"):
        herdstream.export("fixes", tmp_path)


def test_a_backup_of_a_running_service_restores_all_that_was_acknowledged(tmp_path):
    frame = shaking("a", np.arange(96 * 30) / 32)
    with running(tmp_path / "data") as service:
        service.post(as_rows(frame[:1000]))
        service.flush()
        compact(service.data)
        service.post(as_rows(frame[1000:2000]))
        herdstream.backup(tmp_path / "backup", service.data)
        with pytest.raises(herdstream.InputError, match="not empty"):
            herdstream.restore(tmp_path / "backup", service.data)
    herdstream.restore(tmp_path / "backup", tmp_path / "restored")
    with running(tmp_path / "restored") as service:
        service.post(as_rows(frame[2000:]))
        service.flush()
    herdstream.process(frame, tmp_path / "calm")
    assert_same_results(tmp_path / "restored", tmp_path / "calm", ["activity", "sample_flags"])


def test_a_bucket_holds_the_same_as_a_folder(parts, bucket, tmp_path):
    for data in (bucket, tmp_path / "folder"):
        herdstream.process(parts[:3], data)
        compact_and_collect(data)
        herdstream.process(parts[3:], data)
    assert_same_results(bucket, tmp_path / "folder")
    (tmp_path / "folder/mqtt.json").write_text("[]")
    herdstream.backup(f"{bucket}-backup", tmp_path / "folder")
    herdstream.restore(f"{bucket}-backup", f"{bucket}-restored")
    assert_same_results(f"{bucket}-restored", tmp_path / "folder")
    assert (Store(f"{bucket}-restored").root / "mqtt.json").read_text() == "[]"


def test_in_a_bucket_too_a_stalled_owner_is_shut_out(bucket):
    stalled = consume(bucket, live_log()[:30], commit=False)
    consume(bucket, live_log())
    with pytest.raises(Superseded):
        stalled.commit().result()
    assert len(herdstream.export("fixes", bucket)) == 600


def test_a_service_runs_on_a_bucket_through_kafka(parts, bucket, broker, tmp_path):
    with running(bucket, broker) as service:
        service.send(parts[2:4])
    herdstream.process(parts[2:4], tmp_path / "folder")
    assert_same_results(bucket, tmp_path / "folder")


def test_cores_and_a_dask_cluster_give_the_results_of_one_process(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("herdstream.records.storage.draft.GROUP_ROWS", 2000)
    seconds = (np.arange(0, 80 * 3600, 1800)[:, None] + np.arange(120) / 10).ravel()
    moving = seconds % 7200 < 3600
    frames = [
        shaking(name, seconds, np.where(moving, 2, 0.02)).assign(activity=np.where(moving, "go", "stop"))
        for name in ("a0", "a1")
    ]
    frames += [
        wandering(3, np.arange(0, 80 * 3600, 60)),
        wandering(2, np.arange(600)).assign(herd_id="small"),
    ]
    herdstream.process(frames, tmp_path / "one")
    herdstream.process(frames, tmp_path / "cores", jobs=2)
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        herdstream.process(frames, tmp_path / "dask", scheduler=cluster.scheduler_address)
        spread = herdstream.fit_activity(data=tmp_path / "dask", scheduler=cluster.scheduler_address)
    assert files_in(tmp_path / "dask", "results/herd") == 3, "the long herd is done in two parts"
    for name in ("cores", "dask"):
        assert_same_results(tmp_path / name, tmp_path / "one")
    alone = herdstream.fit_activity(data=tmp_path / "one", jobs=1)
    assert {key for key in alone if alone[key] != spread[key]} <= {"fitted", "input_fingerprints"}
