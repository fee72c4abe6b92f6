"""How many collars one core keeps up with through Kafka and Faust, with every output and the archive on.

Simulated herds send 32 Hz acceleration and 1 Hz GPS, as live frames between ticks, to a real broker. A
worker then reads the log from its start, pinned to one core, with a trained classifier. It is timed by
the wall clock from its first message to its last commit, so waiting for the broker and the disk counts.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

import herdstream
from herdstream.offline.simulator import Scenario, simulate_chunks
from herdstream.records import arrays, messages
from herdstream.records.observations import TIME
from herdstream.records.storage.snapshot import Snapshot
from herdstream.records.storage.store import Store
from herdstream.streams.intake.ingest import TICK_INTERVAL_S
from herdstream.streams.log.kafka_log import KafkaLog

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.kafka_broker import kafka_broker

SIMULATED_HERDS = 4
# Eight minutes before an hour ends, so that the run closes an hour with every buffer full.
START_US = int(np.datetime64("2024-06-01T06:52", "us").astype(int))


def feed(herds, herd_size, seconds, frame_s, models):
    """The log: (herd, frame) or (None, tick). A few simulated herds stand for all, under different names."""
    scenario = Scenario(SIMULATED_HERDS * herd_size, seconds / 3600, seed=1, herds=SIMULATED_HERDS)
    shift_us = START_US - scenario.start_s * 10**6
    ticks = round(frame_s / TICK_INTERVAL_S)
    for chunk in simulate_chunks(scenario, frame_s):
        end_us = chunk.end_us + shift_us
        shifted = {
            kind: table.set_column(2, "time", pa.array(arrays.times_us(table) + shift_us, TIME))
            for kind, table in chunk.observations.items()
        }
        packed = [
            list(messages.pack(name, tables, end_us)) for name, tables in arrays.by_herd(shifted).items()
        ]
        for tick in range(ticks):
            for herd in range(tick, herds, ticks):
                for data in packed[herd % SIMULATED_HERDS]:
                    frame = msgspec.structs.replace(messages.decode(data), herd_id=f"simulated-{herd}")
                    yield frame.herd_id, messages.encode(frame)
            yield (
                None,
                messages.encode(
                    messages.Tick(clock_us=end_us + int(tick * TICK_INTERVAL_S * 1e6), models=models)
                ),
            )


def train(folder):
    herdstream.simulate(folder / "training", animals=8, hours=2, seed=2)
    fitted = herdstream.fit_activity(folder / "training/acceleration.parquet", folder / "data", publish=True)
    return {"activity": fitted["version"]}


def process_figures(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    peak_kb = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"), int(peak_kb) / 1e6


def run(folder, broker, collars, herd_size, seconds, frame_s):
    models = train(folder)
    store = Store(folder / "data")
    with closing(KafkaLog(broker, store.id)) as log:
        frames = []
        for herd_id, data in feed(collars // herd_size, herd_size, seconds, frame_s, models):
            if herd_id:
                frames.append((herd_id, data))
            else:
                log.append(frames)
                log.broadcast(data)
                frames = []
        ends = log.broadcast(
            messages.encode(
                messages.Tick(clock_us=START_US + (seconds + 10) * 10**6, models=models, flush=True)
            )
        )
        os.sync()
        command = [sys.executable, "-m", "herdstream", "worker", "--broker", broker, "--data", store.root]
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: os.sched_setaffinity(0, {0})
        ) as worker:
            try:
                next(line for line in worker.stderr if "Working on partitions" in line)
                started_s, (started_cpu_s, _) = time.monotonic(), process_figures(worker.pid)
                while not all(
                    name in log.statuses() and log.statuses()[name].stored_offset > end
                    for name, end in ends.items()
                ):
                    assert worker.poll() is None, worker.stderr.read()
                    time.sleep(0.1)
                wall_s, (cpu_s, peak_gb) = time.monotonic() - started_s, process_figures(worker.pid)
            finally:
                worker.terminate()
    snapshot = Snapshot(store)
    rows = {
        name: sum(piece.group.rows for piece in snapshot.pieces(name))
        for name in (
            "archive/samples",
            "archive/fixes",
            *(f"results/{name}" for name in ("activity", "herd", "correlation", "hourly")),
        )
    }
    assert rows["archive/samples"] == collars * seconds * 32
    assert rows["results/activity"] == collars * seconds // 3
    size = {
        name: sum(path.stat().st_size for path in (store.root / name).rglob("*"))
        for name in ("checkpoints", "archive", "results")
    }
    print(
        f"{collars:,} collars in herds of {herd_size}, {seconds} s of data, a frame a herd every {frame_s} s"
    )
    print(f"  {wall_s:.1f} s on the clock, {cpu_s - started_cpu_s:.1f} s of CPU, {peak_gb:.1f} GB at most")
    print(f"  keeps up with {collars * seconds / wall_s:,.0f} collars a core")
    print(f"  state: {size['checkpoints'] / collars / 1000:.0f} kB a collar")
    print(
        f"  stored: {(size['archive'] + size['results']) / collars * 86400 / seconds / 1e6:.0f} MB a collar-day"
    )
    print("  rows:", ", ".join(f"{name} {count:,}" for name, count in rows.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--collars", type=int, default=20_000)
    parser.add_argument("--herd-size", type=int, default=100)
    parser.add_argument(
        "--seconds", type=int, default=720, help="a multiple of 3; 720 s of 20,000 collars need 20 GB of disk"
    )
    parser.add_argument("--frame-s", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, kafka_broker(Path(temporary)) as address:
        run(Path(temporary), address, given.collars, given.herd_size, given.seconds, given.frame_s)
