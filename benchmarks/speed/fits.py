"""Fitting models."""

import json
import shutil

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import herdstream
from benchmarks import numpy_svm
from benchmarks.farms import reading_alone
from benchmarks.harness import cell, command, cpu_s, note, python, row, sized, table, wall_s
from herdstream.models.jsmm.landscapes import HabitatMap
from herdstream.models.jsmm.redistribution import Kernel, Moves
from herdstream.records.habitat.plane import reproject
from herdstream.records.habitat.rasters import write_geotiff
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.store import Store
from herdstream.streams.live import jsmm as live_jsmm
from herdstream.streams.live import steps as live_steps
from herdstream.streams.live.following import Fixes
from support import species, troop
from support.space_use import count_table, draw_counts

TROOP_SIZE, TROOP_DAY_S = 25, 12 * 3600


def for_correlate(folder, scale):
    hours = 24 * scale
    files = herdstream.simulate(folder, hours=hours, fix_interval_s=60, acceleration_hz=0)
    return f"20 animals, {hours:g} h at a fix a minute", files[:1]


def for_activity(folder, scale):
    return f"{24_000 * scale:,.0f} labelled windows", herdstream.simulate(folder, hours=scale)[1:2]


def for_environment(folder, scale):
    collars = {"fix_interval_s": 600, "acceleration_hz": 16, "burst_s": 4, "burst_interval_s": 900}
    days = max(14 * scale, 7)
    return f"6 cows, {days:g} days", herdstream.simulate(folder, animals=6, hours=24 * days, **collars)


def for_steps(folder, scale):
    files = herdstream.simulate(folder, animals=10, hours=2 * max(scale, 0.5), acceleration_hz=0)
    return f"10 animals, {2 * max(scale, 0.5):g} h at 1 Hz", files[:1]


def write_counts(path, animals, groups):
    """Returns the true groups."""
    rng = np.random.default_rng(1)
    sizes = rng.multinomial(animals, rng.dirichlet(np.ones(groups)) * (1 - 0.001 * groups) + 0.001)
    totals = np.maximum(rng.lognormal(np.log(160) - 0.32, 0.8, animals).astype(int), 5)
    counts, truth = draw_counts(rng, rng.dirichlet(np.full(98, 0.3), groups), sizes, totals, 50)
    count_table(counts).to_csv(path, index=False)
    return truth


def for_clusters(folder, scale):
    write_counts(folder / "counts.csv", animals := round(1000 * scale), groups=5)
    return f"{animals:,} animals at 98 sites", [folder / "counts.csv"]


def for_jsmm(folder, scale):
    rng, count, steps = np.random.default_rng(0), 10, round(200 * scale)
    pd.concat(
        species.fix_table(f"a{each}", f"s{each}", species.roam(np.exp(rng.normal(5, 0.6)), steps + 1, rng))
        for each in range(count)
    ).to_parquet(folder / "fixes.parquet", index=False)
    return f"{count} species, {count * steps:,} steps", [folder / "fixes.parquet"]


INPUTS = {
    "correlate": for_correlate,
    "fit activity": for_activity,
    "fit environment": for_environment,
    "fit steps": for_steps,
    "fit clusters": for_clusters,
    "fit jsmm": for_jsmm,
}


def each_fit(folder):
    """Each fit on simulated files, and on ten times as much. The function runs first, at the smaller size, on
    one thread. The baseline only reads the files with pyarrow; for `fit activity` it is the NumPy script,
    which trains one SVM on up to 10,000 windows and holds nothing out.
    """
    table("Job", "Input", "Command", "CPU s", "Function, s", "Baseline")
    for job, write in INPUTS.items():
        for scale in sized((1, 10), smoke=(0.1,)):
            (own := folder / "run").mkdir()
            (name, files), function_s = write(own, scale), None
            if scale < 10:
                function = getattr(herdstream, job.replace(" ", "_"))
                function_s = wall_s(function, files, data=own / "function")
            cost = command(*job.split(), *files, "--data", own / "command")
            if job == "fit activity":
                baseline = python(numpy_svm.__file__, "train", *files, own / "svm.pickle")
            else:
                baseline = reading_alone(*files)
            row(f"`{job}`", name, cost, cost.cpu_s, function_s, baseline)
            shutil.rmtree(own)


def many_animals(folder):
    """`fit clusters` on a very large simulated table of counts, from CSV."""
    animals, groups = sized((160_000, 20), smoke=(6000, 3))
    truth = write_counts(folder / "counts.csv", animals, groups)
    cost = command("fit", "clusters", folder / "counts.csv", "--data", folder / "data", "--json")
    fit = json.loads(cost.printed)
    rand = adjusted_rand_score(truth, list(fit["membership"].values()))
    table("Table", "Command", "CPU s", "Groups found", "Converged", "Adjusted Rand index")
    row(
        f"{animals:,} × 98", cost, cost.cpu_s, f"{fit['occupied_groups']} of {groups}", fit["converged"], rand
    )


