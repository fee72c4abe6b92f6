"""Step selection."""

import numpy as np
import pandas as pd

from benchmarks.harness import SEED, frame_table, note, sized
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
SEEDS = range(1000 + SEED, 1000 + SEED + sized(100, smoke=1))
FEWER_SEEDS = SEEDS[:10]


def measured(fixes, files, seed, **options):
    """Past the reading of files, which is the same in every repeat."""
    fixes = fixes.assign(herd_id=pd.Categorical(["troop"] * len(fixes)), solitary=False)
    settings = StepSettings(**files, seed=seed, **options)
    return prepare(*herds_of(fixes), settings, {}, "Africa/Nairobi", Workers())


def recovery(folder):
    """100 simulated troops of 8 follow known weights on all nine features."""
    world, rows = troop.World(), []
    files = world.write(folder)
    for seed in SEEDS:
        fixes = troop.simulate(world, days=4, seed=seed)
        for variant in VARIANTS:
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
        note(
            f"{variant}, with about {len(study.members[0])} steps an animal: 95% intervals cover "
            f"{table['covered'].mean():.1%}, and each animal's own {table['animals_covered'].mean():.1%}."
        )
        frame_table(
            table.groupby("term", sort=False)[["true", "estimate", "se", "covered", "animals_covered"]].mean()
        )


def scaled(factors):
    return {name: weight * factors.get(name.split(":")[0], 1) for name, weight in troop.WEIGHTS.items()}


def ranking(folder):
    """Whether the Akaike weights rank features of no effect last."""
    world, last = troop.World(), 0
    files = world.write(folder)
    for seed in FEWER_SEEDS:
        study = measured(
            troop.simulate(world, scaled(dict.fromkeys(IDLE, 0)), days=8, seed=seed), files, seed
        )
        ranks, _ = comparing.importance_tables(study, study.members, 15, Workers())
        last += set(ranks["feature"][-len(IDLE) :]) == set(IDLE)
    note(f"With no effect of {', '.join(IDLE)}, these rank last in {last} of {len(FEWER_SEEDS)} troops.")


def prediction(folder):
    """Whether the held-out log loss puts the four models in their true order."""
    files = (world := troop.World()).write(folder)
    for stronger, weaker, weakened in (("habitat", "social", SOCIAL), ("social", "habitat", HABITAT)):
        order, right = ["both", stronger, weaker, "null"], 0
        for seed in FEWER_SEEDS:
            weights = scaled(dict.fromkeys(weakened, 0.4))
            study = measured(troop.simulate(world, weights, days=12, seed=seed), files, seed)
            losses, _ = comparing.prediction_tables(study, study.members, Workers())
            right += list(losses.query("model != 'chance'").sort_values("per_step")["model"]) == order
        note(
            f"With weak {weaker} effects, held-out log loss gives {' < '.join(order)} "
            f"in {right} of {len(FEWER_SEEDS)}."
        )


PARTS = (recovery, ranking, prediction)
