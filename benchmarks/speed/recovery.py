"""Recovering and publishing."""

import os
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import msgspec
from kafka.partitioner import murmur2

from benchmarks.farms import train_classifier
from benchmarks.harness import note, row, sized, table, wall_s
from herdstream.models.acceleration.resampling import WINDOW_US
from herdstream.models.units import MINUTE_US, SECOND_US
from herdstream.offline.simulator import Scenario, simulate_chunks
from herdstream.records import arrays, messages
from herdstream.records.storage.checkpoint import dump_state
from herdstream.records.storage.collars import Census
from herdstream.records.storage.commits import FORMAT, Commit
from herdstream.records.storage.draft import Draft
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.store import Store
from herdstream.streams.engine.herd import HerdEngine
from herdstream.streams.engine.marks import look_back_us
from herdstream.streams.intake.ingest import TICK_INTERVAL_S
from herdstream.streams.live.loading import load_model
from herdstream.streams.log.checkpoints import Checkpoints
from herdstream.streams.log.commit_schedule import USUAL_INTERVAL_S
from herdstream.streams.log.interface import now_us
from herdstream.streams.log.kafka_log import KafkaLog
from herdstream.streams.log.partition import PartitionState
from herdstream.streams.service import RESTART_DELAY_S
from support.processes import Broker, Cluster
from support.service import eventually, run

HERD_SIZE, FRAME_S = sized(100, smoke=3), 3
COLLARS = sized(10_000, smoke=240)
LONGEST_RUN_S, WARM_ACCELERATION_S, WARM_CHUNK_S = 400, 300, 300
CAUGHT_UP_S = 2


