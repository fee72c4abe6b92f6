"""Times each interface on simulated herds, small and ten times larger, with its peak memory.

The baseline for `process` only reads the acceleration file, computes the 210 features in batched float32
NumPy and runs scikit-learn's SVM on their principal components.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from features import numpy_batch
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import herdstream

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.service import COMMAND, TOKEN, running

ANIMALS = 20
# Linux carries a parent's peak memory into its child's, so a small process starts each command.
LAUNCHER = """
import resource, subprocess, sys, time
started_s = time.monotonic()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.monotonic() - started_s, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
"""


def command(title, *arguments, windows=None):
    launch = [sys.executable, "-c", LAUNCHER, *COMMAND, *map(str, arguments)]
    done = subprocess.run(
        launch, capture_output=True, text=True, env=os.environ | {"HERDSTREAM_TOKEN": TOKEN}
    )
    assert done.returncode == 0, done.stderr
    seconds, peak_mb = map(float, done.stdout.split())
    show(title, seconds, windows, f"{peak_mb:5.0f} MB")


def timed(title, work, windows=None):
    started_s = time.monotonic()
    work()
    show(title, time.monotonic() - started_s, windows)


def show(title, seconds, windows, memory=""):
    print(
        f"{title:<44}{seconds:7.2f} s {memory:>9}",
        f"{seconds / windows * 1e6:6.1f} µs a window" if windows else "",
    )


def raw_windows(path):
    table = pq.read_table(path)
    animal = table["animal_id"].combine_chunks().indices.to_numpy()
    order = np.argsort(animal.astype(np.int16), kind="stable")
    signal = np.stack([table[f"acc_{axis}"].to_numpy()[order].reshape(-1, 96) for axis in "xyz"], axis=1)
    return signal, table["activity"].take(order[::96]).to_numpy()


def baseline(training, path):
    def features(signal):
        return np.concatenate([numpy_batch(signal[at : at + 256]) for at in range(0, len(signal), 256)])

    signal, labels = raw_windows(training)
    model = make_pipeline(StandardScaler(), PCA(0.95), SVC()).fit(features(signal), labels)
    return lambda: model.predict(features(raw_windows(path)[0]))


def main(folder):
    herdstream.simulate(folder / "training", animals=8, hours=1, seed=2)
    training = folder / "training/acceleration.parquet"
    command("--help", "--help")
    for hours in (2, 20):
        print(f"\n{ANIMALS} animals for {hours} hours, at 32 Hz and 1 Hz")
        windows, tables, data = ANIMALS * hours * 1200, folder / f"tables{hours}", folder / f"data{hours}"
        command(
            "simulate", "simulate", "--animals", ANIMALS, "--hours", hours, "--out", tables, windows=windows
        )
        files = sorted(tables.glob("*.parquet"))
        for each in ("command", "python", "service"):
            herdstream.fit_activity(training, data / each, publish=True)
        command("process", "process", *files, "--data", data / "command", windows=windows)
        timed("herdstream.process", lambda: herdstream.process(files, data / "python"), windows)
        timed("baseline", baseline(training, tables / "acceleration.parquet"), windows)
        command("export activity", "export", "activity", "--data", data / "command", windows=windows)
        command("export fixes", "export", "fixes", "--data", data / "command")
        command("inspect fixes.parquet", "inspect", tables / "fixes.parquet")
        command(
            "fit activity",
            "fit",
            "activity",
            tables / "acceleration.parquet",
            "--data",
            data / "fit",
            windows=windows,
        )
        with running(data / "service") as service:
            command("send to the embedded service", "send", *files, "--to", service.url, windows=windows)
    print()
    samples = pd.read_parquet(training).drop(columns="activity")[:100_000]
    rows = json.loads(samples.to_json(orient="records", date_format="iso", date_unit="us"))
    with running(folder / "posting") as service:
        for size, requests in ((1, 200), (100_000, 1)):
            bodies = [json.dumps(rows[at * size : (at + 1) * size]) for at in range(requests)]
            timed(
                f"POST /v1/observations: {requests} × {size:,} rows",
                lambda: [
                    service.client.post("/v1/observations", content=body).raise_for_status()
                    for body in bodies
                ],
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, threadpool_limits(1):
        main(Path(temporary))
