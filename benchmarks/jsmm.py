"""Joint species movement models: the birds from files to result, the gain from fitting jointly, and calibration."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import herdstream
from herdstream.models.jsmm.hierarchy import Hierarchy
from herdstream.models.jsmm.landscapes import HabitatMap
from herdstream.models.jsmm.likelihood import Likelihood
from herdstream.models.jsmm.redistribution import Kernel, Moves
from herdstream.models.jsmm.sampler import sample
from herdstream.offline.jsmm.habitats import read_cells
from herdstream.offline.jsmm.track_study import track_study
from herdstream.offline.jsmm.tracks import of_cell_tracks
from herdstream.records.habitat.plane import reproject
from herdstream.records.reading.options import ReadOptions
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.store import Store
from herdstream.streams.live.following import Fixes
from herdstream.streams.live.jsmm import load
from support import SHARED_DATA, species

BIRDS = SHARED_DATA / "jsmm" / "birds"
DEER = SHARED_DATA / "ssf"
PARAMETERS = ["log_alpha", "beta_1", "beta_2"]


def command(*arguments):
    """The result, with the seconds on the clock and of CPU."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    run = [sys.executable, "-m", "herdstream", "fit", "jsmm", *map(str, arguments), "--json"]
    result = json.loads(subprocess.run(run, check=True, stdout=subprocess.PIPE).stdout)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return result, time.perf_counter() - began, sum(after[:2]) - sum(before[:2])


def birds(seed, *options):
    expected = json.loads((BIRDS.parent / "expected.json").read_text())["birds"]
    files = {"--cells": "cells", "--traits": "traits", "--phylogeny": "correlation"}
    named = [each for flag, name in files.items() for each in (flag, BIRDS / f"{name}.csv")]
    with tempfile.TemporaryDirectory() as data:
        fit, wall_s, cpu_s = command(BIRDS / "tracks.csv", *named, "--data", data, "--seed", seed, *options)
    means = [
        [fit["species"][name][each]["mean"] for each in expected["parameters"]]
        for name in expected["species"]
    ]
    reference = expected["posterior"]
    off = np.abs(np.subtract(means, reference["theta_mean"])) / reference["theta_sd"]
    print(
        f"Birds {' '.join(options)}, seed {seed}: {wall_s:.1f} s ({cpu_s:.1f} s of CPU), {fit['sweeps']:,} sweeps, "
        f"R-hat {fit['max_rhat']:.3f}, {fit['min_ess']:.0f} effective draws or more\n"
        f"  species' means up to {off.max():.2f} sd from the reference; P(ρ > 0) {fit['rho']['p_positive']:.2f}; "
        f"P(steps lengthen with mass) {fit['effects']['ln mass_g']['log_alpha_cells']['p_positive']:.2f}"
    )


def bird_likelihood():
    habitats, cells = read_cells(BIRDS / "cells.csv")
    tracked = of_cell_tracks([BIRDS / "tracks.csv"], cells, ReadOptions(), None)
    likelihood = track_study(tracked, habitats, None).likelihood
    thetas = likelihood.start + np.random.default_rng(0).normal(0, 0.5, (5000, *likelihood.shape))
    likelihood.log_likelihood(thetas[0])
    began = time.process_time()
    for theta in thetas:
        likelihood.log_likelihood(theta)
    print(f"Bird likelihood, 43 species: {(time.process_time() - began) / len(thetas) * 1000:.3f} ms")


def deer():
    """A real animal: fitted on the first half of its fixes, and followed through the second."""
    fixes = pd.read_csv(DEER / "deer.csv", parse_dates=["time"]).assign(species="Cervus elaphus")
    half = len(fixes) // 2
    with tempfile.TemporaryDirectory() as data:
        fit = herdstream.fit_jsmm(fixes[:half], data, habitat=DEER / "sh_forest.tif")
        follower = load(Registry(Store(data)).load(fit["version"]))
    time_us, lon_lat = (
        fixes["time"].dt.as_unit("us").astype("int64").to_numpy(),
        fixes[["lon", "lat"]].to_numpy(),
    )
    later = Fixes(0 * time_us[half:], time_us[half:], lon_lat[half:], False, ["deer"], ["Cervus elaphus"])
    chance = follower.follow({}, later).columns["chance"]
    print(
        f"Red deer, {len(chance)} later steps: {(chance > 0.5).mean():.0%} in the 50% area, "
        f"{(chance > 0.05).mean():.0%} in the 95% area, {(chance < 0.001).sum()} with a chance under 0.001"
    )


