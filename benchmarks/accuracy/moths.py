"""The moths."""

import json
import time

import numpy as np
import pandas as pd
import scipy.linalg
from scipy.special import logit

import herdstream
from benchmarks.harness import SEED, cell, cpu_s, frame_table, note, row, sized, table
from herdstream.models.diffusion.likelihood import SCHEMES
from herdstream.offline.jsmm.captures.histories import read_histories
from herdstream.offline.jsmm.captures.landscape import read_landscape
from herdstream.offline.jsmm.captures.settings import CaptureSettings
from herdstream.records.reading.options import ReadOptions
from support import SHARED_DATA
from support.trapping import in_wood, moth_tables, simulate_study, write_woods

MOTHS = SHARED_DATA / "jsmm" / "moths"


def likelihoods(folder):
    """The exact likelihood of the 87 species of Ovaskainen et al. (2019), on their mesh."""
    own = CaptureSettings(**moth_tables(MOTHS))
    landscape = read_landscape(own, None)
    names, legs, effort = read_histories(MOTHS / "captures.csv", own.effort, landscape, ReadOptions())
    models = {name: scheme(landscape.mesh, effort) for name, scheme in SCHEMES.items()}
    golden = json.loads((MOTHS.parent / "expected.json").read_text())["moths"]
    table("`--scheme paper` at", "Off the authors' by up to", "Impossible species", "In the authors' code")
    for case in golden["log_likelihood"][: sized(None, smoke=1)]:
        theirs = pd.Series(case["authors"], golden["species"], float)[names].to_numpy()
        ours = models["paper"].log_likelihood(np.tile(case["theta"], (len(names), 1)), legs)
        row(
            ", ".join(cell(float(each)) for each in case["theta"]),
            f"{np.nanmax(abs(ours - theirs)):.0e}",
            np.isinf(ours).sum(),
            np.isnan(theirs).sum(),
        )
    middle = np.array([-1, -2, 11.5, 0])
    theta = middle + np.random.default_rng(0).normal(0, 0.3, (len(names), 4))
    table("Scheme", "CPU s", "Back in the trap after two days at D = 100,000, over the Gaussian's value")
    for name, model in models.items():
        seconds = cpu_s(model.log_likelihood, theta, legs, repeats=1)
        pairs = np.array([[0, 0.0]])
        solved = model.solver(1, 1e5)
        found = legs.where((legs.delay_days == 2) & (legs.next_trap == legs.trap))
        back = solved(lambda traps, step, found=found, pairs=pairs: traps.met_again(step, found, pairs))
        gaussian = landscape.mesh.catchments_m2[found.trap] / (4 * np.pi * 1e5 * 2)
        row(f"`{name}`", seconds, np.median(back[:, 0] / gaussian))
    eigenbasis(landscape.mesh, legs.where(legs.recaptured), np.exp(middle[0]), np.exp(middle[2]))


def eigenbasis(mesh, found, preference, diffusion):
    """Why there is no reduced basis. Time is exact here, and the traps take nothing out."""
    mass = mesh.areas_m2[0] + preference * mesh.areas_m2[1]
    stiffness = (mesh.positive_stiffness[0] + preference * mesh.positive_stiffness[1]).toarray()
    rates, modes = scipy.linalg.eigh(stiffness, np.diag(mass))
    at_traps = (mesh.trap_areas_m2[0] + preference * mesh.trap_areas_m2[1]) @ modes
    counts = 100, 200, 400, 800
    table("Recaptures off by over 10% in an eigenbasis, at D", *(f"{count} modes" for count in counts))
    for each in (diffusion, diffusion / 10):
        terms = (
            at_traps[found.trap]
            * at_traps[found.next_trap]
            * np.exp(-each * np.outer(found.delay_days, rates))
        )
        row(
            each,
            *((abs(terms[:, :count].sum(axis=1) / terms.sum(axis=1) - 1) > 0.1).sum() for count in counts),
        )


def timed_fit(captures, folder, **options):
    """With `--keep`, the folder keeps the report, the table of likelihoods and an unfinished run."""
    marks = {}

    def mark(stage, _):
        marks.setdefault(stage, time.process_time())

    fit = herdstream.fit_jsmm(
        captures, folder / "data", out=folder / "report", seed=SEED, on_progress=mark, **options
    )
    table("Stage", "CPU s")
    for stage, seconds in zip(marks, np.diff([*marks.values(), time.process_time()]), strict=True):
        row(stage, seconds)
    keys = "converged", "sweeps", "max_rhat", "min_ess", "min_ess_tail", "mesh_nodes", "table_error"
    table(*keys)
    row(*(fit[key] for key in keys))
    frame_table(fit.tables["checks"])
    return fit


def fit_moths(folder, scheme):
    kinship = {"traits": MOTHS / "traits.csv", "phylogeny": MOTHS / "correlation.csv", "raw_traits": True}
    fit = timed_fit(MOTHS / "captures.csv", folder, **moth_tables(MOTHS), **kinship, scheme=scheme)
    for name in ("effects", "contrasts"):
        frame_table(fit.tables[name])
    note(f"P(ρ > 0) is {fit['rho']['p_positive']:.2f}.")


def fit(folder):
    """The paper's 13,018 moths, on its mesh and with its priors."""
    fit_moths(folder, "accurate")


def fit_as_the_authors(folder):
    """The same by the authors' time steps."""
    fit_moths(folder, "paper")


def walkers(folder):
    """12 species of simulated random walkers are caught in 8 traps among woods, and fitted from a raster."""
    rng, count = np.random.default_rng(SEED), 12
    size = np.linspace(-1.5, 1.5, count)
    slopes = np.array([-0.5, 0, 0.5, 0])
    theta = np.array([-1, np.log(0.15), np.log(4000), logit(0.6)]) + np.outer(size, slopes)
    theta += rng.normal(0, 0.3, theta.shape)
    rates = np.column_stack([np.exp(theta[:, :3]), 1 / (1 + np.exp(-theta[:, 3]))])
    names = [f"walker {number}" for number in range(count)]
    corner = np.array([[-40.0, 0], [40, 0], [200, 0], [0, 200]])
    traps_m = np.concatenate([corner + offset for offset in ((0, 0), (400, 0))])
    captures, effort, traps = simulate_study(dict(zip(names, rates, strict=True)), traps_m, 30, 12, 800, rng)
    note(
        f"There are {len(captures) - 800 * count:,} recaptures, and {in_wood(traps_m).sum()} traps are in woods."
    )
    fit = timed_fit(
        captures,
        folder,
        effort=effort,
        traps=traps,
        habitat=write_woods(folder / "woods.tif"),
        classes={1: "forest", 2: "open"},
        traits=pd.DataFrame({"species": names, "size": size}),
        raw_traits=True,
    )
    table(
        "Parameter",
        "Mean error",
        "Root mean square error",
        "In their 95% interval",
        "Effect of size",
        "Found",
    )
    for parameter, truth, slope in zip(fit["parameters"], theta.T, slopes, strict=True):
        found = pd.DataFrame([fit["species"][name][parameter] for name in names])
        error, covered = found["mean"] - truth, ((found["low"] < truth) & (truth < found["high"])).sum()
        effect = "{mean:.2f} ({low:.2f} to {high:.2f})".format(**fit["effects"]["size"][parameter])
        row(parameter, error.mean(), np.sqrt((error**2).mean()), f"{covered} of {count}", slope, effect)


PARTS = (likelihoods,)
# These three have no smoke size: their time goes into the table of likelihoods.
LONG_PARTS = (walkers, fit, fit_as_the_authors)
