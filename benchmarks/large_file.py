"""The peak memory of `process` on a large CSV file of fixes, one animal after another, as downloads come."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from commands import command

ANIMALS = 200
ROW_BYTES = 55


def write_fixes(path, gigabytes):
    random = np.random.default_rng(0)
    seconds = int(gigabytes * 1e9 / ROW_BYTES / ANIMALS)
    times = pa.array(
        np.datetime_as_string(np.datetime64("2024-06-01T00:00:00") + np.arange(seconds), timezone="UTC")
    )
    with path.open("wb") as file:
        for animal in range(ANIMALS):
            lon, lat = np.round(
                np.cumsum(random.normal(0, 2e-6, (2, seconds)), axis=1) + np.c_[136.8, -21.3].T, 7
            )
            table = pa.table(
                {
                    "animal_id": pa.repeat(f"animal-{animal:03}", seconds),
                    "time": times,
                    "lon": lon,
                    "lat": lat,
                }
            )
            pyarrow.csv.write_csv(
                table, file, pyarrow.csv.WriteOptions(include_header=not animal, quoting_style="none")
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=5)
    with tempfile.TemporaryDirectory() as folder:
        fixes = Path(folder, "fixes.csv")
        write_fixes(fixes, parser.parse_args().gigabytes)
        command(
            f"process, {fixes.stat().st_size / 1e9:.1f} GB of CSV",
            "process",
            fixes,
            "--data",
            Path(folder, "data"),
        )
