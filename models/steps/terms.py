"""The paper's nine features and amt's movement terms, as products of variables."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from herdstream.models.kernel import Floats, Floats32
from herdstream.models.steps.paths import PERIODS

MOVEMENT = "movement"
AT_START = "_start"
TIMES_OF_DAY = (*PERIODS, "night")
MOVEMENT_VARIABLES = ("step_length", "log_step_length", "cos_turn", "cos_2turn")
FEATURES = (
    "environment_density",
    "social_density",
    "sleep_site",
    "road",
    "recently_used",
    "ever_used",
    "path",
    "visible_neighbours",
    "slope",
)
SOCIAL = ("social_density", "recently_used", "visible_neighbours")
# It tells both where the others went and where an animal can go at all, so it counts as social and habitat.
EVER_USED = "ever_used"

# Each is [step, option], or [step, 1] if it is the same for all options.
Variables = Mapping[str, Floats32]


class Factor(NamedTuple):
    variable: str
    level: float | None = None  # For a category, the factor is 1 at this level and 0 at the others.

    @property
    def name(self) -> str:
        return self.variable if self.level is None else f"{self.variable}={self.level:.10g}"


class Term(NamedTuple):
    feature: str  # A feature's terms enter and leave a model together.
    factors: tuple[Factor, ...]

    @property
    def name(self) -> str:
        return ":".join(factor.name for factor in self.factors)


def term_of(feature: str, *variables: str) -> Term:
    return Term(feature, tuple(Factor(variable) for variable in variables or (feature,)))


def feature_terms(feature: str) -> list[Term]:
    if feature == "sleep_site":
        return [term_of(feature, feature, period) for period in PERIODS]
    if feature in ("road", "path"):
        return [term_of(feature), term_of(feature, feature, feature + AT_START)]
    return [term_of(feature)]


def variables_in(terms: Sequence[Term]) -> list[str]:
    return list(dict.fromkeys(factor.variable for term in terms for factor in term.factors))


def features_in(terms: Sequence[Term]) -> list[str]:
    return list(dict.fromkeys(term.feature for term in terms if term.feature != MOVEMENT))


def is_social(term: Term) -> bool:
    return any(factor.variable in SOCIAL for factor in term.factors)


def term_values(terms: Sequence[Term], variables: Variables, shape: tuple[int, ...]) -> Floats:
    """[step, option, term], NaN where a variable is unknown."""
    values = np.ones((*shape, len(terms)))
    for index, term in enumerate(terms):
        for variable, level in term.factors:
            found = variables[variable]
            values[..., index] *= (
                found if level is None else np.where(np.isnan(found), np.nan, found == level)
            )
    return values
