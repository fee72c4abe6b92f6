"""Choice curves straight from the data: each step against one of its alternatives, with no model."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.stats import beta

from herdstream.models.kernel import Bools, Floats
from herdstream.models.steps.paths import PERIODS
from herdstream.models.steps.terms import AT_START, features_in
from herdstream.offline.steps.study import Study

LEAST_CASES = 10
FOOTSTEPS = "recently_used"
# How much more of each feature place 1 has than place 2.
BINS = {
    "environment_density": (0, 0.25, 0.5, 0.75, 1),
    "visible_neighbours": (0, 0.25, 0.5, 0.75, 1),
    "social_density": (0, 0.05, 0.1, 0.15, 1),
    "slope": (0, 1, 2, 3, 4),
}
SLEEP_BINS = np.linspace(0, 2, 11)
BINS_A_SIDE = 4

# A panel, a line in it, its pairs, and for each pair whether place 1 is the step taken.
Line = tuple[str, str, Bools, Bools]


def clopper_pearson(hits: Floats, cases: Floats) -> tuple[Floats, Floats]:
    low, high = beta.ppf(0.025, hits, cases - hits + 1), beta.ppf(0.975, hits + 1, cases - hits)
    return np.where(hits == 0, 0.0, low), np.where(hits == cases, 1.0, high)


def choice_curves(study: Study) -> pd.DataFrame:
    both = {
        name: np.concatenate([member.variables[name][:, :2] for member in study.members])
        for name in study.members[0].variables
    }
    known = np.all([np.isfinite(values).all(axis=1) for values in both.values()], axis=0)
    pairs = {name: values[known].astype(np.float64) for name, values in both.items()}
    classes = {factor.variable for term in study.terms for factor in term.factors if factor.level is not None}
    features = [feature for feature in features_in(study.terms) if feature not in classes]
    coin = study.rng(1).random(int(known.sum())) < 0.5
    # The pull of the sleep site changes sign through the day.
    alone = [(name, name, np.ones(len(coin), bool)) for name in features if name != "sleep_site"]
    if "sleep_site" in study.built_in:
        alone += [
            ("sleep_site", f"sleep_site, {each}", pairs[each][:, 0] == 1) for each in PERIODS if each in pairs
        ]
    curves = [_curve(name, (panel, "", these, coin), pairs[name]) for name, panel, these in alone]
    if FOOTSTEPS in study.built_in:
        curves += [_curve(FOOTSTEPS, line, pairs[FOOTSTEPS]) for line in _lines(pairs, study.built_in, coin)]
    if not curves:
        return pd.DataFrame()
    table = pd.concat(curves, ignore_index=True)
    table = table[table["cases"] >= LEAST_CASES].reset_index(drop=True)
    table["low"], table["high"] = clopper_pearson(
        table["chosen"].to_numpy(float), table["cases"].to_numpy(float)
    )
    return table.assign(probability=table["chosen"] / table["cases"])


def _lines(pairs: dict[str, Floats], features: list[str], coin: Bools) -> Iterator[Line]:
    for feature in features:
        taken, other = pairs[feature].T
        richer = np.where(taken == other, coin, taken > other)
        gap = np.abs(taken - other)
        if feature in ("road", "path"):
            for start, where in ((1, "on"), (0, "off")):
                for count, line in enumerate(("neither", "place 1 only", "both")):
                    these = (pairs[feature + AT_START][:, 0] == start) & (taken + other == count)
                    yield f"{feature}, starting {where} it", line, these, richer
        elif feature == "sleep_site":
            for period in (period for period in PERIODS if period in pairs):
                for line, these in _bins(gap, SLEEP_BINS):
                    yield f"{feature}, {period}", line, these & (pairs[period][:, 0] == 1), richer
        elif feature in BINS:
            for line, these in _bins(gap, np.array(BINS[feature])):
                yield f"by {feature}", line, these, richer


def _bins(values: Floats, edges: Floats) -> Iterator[tuple[str, Bools]]:
    for low, high in pairwise(edges):
        yield (
            f"{low:g} to {high:g}",
            (values >= low) & ((values < high) | (values == edges[-1]) & (high == edges[-1])),
        )


def _curve(variable: str, line: Line, pairs: Floats) -> pd.DataFrame:
    panel, name, these, taken_first = line
    difference = (np.where(taken_first, 1, -1) * (pairs[:, 0] - pairs[:, 1]))[these] + 0.0
    group = difference
    if (difference != difference.round()).any() or len(np.unique(difference)) > 100:
        width = np.quantile(np.abs(difference[difference != 0]), 0.95) / BINS_A_SIDE
        group = np.clip(np.round(difference / width), -BINS_A_SIDE, BINS_A_SIDE) + 0.0
    cases = pd.DataFrame({"difference": difference, "chosen": taken_first[these]}).groupby(group)
    table = cases.agg(difference=("difference", "mean"), cases=("chosen", "size"), chosen=("chosen", "sum"))
    return table.assign(panel=panel, line=name, variable=variable)[
        ["panel", "line", "variable", *table.columns]
    ]
