"""All that a fit found, and what its reader must be told of it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from herdstream.models.steps.features import Scales
from herdstream.models.steps.importance import MOST_FEATURES
from herdstream.models.steps.terms import MOVEMENT, features_in, term_values
from herdstream.offline.steps.context import Contexts
from herdstream.offline.steps.estimates import Estimates, least_steps
from herdstream.offline.steps.stream_model import StreamModel
from herdstream.offline.steps.study import Study, by_reason, listed

HIGH_INFLATION = 5


@dataclass(frozen=True)
class Findings:
    estimates: Estimates
    by_animal: pd.DataFrame
    importance: tuple[pd.DataFrame, pd.DataFrame] | None
    prediction: tuple[pd.DataFrame, pd.DataFrame] | None
    scale_curves: pd.DataFrame | None
    best_scales: Scales | None
    contexts: Contexts | None
    stream: StreamModel


def notes_on(study: Study, findings: Findings) -> list[str]:
    notes, least, population = [], least_steps(study.terms), findings.estimates.population
    short = study.counts[study.counts["used"] < least]
    if len(short) == len(study.counts):
        outcome = "all were fitted as one" if len(study.members) > 1 else "these estimates are rough"
        notes.append(
            f"No animal has the {least} usable steps that {len(study.terms)} terms need, so {outcome}."
        )
    elif len(short):
        names = (f"{name} ({used})" for name, used in zip(short["animal_id"], short["used"], strict=True))
        notes.append(f"Too few usable steps for a fit of their own, which needs {least}: {listed(names)}.")
    if len(study.herds) > 1:
        notes.append(f"All {len(study.herds)} herds are summarised as one population. --only-herd fits one.")
    lacking = population[population["note"] != ""]
    for reason, terms in by_reason(dict(zip(lacking["term"], lacking["note"], strict=True))).items():
        notes.append(f"No estimate for {listed(terms)}: {reason}.")
    if len(short) < len(study.counts) and len(shared := population["term"][population["method"] == "pooled"]):
        notes.append(
            f"Some animals always took or always shunned {listed(shared)}, and have no finite estimate of their "
            "own. For these terms the population's figure is from all animals' steps together."
        )
    inflation = findings.by_animal.groupby("term", sort=False)["vif"].median()
    # A step's length always goes with its logarithm.
    inflation = inflation.drop([term.name for term in study.terms if term.feature == MOVEMENT])
    if len(high := inflation[inflation > HIGH_INFLATION]):
        names = (f"{term} ({factor:.3g})" for term, factor in high.items())
        notes.append(
            f"Variance inflation is above {HIGH_INFLATION} for {listed(names)}, so read these together."
        )
    if (features := len(features_in(study.terms))) > MOST_FEATURES:
        notes.append(
            f"Importance is left out: it takes up to {MOST_FEATURES} features, and there are {features}."
        )
    return notes


def strata_table(study: Study) -> pd.DataFrame:
    """What was fitted, in the layout of R's clogit and glmmTMB. Alternatives off the map are left out."""
    names, parts = [term.name for term in study.terms], []
    for member in study.members:
        places, shape = member.places(study.range.plane), member.choices.turn.shape
        terms = pd.DataFrame(
            term_values(study.terms, member.variables, shape).reshape(-1, len(names)), columns=names
        )
        keys = pd.DataFrame({"taken": (places.index % shape[1] == 0).astype(int)})
        # A covariate may bear the name of one of these columns.
        known = pd.concat([keys, places], axis=1).drop(columns=names, errors="ignore")
        parts.append(pd.concat([known, terms], axis=1))
    table = pd.concat(parts, ignore_index=True)
    table.insert(0, "stratum", table.index // shape[1] + 1, allow_duplicates=True)
    return table[table[names].notna().all(axis=1)].reset_index(drop=True)


def movement_table(study: Study, findings: Findings) -> pd.DataFrame:
    """What each animal's alternatives in time were drawn from, and the same corrected by its movement terms."""
    names, fitted = [term.name for term in study.terms], findings.estimates.fitted
    shape, scale_m, concentration = study.drawing.movements[
        study.drawing.movement_of([each.animal_id for each in fitted])
    ].T

    def correction(term: str) -> np.ndarray:
        return np.array(
            [fit.estimates[names.index(term)] if term in names else 0 for fit in findings.estimates.fits]
        )

    new_shape, new_rate = shape + correction("log_step_length"), 1 / scale_m - correction("step_length")
    is_gamma = (new_shape > 0) & (new_rate > 0)
    return pd.DataFrame(
        {
            "animal_id": [each.animal_id for each in fitted],
            "shape": shape,
            "scale_m": scale_m,
            "concentration": concentration,
            "corrected_shape": np.where(is_gamma, new_shape, np.nan),
            "corrected_scale_m": 1 / np.where(is_gamma, new_rate, np.nan),
            "corrected_concentration": concentration + correction("cos_turn"),
        }
    )
