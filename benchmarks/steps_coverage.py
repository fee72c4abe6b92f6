"""Whether step-selection fits recover the weights of a simulated troop, over repeats."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from herdstream.offline.steps import comparing
from herdstream.offline.steps.estimates import estimate
from herdstream.offline.steps.herds import herds_of
from herdstream.offline.steps.preparing import prepare
from herdstream.offline.steps.settings import StepSettings
from herdstream.offline.steps.study import Workers
from support import troop

IDLE = ("path", "slope", "visible_neighbours")
SOCIAL = ("social_density", "recently_used", "visible_neighbours")
HABITAT = ("environment_density", "sleep_site", "road", "path", "slope")
VARIANTS = {"default": {}, "--no-movement --look-ahead": {"movement": False, "look_ahead": True}}


def measured(fixes, files, seed, **options):
    """Past the reading of files, which is the same in every repeat."""
    fixes = fixes.assign(herd_id=pd.Categorical(["troop"] * len(fixes)), solitary=False)
    settings = StepSettings(**files, seed=seed, **options)
    return prepare(*herds_of(fixes), settings, {}, "Africa/Nairobi", Workers())


def recovery(world, files, seeds, variants):
    rows = []
    for seed in seeds:
        fixes = troop.simulate(world, days=4, seed=seed)
        for variant in variants:
            study = measured(fixes, files, seed, **VARIANTS[variant])
            found = estimate(study.members, study.terms, Workers())
            table = found.population.assign(variant=variant, true=found.population["term"].map(troop.WEIGHTS))
            true = table["true"].to_numpy()
            own = np.mean(
                [np.abs(fit.estimates - true) <= 1.96 * fit.standard_errors for fit in found.fits], axis=0
            )
            rows.append(
                table.assign(covered=table["true"].between(table["low"], table["high"]), animals_covered=own)
            )
    for variant, table in pd.concat(rows).dropna(subset="true").groupby("variant", sort=False):
        print(f"\n{variant}: {len(seeds)} troops of 8, with about {len(study.members[0])} steps an animal")
        print(
            table.groupby("term", sort=False)[["true", "estimate", "se", "covered", "animals_covered"]]
            .mean()
            .round(3)
        )
        print(
            f"95% intervals cover {table['covered'].mean():.1%}, "
            f"and each animal's own {table['animals_covered'].mean():.1%}"
        )


def scaled(factors):
    return {name: weight * factors.get(name.split(":")[0], 1) for name, weight in troop.WEIGHTS.items()}


def ranking(world, files, seeds):
    last = 0
    for seed in seeds:
        study = measured(
            troop.simulate(world, scaled(dict.fromkeys(IDLE, 0)), days=8, seed=seed), files, seed
        )
        ranks, _ = comparing.importance_tables(study, study.members, 15, Workers())
        last += set(ranks["feature"][-len(IDLE) :]) == set(IDLE)
    print(f"\nWith no effect of {', '.join(IDLE)}, these rank last in {last} of {len(seeds)} troops.")


def prediction(world, files, seeds):
    for stronger, weaker, weakened in (("habitat", "social", SOCIAL), ("social", "habitat", HABITAT)):
        order, right = ["both", stronger, weaker, "null"], 0
        for seed in seeds:
            weights = scaled(dict.fromkeys(weakened, 0.4))
            study = measured(troop.simulate(world, weights, days=12, seed=seed), files, seed)
            losses, _ = comparing.prediction_tables(study, study.members, Workers())
            right += list(losses.query("model != 'chance'").sort_values("per_step")["model"]) == order
        print(
            f"With weak {weaker} effects, held-out log loss gives {' < '.join(order)} in {right} of {len(seeds)}."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--variants", action="store_true", help="Also fit exactly as the paper does.")
    arguments = parser.parse_args()
    seeds, world = range(arguments.first_seed, arguments.first_seed + arguments.repeats), troop.World()
    with tempfile.TemporaryDirectory() as folder:
        files = world.write(Path(folder))
        recovery(world, files, seeds, list(VARIANTS)[: None if arguments.variants else 1])
        ranking(world, files, seeds[: max(len(seeds) // 10, 1)])
        prediction(world, files, seeds[: max(len(seeds) // 10, 1)])
