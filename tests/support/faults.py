"""Faults done to a service under load, and the checks that it has lost and doubled nothing."""

import random
import time
from collections import Counter
from contextlib import closing

from filelock import FileLock, Timeout

import herdstream
from herdstream.records.results import archived
from herdstream.records.storage.checkpoint import load_state
from herdstream.records.storage.collars import Census
from herdstream.records.storage.snapshot import Snapshot
from herdstream.records.storage.store import Store
from herdstream.streams.history.backlog import Backlog
from herdstream.streams.history.reviser import catch_up
from herdstream.streams.log.checkpoints import Checkpoints
from herdstream.streams.log.partition import PartitionState
from herdstream.streams.log.worker import SESSION_TIMEOUT_S
from herdstream.streams.progress import no_progress
from support.load import Load
from support.processes import cluster
from support.tables import COMPARED, assert_same_results

EITHER_WAY = ("kill_web", "stop_web", "damage_checkpoints", "kill_compaction", "kill_recomputation")
EMBEDDED_FAULTS = (*EITHER_WAY, "pause_web")
KAFKA_FAULTS = (
    *EITHER_WAY,
    "kill_worker",
    "pause_worker",
    "supersede_worker",
    "replace_worker",
    "kill_broker",
    "stop_broker",
)
TABLES = (*COMPARED, "readings", "dead_letters")
STEPS_PER_FAULT = 50


class Faults:
    """Each waits until its victim is at work, and none for a recovery, so they overlap."""

    def __init__(self, running, seed):
        self._cluster, self._random = running, random.Random(seed)
        self._store = Store(running.data)
        # Kills that are known to have come between a compaction's barrier and its summary.
        self.compactions_cut = 0

    def do(self, name):
        time.sleep(self._random.uniform(0, 1))
        # Some of these commits are under way when the fault comes.
        self._cluster.ask("POST", "/v1/flush", timeout=self._random.uniform(0.01, 0.5))
        getattr(self, name)()

    def _at_work(self, *processes):
        order = self._random.sample(processes, len(processes))
        return self._cluster.wait_until(
            lambda: next((each for each in order if not each.is_paused and each.is_ready()), None)
        )

    def _restart(self, process, end):
        end(process)
        process.start()

    def kill_web(self):
        self._restart(self._at_work(self._cluster.web), lambda web: web.kill())

    def stop_web(self):
        self._restart(self._at_work(self._cluster.web), lambda web: web.stop())

    def pause_web(self):
        self._at_work(self._cluster.web).pause(self._random.uniform(0.5, 3))

    def kill_worker(self):
        self._restart(self._at_work(*self._cluster.workers), lambda worker: worker.kill())

    def pause_worker(self):
        self._at_work(*self._cluster.workers).pause(SESSION_TIMEOUT_S + self._random.uniform(2, 5))

    def supersede_worker(self):
        """Claim a partition, as a worker does that stalled between being given it and taking it over."""
        self._at_work(*self._cluster.workers)
        census = Census(self._store).refreshed()
        Checkpoints(self._store, self._random.choice(sorted(census.positions)), census)
        self._cluster.ask("POST", "/v1/flush", timeout=0.5)

    def replace_worker(self):
        """One leaves the group in good order, and another joins."""
        self._restart(self._at_work(*self._cluster.workers), lambda worker: worker.stop())

    def kill_broker(self):
        self._restart(self._at_work(self._cluster.broker), lambda broker: broker.kill())

    def stop_broker(self):
        self._restart(self._at_work(self._cluster.broker), lambda broker: broker.stop())

    def damage_checkpoints(self):
        """Overwrite part of each newest checkpoint, or cut it short, after killing a process that needs them."""
        self._cluster.wait_until(self._has_new_checkpoint())
        victim = self._at_work(*(self._cluster.workers or [self._cluster.web]))
        victim.kill()
        for position in Census(self._store).refreshed().positions.values():
            if position.checkpoint and (path := self._cluster.data / position.checkpoint).exists():
                with path.open("r+b") as file:
                    file.seek(self._random.randrange(max(path.stat().st_size - 16, 1)))
                    file.write(self._random.randbytes(16))
                    if self._random.random() < 0.5:
                        file.truncate()
        victim.start()

    def _has_new_checkpoint(self):
        def checkpoints():
            return {each.checkpoint for each in Census(self._store).refreshed().positions.values()}

        def check():
            self._cluster.ask("POST", "/v1/flush", timeout=0.5)
            return None not in (now := checkpoints()) and now - before

        before = checkpoints()
        return check

    def kill_compaction(self):
        self._cluster.wait_until(self._has_new_checkpoint())
        read_until = self._store.head()
        compaction = self._cluster.spawn("compact")
        barrier = _at_once(
            lambda: next(
                (number for number, commit in self._store.commits(read_until) if commit.barrier), None
            )
        )
        time.sleep(self._random.uniform(0, 0.02))
        compaction.kill()
        self.compactions_cut += barrier not in self._store.summary_numbers()

    def kill_recomputation(self):
        """Kill the web process while it holds the lock under which it recomputes."""
        web, lock = self._at_work(self._cluster.web), FileLock(self._store.root / "recompute.lock")

        def is_recomputing():
            try:
                with lock.acquire(blocking=False):
                    return False
            except Timeout:
                return True

        def recomputes_soon():
            self._cluster.ask("POST", "/v1/flush", timeout=0.01)
            return _at_once(is_recomputing, timeout_s=2, is_required=False)

        self._cluster.wait_until(recomputes_soon)
        time.sleep(self._random.uniform(0, 0.05))
        self._restart(web, lambda web: web.kill())


