"""The broker away, the disk full, and the log deleted before it was read."""

import subprocess
from contextlib import closing, contextmanager, suppress

import numpy as np
import pytest
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition

import herdstream
from herdstream.records import messages
from herdstream.streams.log.kafka_topics import PARTITIONS
from support.faults import assert_stored_once
from support.load import Load
from support.processes import cluster, require_kafka
from support.tables import as_rows, observations_of, shaking, wandering

# Frames of nearly a megabyte, which come to far more than memory may grow by.
REFUSED_FRAMES, ALLOWED_GROWTH_BYTES = 300, 60e6


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    try:
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder], check=True, capture_output=True
        )
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("filling a disk needs the right to mount a small tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def kept_full(disk):
    """Yields a function that takes up any room that has come free."""
    with (disk / "ballast").open("wb", buffering=0) as ballast:

        def fill():
            with suppress(OSError):
                for _ in range(64):
                    ballast.write(bytes(2**20))

        fill()
        yield fill
    (disk / "ballast").unlink()


def assert_refuses_in_flat_memory(running, before_each=lambda: None):
    (frame,) = messages.pack(
        "refused", observations_of(shaking("a", np.arange(30_000) / 32).assign(herd_id="refused")), 0
    )
    memory_bytes = []
    for _ in range(REFUSED_FRAMES):
        before_each()
        reply = running.client.post("/v1/frames", content=frame)
        assert (reply.status_code, "Retry-After" in reply.headers) == (503, True)
        memory_bytes.append(sum(each.memory_bytes() for each in (running.web, *running.workers)))
    assert memory_bytes[-1] - memory_bytes[10] < ALLOWED_GROWTH_BYTES
    running.wait_until(lambda: before_each() or not running.is_healthy())


def wait_for_more(running, load):
    before = load.replies[200]
    running.wait_until(lambda: load.replies[200] > before + 20)


def assert_recovers(running, load):
    wait_for_more(running, load)
    acknowledged = load.finish()
    running.flush()
    running.wait_until(running.is_healthy)
    assert_stored_once(running.data, acknowledged, running.folder / "calm")
    assert "Traceback" not in running.output()


def test_with_its_disk_full_the_embedded_service_refuses_and_then_recovers(small_disk, tmp_path):
    with cluster(tmp_path, 0, small_disk / "data") as running, closing(Load(running, 1000, seed=2)) as load:
        wait_for_more(running, load)
        with kept_full(small_disk) as fill:
            running.wait_until(lambda: fill() or load.replies[503])
            assert_refuses_in_flat_memory(running, fill)
        assert_recovers(running, load)


def test_a_worker_whose_disk_was_full_takes_its_partitions_up_again(small_disk, tmp_path):
    require_kafka()
    with cluster(tmp_path, 1, small_disk / "data") as running, closing(Load(running, 1000, seed=3)) as load:
        wait_for_more(running, load)
        with kept_full(small_disk) as fill:
            running.ask("POST", "/v1/flush", timeout=1)
            running.wait_until(lambda: fill() or "Cannot take up the partitions" in running.workers[0].said())
            wait_for_more(running, load)
        assert_recovers(running, load)


def test_with_the_broker_away_the_service_refuses_and_then_recovers(tmp_path):
    require_kafka()
    with cluster(tmp_path, 2) as running, closing(Load(running, 1000, seed=4)) as load:
        wait_for_more(running, load)
        running.broker.kill()
        running.wait_until(lambda: load.replies[503])
        # One worker is stopped meanwhile, which must not hang, and the other waits the outage out.
        running.workers.pop().stop()
        assert_refuses_in_flat_memory(running)
        running.broker.start()
        assert_recovers(running, load)


def test_what_the_log_deleted_unread_is_reported_and_the_rest_goes_on(tmp_path):
    require_kafka()
    rows = as_rows(wandering(1, np.arange(30)))
    with cluster(tmp_path, 1) as running:
        running.client.post("/v1/observations", json=rows[:10])
        running.flush()
        running.workers[0].stop()
        running.client.post("/v1/observations", json=rows[10:20])
        running.ask("POST", "/v1/flush", timeout=1)
        partitions = [TopicPartition(f"{running.topic_prefix}.log", number) for number in range(PARTITIONS)]
        with (
            closing(KafkaConsumer(bootstrap_servers=running.broker.address)) as consumer,
            closing(KafkaAdminClient(bootstrap_servers=running.broker.address)) as admin,
        ):
            admin.delete_records(consumer.end_offsets(partitions))
        running.client.post("/v1/observations", json=rows[20:])
        running.workers[0].start()
        running.flush()
    assert len(herdstream.export("fixes", running.data)) == 20
    assert herdstream.export("dead_letters", running.data)["kind"].tolist() == ["log_gap"] * PARTITIONS
