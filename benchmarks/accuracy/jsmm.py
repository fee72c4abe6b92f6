"""Joint species models."""

import json

import numpy as np
import pandas as pd
from scipy import stats

import herdstream
from benchmarks.harness import SEED, cell, command, cpu_s, frame_table, note, row, sized, table
from herdstream.models.jsmm.hierarchy import Hierarchy
from herdstream.models.jsmm.likelihood import Likelihood
from herdstream.models.jsmm.sampler import sample
from herdstream.offline.jsmm.habitats import read_cells
from herdstream.offline.jsmm.track_study import track_study
from herdstream.offline.jsmm.tracks import of_cell_tracks
from herdstream.records.reading.options import ReadOptions
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.store import Store
from herdstream.streams.live.following import Fixes
from herdstream.streams.live.jsmm import load
from support import SHARED_DATA, species

BIRDS = SHARED_DATA / "jsmm" / "birds"
DEER = SHARED_DATA / "ssf"
PARAMETERS = ["log_alpha", "beta_1", "beta_2"]
SEEDS = range(SEED, SEED + sized(3, smoke=1))


def birds(folder):
    """The paper's 43 species of bird, from files to result. The reference is a long run with the authors'
    priors.
    """
    expected = json.loads((BIRDS.parent / "expected.json").read_text())["birds"]
    files = {"--cells": "cells", "--traits": "traits", "--phylogeny": "correlation"}
    given = [BIRDS / "tracks.csv", *(f"{flag}={BIRDS / name}.csv" for flag, name in files.items())]
    runs = [("--raw-traits --max-rhat 1.02 --min-ess 200", SEED), *(("", seed) for seed in SEEDS)]
    table(
        "Options",
        "CPU s",
        "Sweeps",
        "P(ρ > 0)",
        "P(steps lengthen with mass)",
        "Means off the reference by, SDs",
    )
    for options, seed in sized(runs, smoke=[("--max-rhat 1.1 --min-ess 50", 0)]):
        options = f"{options} --seed {seed}".strip()
        cost = command("fit", "jsmm", *given, "--data", folder / "data", "--json", *options.split())
        fit, reference = json.loads(cost.printed), expected["posterior"]
        means = [
            [fit["species"][name][each]["mean"] for each in expected["parameters"]]
            for name in expected["species"]
        ]
        off = np.abs(np.subtract(means, reference["theta_mean"])) / reference["theta_sd"]
        with_mass = fit["effects"]["ln mass_g"]["log_alpha_cells"]["p_positive"]
        row(f"`{options}`", cost.cpu_s, fit["sweeps"], fit["rho"]["p_positive"], with_mass, off.max())

    habitats, cells = read_cells(BIRDS / "cells.csv")
    likelihood = track_study(
        of_cell_tracks([BIRDS / "tracks.csv"], cells, ReadOptions(), None), habitats, None
    ).likelihood
    thetas = likelihood.start + np.random.default_rng(0).normal(0, 0.5, (1000, *likelihood.shape))
    each_s = cpu_s(lambda: [likelihood.log_likelihood(theta) for theta in thetas]) / len(thetas)
    note(f"A likelihood for all species takes {cell(1000 * each_s)} ms of CPU.")


def deer(folder):
    """A real red deer, fitted on the first half of its fixes and followed through the second."""
    fixes = pd.read_csv(DEER / "deer.csv", parse_dates=["time"]).assign(species="Cervus elaphus")
    half = len(fixes) // 2
    fit = herdstream.fit_jsmm(fixes[:half], folder / "data", habitat=DEER / "sh_forest.tif")
    follower = load(Registry(Store(folder / "data")).load(fit["version"]))
    time_us, lon_lat = (
        fixes["time"].dt.as_unit("us").astype("int64").to_numpy(),
        fixes[["lon", "lat"]].to_numpy(),
    )
    later = Fixes(0 * time_us[half:], time_us[half:], lon_lat[half:], False, ["deer"], ["Cervus elaphus"])
    chance = follower.follow({}, later).columns["chance"]
    table("Later steps", "In the 50% area", "In the 95% area", "With a chance under 0.001")
    row(len(chance), f"{(chance > 0.5).mean():.0%}", f"{(chance > 0.05).mean():.0%}", (chance < 0.001).sum())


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


def jointly(folder, count=40, positions=10):
    """Root mean square errors in three simulated communities of 40 species with ten positions each. Steps
    that neither fit saw are scored too, since errors in θ depend much on the separate fits' prior.
    """
    cells = (
        read_cells(BIRDS / "cells.csv")[0].landscape
        if BIRDS.exists()
        else species.as_cells(species.patches(60, 60))
    )
    rows = []
    for seed in SEEDS:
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
    frame_table(pd.DataFrame(rows).groupby("fit").mean())


def calibration(folder, count=8, draws=19):
    """Talts et al.'s test: the rank of the truth among posterior draws is uniform if the sampler is right.
    The table has the p-values of that, from 400 data sets.
    """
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
    for replicate in range(SEED, SEED + sized(400, smoke=2)):
        rng = np.random.default_rng([replicate, 9])
        if len(ranks) % 2:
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
    table("Likelihood", *names, "Passes")
    for title, own in (
        ("Student's t, default priors", ranks[::2]),
        ("The kernel, narrower priors", ranks[1::2]),
    ):
        p_values = [stats.chisquare(np.bincount(each // 2, minlength=10)).pvalue for each in np.array(own).T]
        row(title, *p_values, "Yes" if min(p_values) > 0.05 / (2 * len(names)) else "**No**")


PARTS = (birds, deer, jointly, calibration)