def one_herd(model):
    """A warmed engine, and the frames that follow. Every herd is a copy of it under another name."""
    warm_s = (look_back_us(MINUTE_US) // SECOND_US // 3600 + 1) * 3600 + 1800
    tracks = Scenario(HERD_SIZE, (warm_s + LONGEST_RUN_S) / 3600, seed=1, acceleration_hz=0)
    motion = Scenario(
        HERD_SIZE,
        (WARM_ACCELERATION_S + LONGEST_RUN_S) / 3600,
        seed=1,
        start=tracks.start + timedelta(seconds=warm_s - WARM_ACCELERATION_S),
    )
    live_from_us = (tracks.start_s + warm_s) * SECOND_US
    # The data lag the clock by a constant, which costs no waiting.
    shift_us = now_us() - live_from_us
    samples = {chunk.end_us: chunk.observations["samples"] for chunk in simulate_chunks(motion, WARM_CHUNK_S)}
    engine, frames = HerdEngine(next(iter(samples.values()))["herd_id"][0].as_py()), []
    for chunk in simulate_chunks(tracks, WARM_CHUNK_S):
        tables = {"fixes": chunk.observations["fixes"]}
        tables |= {"samples": samples.pop(chunk.end_us)} if chunk.end_us in samples else {}
        if chunk.end_us <= live_from_us:
            engine.observe(arrays.stamp(tables, chunk.end_us + shift_us), played=False)
            engine.tick(chunk.end_us + shift_us, model)
            continue
        start_us = live_from_us + len(frames) * FRAME_S * SECOND_US
        cuts_us = range(start_us + FRAME_S * SECOND_US, chunk.end_us, FRAME_S * SECOND_US)
        for part in arrays.cut_in_time(tables, cuts_us):
            (frame,) = messages.pack(engine.herd_id, arrays.by_herd(part)[engine.herd_id], 0)
            frames.append(messages.decode(frame))
    assert len(engine.members.ids) == HERD_SIZE
    return engine, frames


def store_warm_state(store, log, engine, herd_ids, models):
    """Returns the bytes of all checkpoints."""
    size_bytes = 0
    for number, (name, offset) in enumerate(sorted_by_number(log.broadcast(tick(models)))):
        engines = {
            herd_id: replace(engine, herd_id=herd_id)
            for herd_id in herd_ids
            if (murmur2(herd_id.encode()) & 0x7FFFFFFF) % log.partitions == number
        }
        state = dump_state(PartitionState(engines, models=models, running=models))
        Checkpoints(store, name, Census(store).refreshed()).save(
            Draft(store), Commit(FORMAT), offset + 1, state
        )
        size_bytes += len(state)
    return size_bytes


def sorted_by_number(by_partition):
    return sorted(by_partition.items(), key=lambda each: int(each[0].rpartition("/")[2]))


def tick(models):
    return messages.encode(messages.Tick(clock_us=now_us(), models=models))


def send_in_real_time(log, frames, herd_ids, registry, stopping):
    """Returns how far the sending ever fell behind."""
    ticks, due_s, behind_s = round(FRAME_S / TICK_INTERVAL_S), time.monotonic(), 0.0
    for frame in frames:
        for first in range(ticks):
            due_s += TICK_INTERVAL_S
            if stopping.wait(due_s - time.monotonic()):
                return behind_s
            behind_s = max(behind_s, time.monotonic() - due_s)
            log.append(
                (each, messages.encode(msgspec.structs.replace(frame, herd_id=each, received_us=now_us())))
                for each in herd_ids[first::ticks]
            )
            log.broadcast(tick(registry.active()))
    raise AssertionError("the data ran out")


def is_caught_up(log):
    lags_us = [now_us() - status.clock_us for status in log.statuses().values()]
    return len(lags_us) == log.partitions and max(lags_us) < CAUGHT_UP_S * SECOND_US


def windows(status):
    return status.counts.get("results", {}).get("activity", 0)


def oldest_commit_s(log, names):
    return time.time() - min(log.statuses()[name].stored_at_s for name in names)


def kill_and_time(cluster, log, models):
    victim = cluster.workers[0]
    numbers = re.findall(r"Working on partitions (.*)\.", victim.said())[-1].split(", ")
    names = [log.topics.partition_name(number) for number in numbers]
    eventually(lambda: oldest_commit_s(log, names) > sized(USUAL_INTERVAL_S - 2, smoke=1), 180)
    age_s = oldest_commit_s(log, names)
    victim.kill()
    killed_s, before, ends = time.monotonic(), log.statuses(), log.broadcast(tick(models))
    if len(cluster.workers) == 1:
        time.sleep(RESTART_DELAY_S)
        victim.start()
    flowing_s = {}

    def all_flow():
        for name in set(names) - flowing_s.keys():
            status = log.statuses()[name]
            if status.offset > ends[name] and windows(status) > windows(before[name]):
                flowing_s[name] = time.monotonic() - killed_s
        return len(flowing_s) == len(names)

    eventually(all_flow, 150)
    eventually(lambda: is_caught_up(log), 150)
    table(
        "Workers", "Its oldest commit, s", "New results in its first partition, s", "In all", "All caught up"
    )
    row(
        len(cluster.workers),
        age_s,
        min(flowing_s.values()),
        max(flowing_s.values()),
        time.monotonic() - killed_s,
    )


def publish_and_roll_back(cluster, log, models):
    registry, first = Registry(Store(cluster.data)), models["activity"]
    version = registry.load(first)
    second = registry.save("activity", version.arrays, version.description, registry.held_out(first))
    swaps = [(("publish", second), second), (("rollback", "activity"), first)] * sized(3, smoke=1)
    table("Command", "It took, s", "Every partition reported the change after, s")
    for arguments, expected in swaps:
        time.sleep(sized(5, smoke=0))
        command_s = wall_s(run, "models", *arguments, "--data", cluster.data, check=True)
        later_s = wall_s(
            eventually, lambda: all(each.models["activity"] == expected for each in log.statuses().values())
        )
        row(f"`models {arguments[0]}`", command_s, later_s)


def under_load(cluster, workers, disturb):
    models = {"activity": train_classifier(cluster.folder, cluster.data)[0]}
    store = Store(cluster.data)
    engine, frames = one_herd(load_model(Registry(store), models["activity"]).model)
    herd_ids = [f"simulated-{number}" for number in range(COLLARS // HERD_SIZE)]
    cluster.broker = Broker(cluster.folder / "kafka")
    eventually(cluster.broker.is_ready)
    stopping = threading.Event()
    with closing(KafkaLog(cluster.broker.address, store.id)) as log, ThreadPoolExecutor(1) as sender:
        size_bytes = store_warm_state(store, log, engine, herd_ids, models)
        cluster.workers = [cluster.spawn_worker() for _ in range(workers)]
        eventually(lambda: all(worker.is_ready() for worker in cluster.workers))
        started_s = time.monotonic()
        sending = sender.submit(send_in_real_time, log, frames, herd_ids, Registry(store), stopping)
        try:
            eventually(lambda: is_caught_up(log))
            disturb(cluster, log, models)
        except BaseException:
            print(cluster.output(), file=sys.stderr)
            raise
        finally:
            stopping.set()
        sent_s = time.monotonic() - started_s
        flagged = [status.counts["flagged"] for status in log.statuses().values()]
        assert not any(flagged), f"rows were left out of the maths: {flagged}"
        seconds = sum(map(windows, log.statuses().values())) * WINDOW_US / SECOND_US / COLLARS
        note(
            f"Activity covers {seconds:.0f} s a collar, of the {sent_s:.0f} s that were sent. "
            f"The sender was at most {sending.result():.1f} s behind, "
            f"and a collar's state was {size_bytes / COLLARS / 1000:.0f} kB."
        )


def with_cluster(folder, workers, disturb):
    folder.mkdir()
    with closing(Cluster(folder, folder / "data")) as cluster:
        os.environ["HERDSTREAM_TOPIC_PREFIX"] = cluster.topic_prefix
        under_load(cluster, workers, disturb)


def kill(folder):
    """10,000 simulated collars in herds of 100 send 32 Hz and 1 Hz through Kafka in real time, to workers whose
    state has been warmed over 14 hours. One is killed at the worst moment, just before a commit. A lone worker
    is started again after 2 s, as `serve` does. The target is new results within 30 s.
    """
    for workers in sized((2, 1), smoke=(1,)):
        with_cluster(folder / str(workers), workers, kill_and_time)


def publishing(folder):
    """The classifier is swapped under the same load, with two workers. The target is 5 s."""
    with_cluster(folder / "cluster", sized(2, smoke=1), publish_and_roll_back)


PARTS = ()
LONG_PARTS = (kill, publishing)
