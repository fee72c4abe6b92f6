"""A fitted model that scores steps from the past alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from herdstream.models.kernel import Floats, Ints
from herdstream.models.steps.alternatives import Choices, draw_choices, name_keys, uniforms
from herdstream.models.steps.company import Company
from herdstream.models.steps.features import Surveyor
from herdstream.models.steps.likelihood import log_probabilities
from herdstream.models.steps.paths import StepRule, Steps
from herdstream.models.steps.terms import (
    MOVEMENT_VARIABLES,
    SOCIAL,
    Term,
    Variables,
    term_values,
    variables_in,
)


@dataclass(frozen=True)
class Drawing:
    """How alternatives are drawn. The same step always gets the same ones."""

    seed: int
    alternatives: int
    animal_ids: tuple[str, ...]
    movements: Floats  # A row for each of those animals, then one for all others.

    def movement_of(self, names: Sequence[str]) -> Ints:
        rows = {name: row for row, name in enumerate(self.animal_ids)}
        return np.array([rows.get(name, len(rows)) for name in names], np.int64)

    def choices(self, steps: Steps, rule: StepRule, names: Sequence[str], stretch: Floats) -> Choices:
        draws = uniforms(self.seed, name_keys(names)[steps.animal], steps.end_us, 2 * self.alternatives)
        return draw_choices(
            steps, rule, self.movements, self.movement_of(names)[steps.animal], draws, stretch
        )


class Scores(NamedTuple):
    """In nats, a row for each step. NaN where the step, or every alternative, is off the habitat layers."""

    surprise: Floats  # Minus the log of the probability of the step that was taken.
    expected: Floats  # The mean surprise, were the animal to follow the model.
    spread: Floats  # And its standard deviation.
    chance: Floats  # The surprise with no model.


def scores_from(utilities: Floats) -> Scores:
    known = np.isfinite(utilities)
    scored = known[:, 0] & (known.sum(axis=1) > 1)
    surprises = -log_probabilities(np.where(known, utilities, -np.inf)[scored])
    shares, surprises = np.exp(-surprises), np.where(known[scored], surprises, 0.0)
    expected = (shares * surprises).sum(axis=1)
    spread = np.sqrt((shares * (surprises - expected[:, None]) ** 2).sum(axis=1))
    found = np.full((4, len(utilities)), np.nan)
    found[:, scored] = surprises[:, 0], expected, spread, np.log(known[scored].sum(axis=1))
    return Scores(*found)


@dataclass(frozen=True)
class StepModel:
    surveyor: Surveyor
    terms: tuple[Term, ...]
    coefficients: Floats

    @property
    def variables(self) -> list[str]:
        return variables_in(self.terms)

    @property
    def needs_company(self) -> bool:
        return any(name in (*SOCIAL, "sleep_site") for name in self.variables)

    def utilities(self, variables: Variables, shape: tuple[int, ...]) -> Floats:
        return term_values(self.terms, variables, shape) @ self.coefficients

    def scores(self, choices: Choices, company: Company) -> Scores:
        variables = self.surveyor.measure(self.variables, choices, company)
        return scores_from(self.utilities(variables, choices.turn.shape))

    def landscape(
        self, points: Floats, start: Floats, animal: int, time_us: int, company: Company, length_m: float
    ) -> Floats:
        """[point, term]: what each term adds to the preference for points [point, xy].

        How far a point is, and in which direction, is held at a step of `length_m` and a right angle.
        """
        same = np.ones((1, len(points)))
        when = np.array([time_us])
        everywhere = Choices(
            np.array([animal]), when, when, start[None], points[None], same * length_m, same * np.pi / 2
        )
        values = term_values(
            self.terms, self.surveyor.measure(self.variables, everywhere, company), same.shape
        )
        of_place = [
            any(factor.variable not in MOVEMENT_VARIABLES for factor in term.factors) for term in self.terms
        ]
        return np.asarray(values[0] * self.coefficients * of_place)