def write_troop(folder, days, hours, size_m):
    """A troop that walks a loop from its sleep site each day, at about 11 km an animal in 12 hours."""
    world, rng = troop.World(size_m, 0.2, road_spacing_m=500, path_spacing_m=40), np.random.default_rng(0)
    habitat, home = world.write(folder), np.full(2, size_m / 2)
    # The fit measures all nine features. Simulating these two as well would take longer than fitting.
    weights = troop.WEIGHTS | {"visible_neighbours": 0.0, "ever_used": 0.0}
    for day in range(days):
        seconds = day * 86_400 + 6 * 3600 + np.arange(round(hours * 3600))
        bearing, turned = rng.uniform(0, 2 * np.pi), 2 * np.pi * np.arange(len(seconds)) / TROOP_DAY_S
        loop = np.exp(1j * bearing) * (1 - np.exp(1j * turned)) * size_m / 4.4
        goals = home + np.column_stack([loop.real, loop.imag])
        huddle = home + rng.normal(0, 10, (1, TROOP_SIZE, 2))
        track = troop.walk(
            world, weights, seconds, huddle, moving=0.05, seed=day, directions=12, step_m=5.5, goals=goals
        )
        fixes = troop.table(seconds, track + rng.normal(0, 0.1, track.shape))
        fixes.to_parquet(folder / f"day{day:02}.parquet")
    return habitat, fixes


def troop_study(folder):
    """`fit steps` on a simulated study of the paper's size, from files to report, and then its model live."""
    days, hours, size_m = sized((14, 12, 3000), smoke=(1, 0.5, 300))
    habitat, fixes = write_troop(folder, days, hours, size_m)
    options = [f"--{name}={path}" for name, path in habitat.items()]
    options += [
        "--data",
        folder / "data",
        "--out",
        folder / "report",
        "--timezone",
        "Africa/Nairobi",
        "--json",
    ]
    cost = command("fit", "steps", *sorted(folder.glob("*.parquet")), *options)
    fit = json.loads(cost.printed)
    table("Study", "Steps", "Models", "Command", "CPU s")
    study = f"{TROOP_SIZE} animals, {days} days of {hours} h at 1 Hz, {size_m / 1000:g} km square at 20 cm"
    row(study, fit["steps"], 2 ** len(fit["importance"]), cost, cost.cpu_s)

    follower, memory = live_steps.load(Registry(Store(folder / "data")).load(fit["version"])), {}
    names, animal = list(fixes["animal_id"].cat.categories), fixes["animal_id"].cat.codes.to_numpy(np.int64)
    time_us, positions = (
        fixes["time"].dt.as_unit("us").astype("int64").to_numpy(),
        fixes[["lon", "lat"]].to_numpy(),
    )
    minute = (time_us - time_us.min()) // 60_000_000
    batches = [
        Fixes(animal[rows], time_us[rows], positions[rows], False, names, [None] * len(names))
        for rows in (minute == each for each in range(30))
    ]
    follower.follow({}, batches[0])
    each_s = cpu_s(lambda: [follower.follow(memory, batch) for batch in batches], repeats=1) / len(batches)
    state_kb = sum(each.nbytes for each in memory.values()) / TROOP_SIZE / 1000
    note(
        f"Live, a minute of the troop takes {cell(1000 * each_s)} ms of CPU, and an animal {cell(state_kb)} kB."
    )


def large_raster(folder):
    """`fit jsmm` on simulated steps of ten species over a large raster, and then its model live."""
    (steps, side), count, animals, cell_m = sized((1000, 3000), smoke=(100, 400)), 10, 5, 30
    rng, habitat = np.random.default_rng(0), species.patches(side, side, width=6)
    land = HabitatMap(habitat, 3, np.array([500_000.0, 0]), cell_m)
    truth = np.column_stack([rng.normal(5, 0.6, count), rng.normal(0.5, 0.7, (count, 2))])
    rows = np.arange(count * animals * steps)
    start, own = rng.integers(side // 4, 3 * side // 4, (len(rows), 2)) * 1.0, rows // (animals * steps)
    like = Moves(own, start, start, 0 * rows, rows % steps > 0)
    xy = land.centres(Kernel(land, cell_m).simulate(truth[own], like, rng).end).reshape(-1, steps, 2)
    fixes = pd.concat(species.fix_table(f"a{n}", f"s{n // animals}", each) for n, each in enumerate(xy))
    write_geotiff(folder / "map.tif", habitat[::-1], 500_000, side * cell_m, cell_m, "EPSG:32637", 255)
    fixes.to_parquet(folder / "fixes.parquet", index=False)
    options = "--crs", "EPSG:32637", "--habitat", folder / "map.tif", "--data", folder / "data", "--json"
    cost = command("fit", "jsmm", folder / "fixes.parquet", *options)
    fit = json.loads(cost.printed)
    found = pd.DataFrame([each for name in range(count) for each in fit["species"][f"s{name}"].values()])
    error = np.sqrt((((found["mean"] - truth.ravel()) / found["sd"]) ** 2).mean())
    table("Steps", "Cells", "Command", "CPU s", "Converged", "RMS error, in posterior SDs")
    row(fit["steps"], f"{side:,} × {side:,}", cost, cost.cpu_s, fit["converged"], error)

    follower = live_jsmm.load(Registry(Store(folder / "data")).load(fit["version"]))
    lon_lat = reproject(xy[:, :100].reshape(-1, 2), "EPSG:32637", "EPSG:4326")
    animal, hours = np.divmod(np.arange(len(lon_lat)), 100)
    names = [f"s{each // animals}" for each in range(len(xy))]
    live = Fixes(animal, hours * 3_600_000_000, lon_lat, False, names, names)
    step_ms = 1000 * cpu_s(lambda: follower.follow({}, live), repeats=2) / len(animal)
    layer_ms = 1000 * cpu_s(follower.layer, live, None, repeats=1) / len(xy)
    note(
        f"Live, a step takes {cell(step_ms)} ms of CPU, and an animal's areas on the map {cell(layer_ms)} ms."
    )


PARTS = (each_fit,)
LONG_PARTS = (many_animals, troop_study, large_raster)
