"""Commands load the heavy libraries only for jobs that use them."""

import subprocess
import sys
from importlib.metadata import version

import numpy as np

from support.service import run
from support.tables import wandering

# numba itself loads scipy.linalg.
FOR_OTHER_JOBS = {
    "pandas",
    "sklearn",
    "river",
    "matplotlib",
    "pyproj",
    "shapely",
    "joblib",
    "fastapi",
    "kafka",
}
FOR_OTHER_JOBS |= {"scipy.stats", "scipy.optimize", "scipy.signal"}


def imported_by(*arguments):
    command = [sys.executable, "-v", "-m", "herdstream", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.split("'")[1] for line in lines if line.startswith("import '")}


def test_help_loads_no_arrays():
    assert {"typer", "numpy", "pyarrow", "numba", *FOR_OTHER_JOBS} & imported_by("--help") == {"typer"}


def test_the_version_needs_no_command():
    done = run("--version")
    assert (done.returncode, done.stdout) == (0, f"herdstream {version('herdstream')}\n")


def test_commands_on_plain_tables_load_only_what_they_use(tmp_path):
    path, data = tmp_path / "fixes.csv", tmp_path / "data"
    wandering(3, np.arange(600)).to_csv(path, index=False)
    assert {"numba", *FOR_OTHER_JOBS} & imported_by("inspect", path) == {"numba"}
    assert {"numba", *FOR_OTHER_JOBS} & imported_by("process", path, "--data", data) == {"numba"}
    assert {"pyarrow", "numba", *FOR_OTHER_JOBS} & imported_by("export", "fixes", "--data", data) == {
        "pyarrow"
    }
