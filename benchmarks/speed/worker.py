"""A worker through Kafka.

Simulated collars send 32 Hz acceleration and 1 Hz GPS to Apache Kafka. A trained classifier, every output,
the alert rules and the archive are on. What is timed has one core, and the broker and the senders have the others.
"""

import os
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version

import numpy as np
import psutil
from kafka import KafkaProducer

import herdstream
from benchmarks import ROOT
from benchmarks.farms import train_classifier
from benchmarks.feeds import FRAME_S, Frames, collar_messages
from benchmarks.harness import cell, peak_mb, python, row, sized, table, target
from benchmarks.speed.live import counted
from herdstream.models.units import HOUR_US, SECOND_US, floor_to
from herdstream.records import messages
from herdstream.records.storage.snapshot import Snapshot
from herdstream.records.storage.store import Store
from herdstream.streams.intake.ingest import TICK_INTERVAL_S
from herdstream.streams.log.interface import now_us
from herdstream.streams.log.kafka_log import KafkaLog
from herdstream.streams.log.kafka_topics import PARTITIONS
from herdstream.streams.log.status import LATENCY_EDGES_S
from support.kafka_broker import kafka_broker
from support.service import COMMAND, eventually, running

GOAL_COLLARS = 50_000
QUIX = "quixstreams==3.28.1"
# Each with the share of the feed that it is timed on.
QUIX_WAYS = {
    "each": ("Quix, a window at a time", 0.05),
    "batched": ("Quix, windows classified in batches by a sink", 0.5),
    "unwindowed": ("Quix, in batches, taking each message for a window", 0.5),
}
CLOSING_S = 330
TICK_US = int(TICK_INTERVAL_S * SECOND_US)
TIMED_CORE, *OTHER_CORES = sorted(os.sched_getaffinity(0))


@contextmanager
def on(*cores):
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores or before)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def start_of(seconds):
    """A recent time from which so many seconds are enough for every herd to close an hour, in its turn."""
    return floor_to(now_us(), HOUR_US) - HOUR_US - max(seconds - CLOSING_S, 2 * FRAME_S) * SECOND_US


def cpu_s(process):
    return sum(sum(each.cpu_times()[:2]) for each in (process, *process.children()))


def stored_rows(data, name):
    return sum(piece.group.rows for piece in Snapshot(Store(data)).pieces(name))


