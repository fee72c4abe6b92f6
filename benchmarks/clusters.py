"""Space-use clustering on simulated counts: the groups found, the cost of a sweep, and a very large table."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from herdstream.models.clusters.fitting import fit_by_sampling
from herdstream.models.clusters.sampler import Chain
from herdstream.models.clusters.search import search
from herdstream.models.clusters.visits import Visits
from herdstream.offline.clusters.settings import ClusterSettings
from support.space_use import count_table, draw_counts, log_normal_members, scenario

# CPU time of a sweep of Valle's sampler (R with C++) at 20,000 x 98. It is not run here.
AUTHORS_SWEEP_MS = 197


def random_rates(rng, groups, sites=50, evenness=0.5):
    return rng.dirichlet(np.full(sites, evenness), groups)


def unequal_strays(rng):
    parts = [draw_counts(rng, scenario("B"), 20, 500, concentration) for concentration in (15, 50, 300)]
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


CASES = {
    "scenario A": lambda rng: draw_counts(rng, scenario("A"), 250, 20),
    "scenario B": lambda rng: draw_counts(rng, scenario("B"), 250, 20),
    "before the invasion": lambda rng: draw_counts(rng, scenario("before"), 250, 20),
    "12 x 5 animals, 5,000 fixes": lambda rng: draw_counts(rng, random_rates(rng, 12), 5, 5000),
    "B, Dirichlet(50), 200 fixes": lambda rng: draw_counts(rng, scenario("B"), 250, 200, 50),
    "12 x 5, Dirichlet(50)": lambda rng: draw_counts(rng, random_rates(rng, 12), 5, 5000, 50),
    "B, runs of 10 fixes": lambda rng: draw_counts(
        rng, scenario("B"), 30, rng.integers(200, 3000, 120), stay=0.9
    ),
    "one group, Dirichlet(50)": lambda rng: draw_counts(rng, random_rates(rng, 1), 100, 1000, 50),
    "12 x 5, Dirichlet(50), alike": lambda rng: draw_counts(rng, random_rates(rng, 12, 50, 1), 5, 5000, 50),
    "B, unequal spread": unequal_strays,
    "one group, log-normal": lambda rng: log_normal_members(rng, 200),
}


def accuracy(seeds, model):
    print(
        f"The {model} model: true groups, main groups found, least adjusted Rand index, fits that converged"
    )
    for name, draw in CASES.items():
        found, indices, converged = [], [], 0
        for seed in range(100, 100 + seeds):
            counts, truth = draw(np.random.default_rng(seed))
            plan = ClusterSettings(model=model, seed=seed).plan()
            fit = fit_by_sampling(Visits.of(counts), plan, lambda _: None)
            found.append(int(plan.main_groups(fit.sizes).sum()))
            indices.append(adjusted_rand_score(truth, fit.group))
            converged += fit.converged
        print(
            f"  {name:<30}{truth.max() + 1:>3}  {found}  {min(indices):.3f}  {converged} of {seeds}",
            flush=True,
        )


def sweeps():
    rng = np.random.default_rng(0)
    visits = Visits.of(
        draw_counts(rng, random_rates(rng, 7, 98, 0.3), 2858, rng.poisson(160, 20_006))[0][:20_000]
    )
    for model in ("paper", "dispersed"):
        plan = ClusterSettings(model=model, max_groups=25, epsilon=0.1).plan()
        start = search(visits, plan.prior, plan.dispersed, rng)
        chain = Chain(visits, plan.prior, start.group, start.dispersion, rng, start.log_rates)
        chain.sweep()
        for name, step in (("blocked step", chain.blocked_step), ("whole sweep", chain.sweep)):
            began = time.process_time()
            for _ in range(30):
                step()
            each_ms = (time.process_time() - began) / 30 * 1000
            print(
                f"20,000 x 98, {model} model, {name}: {each_ms:.1f} ms, "
                f"{AUTHORS_SWEEP_MS / each_ms:.0f}x the author's speed"
            )


def large_table():
    rng = np.random.default_rng(1)
    sizes = rng.multinomial(160_000, rng.dirichlet(np.ones(20)) * 0.98 + 0.001)
    totals = np.maximum(rng.lognormal(np.log(160) - 0.32, 0.8, 160_000).astype(int), 5)
    counts, truth = draw_counts(rng, random_rates(rng, 20, 98, 0.3), sizes, totals, 50)
    with tempfile.TemporaryDirectory() as folder:
        count_table(counts).to_csv(Path(folder, "counts.csv"), index=False)
        # Through a small process in between, as a child's peak memory begins at its parent's.
        relay = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
            "used = resource.getrusage(resource.RUSAGE_CHILDREN); "
            "print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
        )
        command = [
            sys.executable,
            "-m",
            "herdstream",
            "fit",
            "clusters",
            "counts.csv",
            "--data",
            "data",
            "--json",
        ]
        began = time.perf_counter()
        output = subprocess.check_output([sys.executable, "-c", relay, *command], cwd=folder, text=True)
    printed, usage = output.strip().rsplit("\n", 1)
    fit, (cpu_s, peak_kb) = json.loads(printed), map(float, usage.split())
    print(
        f"160,000 x 98 from CSV: {time.perf_counter() - began:.0f} s ({cpu_s:.0f} s of CPU), "
        f"{peak_kb / 1024:.0f} MB; "
        f"{fit['occupied_groups']} groups of 20, converged: {fit['converged']}, adjusted Rand index "
        f"{adjusted_rand_score(truth, list(fit['membership'].values())):.3f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1, help="simulated tables of each kind")
    parser.add_argument("--model", default="dispersed", choices=["dispersed", "paper"])
    parser.add_argument("--only", choices=["accuracy", "sweeps", "large"])
    arguments = parser.parse_args()
    parts = {
        "accuracy": lambda: accuracy(arguments.seeds, arguments.model),
        "sweeps": sweeps,
        "large": large_table,
    }
    with threadpool_limits(1):
        for name, part in parts.items():
            if arguments.only in (None, name):
                part()
