"""Space-use groups."""

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import SEED, row, sized, table
from herdstream.models.clusters.fitting import fit_by_sampling
from herdstream.models.clusters.visits import Visits
from herdstream.offline.clusters.settings import ClusterSettings
from support.space_use import draw_counts, log_normal_members, scenario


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


def report(model):
    seeds = range(100 + SEED, 100 + SEED + sized(5, smoke=1))
    table("Table", "True groups", "Main groups found", "Least adjusted Rand index", "Converged")
    for name, draw in list(CASES.items())[: sized(None, smoke=1)]:
        found, indices, converged = [], [], 0
        for seed in seeds:
            counts, truth = draw(np.random.default_rng(seed))
            plan = ClusterSettings(model=model, seed=seed).plan()
            fit = fit_by_sampling(Visits.of(counts), plan, lambda _: None)
            found.append(int(plan.main_groups(fit.sizes).sum()))
            indices.append(adjusted_rand_score(truth, fit.group))
            converged += fit.converged
        row(name, truth.max() + 1, ", ".join(map(str, found)), min(indices), f"{converged} of {len(seeds)}")


def default_model(folder):
    """The default model on simulated counts, with five tables of each kind."""
    report("dispersed")


def papers_model(folder):
    """`--model paper` on the same."""
    report("paper")


PARTS = (default_model,)
LONG_PARTS = (papers_model,)