def _at_once(check, timeout_s=120, is_required=True):
    """Like `eventually`, for states that last only a moment."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := check()) and time.monotonic() < deadline_s:
        time.sleep(0.005)
    assert value or not is_required, "waited in vain"
    return value


def schedule(kinds, count, seed):
    """Every kind equally often, in a seeded order."""
    choices = random.Random(seed)
    return [kind for _ in range(0, count, len(kinds)) for kind in choices.sample(kinds, len(kinds))][:count]


def stored_states(data):
    store = Store(data)
    positions = Census(store).refreshed().positions
    return {
        name: load_state(store.blobs.read(each.checkpoint), PartitionState)
        for name, each in positions.items()
    }


def assert_stored_once(data, acknowledged, calm):
    """The archive has each acknowledged row once, and the results are those of the same rows as files."""
    snapshot, rows = Snapshot(Store(data)), Counter()
    for tables in acknowledged:
        for kind, table in tables.items():
            herd_id = table["herd_id"].iloc[0]
            stored = sum(piece.group.rows for piece in snapshot.pieces(archived(kind), herd_id))
            assert stored == len(table), f"{herd_id} sent {len(table)} {kind}, and {stored} are archived"
            rows[kind] += stored
    herdstream.process([table for tables in acknowledged for table in tables.values()], calm, jobs=1)
    assert_same_results(data, calm, TABLES)
    return rows


def _assert_one_worker_agrees(running):
    """One undisturbed worker reads the same log. Its counts show that no recomputation has hidden a difference."""
    alone = Store(running.folder / "one-worker")
    ends = {name: each.offset for name, each in Census(Store(running.data)).refreshed().positions.items()}
    worker = running.spawn_worker(alone.address)

    def has_read_all():
        positions = Census(alone).refreshed().positions
        running.ask("POST", "/v1/flush", timeout=0.5)
        return worker.is_ready() and all(
            name in positions and positions[name].offset >= ends[name] for name in ends
        )

    running.wait_until(has_read_all)
    for process in (worker, *running.workers):
        process.stop()
    catch_up(alone, Backlog(alone), no_progress)
    assert_same_results(alone.address, running.data, TABLES)
    counts = [
        {name: state.counts for name, state in stored_states(data).items()}
        for data in (alone.address, running.data)
    ]
    assert counts[0] == counts[1]


def survive(folder, workers, names, seed, on_fault=lambda name: None):
    """Do the named faults to a service under load, check what it has stored, and return some counts."""
    with (
        cluster(folder, workers) as running,
        closing(Load(running, STEPS_PER_FAULT * (len(names) + 4), seed)) as load,
    ):
        faults = Faults(running, seed)
        for name in names:
            faults.do(name)
            load.raise_if_failed()
            on_fault(name)
        acknowledged = load.finish()
        running.flush()
        if workers:
            running.wait_until(
                lambda: all(each.is_ready() and not each.is_paused for each in running.workers)
            )
            _assert_one_worker_agrees(running)
        running.web.stop()
        rows = assert_stored_once(running.data, acknowledged, folder / "calm")
        output = running.output()
    states = stored_states(running.data).values()
    return {
        **{f"{kind} acknowledged and stored once": count for kind, count in rows.items()},
        "requests acknowledged": load.replies[200],
        "requests refused or unanswered": load.replies.total() - load.replies[200],
        "repeated frames dropped": sum(each.counts.get("frames", {}).get("repeated", 0) for each in states),
        "damaged checkpoints passed over": output.count("cannot be used"),
        "superseded commits refused": output.count("another process has written"),
        "rejoins": output.count("Joining the group again"),
        "compactions cut short": faults.compactions_cut,
    }