def alone(likelihood, count, rng, draws=6000):
    """Each species' posterior mean under the prior N(0, 10²), by a plain random walk."""
    theta = likelihood.start()
    density, total = likelihood(theta) - (theta**2).sum(axis=1) / 200, 0
    for _ in range(draws):
        moved = theta + rng.normal(size=theta.shape) * np.exp(rng.uniform(-3, 2, theta.shape))
        proposed = likelihood(moved) - (moved**2).sum(axis=1) / 200
        accepted = np.log(rng.random(count)) < proposed - density
        theta, density = np.where(accepted[:, None], moved, theta), np.where(accepted, proposed, density)
        total = total + theta
    return total / draws


def joint_against_separate(seeds, count=40, positions=10):
    """Steps that neither fit saw are scored too, since errors in θ depend much on the separate fits' prior."""
    cells, rows = (
        read_cells(BIRDS / "cells.csv")[0].landscape
        if BIRDS.exists()
        else species.as_cells(species.patches(60, 60)),
        [],
    )
    for seed in seeds:
        rng = np.random.default_rng([seed, 8])
        traits, truth = species.community(count, rng)
        steps = species.likelihood_of(cells, [species.walk(cells, each, positions, rng) for each in truth])
        unseen = species.likelihood_of(cells, [species.walk(cells, each, 11, rng) for each in truth])
        likelihood = Likelihood(range(count), PARAMETERS, steps, steps.start())
        joint = sample(likelihood, Hierarchy(traits, species.pairs(count)), 1200, chains=2).pooled().theta
        low, high = np.quantile(joint, [0.025, 0.975], axis=0)
        for name, mean in (("joint", joint.mean(axis=0)), ("separate", alone(steps, count, rng))):
            errors = dict(zip(PARAMETERS, np.sqrt(((mean - truth) ** 2).mean(axis=0)), strict=True))
            covered = ((low < truth) & (truth < high)).mean() if name == "joint" else np.nan
            rows.append({"fit": name, **errors, "loss": -unseen(mean).mean() / 10, "covered": covered})
    print(f"{len(seeds)} simulated communities of {count} species, {positions} positions each. RMS errors:")
    print(pd.DataFrame(rows).groupby("fit").mean().round(2).to_string())


