"""Makes the sample of the current format: python tests/stored/make_sample.py. Never remake a released one.

It holds simulated data in every kind of stored file: an archive, results, a model, a roster, a summary with
later commits, checkpoints, a token's hash and a message in the embedded log that no commit has taken yet.
"""

import shutil
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import pandas as pd

import herdstream
from herdstream.records.storage.commits import FORMAT
from support.partitions import frames
from support.service import running
from support.tables import COMPARED, as_rows, at, shaking, wandering

HERD = "simulated-sample"
SITE = '[[deployments]]\ndevice = "a0"\nanimal = "Daisy"\n'


def make(folder):
    data = folder / "sample" / "data"
    (folder / "site.toml").write_text(SITE)
    seconds = np.arange(0, 60, 0.1)
    labelled = [
        shaking(name, seconds, np.where(seconds < 30, 2, 0.02)).assign(
            activity=np.where(seconds < 30, "grazing", "resting"), herd_id=HERD
        )
        for name in ("a0", "a1")
    ]
    fixes = wandering(3, np.arange(0, 12 * 3600, 600)).assign(herd_id=HERD, battery_v=3.7, note="simulated")
    measured = pd.DataFrame(
        {"herd_id": HERD, "time": at(np.arange(11) * 3600), "variable": "grass", "value": np.arange(11.0)}
    )
    herdstream.fit_activity(labelled, data, publish=True)
    herdstream.process([*labelled, fixes[:150], measured], data, site=folder / "site.toml")
    herdstream.compact(data)
    herdstream.process(fixes[140:], data)
    (folder / "sample" / "token.txt").write_text(herdstream.create_token("sample", data, role="viewer"))
    live = wandering(3, np.arange(0, 1500, 10)).assign(herd_id="simulated-live")
    with running(data) as service:
        service.post([*as_rows(live[:300]), {"lat": "north"}])
        service.flush()
    for table in (*COMPARED, "readings", "measurements", "collars", "dead_letters"):
        herdstream.export(table, data).to_parquet(folder / "sample" / f"{table}.parquet")
    (unread,) = frames(live[300:], time.time_ns() // 1000, "simulated-live")
    with closing(sqlite3.connect(data / "log.sqlite")) as database, database:
        database.execute("INSERT INTO log SELECT max(offset) + 1, ? FROM log", [unread])
    data.with_suffix(".log").unlink()
    shutil.make_archive(str(Path(__file__).with_name(f"format-{FORMAT}")), "zip", folder / "sample")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        make(Path(temporary))
