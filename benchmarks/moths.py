"""The diffusion model on the moths of Ovaskainen et al. 2019, and on simulated walkers.

python benchmarks/moths.py                     the exact likelihood, in under a minute
python benchmarks/moths.py --fit accurate      the real fit, or with `paper` by the authors' steps
python benchmarks/moths.py --recover           a simulated study, from a raster and traps
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.linalg
from scipy.special import logit

import herdstream
from herdstream.models.diffusion.likelihood import SCHEMES
from herdstream.offline.jsmm.captures.histories import read_histories
from herdstream.offline.jsmm.captures.landscape import read_landscape
from herdstream.offline.jsmm.captures.settings import CaptureSettings
from herdstream.records.reading.options import ReadOptions

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import SHARED_DATA
from support.trapping import in_wood, moth_tables, simulate_study, write_woods

MOTHS = SHARED_DATA / "jsmm" / "moths"


def likelihoods():
    own = CaptureSettings(**moth_tables(MOTHS))
    landscape = read_landscape(own, None)
    names, legs, effort = read_histories(MOTHS / "captures.csv", own.effort, landscape, ReadOptions())
    models = {name: scheme(landscape.mesh, effort) for name, scheme in SCHEMES.items()}
    golden = json.loads((MOTHS.parent / "expected.json").read_text())["moths"]
    for case in golden["log_likelihood"]:
        theirs = pd.Series(case["authors"], golden["species"], float)[names].to_numpy()
        ours = models["paper"].log_likelihood(np.tile(case["theta"], (len(names), 1)), legs)
        print(
            f"Against the authors: off by up to {np.nanmax(abs(ours - theirs)):.0e}; "
            f"impossible for {np.isinf(ours).sum()} species, theirs for {np.isnan(theirs).sum()}"
        )
    middle = np.array([-1, -2, 11.5, 0])
    theta = middle + np.random.default_rng(0).normal(0, 0.3, (len(names), 4))
    for name, model in models.items():
        started = time.process_time()
        model.log_likelihood(theta, legs)
        seconds = time.process_time() - started
        pairs = np.array([[0, 0.0]])
        solved = model.solver(1, 1e5)
        found = legs.where((legs.delay_days == 2) & (legs.next_trap == legs.trap))
        back = solved(lambda traps, step, found=found, pairs=pairs: traps.met_again(step, found, pairs))
        gaussian = landscape.mesh.catchments_m2[found.trap] / (4 * np.pi * 1e5 * 2)
        print(
            f"{name}: {seconds:.1f} s of CPU for 87 species. At D = 100,000 a moth is back in its trap after "
            f"two days {np.median(back[:, 0] / gaussian):.2f} times as often as by the Gaussian"
        )
    eigenbasis(landscape.mesh, legs.where(legs.recaptured), np.exp(middle[0]), np.exp(middle[2]))


def eigenbasis(mesh, found, preference, diffusion):
    """Why there is no reduced basis. Time is exact here, and the traps take nothing out."""
    mass = mesh.areas_m2[0] + preference * mesh.areas_m2[1]
    stiffness = (mesh.positive_stiffness[0] + preference * mesh.positive_stiffness[1]).toarray()
    rates, modes = scipy.linalg.eigh(stiffness, np.diag(mass))
    at_traps = (mesh.trap_areas_m2[0] + preference * mesh.trap_areas_m2[1]) @ modes
    for each in (diffusion, diffusion / 10):
        terms = (
            at_traps[found.trap]
            * at_traps[found.next_trap]
            * np.exp(-each * np.outer(found.delay_days, rates))
        )
        off = {
            count: int((abs(terms[:, :count].sum(axis=1) / terms.sum(axis=1) - 1) > 0.1).sum())
            for count in (100, 200, 400, 800)
        }
        print(f"Eigenbasis at D = {each:,.0f}: recaptures off by over 10%, by the number of modes: {off}")


def timed_fit(captures, arguments, **options):
    marks = {}

    def note(stage, _):
        marks.setdefault(stage, time.process_time())

    with tempfile.TemporaryDirectory() as scratch:
        started, wall = time.process_time(), time.monotonic()
        fit = herdstream.fit_jsmm(
            captures,
            arguments.data or scratch,
            out=arguments.out,
            seed=arguments.seed,
            on_progress=note,
            **options,
        )
    print(f"{time.process_time() - started:.0f} s of CPU in {time.monotonic() - wall:.0f} s")
    for stage, seconds in zip(marks, np.diff([*marks.values(), time.process_time()]), strict=True):
        print(f"  {seconds:5.0f} s  {stage}")
    for key in ("converged", "sweeps", "max_rhat", "min_ess", "min_ess_tail", "mesh_nodes", "table_error"):
        print(f"{key}: {fit[key]}")
    print(fit.tables["checks"].round(3).to_string(index=False))
    return fit


def fit_moths(arguments):
    fit = timed_fit(
        MOTHS / "captures.csv",
        arguments,
        **moth_tables(MOTHS),
        traits=MOTHS / "traits.csv",
        phylogeny=MOTHS / "correlation.csv",
        raw_traits=True,
        scheme=arguments.fit,
    )
    for name in ("effects", "contrasts"):
        print(fit.tables[name].round(2).to_string(index=False))
    print(fit["rho"])


def recover(arguments):
    rng, count = np.random.default_rng(arguments.seed), 12
    size = np.linspace(-1.5, 1.5, count)
    slopes = np.array([-0.5, 0, 0.5, 0])
    theta = np.array([-1, np.log(0.15), np.log(4000), logit(0.6)]) + np.outer(size, slopes)
    theta += rng.normal(0, 0.3, theta.shape)
    rates = np.column_stack([np.exp(theta[:, :3]), 1 / (1 + np.exp(-theta[:, 3]))])
    names = [f"walker {number}" for number in range(count)]
    corner = np.array([[-40.0, 0], [40, 0], [200, 0], [0, 200]])
    traps_m = np.concatenate([corner + offset for offset in ((0, 0), (400, 0))])
    captures, effort, traps = simulate_study(dict(zip(names, rates, strict=True)), traps_m, 30, 12, 800, rng)
    print(
        f"{len(captures) - 800 * count} recaptures, {in_wood(traps_m).sum()} of {len(traps_m)} traps in woods"
    )
    with tempfile.TemporaryDirectory() as scratch:
        fit = timed_fit(
            captures,
            arguments,
            effort=effort,
            traps=traps,
            habitat=write_woods(Path(scratch, "woods.tif")),
            classes={1: "forest", 2: "open"},
            traits=pd.DataFrame({"species": names, "size": size}),
            raw_traits=True,
        )
    for parameter, truth, slope in zip(fit["parameters"], theta.T, slopes, strict=True):
        found = pd.DataFrame([fit["species"][name][parameter] for name in names])
        error, covered = found["mean"] - truth, ((found["low"] < truth) & (truth < found["high"])).sum()
        print(
            f"{parameter}: bias {error.mean():+.2f}, error {np.sqrt((error**2).mean()):.2f}, "
            f"{covered} of {count} in their 95% interval; slope {slope}, found "
            + "{mean:.2f} ({low:.2f} to {high:.2f})".format(**fit["effects"]["size"][parameter])
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fit", choices=list(SCHEMES))
    parser.add_argument("--recover", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", help="keeps the table and an unfinished run")
    parser.add_argument("--out", help="for the report")
    arguments = parser.parse_args()
    if arguments.fit:
        fit_moths(arguments)
    elif arguments.recover:
        recover(arguments)
    else:
        likelihoods()
