"""Passes that use more than one thread give what one thread gives, and leave none behind."""

import itertools
import threading

import numpy as np
import pandas as pd
import pytest

import herdstream
from herdstream.records.reading.options import ReadOptions
from herdstream.records.storage.snapshot import ALL_TIME, Snapshot
from herdstream.records.storage.store import Store
from herdstream.streams.bulk import read_ahead
from herdstream.streams.history.importing import import_sources
from herdstream.streams.progress import no_progress
from support.tables import assert_same_results, shaking, wandering


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr("pyarrow.cpu_count", lambda: 2)


def test_items_keep_their_order_and_an_error_its_place():
    def items():
        yield from (0, None, {})
        raise herdstream.InputError("line 4")

    ahead = read_ahead(items())
    assert list(itertools.islice(ahead, 3)) == [0, None, {}]
    with pytest.raises(herdstream.InputError, match="line 4"):
        next(ahead)


def test_reading_stays_a_bounded_way_ahead_and_stops_with_its_user():
    made, threads = [], set(threading.enumerate())
    ahead = read_ahead(made.append(threading.get_ident()) for _ in itertools.count())
    next(ahead)
    ahead.close()
    assert len(made) == 2
    assert threading.get_ident() not in made
    assert set(threading.enumerate()) <= threads


@pytest.fixture
def spills(monkeypatch):
    """Six blocks, each written on its own, that give the same times different positions."""
    monkeypatch.setattr("herdstream.records.reading.sources.BLOCK_ROWS", 10)
    monkeypatch.setattr("herdstream.records.storage.draft.SPILL_VALUES", 1)
    return pd.concat(wandering(1, np.arange(10)).assign(lat=block) for block in range(6))


def test_rows_keep_their_order_of_arrival_when_an_earlier_spill_is_stored_later(spills, tmp_path):
    store, calls, second_done = Store(tmp_path), itertools.count(), threading.Event()
    replace = store.blobs.replace

    def first_is_slow(path, data):
        is_first = not next(calls)
        assert not is_first or second_done.wait(60)
        replace(path, data)
        second_done.set()

    store.blobs.replace = first_is_slow
    import_sources(store, [spills], ReadOptions(), no_progress)
    ((_, archived),) = Snapshot(store).observations({"fixes": ALL_TIME}, None)
    assert archived["fixes"]["lat"].to_pylist() == spills["lat"].tolist()


@pytest.mark.parametrize("failing", [0, 3, 5])
def test_a_spill_that_fails_leaves_nothing_behind(failing, spills, tmp_path):
    store, calls = Store(tmp_path), itertools.count()
    replace = store.blobs.replace

    def fill_disk(path, data):
        if next(calls) == failing:
            raise OSError("No space left on device")
        replace(path, data)

    store.blobs.replace = fill_disk
    with pytest.raises(OSError, match="No space"):
        import_sources(store, [spills], ReadOptions(), no_progress)
    assert (store.head(), list(tmp_path.rglob("*.parquet"))) == (0, [])


@pytest.fixture
def long_herd(monkeypatch):
    monkeypatch.setattr("herdstream.streams.history.cores.WORTH_THREADS_SAMPLES", 0)
    monkeypatch.setattr("herdstream.records.storage.draft.GROUP_ROWS", 2000)
    seconds = (np.arange(0, 8 * 3600, 600)[:, None] + np.arange(-10, 20, 0.1)).ravel()
    return [pd.concat([shaking("a0", seconds), shaking("a1", seconds)]), wandering(2, np.arange(0, 600, 5))]


def test_threads_share_a_long_herd_and_change_nothing(long_herd, tmp_path, monkeypatch):
    callers = set()
    herdstream.process(long_herd, tmp_path / "two", on_progress=lambda *_: callers.add(threading.get_ident()))
    monkeypatch.setattr("pyarrow.cpu_count", lambda: 1)
    herdstream.process(long_herd, tmp_path / "one")
    assert [len(list((tmp_path / name / "results/activity").iterdir())) for name in ("one", "two")] == [1, 2]
    assert callers == {threading.get_ident()}
    assert_same_results(tmp_path / "two", tmp_path / "one")


def test_an_interrupted_job_stops_its_threads_and_commits_no_results(long_herd, tmp_path):
    def interrupt(stage, share):
        if stage == "Processing" and next(calls):
            raise KeyboardInterrupt

    calls, threads = itertools.count(), set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        herdstream.process(long_herd, tmp_path, on_progress=interrupt)
    assert not [each for each in set(threading.enumerate()) - threads if each.name.startswith("replay")]
    assert not any(commit.revision for _, commit in Store(tmp_path).commits())
