"""A fit's posterior as tables."""

from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from herdstream.models.jsmm.posterior import Posterior
from herdstream.models.kernel import Floats
from herdstream.offline.jsmm.assemblage import Assemblage
from herdstream.offline.jsmm.converging import Sampled
from herdstream.offline.jsmm.study import Fit, Study

PREDICTED_DRAWS = 4000
# The paper reports differences that are at least this probable.
NOTABLE = 0.85


def predict(assemblage: Assemblage, posterior: Posterior, seed: int) -> Floats:
    """As `Fit.predicted`. The unknown species has the traits of a fitted one at random, and no relatives."""
    rng, hierarchy = np.random.default_rng([seed, 1]), assemblage.hierarchy
    traits = assemblage.design.matrix(assemblage.untracked_values)
    kinship = np.vstack([assemblage.kinship, np.zeros(len(assemblage.species))])
    return np.array(
        [
            hierarchy.draw_new_species(
                theta, now, np.vstack([traits, rng.choice(hierarchy.traits)]), kinship, rng
            )
            for theta, now in posterior.pooled(PREDICTED_DRAWS).each_draw()
        ]
    )


def summarised(draws: Floats, **axes: list[str]) -> pd.DataFrame:
    """A row for each combination of the axes, which follow the axis of draws."""
    keys = pd.DataFrame(list(product(*axes.values())), columns=list(axes), dtype="str")
    flat = draws.reshape(len(draws), len(keys))
    low, high = np.quantile(flat, [0.025, 0.975], axis=0)
    return keys.assign(
        mean=flat.mean(axis=0), sd=flat.std(axis=0), low=low, high=high, p_positive=(flat > 0).mean(axis=0)
    )


def nested(table: pd.DataFrame, outer: str) -> dict[str, dict[str, dict[str, float]]]:
    found: dict[str, Any] = {}
    for row in table.to_dict("records"):
        figures = {name: row[name] for name in ("mean", "sd", "low", "high", "p_positive")}
        found.setdefault(row[outer], {})[row["parameter"]] = figures
    return found


@dataclass(frozen=True)
class Estimates:
    species: pd.DataFrame
    predicted: pd.DataFrame
    effects: pd.DataFrame
    contrasts: pd.DataFrame
    covariance: pd.DataFrame
    shared: pd.DataFrame
    rho: dict[str, float]
    draws: pd.DataFrame
    diagnostics: pd.DataFrame


def estimate(study: Study, fit: Fit, sampled: Sampled) -> Estimates:
    assemblage, parameters = fit.assemblage, list(study.likelihood.parameters)
    design = assemblage.design
    posterior = fit.posterior._replace(effects=fit.posterior.effects / design.scales[:, None])
    pooled = posterior.pooled()
    species = summarised(pooled.theta, species=fit.species, parameter=parameters)
    for name, amounts in study.amounts.items():
        species[name] = np.repeat(amounts, len(parameters))
    names = [
        *(f"{parameter}[{name}]" for name in fit.species for parameter in parameters),
        *(f"effect[{term}, {parameter}]" for term in design.names for parameter in parameters),
        *study.likelihood.shared,
        "rho",
        *(
            f"covariance[{one}, {other}]"
            for first, one in enumerate(parameters)
            for other in parameters[first:]
        ),
    ]
    draws = pd.DataFrame(posterior.flat().reshape(-1, len(names)), columns=names)
    places = pd.DataFrame(np.indices(posterior.rho.shape).reshape(2, -1).T, columns=["chain", "draw"])
    low, high = np.quantile(pooled.rho, [0.025, 0.975])
    return Estimates(
        species,
        summarised(fit.predicted[:, :-1], species=assemblage.untracked, parameter=parameters),
        summarised(pooled.effects, term=design.names, parameter=parameters),
        _contrasts(assemblage, pooled.effects, parameters),
        summarised(pooled.covariance, between=parameters, parameter=parameters),
        summarised(pooled.shared, parameter=list(study.likelihood.shared)),
        {"mean": pooled.rho.mean(), "p_positive": (pooled.rho > 0).mean(), "low": low, "high": high},
        pd.concat([places, draws], axis=1),
        pd.DataFrame({"quantity": names} | sampled.diagnostics._asdict()).dropna(subset="rhat"),
    )


def _contrasts(assemblage: Assemblage, effects: Floats, parameters: list[str]) -> pd.DataFrame:
    """For each pair of classes, which is the higher and how probably."""
    rows, design = [], assemblage.design
    for trait in design.traits:
        by_level = np.zeros((len(trait.levels), len(effects), len(parameters)))
        for column, (own, level) in enumerate(design.terms):
            if own is trait and level is not None:
                by_level[level] = effects[:, column]
        for (index, parameter), pair in product(enumerate(parameters), combinations(range(len(by_level)), 2)):
            lower, higher = sorted(
                pair, key=lambda level: np.median(by_level[level, :, index] - by_level[pair[0], :, index])
            )
            difference = by_level[higher, :, index] - by_level[lower, :, index]
            levels = trait.levels[higher], trait.levels[lower]
            rows.append((trait.name, parameter, *levels, difference.mean(), (difference > 0).mean()))
    return pd.DataFrame(rows, columns=["trait", "parameter", "higher", "lower", "difference", "probability"])