class Rig:
    """A data directory with a classifier, and its log."""

    def __init__(self, folder, broker):
        self.data, self.broker = folder / "data", broker
        self.models = {"activity": train_classifier(folder, self.data)[0]}
        self.log = KafkaLog(broker, Store(self.data).id)

    def tick(self, clock_us, **options):
        return self.log.broadcast(
            messages.encode(messages.Tick(clock_us=clock_us, models=self.models, **options))
        )

    def play(self, frames, first_us, wait_until=lambda _: None):
        """Sends frames, and ticks between them. Returns each partition's last offset."""
        tick_us, due = first_us + TICK_US, []
        for at_us, herd_id, frame in frames.arriving(first_us):
            if at_us >= tick_us or (due and at_us >= due[0][0] + TICK_US // 5):
                wait_until(due[-1][0])
                self.log.append([each[1:] for each in due])
                due = []
            while at_us >= tick_us:
                wait_until(tick_us)
                self.tick(tick_us)
                tick_us += TICK_US
            due.append((at_us, herd_id, frame))
        self.log.append([each[1:] for each in due])
        return self.tick(tick_us, flush=True)

    @contextmanager
    def worker(self):
        with on(TIMED_CORE):
            command = [*COMMAND, "worker", "--broker", self.broker, "--data", self.data]
            worker = psutil.Popen(command, stderr=subprocess.PIPE, text=True)
        with worker:
            try:
                next(line for line in worker.stderr if "Working on partitions" in line)
                yield worker
            finally:
                with suppress(psutil.NoSuchProcess):
                    worker.kill()

    def wait_for(self, ends, worker):
        statuses = self.log.statuses
        while not all(
            name in statuses() and statuses()[name].stored_offset > end for name, end in ends.items()
        ):
            assert worker.poll() is None, worker.stderr.read()
            time.sleep(0.1)

    def latency_counts(self):
        return np.sum([each.latency_counts for each in self.log.statuses().values()], axis=0)

    def check(self, collars, seconds):
        assert stored_rows(self.data, "archive/samples") == collars * seconds * 32
        assert stored_rows(self.data, "results/activity") == collars * seconds // FRAME_S
        assert stored_rows(self.data, "results/fixes") == collars * seconds
        assert seconds <= CLOSING_S or stored_rows(self.data, "results/hourly") == collars


@contextmanager
def rig_in(folder):
    folder.mkdir(exist_ok=True)
    with on(*OTHER_CORES), kafka_broker(folder) as broker:
        rig = Rig(folder, broker)
        with closing(rig.log):
            yield rig


def work_off(folder, collars, herd_size, seconds):
    """Prints a row, and returns the collars that the core keeps up with."""
    with rig_in(folder) as rig:
        start_us = start_of(seconds)
        ends = rig.play(Frames(collars, herd_size, seconds, start_us), start_us + FRAME_S * SECOND_US)
        os.sync()
        with rig.worker() as worker:
            started_s, started_cpu_s = time.monotonic(), cpu_s(worker)
            rig.wait_for(ends, worker)
            wall_s, used_s, peak = (
                time.monotonic() - started_s,
                cpu_s(worker) - started_cpu_s,
                peak_mb(worker.pid),
            )
        rig.check(collars, seconds)
    row(collars, herd_size, seconds, wall_s, used_s, peak, int(round(collars * seconds / wall_s, -2)))
    return collars * seconds / wall_s


HEADINGS = ("Collars", "In herds of", "Data, s", "Wall time, s", "CPU, s", "Peak, MB", "Collars a core")


def throughput(folder):
    """The worker reads a filled log, with a frame a herd every 3 s. It is timed from its first message to its last
    commit, so waiting for the broker and the disk counts. The run closes an hour."""
    table(*HEADINGS)
    collars = work_off(folder, sized(12_000, smoke=200), 100, sized(480, smoke=30))
    target(
        "Through Kafka", f"{GOAL_COLLARS:,} collars a core", int(round(collars, -3)), collars >= GOAL_COLLARS
    )


def herd_sizes(folder):
    """The same for other sizes of herd."""
    table(*HEADINGS)
    rates = {
        size: work_off(folder / str(size), sized(collars, smoke=size), size, sized(240, smoke=9))
        for size, collars in ((8, 400), (50, 4000), (2000, 4000))
    }
    growth = rates[50] / rates[2000]
    target(
        "Cost a collar through Kafka, from herds of 50 to 2,000",
        "At most 2×",
        f"{cell(growth)}×",
        growth <= 2,
    )


def shares_within(latency_counts):
    return dict(zip(LATENCY_EDGES_S, np.cumsum(latency_counts) / latency_counts.sum(), strict=True))


def time_results(folder, collars):
    """Prints a table, and returns the share of results that came within a second."""
    seconds = sized(390, smoke=9)
    frames, early_s = Frames(collars, 100, seconds, start_of(seconds)), sized(15, smoke=3)
    with rig_in(folder) as rig, rig.worker() as worker:
        eventually(lambda: rig.log.problem() is None)
        started_cpu_s = cpu_s(worker)
        early_counts = []
        (timer := threading.Timer(early_s, lambda: early_counts.extend(rig.latency_counts()))).start()
        ends = rig.play(frames, now_us(), lambda at_us: time.sleep(max(at_us - now_us(), 0) / SECOND_US))
        rig.wait_for(ends, worker)
        timer.join()
        counts = rig.latency_counts()
        shares, later_shares = shares_within(counts), shares_within(counts - early_counts)
        edges_s = (0.5, 0.75, 1, 2)
        table("Collars", "Data, s", "Core in use", "Peak, MB", *(f"Within {edge_s} s" for edge_s in edges_s))
        used = f"{(cpu_s(worker) - started_cpu_s) / seconds:.0%}"
        row(collars, seconds, used, peak_mb(worker.pid), *(f"{shares[edge_s]:.2%}" for edge_s in edges_s))
        row(
            collars,
            f"After the first {early_s}",
            None,
            None,
            *(f"{later_shares[edge_s]:.2%}" for edge_s in edges_s),
        )
        rig.check(collars, seconds)
    return shares[1]


def latency(folder):
    """Frames are sent in real time, at 80% of the goal, the herds' turns spread evenly. A window closes
    when the frame with its last sample is due to arrive. The delays until its class is worked out
    are the worker's own histogram. The run closes an hour, and every collar is new in its first 3 s."""
    collars = sized(GOAL_COLLARS * 8 // 10, smoke=200)
    share = time_results(folder, collars)
    target(f"Results within 1 s, at {collars:,} collars", "99%", f"{share:.1%}", share >= 0.99)


def lighter_latency(folder):
    """The same at 80% of what a core of a busy host keeps up with."""
    time_results(folder, sized(28_000, smoke=100))


def quix_python():
    """Quix Streams wants other versions of some of our libraries, so it gets an environment of its own."""
    wanted = [QUIX, *(f"{name}=={version(name)}" for name in ("numpy", "scikit-learn", "pyarrow"))]
    folder = ROOT / ".cache" / "quix"
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin" / "python", "-m", "pip", "install", "--quiet", *wanted], check=True)
    return folder / "bin" / "python"


def fill(broker, topic, collars, seconds):
    """In one transaction, so that a reader meets all of it at once. A herd's collars share a partition."""
    with closing(
        KafkaProducer(
            bootstrap_servers=broker,
            transactional_id="fill",
            transaction_timeout_ms=600_000,
            batch_size=2**19,
            linger_ms=50,
        )
    ) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        for herd, collar, body in collar_messages(collars, 100, seconds, start_of(seconds)):
            producer.send(topic, body, collar, partition=herd % PARTITIONS)
        producer.flush()
        os.sync()
        producer.commit_transaction()


def serve_topic(folder, broker, collars, seconds):
    """The topic, and the wall and processor seconds of `serve` and its worker until every result is stored."""
    windows = collars * seconds // FRAME_S
    with on(TIMED_CORE), running(folder / "data", broker) as service, on(*OTHER_CORES):
        topic = f"{service.prefix}.observations"
        fill(broker, topic, collars, seconds)
        process = psutil.Process(service.process.pid)
        started_s, started_cpu_s = time.monotonic(), cpu_s(process)
        eventually(lambda: counted(service) == windows * (96 + FRAME_S), timeout_s=900)
        service.flush()
        used_s = time.monotonic() - started_s, cpu_s(process) - started_cpu_s
    assert len(herdstream.export("activity", folder / "data")) == windows
    return topic, used_s


def beside_quix(folder):
    """Each collar sends one JSON message a window, with 96 samples and three fixes. `serve` packs them into
    frames and its worker does all its work, both on the one core. Quix Streams reads the same topic, and only
    collects the windows, computes the 210 features in NumPy and runs scikit-learn's SVM."""
    collars, seconds, peer = sized(2400, smoke=100), sized(240, smoke=30), quix_python()
    windows = collars * seconds // FRAME_S
    labelled = train_classifier(folder, folder / "data")[1]
    python(ROOT / "benchmarks" / "numpy_svm.py", "train", labelled, folder / "svm")
    table("Program", "Windows", "Wall time, µs a window", "CPU, µs a window", "Times ours")
    ratios = {}
    with on(*OTHER_CORES), kafka_broker(folder, "transaction.state.log.min.isr=1") as broker:
        topic, used_s = serve_topic(folder, broker, collars, seconds)
        ours_us = np.array(used_s) / windows * 1e6
        row("herdstream", windows, *ours_us, None)
        for way, (title, share) in QUIX_WAYS.items():
            command = [peer, ROOT / "benchmarks" / "quix_svm.py", way, broker, topic, folder / "svm"]
            count = int(share * windows)
            with on(TIMED_CORE):
                printed = subprocess.check_output([*command, str(count)], text=True)
            theirs_us = np.array(printed.split()[:2], float) / count * 1e6
            ratios[way] = theirs_us[0] / ours_us[0]
            row(title, count, *theirs_us, ratios[way])
    target(
        "One message a collar and window",
        "2× Quix Streams",
        f"{cell(ratios['batched'])}×",
        ratios["batched"] >= 2,
    )


PARTS = (throughput, latency, herd_sizes, beside_quix)
LONG_PARTS = (lighter_latency,)