def calibration(replicates, count=8, draws=19):
    """Talts et al.'s test: the rank of the truth among posterior draws is uniform if the sampler is right."""
    cells, ranks = species.as_cells(species.patches(12, 12)), []
    traits = np.column_stack([np.ones(count), np.linspace(-1, 1, count)])
    names = [
        "θ",
        "θ of a sister",
        "Z intercept",
        "Z slope",
        "Σ variance",
        "Σ covariance",
        "ρ",
        "log-likelihood",
    ]
    for replicate in range(replicates):
        rng = np.random.default_rng([replicate, 9])
        if replicate % 2:
            hierarchy = Hierarchy(traits, species.pairs(count), effect_variance=1, extra_freedom=3)
            truth = species.from_prior(hierarchy, 3, rng)
            steps = species.likelihood_of(cells, [species.walk(cells, each, 10, rng, 0) for each in truth[0]])
            likelihood = Likelihood(range(count), PARAMETERS, steps, steps.start())
        else:
            hierarchy = Hierarchy(traits, species.pairs(count))
            truth = species.from_prior(hierarchy, 3, rng)
            seen = truth[0] + rng.standard_t(5, (3, count, 3))
            likelihood = Likelihood(
                range(count),
                PARAMETERS,
                lambda theta: -3 * np.log1p((seen - theta) ** 2 / 5).sum(axis=(0, 2)),
                np.median(seen, axis=0),
            )
        drawn = sample(likelihood, hierarchy, 900, chains=1, seed=replicate).pooled(draws)

        def quantities(theta, effects, covariance, rho):
            # Noise breaks the ties at ρ = 0.
            own = theta[0, 0], theta[1, 2], effects[0, 1], effects[1, 0], covariance[0, 0], covariance[1, 2]
            return np.array([*own, rho + rng.random() * 1e-6, likelihood.log_likelihood(theta).sum()])

        true = quantities(*truth)
        ranks.append(sum(quantities(*each) < true for each in zip(*drawn[:4], strict=True)))
    for title, own in (
        ("Student's t, default priors", ranks[::2]),
        ("the kernel, narrower priors", ranks[1::2]),
    ):
        p_values = [stats.chisquare(np.bincount(each // 2, minlength=10)).pvalue for each in np.array(own).T]
        verdict = "passes" if min(p_values) > 0.05 / (2 * len(names)) else "FAILS"
        print(f"Calibration with {title}, {len(own)} data sets, {verdict}. p of uniform ranks:")
        print("  " + ", ".join(f"{name} {p:.2f}" for name, p in zip(names, p_values, strict=True)))


def large(count=10, animals=5, steps=1000, side=3000, cell_m=30):
    from herdstream.records.habitat.rasters import write_geotiff

    rng, habitat = np.random.default_rng(0), species.patches(side, side, width=6)
    land = HabitatMap(habitat, 3, np.array([500_000.0, 0]), cell_m)
    truth = np.column_stack([rng.normal(5, 0.6, count), rng.normal(0.5, 0.7, (count, 2))])
    rows = np.arange(count * animals * steps)
    start, own = rng.integers(side // 4, 3 * side // 4, (len(rows), 2)) * 1.0, rows // (animals * steps)
    like = Moves(own, start, start, 0 * rows, rows % steps > 0)
    xy = land.centres(Kernel(land, cell_m).simulate(truth[own], like, rng).end).reshape(-1, steps, 2)
    fixes = pd.concat(species.fix_table(f"a{n}", f"s{n // animals}", each) for n, each in enumerate(xy))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_geotiff(folder / "map.tif", habitat[::-1], 500_000, side * cell_m, cell_m, "EPSG:32637", 255)
        fixes.to_parquet(folder / "fixes.parquet", index=False)
        options = "--crs", "EPSG:32637", "--habitat", folder / "map.tif", "--data", folder / "data"
        fit, wall_s, cpu_s = command(folder / "fixes.parquet", *options)
        follower = load(Registry(Store(folder / "data")).load(fit["version"]))
    found = [list(fit["species"][f"s{each}"].values()) for each in range(count)]
    off = (np.array([[each["mean"] for each in row] for row in found]) - truth) / [
        [each["sd"] for each in row] for row in found
    ]
    print(
        f"{fit['steps']:,} simulated steps on {side} × {side} cells: {wall_s:.1f} s ({cpu_s:.1f} s of CPU), "
        f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:.0f} MB, converged {fit['converged']}, "
        f"RMS error {np.sqrt((off**2).mean()):.2f} posterior sd"
    )
    lon_lat = reproject(xy[:, :100].reshape(-1, 2), "EPSG:32637", "EPSG:4326")
    animal, hours = np.divmod(np.arange(len(lon_lat)), 100)
    names = [f"s{each // animals}" for each in range(len(xy))]
    live = Fixes(animal, hours * 3_600_000_000, lon_lat, False, names, names)
    follower.follow({}, live)
    for title, work, size in (("step", follower.follow, len(animal)), ("animal on the map", None, len(xy))):
        began = time.process_time()
        work({}, live) if work else follower.layer(live, None)
        print(f"  Live: {(time.process_time() - began) / size * 1000:.2f} ms for each {title}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1, help="of the birds and of the simulated communities")
    parser.add_argument(
        "--calibration", type=int, metavar="N", help="only this, with N data sets: 400 take 3 minutes"
    )
    parser.add_argument("--large", action="store_true", help="only 50,000 timed steps on a raster")
    arguments = parser.parse_args()
    if arguments.calibration:
        return calibration(arguments.calibration)
    if arguments.large:
        return large()
    if BIRDS.exists():
        bird_likelihood()
        birds(0, "--raw-traits", "--max-rhat", "1.02", "--min-ess", "200")
        for seed in range(arguments.seeds):
            birds(seed)
    if DEER.exists():
        deer()
    return joint_against_separate(range(arguments.seeds))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
