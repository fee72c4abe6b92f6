"""Fits a model of each variable to a farm's hours, and saves them as one version."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from herdstream.models.environment_fitting import Behaviour
from herdstream.models.environment_model import EnvironmentModel
from herdstream.models.kernel import Floats
from herdstream.models.online_environment import MAX_VARIABLES
from herdstream.offline.environment import held_out as held
from herdstream.offline.environment import targets
from herdstream.offline.environment.findings import Finding, Unfit
from herdstream.offline.environment.grazings import Grazings, find_grazings, read_diary
from herdstream.offline.environment.hourly import Hourly, Wanted, read_hourly
from herdstream.offline.environment.reporting import write_up
from herdstream.offline.jobs.finish import Folder, Result, check_out, finish_fit
from herdstream.offline.jobs.inputs import Inputs, Source, Time, job_inputs
from herdstream.offline.jobs.settings import from_site
from herdstream.records.errors import InputError
from herdstream.records.identity import Resolver
from herdstream.records.observations import NO_HERD, READING_COLUMNS, SIMULATED_PREFIX
from herdstream.records.read_options import ReadOptions
from herdstream.records.registry import Arrays, Registry, Version
from herdstream.records.roster import Roster
from herdstream.records.side_tables import Table
from herdstream.records.site import Site
from herdstream.records.snapshot import ALL_TIME
from herdstream.records.store import Store
from herdstream.streams import importing
from herdstream.streams.activity_model import LABEL_FREE, ActivityModel
from herdstream.streams.export_other_columns import find_other_columns
from herdstream.streams.exporting import span_between
from herdstream.streams.live.loading import Published
from herdstream.streams.progress import OnProgress, no_progress


@dataclass(frozen=True)
class Settings:
    targets: Sequence[str] = ()
    grazings: Table | None = None
    start: Time = None
    end: Time = None
    held_out_from: Time = None
    with_axes: bool = False
    seed: int = 0


@dataclass
class _Scheduled:
    """The keys of `[refit.environment]`."""

    targets: tuple[str, ...] = ()
    grazings: Path | None = None
    start: Any = None  # TOML's date or time, or text.
    herd: str | None = None
    with_axes: bool = False
    seed: int = 0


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
    span, from_us = span_between(settings.start, settings.end), _held_out_from_us(settings.held_out_from)
    diary = None if settings.grazings is None else read_diary(settings.grazings, options)
    with job_inputs(tables, data, options, on_progress) as inputs:
        roster, herds = _roster(inputs, options), _herds(inputs, options)
        measurements = targets.read_measurements(inputs.snapshot)
        measurements = measurements[measurements["herd_id"].isin([*herds, NO_HERD])]
        measured = sorted(set(measurements["variable"]))
        names = _names(inputs, settings.targets, measured, any(map(roster.milking_min.get, herds)))
        kept = [name for name in names if name not in (*measured, targets.MILKING)]
        wanted = Wanted(herds, span, kept, settings.with_axes, settings.seed)
        hourly = read_hourly(inputs, wanted, Resolver(roster), _activity_model(data), on_progress)
        side_inputs = [] if settings.grazings is None else [Source.of(settings.grazings)]
        used = {each.name: getattr(settings, each.name) for each in fields(settings) if each.name != "seed"}
        provenance = inputs.provenance(used | {"herd": options.herd}, settings.seed, *side_inputs)
        if absent := [name for name in kept if name not in hourly.kept]:
            raise InputError(
                f"--target: nothing holds numbers named {absent[0]!r}. {_choices(inputs, measured)}"
            )

    measurements = measurements[measurements["variable"].isin(names)]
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

    summary = _summary(hourly, findings, unfit)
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


def refit(data: Folder, site: Site, settings: dict[str, Any], publish: bool) -> Result:
    scheduled = asdict(from_site(_Scheduled, "environment", settings, site))
    options = ReadOptions(site, herd=scheduled.pop("herd"))
    return fit_environment((), data, Settings(**scheduled), options, publish=publish)


def _held_out_from_us(time: Time) -> int | None:
    try:
        return None if time is None else span_between(time, None).start_us
    except InputError as error:
        raise InputError(str(error).replace("--start", "--held-out-from")) from None


def _roster(inputs: Inputs, options: ReadOptions) -> Roster:
    roster = options.site.roster or inputs.snapshot.census.resolver.roster
    return msgspec.structs.replace(roster, timezone=roster.timezone or options.timezone)


def _herds(inputs: Inputs, options: ReadOptions) -> list[str]:
    """From an archive, `--herd` chooses one. A simulated herd must not teach a model for real ones."""
    herds = sorted(inputs.snapshot.census.filed_under())
    if inputs.from_archive and options.herd is not None:
        if options.herd not in herds:
            raise InputError(
                f"there is no herd {options.herd!r}. The herds are: {', '.join(herds) or 'none'}"
            )
        return [options.herd]
    if not herds:
        raise InputError(
            "there are no collars' data to fit to. Give fixes or acceleration beside the measurements"
        )
    return [herd for herd in herds if not herd.startswith(SIMULATED_PREFIX)] or herds


def _names(inputs: Inputs, asked: Sequence[str], measured: list[str], has_milking: bool) -> list[str]:
    asked = [asked] if isinstance(asked, str) else asked
    names = list(dict.fromkeys(asked or [*measured, *[targets.MILKING] * has_milking]))
    if not names:
        others = sorted(set(targets.read_measurements(inputs.snapshot)["herd_id"]))
        raise InputError(
            f"the measurements are of herd {others[0]!r}, which has no collars here. Name the collars' herd in "
            "their column herd_id, or with --herd"
            if others
            else "there is nothing to estimate. Give a table of time, variable and value, milking times in the "
            f"site file, or a column of the collars' rows with --target. {_choices(inputs, measured)}"
        )
    if targets.MILKING in names and targets.MILKING not in measured and not has_milking:
        raise InputError(
            f'{targets.MILKING} needs milking = ["05:30", "15:30"] under the herd in the site file'
        )
    if len(names) > MAX_VARIABLES:
        raise InputError(
            f"there are {len(names):,} variables, and the limit is {MAX_VARIABLES}. Choose with --target"
        )
    return names


def _choices(inputs: Inputs, measured: list[str]) -> str:
    names = set(measured)
    for _, observations in inputs.snapshot.observations({"readings": ALL_TIME}, None):
        table = observations["readings"]
        names |= {name for name in READING_COLUMNS if table[name].null_count < len(table)}
        names |= {name for name, kind in find_other_columns([table]).items() if kind == "double"}
    return f"The data have: {', '.join(sorted(names)[:50]) or 'no such column'}"


def _activity_model(data: Folder) -> ActivityModel:
    """Files are classified as the stream that the model is for would classify them."""
    if "://" not in str(data) and not Path(data, "models").is_dir():
        return LABEL_FREE
    return Published.of(Registry(Store(data))).activity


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
