"""Repeated frames, and a crash at every write of a commit, a recomputation and a compaction."""

import errno
import itertools
import shutil
import time
from contextlib import closing

import msgspec
import numpy as np
import pytest

import herdstream
from herdstream.records import messages
from herdstream.records.messages import Frame, Tick
from herdstream.records.results import archived
from herdstream.records.site.settings import Retention
from herdstream.records.storage.snapshot import Snapshot
from herdstream.records.storage.store import Store
from herdstream.streams.backoff import Backoff
from herdstream.streams.history.backlog import Backlog
from herdstream.streams.history.reviser import catch_up
from herdstream.streams.intake import repeats
from herdstream.streams.log import embedded
from herdstream.streams.log.partition import Partition
from herdstream.streams.progress import no_progress
from herdstream.streams.upkeep import compaction
from support.partitions import WRITER, consume, frames, live_log
from support.service import eventually
from support.tables import START_US, assert_same_results, wandering


def archived_rows(data, kind="fixes"):
    return sum(piece.group.rows for piece in Snapshot(Store(data)).pieces(archived(kind)))


def sent_again(data):
    frame = messages.decode(data)
    return messages.encode(msgspec.structs.replace(frame, received_us=frame.received_us + 7))


def test_frames_sent_again_are_taken_once_also_across_a_restart(tmp_path):
    log = live_log()
    consume(tmp_path / "calm", log)
    repeated = [sent_again(data) for data in log[:30] if isinstance(messages.decode(data), Frame)]
    consume(tmp_path / "data", log[:30])
    partition = consume(tmp_path / "data", [*log[:30], *repeated, *log[30:]])
    assert partition.status().counts["frames"] == {"repeated": 20}
    assert archived_rows(tmp_path / "data") == 600
    assert_same_results(tmp_path / "data", tmp_path / "calm")


def test_the_same_rows_under_another_herd_are_no_repeat(tmp_path):
    fixes = wandering(2, np.arange(5))
    consume(tmp_path, [*frames(fixes, herd_id="a"), *frames(fixes, herd_id="b"), live_log()[-1]])
    assert archived_rows(tmp_path) == 20


@pytest.mark.parametrize(("apart_us", "most_frames"), [(repeats.REMEMBERED_US // 3, 10**6), (1, 3)])
def test_frames_are_forgotten_by_age_and_by_number(apart_us, most_frames, tmp_path, monkeypatch):
    monkeypatch.setattr(repeats, "REMEMBERED_FRAMES", most_frames)
    sent = [frames(wandering(1, np.array([second])))[0] for second in range(20)]
    ticks = [messages.encode(Tick(clock_us=START_US + place * apart_us)) for place in range(20)]
    log = [*itertools.chain(*zip(ticks, sent, strict=True)), *sent[-3:], sent[0], live_log()[-1]]
    remembered = consume(tmp_path, log).state.recent_frames
    assert len(remembered.newer | remembered.older) <= 6
    assert herdstream.export("fixes", tmp_path)["flag"].tolist().count("duplicate") == 1


class Killed(BaseException):
    pass


def dying_store(data, writes):
    """A store that changes nothing more, not even to clean up, after so many writes and deletions."""
    store, done = Store(data), itertools.count()

    def counted(change):
        def changing(*arguments):
            if next(done) >= writes:
                raise Killed
            change(*arguments)

        return changing

    for name in ("create", "replace", "delete"):
        setattr(store.blobs, name, counted(getattr(store.blobs, name)))
    return store


def test_a_crash_at_any_write_of_a_commit_a_recomputation_or_a_compaction_changes_nothing(tmp_path):
    log = live_log()
    log.append(log.pop(3))
    log.append(log[-2])

    def work(store):
        partition = Partition(store, "log/0", WRITER)
        for offset, message in enumerate(log):
            partition.handle(offset, message)
        partition.commit().result()
        catch_up(store, Backlog(store), no_progress)
        for later_s in (0, compaction.GRACE_S):
            compaction.compact(store, Retention(), no_progress, time.time() + later_s)

    consume(tmp_path / "start", log[:20])
    consume(tmp_path / "start", log[:50])
    work(Store(tmp_path / "calm"))
    for writes in range(200):
        data = shutil.copytree(tmp_path / "start", tmp_path / "crashed")
        try:
            work(dying_store(data, writes))
            break
        except Killed:
            work(Store(data))
        assert (archived_rows(data), archived_rows(data, "samples")) == (600, 6400)
        assert_same_results(data, tmp_path / "calm", ["fixes", "activity", "herd"])
        shutil.rmtree(data)
    assert 40 < writes < 199


def test_the_embedded_engine_starts_again_when_the_store_takes_writes_again(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    store = Store(tmp_path)
    flush = messages.encode(Tick(clock_us=START_US + 10**10, flush=True))
    monkeypatch.setattr(embedded, "RETRY_S", 0.1)
    with closing(embedded.EmbeddedLog(store)) as log:
        with monkeypatch.context() as patch:
            for name in ("create", "replace"):
                patch.setattr(store.blobs, name, full)
            log.append(("herd", message) for message in live_log())
            eventually(lambda: log.broadcast(flush) and "No space" in (log.problem() or ""))
        eventually(lambda: log.broadcast(flush) and archived_rows(tmp_path))
        assert not log.problem()
    assert archived_rows(tmp_path) == 600


def test_compaction_writes_a_row_a_few_times_and_not_once_for_each_later_compaction(tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "ALWAYS_JOINED_VALUES", 0)
    fixes, written = wandering(1, np.arange(320)), {}
    partition = consume(tmp_path / "data", [])
    for start in range(0, len(fixes), 10):
        for message in (*frames(fixes[start : start + 10]), messages.encode(Tick(clock_us=START_US + 10**9))):
            partition.handle(partition.offset, message)
        partition.commit().result()
        compaction.compact(Store(tmp_path / "data"), Retention(), no_progress)
        pieces = Snapshot(Store(tmp_path / "data")).pieces(archived("fixes"))
        assert len(pieces) <= 5
        written |= {piece.path: piece.group.rows for piece in pieces}
    assert sum(written.values()) <= 4 * len(fixes)
    assert herdstream.export("fixes", tmp_path / "data")["time"].tolist() == fixes["time"].tolist()


def test_waits_double_up_to_a_limit_and_start_afresh_after_a_calm():
    backoff = Backoff(first_s=1, longest_s=5)
    assert [backoff.next_s(now_s) for now_s in (0, 1, 3, 7, 12, 100)] == [1, 2, 4, 5, 5, 1]
