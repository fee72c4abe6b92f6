"""The simulated inputs that several suites use, and the least that can be done with them."""

import herdstream
from benchmarks.harness import python, sized

READ = """
import sys
from pyarrow import csv, parquet
for path in sys.argv[1:]:
    csv.read_csv(path) if path.endswith(".csv") else parquet.ParquetFile(path).read()
"""


def reading_alone(*files):
    """The cost of a command that only reads the files, with pyarrow."""
    return python("-c", READ, *files)


def train_classifier(folder, data):
    """Publishes a classifier in `data`. Returns its version, and the labelled file that it learnt from."""
    herdstream.simulate(folder / "training", animals=8, hours=sized(1, smoke=0.2), seed=2)
    labelled = folder / "training" / "acceleration.parquet"
    return herdstream.fit_activity(labelled, data, publish=True)["version"], labelled


def upload(service, files):
    """Returns when their results are stored."""
    for path in files:
        reply = service.client.post("/v1/files", params={"name": path.name}, content=path.read_bytes())
        reply.raise_for_status()
    service.flush()
