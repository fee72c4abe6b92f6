"""Which features and terms a fit has, and why the others are left out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from herdstream.models.kernel import Floats32
from herdstream.models.steps.features import Scales
from herdstream.models.steps.paths import StepRule
from herdstream.models.steps.terms import (
    AT_START,
    EVER_USED,
    FEATURES,
    MOVEMENT,
    MOVEMENT_VARIABLES,
    SOCIAL,
    TIMES_OF_DAY,
    Factor,
    Term,
    feature_terms,
    term_of,
    variables_in,
)
from herdstream.models.units import SECOND_US
from herdstream.offline.steps.herds import STEP_M
from herdstream.offline.steps.settings import StepSettings
from herdstream.records.errors import InputError
from herdstream.records.habitat.layers import Layers

MOST_LEVELS = 30
MOST_TERMS = 100
RECENT_STEPS = 3
NO_LAYER = "the layer was not given (--vegetation, --elevation, --point-cloud, --roads, --paths)"
TERMS_IN_TIME = ("step_length", "log_step_length", "cos_turn")
# Steps by distance are all about as long.
TERMS_BY_DISTANCE = ("cos_turn",)
_ROUND_SIZES = np.outer(10.0 ** np.arange(-1, 6), [1, 2, 5]).ravel().round(1)


def starting_scales(settings: StepSettings, rule: StepRule, typical_step_m: float) -> Scales:
    """The paper's. For steps in time they grow with the step, by round factors so that refits agree."""
    scales = Scales()
    if not rule.by_distance:
        factor = max(float(_ROUND_SIZES[np.abs(np.log(_ROUND_SIZES * STEP_M / typical_step_m)).argmin()]), 1)
        recent_s = max(scales.recent_s, RECENT_STEPS * rule.every_us / SECOND_US)
        scales = replace(
            scales, social_m=scales.social_m * factor, recent_s=recent_s, used_m=scales.used_m * factor
        )
    recent_us = settings.microseconds("recent_window")
    return Scales(
        settings.environment_radius or scales.environment_m,
        settings.social_radius or scales.social_m,
        recent_us / SECOND_US if recent_us else scales.recent_s,
        settings.used_radius or scales.used_m,
    )


def left_out(
    settings: StepSettings,
    rule: StepRule,
    layers: Layers,
    *,
    seen: bool,
    together: bool,
    slept: bool,
    brief: bool,
) -> dict[str, str]:
    """The reason for each of the nine features that the fit goes without."""
    no_vegetation = not layers.vegetation and NO_LAYER
    alone = not seen and "no two animals of a herd were tracked at once"
    impossible = {
        "environment_density": no_vegetation,
        "sleep_site": not (slept or settings.sleep_site)
        and "the group was never tracked before 09:00, and no --sleep-site was given",
        "road": "road" not in layers.lines and NO_LAYER,
        "path": "path" not in layers.lines and NO_LAYER,
        "visible_neighbours": no_vegetation or alone,
        "slope": not layers.elevation and NO_LAYER,
    }
    reasons = {}
    for feature in FEATURES:
        is_social = feature in (*SOCIAL, EVER_USED)
        for_fine_steps = feature == EVER_USED or (feature == "sleep_site" and not settings.sleep_site)
        if feature in settings.exclude:
            reasons[feature] = "--without names it"
        elif reason := impossible.get(feature, alone):
            reasons[feature] = reason
        elif feature in settings.include:
            continue
        elif is_social and not together:
            reasons[feature] = "the animals do not keep company (--with adds a feature)"
        elif for_fine_steps and not rule.by_distance:
            reasons[feature] = "the steps are in time (--with adds a feature)"
        elif feature == "sleep_site" and brief and not settings.sleep_site:
            reasons[feature] = "so short a record shows only where it began (--sleep-site or --with adds it)"
    return reasons


def without_unseen_periods(terms: list[Term], seen: Collection[str]) -> list[Term]:
    unseen = [term for term in feature_terms("sleep_site") if term.factors[1].variable not in seen]
    return [term for term in terms if term not in unseen]


def build_terms(
    settings: StepSettings, rule: StepRule, features: Sequence[str], covariates: Sequence[str]
) -> list[Term]:
    """With categories not yet split into their levels."""
    usual = (TERMS_BY_DISTANCE if rule.by_distance else TERMS_IN_TIME) * settings.movement
    moves = [
        name
        for name in MOVEMENT_VARIABLES
        if name in (*usual, *settings.include) and name not in settings.exclude
    ]
    built_in = [term for feature in features for term in feature_terms(feature)]
    taken = {
        MOVEMENT,
        *MOVEMENT_VARIABLES,
        *variables_in(built_in),
        *(name + AT_START for name in covariates),
    }
    for name in covariates:
        if name in taken or covariates.count(name) > 1:
            raise InputError(
                f"the name {name!r} is taken by another term of this fit; call the covariate something else"
            )
    for name in set(settings.categorical) - set(covariates):
        raise InputError(
            f"--categorical: there is no raster {name!r}. There are: {', '.join(covariates) or 'none'}"
        )
    terms = [*map(term_of, covariates), *built_in, *(term_of(MOVEMENT, name) for name in moves)]

    starts = [
        name + AT_START for name in (*settings.rasters, "road", "path") if name in (*covariates, *features)
    ]
    known = [*covariates, *features, *starts, *MOVEMENT_VARIABLES, *TIMES_OF_DAY]
    for text in settings.interactions:
        names = [name.strip() for name in text.split(":")]
        for name in set(names) - set(known):
            raise InputError(
                f"--interaction {text}: there is no {name!r} in this fit. There are: {', '.join(known)}"
            )
        if len(names) < 2:
            raise InputError(f"--interaction {text}: join two names with a colon, as forest:log_step_length")
        # It enters and leaves a model with the first feature that it involves.
        of_features = [name for name in names if name in (*covariates, *features)]
        if sorted(names) not in [sorted(variable for variable, _ in term.factors) for term in terms]:
            terms.append(term_of(of_features[0] if of_features else MOVEMENT, *names))
    if not terms:
        raise InputError(
            "there is nothing to fit: give a --raster or another habitat layer, or keep the movement terms"
        )
    return terms


def split_categories(
    terms: list[Term], categorical: Collection[str], plain: Collection[str], values: Mapping[str, Floats32]
) -> tuple[list[Term], list[str]]:
    """A term for each level but the commonest, which is the reference; and notes on that."""
    levels, notes = {}, []
    for name in (*categorical, *plain):
        found, counts = np.unique(values[name][np.isfinite(values[name])], return_counts=True)
        are_codes = len(found) <= MOST_LEVELS and bool((found == found.round()).all())
        if name not in categorical:
            if are_codes and len(found) > 2:
                notes.append(
                    f"{name} is fitted as a quantity. If its {len(found)} values are classes, add --categorical."
                )
        elif not are_codes:
            raise InputError(
                f"--categorical {name}: classes are whole numbers, {MOST_LEVELS} at most; "
                f"it has {len(found):,} values"
            )
        elif len(found) > 1:
            levels[name] = levels[name + AT_START] = np.delete(found, counts.argmax()).tolist()
            notes.append(
                f"The classes of {name} are compared with its commonest, {found[counts.argmax()]:.0f}."
            )
    split = [
        Term(term.feature, factors)
        for term in terms
        for factors in product(
            *(
                [Factor(variable, level) for level in levels.get(variable, [None])]
                for variable, _ in term.factors
            )
        )
    ]
    if len(split) > MOST_TERMS:
        raise InputError(f"the model would have {len(split)} terms, over the limit of {MOST_TERMS}")
    return split, notes
