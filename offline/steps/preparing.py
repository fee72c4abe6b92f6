"""From fixes and settings to a measured study."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from herdstream.models.kernel import Floats, Floats32
from herdstream.models.steps.company import SleepSites, last_seen
from herdstream.models.steps.features import Surveyor
from herdstream.models.steps.paths import PERIODS, StepRule, Steps, Tracks, cut_steps
from herdstream.models.steps.terms import FEATURES, variables_in
from herdstream.models.units import HOUR_US, duration_text
from herdstream.offline.steps import design
from herdstream.offline.steps.drawing import LEAST_STEPS, draw_members
from herdstream.offline.steps.habitat import open_habitat
from herdstream.offline.steps.herds import Herd, Range, choose_rule, utc_offset_us
from herdstream.offline.steps.settings import Covariate, StepSettings
from herdstream.offline.steps.study import Member, Study, Workers, by_reason, listed
from herdstream.records.errors import InputError
from herdstream.records.habitat.plane import Plane

log = logging.getLogger(__name__)

COMPANY_M = 200.0
# Vegetation is read this far beyond all that is measured, for the landscapes and for the stream.
SPARE_M = 500.0
QUORUM = 10
WHOLE_DAY_US = 6 * HOUR_US


def prepare(
    herds: list[Herd],
    extent: Range,
    settings: StepSettings,
    functions: Mapping[str, Covariate],
    timezone: str | None,
    workers: Workers,
) -> Study:
    rule, interval_us, on_rule = choose_rule(herds, settings, utc_offset_us(extent, timezone))
    log.info(on_rule)
    all_steps, seen = zip(*(cut_steps(herd.tracks, rule) for herd in herds), strict=True)
    steps = [each.take(each.usable) for each in all_steps]
    counts = pd.concat(map(_counts, herds, all_steps), ignore_index=True)
    if (total := sum(map(len, steps))) < LEAST_STEPS:
        raise InputError(
            f"a fit needs {LEAST_STEPS} steps that have a length and follow another, and these "
            f"{counts['fixes'].sum():,} fixes give {total}. {on_rule}"
        )
    drawing, members = draw_members(herds, steps, rule, extent.plane, settings)
    lengths_m = np.concatenate([member.choices.length_m[:, 0] for member in members])
    typical_step_m = float(np.median(lengths_m))
    scales = design.starting_scales(settings, rule, typical_step_m)
    longest_m = max(member.choices.length_m.max() for member in members)
    margin_m = longest_m + 10 * scales.environment_m + SPARE_M
    habitat = open_habitat(settings, extent, margin_m)

    given_site = settings.sleep_site and tuple(
        extent.plane.from_lon_lat(np.array(settings.sleep_site)).tolist()
    )
    if given_site and not np.isfinite(given_site).all():
        raise InputError(f"--sleep-site: {settings.sleep_site} is not a lon and a lat")
    surveyor = Surveyor(
        rule, scales, habitat.layers, given_site or None, _quorum(list(seen), rule), settings.look_ahead
    )
    sites = [SleepSites().extended(tracks, tracks.time_us, surveyor.quorum, rule) for tracks in seen]
    nearest_m = np.concatenate([_nearest_m(member, seen[member.herd], rule) for member in members])
    together = bool((nearest_m <= COMPANY_M).mean() >= 0.5) and not all(herd.solitary.all() for herd in herds)
    slept = any(len(each.since_us) for each in sites)
    left_out = design.left_out(
        settings,
        rule,
        habitat.layers,
        seen=bool(np.isfinite(nearest_m).any()),
        together=together,
        slept=slept,
        brief=extent.last_us - extent.first_us < WHOLE_DAY_US,
    )
    features = [feature for feature in FEATURES if feature not in left_out]
    covariates = [*settings.rasters, *functions]
    periods = {PERIODS[period] for each in steps for period in np.unique(rule.period(each.end_us))}
    terms = design.without_unseen_periods(design.build_terms(settings, rule, features, covariates), periods)

    measured = [name for name in variables_in(terms) if name not in functions]
    no_times = np.empty(0, np.int64)
    companies = [
        surveyor.company(tracks, measured, found, no_times) for tracks, found in zip(seen, sites, strict=True)
    ]
    found = workers.map(
        "Measuring steps",
        lambda each: surveyor.measure(measured, each.choices, companies[each.herd]),
        members,
    )
    for member, variables in zip(members, found, strict=True):
        member.variables = variables | {
            name: _called(name, function, member, extent.plane) for name, function in functions.items()
        }
    del found

    notes = [on_rule, *habitat.notes]
    absent = {name: reason for name, reason in left_out.items() if name not in covariates}
    notes += [f"Left out: {listed(names, 9)}, as {reason}." for reason, names in by_reason(absent).items()]
    if still := int(counts["zero_length"].sum()):
        notes.append(
            f"Steps of zero length ({still:,}) have no direction, and are left out. The fit is of the moves alone."
            + " They are most of the steps, so try a longer --every." * (still > total)
        )
    if not rule.by_distance and 2 * sum(map(len, all_steps)) < _kept_fixes(herds, rule):
        notes.append(
            f"Most fixes are not {duration_text(rule.every_us)} from the last. "
            "Another --every or --tolerance may use more."
        )
    if rule.by_distance and typical_step_m > 1.5 * rule.distance_m:
        notes.append(
            f"The fixes are too sparse for steps of {rule.distance_m:g} m: the median is {typical_step_m:.3g} m."
        )
    members = _on_the_map(members, notes)
    values = {
        name: np.concatenate([member.variables[name].ravel() for member in members]) for name in covariates
    }
    plain = [name for name in settings.rasters if name not in settings.categorical]
    terms, on_levels = design.split_categories(terms, settings.categorical, plain, values)
    used = {(herds[member.herd].herd_id, member.animal_id): len(member) for member in members}
    counts["used"] = [used.get(key, 0) for key in zip(counts["herd_id"], counts["animal_id"], strict=True)]
    return Study(
        extent, herds, companies, habitat, surveyor, drawing, members, terms, frozenset(functions), interval_us,
        typical_step_m, together, counts, absent, notes + on_levels,
    )  # fmt: skip


def _kept_fixes(herds: list[Herd], rule: StepRule) -> int:
    return sum(len(cut_steps(herd.tracks, replace(rule, sighting_us=0))[1].time_us) for herd in herds)


def _counts(herd: Herd, steps: Steps) -> pd.DataFrame:
    animals = herd.tracks.animals
    return pd.DataFrame(
        {
            "herd_id": herd.herd_id,
            "animal_id": herd.animal_ids,
            "fixes": np.diff(herd.tracks.offsets),
            "steps": np.bincount(steps.animal, minlength=animals),
            "zero_length": np.bincount(steps.animal[steps.length_m == 0], minlength=animals),
        }
    )


def _quorum(herds: list[Tracks], rule: StepRule) -> int:
    """Ten animals, or as many as are tracked on a usual day."""
    tracked = []
    for tracks in herds:
        runs = np.split(tracks.time_us, tracks.offsets[1:-1])
        days_us = np.concatenate([pd.unique(rule.day_start_us(run)) for run in runs])
        tracked += np.unique(days_us, return_counts=True)[1].tolist()
    return min(QUORUM, int(np.median(tracked)))


def _nearest_m(member: Member, tracks: Tracks, rule: StepRule) -> Floats:
    """To the nearest other animal at some of its steps, infinite where there is none."""
    choices = member.thinned(100).choices
    others = last_seen(tracks, choices.animal, choices.seen_us - rule.gap_us, choices.seen_us)
    return np.asarray(
        np.nan_to_num(np.linalg.norm(others - choices.start[:, None], axis=2), nan=np.inf, posinf=np.inf).min(
            axis=1
        )
    )


def _called(name: str, function: Covariate, member: Member, plane: Plane) -> Floats32:
    choices = member.choices
    result = function(member.places(plane))
    try:
        values = np.asarray(result, np.float32).reshape(choices.turn.shape)
    except (TypeError, ValueError):
        raise InputError(
            f"the covariate {name!r} must return one number for each of the {choices.turn.size:,} rows it is given"
        ) from None
    return np.where(np.isfinite(values), values, np.float32(np.nan))


def _on_the_map(members: list[Member], notes: list[str]) -> list[Member]:
    """Keep the steps whose end, and at least one alternative, have every variable."""
    total, kept, lost = sum(map(len, members)), [], dict.fromkeys(members[0].variables, 0)
    for member in members:
        known = np.ones(member.choices.turn.shape, bool)
        for name, values in member.variables.items():
            known &= np.isfinite(values)
            lost[name] += int(np.isnan(values[:, 0]).sum())
        whole = known[:, 0] & known[:, 1:].any(axis=1)
        if whole.any():
            kept.append(member if whole.all() else member.take(whole))
    remaining = sum(map(len, kept))
    if remaining < total:
        which = listed(name for name in lost if lost[name]) or "any of their alternatives"
        fact = (
            f"{total - remaining:,} of {total:,} steps have no value for {which} "
            "(off the layer, no data, or before its first date)"
        )
        if remaining < LEAST_STEPS:
            raise InputError(f"{fact}, which leaves too few to fit")
        notes.append(f"{fact}, and are left out.")
    return kept
