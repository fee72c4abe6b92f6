"""The model that the stream runs: one fit for all animals, on what is known when a step ends."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from herdstream.models.kernel import Floats
from herdstream.models.steps.alternatives import Choices, log_density
from herdstream.models.steps.company import Company, SleepSites
from herdstream.models.steps.likelihood import Likelihood
from herdstream.models.steps.model import StepModel, scores_from
from herdstream.models.steps.paths import Tracks
from herdstream.models.steps.terms import EVER_USED, SOCIAL, Term, variables_in
from herdstream.models.units import SECOND_US
from herdstream.offline.jobs.publishing import case_ids
from herdstream.offline.steps.study import Member, Study, pooled
from herdstream.records.habitat.layers import Layers
from herdstream.records.habitat.plane import reproject
from herdstream.records.storage.registry import Arrays
from herdstream.streams.live.steps import MOST_TRAIL_FIXES, StepFollower

# A standard normal prior on each scaled coefficient keeps a separated one finite, and hardly moves the others.
RIDGE = 1.0
# The habitat that is carried reaches past the fixes by the most of these and of their own span.
CARRIED_MARGIN_M, CARRIED_MARGIN_STEPS = 2_000.0, 100
MOST_HELD_OUT_OPTIONS = 300_000
STEPS_TRIED = 500
OF_COMPANY = (*SOCIAL, "sleep_site")


@dataclass(frozen=True)
class StreamModel:
    follower: StepFollower
    converged: bool
    scores: pd.DataFrame
    held_out: Arrays | None


def fit_stream_model(study: Study) -> StreamModel:
    """Without ever_used, which needs the future or else an endless memory, and without Python functions."""
    barred = study.functions | ({EVER_USED} - set(study.habitat.layers.covariates))
    terms = [term for term in study.terms if not barred & set(variables_in([term]))]
    longest_s = MOST_TRAIL_FIXES * max(study.interval_us, study.rule.sighting_us) / SECOND_US
    scales = replace(study.surveyor.scales, recent_s=min(study.surveyor.scales.recent_s, longest_s))
    surveyor, members = replace(study.surveyor, scales=scales), study.members
    if scales != study.surveyor.scales and "recently_used" in variables_in(terms):
        members = [
            replace(
                each,
                variables=each.variables
                | surveyor.measure(["recently_used"], each.choices, study.companies[each.herd]),
            )
            for each in members
        ]
        study.notes.append(
            f"To bound its memory, the stream's model takes recently_used over {longest_s:g} s."
        )
    coefficients, converged = _pooled_fit(members, terms)
    model = StepModel(surveyor, tuple(terms), coefficients)

    extent = study.range
    outline = extent.outline(
        max(CARRIED_MARGIN_M, CARRIED_MARGIN_STEPS * study.typical_step_m, *(extent.high - extent.low))
    )
    layers = _needed(study.habitat.layers, variables_in(terms)).carried(outline, extent.centre)
    carried = replace(model, surveyor=replace(surveyor, habitat=layers))
    follower = StepFollower(carried, study.drawing, layers, study.typical_step_m)
    if (share := _share_reached(carried, members, study)) < 1:
        study.notes.append(
            "The habitat is too large for the stream's model to carry whole. It holds the middle of the "
            f"range, with about {share:.0%} of these steps, and scores none outside it."
        )
    scores = pd.concat([_scores(model, member, study) for member in members], ignore_index=True)
    return StreamModel(follower, converged, scores, _held_out(follower, members, scores))


def _pooled_fit(members: Sequence[Member], terms: Sequence[Term]) -> tuple[Floats, bool]:
    if not terms:
        return np.empty(0), True
    whole, _ = pooled(members)
    likelihood = Likelihood(whole.strata(terms).take(~whole.held_out))
    optimum = likelihood.maximise(likelihood.varies[None], ridge=RIDGE)
    return optimum.coefficients[0] / likelihood.scales, bool(optimum.converged[0])


def _needed(layers: Layers, variables: Sequence[str]) -> Layers:
    built_in = set(variables) - set(layers.covariates)
    return replace(
        layers,
        elevation=layers.elevation if "slope" in built_in else None,
        vegetation=layers.vegetation if {"environment_density", "visible_neighbours"} & built_in else None,
        lines={kind: lines for kind, lines in layers.lines.items() if kind in built_in},
    )


def _share_reached(model: StepModel, members: Sequence[Member], study: Study) -> float:
    samples = [member.thinned(STEPS_TRIED // len(members) + 1) for member in members]
    surprises = [model.scores(each.choices, study.companies[each.herd]).surprise for each in samples]
    return float(np.isfinite(np.concatenate(surprises)).mean())


def _scores(model: StepModel, member: Member, study: Study) -> pd.DataFrame:
    choices = member.choices
    return pd.DataFrame(
        {
            "herd_id": study.herds[member.herd].herd_id,
            "animal_id": member.animal_id,
            "time": pd.to_datetime(choices.time_us, unit="us", utc=True),
            "length_m": choices.length_m[:, 0],
            **scores_from(model.utilities(member.variables, choices.turn.shape))._asdict(),
            "held_out": member.held_out,
        }
    )


def _held_out(follower: StepFollower, members: Sequence[Member], scores: pd.DataFrame) -> Arrays | None:
    """Some held-out steps with their options, so that another version can be scored on the very same ones."""
    rows = np.flatnonzero(scores["held_out"])
    if not len(rows):
        return None
    parts = [member.take(member.held_out) for member in members]
    options = parts[0].choices.turn.shape[1]
    kept = np.arange(0, len(rows), -(-len(rows) * options // MOST_HELD_OUT_OPTIONS))

    def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(arrays)[kept]

    cases = case_ids(scores["animal_id"], np.concatenate([member.choices.time_us for member in members]))
    names = scores["animal_id"].to_numpy(str)[rows[kept]]
    social = [
        name
        for name in OF_COMPANY
        if name in follower.model.variables and name not in follower.layers.covariates
    ]
    return {
        "case": cases[rows[kept]],
        # Less that of chance, which grows with the number of alternatives.
        "loss": (scores["surprise"] - scores["chance"]).to_numpy()[rows[kept]],
        "trained": np.delete(cases, rows),
        "animal_id": names,
        "crs": np.array(follower.layers.plane.crs or ""),
        "terms_of_comparison": _terms_of_comparison(follower),
        "movement": follower.drawing.movements[
            follower.drawing.movement_of(names.tolist()), : 3 * (not follower.model.surveyor.rule.by_distance)
        ],
        **{
            f"choices.{name}": joined([getattr(part.choices, name) for part in parts])
            for name in vars(parts[0].choices)
        },
        **{f"variable.{name}": joined([part.variables[name] for part in parts]) for name in social},
    }


def _terms_of_comparison(follower: StepFollower) -> np.ndarray:
    """Two versions can be compared if their steps, and what they mean by the social features, are the same."""
    surveyor = follower.model.surveyor
    scales = surveyor.scales
    return np.array(
        [surveyor.rule.distance_m, surveyor.rule.every_us, scales.social_m, scales.recent_s, scales.used_m]
    )


def loss_on(follower: StepFollower, held_out: Arrays) -> Floats:
    """NaN unless the steps are of this model's kind, and hold the social features that it needs."""
    model, plane = follower.model, follower.layers.plane
    crs = str(held_out["crs"]) or None
    social = [
        name for name in model.variables if name in OF_COMPANY and name not in follower.layers.covariates
    ]
    alike = (_terms_of_comparison(follower) == held_out["terms_of_comparison"])[: None if social else 2].all()
    if (
        not alike
        or (crs is None) != (plane.crs is None)
        or any(f"variable.{name}" not in held_out for name in social)
    ):
        return np.full(len(held_out["case"]), np.nan)
    choices = Choices(
        **{key.removeprefix("choices."): each for key, each in held_out.items() if key.startswith("choices.")}
    )
    choices = replace(
        choices,
        start=reproject(choices.start, crs, plane.crs),
        points=reproject(choices.points, crs, plane.crs),
    )
    nobody = Company(
        Tracks(np.zeros(1, np.int64), np.empty(0, np.int64), np.empty((0, 2))), None, SleepSites()
    )
    variables = model.surveyor.measure(
        [name for name in model.variables if name not in social], choices, nobody
    )
    utilities = model.utilities(
        variables | {name: held_out[f"variable.{name}"] for name in social}, choices.turn.shape
    )
    if not model.surveyor.rule.by_distance:
        # Its movement terms correct its own gamma and von Mises, and these options were drawn from others.
        own = follower.drawing.movements[follower.drawing.movement_of(held_out["animal_id"].tolist())]
        utilities += log_density(own, choices.length_m, choices.turn) - log_density(
            held_out["movement"], choices.length_m, choices.turn
        )
    scores = scores_from(utilities)
    return scores.surprise - scores.chance
