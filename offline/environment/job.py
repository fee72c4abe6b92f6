"""Fits a model of each variable to a farm's hours, and saves them as one version."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from herdstream.models.environment.fitting import Behaviour
from herdstream.models.environment.model import EnvironmentModel
from herdstream.models.kernel import Floats
from herdstream.offline.environment import choices, targets
from herdstream.offline.environment import held_out as held
from herdstream.offline.environment.findings import Finding, Unfit
from herdstream.offline.environment.grazings import Grazings, find_grazings, read_diary
from herdstream.offline.environment.hourly import Hourly, Wanted, read_hourly
from herdstream.offline.environment.reporting import write_up
from herdstream.offline.jobs.finish import Folder, Result, check_out, finish_fit
from herdstream.offline.jobs.inputs import Source, job_inputs
from herdstream.offline.jobs.settings import FitSettings
from herdstream.records.errors import InputError
from herdstream.records.identity import Resolver
from herdstream.records.observations import NO_HERD, SIMULATED_PREFIX
from herdstream.records.reading.options import ReadOptions
from herdstream.records.sheets.side_tables import Table
from herdstream.records.site.settings import Site
from herdstream.records.storage.registry import Arrays, Version
from herdstream.records.wording import some
from herdstream.streams.export.tables import span_between
from herdstream.streams.history import importing
from herdstream.streams.progress import OnProgress, no_progress

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Settings(FitSettings):
    targets: tuple[str, ...] = ()
    grazings: Table | None = None
    start: str | None = None
    end: str | None = None
    held_out_from: str | None = None
    with_axes: bool = False
    # From an archive, only this herd.
    herd: str | None = None


def fit_environment(
    tables: "Sequence[importing.Source]",
    data: Folder,
    settings: Settings,
    options: ReadOptions,
    *,
    out: Folder | None = None,
    publish: bool = False,
    on_progress: OnProgress = no_progress,
) -> Result:
    check_out(out)
    span, from_us = (
        span_between(settings.start, settings.end),
        choices.held_out_from_us(settings.held_out_from),
    )
    diary = None if settings.grazings is None else read_diary(settings.grazings, options)
    with job_inputs(tables, data, options, on_progress) as inputs:
        roster, herds = choices.roster_of(inputs, options), choices.herds_of(inputs, settings.herd)
        measurements, notes = choices.measurements_of(inputs, herds, roster, diary)
        measured = sorted(set(measurements["variable"]))
        names = choices.variables_of(
            inputs, settings.targets, measured, any(map(roster.milking_min.get, herds))
        )
        kept = [name for name in names if name not in (*measured, targets.MILKING)]
        wanted = Wanted(herds, span, kept, settings.with_axes, settings.seed)
        hourly = read_hourly(inputs, wanted, Resolver(roster), choices.activity_model_of(data), on_progress)
        side_inputs = [] if settings.grazings is None else [Source.of(settings.grazings)]
        used = {key: value for key, value in vars(settings).items() if key != "seed"}
        provenance = inputs.provenance(used, settings.seed, *side_inputs)
        if absent := [name for name in kept if name not in hourly.kept]:
            raise InputError(
                f"--target: nothing holds numbers named {absent[0]!r}. {choices.describe_targets(inputs, measured)}"
            )

    measurements, left_out = _without_slips(measurements[measurements["variable"].isin(names)])
    grazings = find_grazings(hourly.hours, measurements, diary)
    paddocks = {*roster.paddocks, *(() if diary is None else diary["paddock"])}
    behaviour = Behaviour.learnt_from(hourly.rows, np.ones(len(hourly.hours), bool))
    findings, unfit = [], {}
    for number, name in enumerate(names):
        on_progress("Fitting", number / len(names))
        own = measurements[measurements["variable"] == name]
        if len(own):
            target = targets.measured_target(hourly, grazings, own, paddocks)
        elif name == targets.MILKING:
            target = targets.milking_target(hourly, grazings, roster)
        else:
            target = targets.kept_target(hourly, grazings, name)
        try:
            findings.append(Finding.of(name, hourly, target, behaviour, from_us, settings.seed))
        except Unfit as reason:
            unfit[name] = f"{reason}{_unplaced(own, grazings, paddocks)}"
    on_progress("Fitting", 1.0)
    if not findings:
        raise InputError(
            "no variable can be fitted. " + " ".join(f"{name}: {why}." for name, why in unfit.items())
        )

    summary = _summary(hourly, findings, unfit) | {"left_out": left_out, "notes": notes}
    simulated = bool(hourly.hours["herd_id"].str.startswith(SIMULATED_PREFIX).any())
    return finish_fit(
        "environment",
        summary,
        write_up(hourly, grazings, behaviour, findings, summary),
        provenance._replace(simulated=simulated),
        _arrays(hourly, behaviour, findings),
        held.pack(hourly, findings),
        data=data,
        out=out,
        publish=publish,
    )


def held_out_loss(version: Version, held_out: Arrays) -> Floats:
    return held.loss_of(EnvironmentModel.from_arrays(version.arrays), held_out)


def refit(data: Folder, site: Site, keys: dict[str, Any], publish: bool) -> Result:
    settings = Settings.of_site("environment", keys, site)
    return fit_environment((), data, settings, ReadOptions(site), publish=publish)


def _without_slips(measurements: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    rows = [row for _, own in measurements.groupby("variable") for row in own.index[targets.slips(own)]]
    left_out = [
        f"{variable} {value:g} at {pd.Timestamp(time_us, unit='us'):%Y-%m-%d %H:%M} UTC"
        for variable, value, time_us in measurements.loc[rows, ["variable", "value", "time_us"]].to_numpy()
    ]
    if left_out:
        log.warning("Left out as mistyped: %s.", some(left_out))
    return measurements.drop(rows), left_out


def _unplaced(measured: pd.DataFrame, grazings: Grazings, paddocks: set[str]) -> str:
    by_paddock = measured[measured["herd_id"] == NO_HERD]
    lost = sorted(set(by_paddock["paddock"]) - (paddocks & set(grazings.table["paddock"])))
    return (
        f". No herd is known to have grazed paddock {lost[0]!r}: give the paddocks' outlines in the site file, "
        "a diary with --grazings, or the herd of each reading"
        if lost
        else ""
    )


def _summary(hourly: Hourly, findings: list[Finding], unfit: dict[str, str]) -> dict[str, Any]:
    variables = {each.variable: each.summary() for each in findings}
    variables |= {name: {"r2": None, "refusal": reason} for name, reason in unfit.items()}
    standing = [each for each in findings if not each.refusal]
    times = pd.to_datetime(hourly.hours["time_us"], unit="us", utc=True)
    reasons = "; ".join(f"{name}: {each['refusal']}" for name, each in variables.items())
    return {
        "r2": {name: each["r2"] for name, each in variables.items()},
        "score": "R² " + ", ".join(f"{each.variable} {each.r2:.2f}" for each in standing or findings),
        "converged": True,
        "refusal": None if standing else reasons,
        "estimates": [each.variable for each in standing],
        "variables": variables,
        "herds": sorted(set(hourly.hours["herd_id"])),
        "hours": len(hourly.hours),
        "animal_hours": len(hourly.rows.hour),
        "first_time": times.min(),
        "last_time": times.max(),
    }


def _arrays(hourly: Hourly, behaviour: Behaviour, findings: list[Finding]) -> Arrays:
    predictors = {each.variable: each.predictor for each in findings if each.predictor and not each.refusal}
    sensors = {sensor for each in predictors.values() for sensor in each.sensors}
    components = {sensor: each for sensor, each in behaviour.components.items() if sensor in sensors}
    spans = hourly.hours.groupby("herd_id")["time_us"].agg(["min", "max"])
    trained = {"trained_herds": spans.index.to_numpy(str), "trained_us": spans.to_numpy(np.int64)}
    return EnvironmentModel(hourly.place, components, predictors).to_arrays() | trained
