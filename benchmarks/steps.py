"""The conditional logit beside xlogit, the live scorer, and a study like the paper's from files to report."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from herdstream.models.steps.clogit import fit_clogit
from herdstream.models.steps.likelihood import Strata
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.store import Store
from herdstream.streams.live.following import Fixes
from herdstream.streams.live.steps import load
from support import troop

STRATA, OPTIONS, TERMS = 100_000, 6, 9
ANIMALS, DAY_S = 25, 12 * 3600


def best_cpu_s(work, runs=3):
    times = []
    for _ in range(runs):
        began = time.process_time()
        result = work()
        times.append(time.process_time() - began)
    return min(times), result


def beside_xlogit():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(STRATA * OPTIONS, TERMS))
    utilities = (values @ np.linspace(-1, 1, TERMS) + rng.gumbel(size=len(values))).reshape(STRATA, OPTIONS)
    stratum, option = np.divmod(np.arange(len(values)), OPTIONS)
    chosen = option == utilities.argmax(axis=1)[stratum]
    ours_s, ours = best_cpu_s(lambda: fit_clogit(Strata.of_rows(stratum, chosen, values)))
    print(
        f"{STRATA:,} strata x {OPTIONS} x {TERMS}, from a long table to standard errors: {ours_s:.3f} CPU s"
    )
    try:
        from xlogit import MultinomialLogit
    except ImportError:
        print("  Install xlogit to compare.")
        return
    peer, names = MultinomialLogit(), [f"x{term}" for term in range(TERMS)]
    peer_s, _ = best_cpu_s(lambda: peer.fit(values, chosen, names, option, stratum, verbose=0), runs=2)
    print(
        f"  xlogit: {peer_s:.2f} CPU s, which is {peer_s / ours_s:.0f} times as long. "
        f"The estimates differ by {np.abs(peer.coeff_ - ours.estimates).max():.0e}."
    )


def write_study(folder, days, hours, size_m):
    """A troop that walks a loop from its sleep site each day, at about 11 km an animal in 12 hours."""
    world, rng = troop.World(size_m, 0.2, road_spacing_m=500, path_spacing_m=40), np.random.default_rng(0)
    habitat, home = world.write(folder), np.full(2, size_m / 2)
    # The fit measures all nine features. Simulating these two as well would take longer than fitting.
    weights = troop.WEIGHTS | {"visible_neighbours": 0.0, "ever_used": 0.0}
    for day in range(days):
        seconds = day * 86_400 + 6 * 3600 + np.arange(round(hours * 3600))
        bearing = rng.uniform(0, 2 * np.pi)
        loop = (
            np.exp(1j * bearing) * (1 - np.exp(2j * np.pi * np.arange(len(seconds)) / DAY_S)) * size_m / 4.4
        )
        goals = home + np.column_stack([loop.real, loop.imag])
        huddle = home + rng.normal(0, 10, (1, ANIMALS, 2))
        track = troop.walk(
            world, weights, seconds, huddle, moving=0.05, seed=day, directions=12, step_m=5.5, goals=goals
        )
        fixes = troop.table(seconds, track + rng.normal(0, 0.1, track.shape))
        fixes.to_parquet(folder / f"day{day:02}.parquet")
    return habitat, fixes


def study(days, hours, size_m):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        habitat, last_day = write_study(folder, days, hours, size_m)
        command = [
            sys.executable,
            "-m",
            "herdstream",
            "fit",
            "steps",
            *sorted(folder.glob("*.parquet")),
            "--json",
        ]
        command += [f"--{name}={path}" for name, path in habitat.items()]
        command += [
            "--data",
            folder / "data",
            "--out",
            folder / "report",
            "--jobs",
            "2",
            "--timezone",
            "Africa/Nairobi",
        ]
        began = time.perf_counter()
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as job,
        ):
            printed = job.stdout.read()
            _, status, usage = os.wait4(job.pid, 0)
        if status:
            sys.exit((folder / "log").read_text())
        fit = json.loads(printed)
        subsets = np.loadtxt(
            folder / "report/importance_by_animal.csv", delimiter=",", skiprows=1, usecols=-1
        )
        print(
            f"{ANIMALS} animals x {days} d x {hours:g} h at 1 Hz, {size_m / 1000:g} km square at 20 cm: "
            f"{fit['steps']:,} steps, {2 ** len(fit['importance'])} models x {np.median(subsets):.0f} subsets x "
            f"{fit['animals']} animals\n  files to report: {time.perf_counter() - began:.0f} s, "
            f"{usage.ru_utime + usage.ru_stime:.0f} CPU s, {usage.ru_maxrss / 2**20:.2f} GB"
        )
        live(Registry(Store(folder / "data")).load(fit["version"]), last_day)


def live(version, fixes, minutes=30):
    follower, memory = load(version), {}
    names, animal = list(fixes["animal_id"].cat.categories), fixes["animal_id"].cat.codes.to_numpy(np.int64)
    time_us, positions = (
        fixes["time"].dt.as_unit("us").astype("int64").to_numpy(),
        fixes[["lon", "lat"]].to_numpy(),
    )
    minute = (time_us - time_us.min()) // 60_000_000
    batches = [
        Fixes(animal[rows], time_us[rows], positions[rows], False, names, [None] * len(names))
        for rows in (minute == each for each in range(minutes))
    ]
    follower.follow({}, batches[0])
    cpu_s, _ = best_cpu_s(lambda: [follower.follow(memory, batch) for batch in batches], runs=1)
    print(
        f"  live: {1000 * cpu_s / minutes:.1f} CPU ms for each minute of the troop, "
        f"{sum(each.nbytes for each in memory.values()) / ANIMALS / 1000:.1f} kB an animal, "
        f"a model of {sum(each.nbytes for each in version.arrays.values()) / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="The paper's size: 14 days of 12 h.")
    parser.add_argument("--days", type=int, help="So many days of 12 h, on the full-size map.")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        beside_xlogit()
    days = 14 if arguments.full else arguments.days
    study(*((days, 12, 3000) if days else (1, 6.5, 1000)))
