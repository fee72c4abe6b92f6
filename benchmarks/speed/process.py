"""Processing files."""

import os
import shutil
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import herdstream
from benchmarks import numpy_svm
from benchmarks.farms import reading_alone, train_classifier
from benchmarks.harness import cell, command, inside_python, on_cores, python, row, sized, table, target

ANIMALS, WINDOWS_AN_HOUR = 20, 1200
SHAPES = {
    "300 cows, 10-minute fixes": (67.2, {"animals": 300, "fix_interval_s": 600, "acceleration_hz": 0}),
    "100 cows, a fix and a burst every 10 minutes": (
        6,
        {"animals": 100, "fix_interval_s": 600, "burst_interval_s": 600},
    ),
    "20 cows, 100 Hz": (0.3, {"acceleration_hz": 100}),
    "20 cows, 32 Hz, as CSV": (0.3, {"format": "csv"}),
}


def fresh_data(folder, name="data"):
    """A data directory that holds only the trained classifier."""
    shutil.rmtree(folder / name, ignore_errors=True)
    return shutil.copytree(folder / "trained", folder / name)


def beside_a_script(folder):
    """`process` with a trained classifier and everything on, for 20 simulated animals at 32 Hz and 1 Hz in
    Parquet. The script (`benchmarks/numpy_svm.py`) only reads the acceleration, computes the 210 features in
    batched float32 NumPy and runs scikit-learn's SVM. `process` also writes the archive and the results, and
    computes the GPS results and the alerts. Inside Python, both have first run on a small file. Cores used
    are CPU time over wall time.
    """
    _, labelled = train_classifier(folder, folder / "trained")
    numpy_svm.train(labelled, model := folder / "svm.pickle")
    small = herdstream.simulate(folder / "small", animals=4, hours=0.25)

    def as_commands(files):
        ours = command("process", *files, "--data", fresh_data(folder))
        return ours, python(numpy_svm.__file__, "classify", files[1], model)

    def as_calls(files):
        ours = partial(herdstream.process, files, fresh_data(folder))
        theirs = partial(numpy_svm.classify, files[1], model)
        return (
            inside_python(ours, partial(herdstream.process, small, fresh_data(folder, "warm"))),
            inside_python(theirs, partial(numpy_svm.classify, small[1], model)),
        )

    command("process", *small, "--data", fresh_data(folder))
    ways = [("As commands", as_commands, 1), ("Inside Python", as_calls, 1)]
    ways.append(("As commands", as_commands, len(os.sched_getaffinity(0))))
    table("Windows", "Both run", "Cores allowed", "`process`", "Cores used", "Script", "Cores used", "Ratio")
    ratios = {}
    for hours in sized((2, 20), smoke=(0.1,)):
        files = herdstream.simulate(folder / "farm", animals=ANIMALS, hours=hours)
        windows = round(ANIMALS * hours * WINDOWS_AN_HOUR)
        for way, measure, cores in ways:
            with on_cores(cores):
                ours, theirs = measure(files)
            ratios[way, cores] = ratio = theirs.wall_s / ours.wall_s
            row(
                windows, way, cores, ours, f"{ours.cores:.1f}", theirs, f"{theirs.cores:.1f}", f"{ratio:.2f}×"
            )
    for (way, cores), ratio in ratios.items():
        work = f"{way}, `process` against the script: {windows:,} windows on {cores} core{'s' * (cores > 1)}"
        target(work, "2×, then 3×", f"{ratio:.2f}×", ratio >= 2)


def herd_sizes(folder):
    """The same number of simulated collars in smaller and larger herds, for 12 minutes at 32 Hz and 1 Hz.
    These are whole `process` commands with a trained classifier. The cost a collar leaves out that of a run
    on two collars, which is nearly all starting up.
    """
    train_classifier(folder, folder / "trained")
    collars, sizes, hours = sized((2000, (8, 50, 2000), 0.2), smoke=(100, (50, 100), 0.1))

    def costs(animals, herds):
        files = herdstream.simulate(folder / "farm", animals=animals, herds=herds, hours=hours)
        return [command("process", *given, "--data", fresh_data(folder)) for given in (files, files[:1])]

    starting_s, each_us = np.array([cost.cpu_s for cost in costs(2, 1)]), {}
    table("Collars", "In herds of", "Both sensors", "CPU µs a collar-second", "Fixes alone", "CPU µs")
    for size in sizes:
        both, fixes = costs(collars, collars // size)
        each_us[size] = (np.r_[both.cpu_s, fixes.cpu_s] - starting_s) / (collars * hours * 3600) * 1e6
        row(collars, size, both, each_us[size][0], fixes, each_us[size][1])
    both, fixes = np.divide(each_us[size], each_us[50])
    target(
        f"Cost a collar in `process`, from herds of 50 to herds of {size:,}",
        "Grows at most 2×",
        f"{both:.2f}×, and {fixes:.2f}× with fixes alone",
        max(both, fixes) <= 2,
    )


def other_collars(folder):
    """`process` on other kinds of simulated collar and file, beside a command that only reads them with
    pyarrow.
    """
    train_classifier(folder, folder / "trained")
    table("Input", "Hours", "Rows", "`process`", "CPU µs a row", "Reading alone")
    for name, (usual_h, settings) in SHAPES.items():
        for hours in sized((usual_h, 10 * usual_h), smoke=(usual_h / 10,)):
            shutil.rmtree(folder / "farm", ignore_errors=True)
            files = herdstream.simulate(folder / "farm", hours=hours, **settings)
            rows, ours = sum(map(count_rows, files)), command("process", *files, "--data", fresh_data(folder))
            row(name, f"{hours:g}", rows, ours, ours.cpu_s / rows * 1e6, reading_alone(*files))


def count_rows(path):
    if path.suffix == ".parquet":
        return pq.read_metadata(path).num_rows
    with path.open("rb") as lines:
        return sum(1 for _ in lines) - 1


def large_file(folder):
    """`process` on one large CSV file of 200 random walks, one animal after another, as downloads come."""
    animals, seconds = sized((200, 450_000), smoke=(4, 1000))
    random, path = np.random.default_rng(0), folder / "fixes.csv"
    times = np.datetime_as_string(np.datetime64("2024-06-01T00:00:00") + np.arange(seconds), timezone="UTC")
    with path.open("wb") as file:
        for animal in range(animals):
            lon, lat = (random.normal(0, 2e-6, (seconds, 2)).cumsum(axis=0) + np.r_[136.8, -21.3]).round(7).T
            fixes = {
                "animal_id": pa.repeat(f"animal-{animal:03}", seconds),
                "time": times,
                "lon": lon,
                "lat": lat,
            }
            options = pyarrow.csv.WriteOptions(include_header=not animal, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(fixes), file, options)
    table("File", "`process`")
    row(f"{cell(path.stat().st_size / 1e9)} GB", command("process", path, "--data", folder / "data"))


PARTS = (beside_a_script, herd_sizes, other_collars)
LONG_PARTS = (large_file,)
