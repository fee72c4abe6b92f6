"""Whether live results keep coming while the embedded service works off one collar's backlog.

A simulated herd is posted live, once a second. Meanwhile the days that a collar was out of range are
uploaded as a file. The lag is the age of the last tick that the engine has read; ticks are 0.5 s apart.
"""

import argparse
import sys
import tempfile
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

import herdstream
from herdstream.offline.simulator import Scenario, simulate_chunks
from herdstream.records import arrays, messages

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.service import running


def lags_s(service, until):
    found = []
    while not until():
        (partition,) = service.client.get("/v1/status").json()["partitions"]
        found.append(time.time() - partition["clock_us"] / 1e6)
        time.sleep(0.1)
    return f"median {np.median(found):.2f} s, worst {max(found):.2f} s"


def feed_live(service, start, stop):
    for chunk in simulate_chunks(Scenario(animals=500, herds=5, start=start), 1):
        if stop.wait(max(chunk.end_us / 1e6 - time.time(), 0)):
            return
        for herd_id, tables in arrays.by_herd(chunk.observations).items():
            for frame in messages.pack(herd_id, tables, chunk.end_us):
                service.client.post("/v1/frames", content=frame).raise_for_status()


def main(folder, days):
    away_since = datetime.now(UTC).replace(microsecond=0) - timedelta(days=days, minutes=5)
    files = herdstream.simulate(folder / "backlog", animals=1, hours=24 * days, start=away_since)
    with running(folder / "data") as service:
        stop = threading.Event()
        feeder = threading.Thread(
            target=feed_live, args=[service, datetime.now(UTC).replace(microsecond=0), stop]
        )
        feeder.start()
        time.sleep(3)
        started_s = time.monotonic()
        print("500 live collars alone: lag", lags_s(service, lambda: time.monotonic() > started_s + 15))

        def upload():
            for path in files:
                service.client.post(
                    "/v1/files", params={"name": path.name}, content=path.read_bytes()
                ).raise_for_status()
            service.flush()

        uploader = threading.Thread(target=upload)
        started_s = time.monotonic()
        uploader.start()
        print(
            f"With {days} days of one collar at 32 Hz and 1 Hz: lag",
            lags_s(service, lambda: not uploader.is_alive()),
        )
        print(f"The backlog's results took {time.monotonic() - started_s:.0f} s.")
        stop.set()
        feeder.join()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=7)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), parser.parse_args().days)
