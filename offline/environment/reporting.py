"""The report of an environment fit."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from herdstream.models.environment.fitting import Behaviour
from herdstream.models.environment.regression import METHODS
from herdstream.models.units import HOUR_US
from herdstream.offline.environment import plots
from herdstream.offline.environment.findings import Finding
from herdstream.offline.environment.grazings import Grazings
from herdstream.offline.environment.hourly import Hourly
from herdstream.offline.environment.targets import MILKING
from herdstream.offline.jobs.report import Report

MAX_PLOTTED = 4

_SCORES = [
    "r2",
    "rmse",
    "rmse_mean",
    "rmse_last_reading",
    "coverage",
    "held_out_readings",
    "held_out",
]


def write_up(
    hourly: Hourly, grazings: Grazings, behaviour: Behaviour, findings: list[Finding], summary: dict[str, Any]
) -> Report:
    report = Report("The environment, from behaviour")
    for name, found in summary["variables"].items():
        report.text(
            f"{name} is not estimated: {found['refusal']}."
            if found["refusal"]
            else f"{name} is estimated from {' and '.join(plots.WORDS[each] for each in found['sensors'])} "
            f"by {plots.WORDS[found['method']]}, which explains {found['r2']:.0%} of the variation in "
            f"{found['held_out_readings']:,} held-out readings."
        )
    for note in summary["notes"]:
        report.text(note)
    if summary["left_out"]:
        report.text(f"Left out as mistyped: {'; '.join(summary['left_out'])}.")
    if MILKING in summary["estimates"]:
        report.text(
            "Milking is at fixed times, so any daily rhythm predicts the time since it. That score is an upper "
            "bound on milking's own effect."
        )
    scores = pd.DataFrame(
        {"variable": each.variable} | {name: summary["variables"][each.variable][name] for name in _SCORES}
        for each in findings
    )
    report.table(
        "scores",
        scores,
        "The herd's hourly estimate against held-out readings, beside the errors of the training mean and of "
        "carrying the last reading forward. Coverage is the share of those readings within the 95% interval.",
    )
    plotted = sorted(findings, key=lambda each: each.refusal is not None)[:MAX_PLOTTED]
    _add_estimates(report, findings, plotted)
    _add_sensors(report, findings, plotted)
    report.section("Pooled against per-animal fits")
    animals = pd.concat([each.animals() for each in findings], ignore_index=True)
    report.figure(
        "animals",
        partial(plots.pooled_against_alone, plotted),
        "Held-out R² of each animal's hours. A point above the line is an animal that its own model suits better.",
        size_in=(_width_in(plotted), 3.2),
    )
    report.table("animals", animals, "The same, as numbers.", shown=False)
    _add_inputs(report, hourly, grazings, behaviour)
    return report


def _width_in(plotted: list[Finding]) -> float:
    return 1 + 3 * len(plotted)


def _add_estimates(report: Report, findings: list[Finding], plotted: list[Finding]) -> None:
    report.section("Held-out estimates")
    report.figure(
        "over_time",
        partial(plots.over_time, plotted),
        "The herd with the most held-out readings. The estimates were made without any reading of their period.",
        size_in=(9, 0.6 + 2.2 * len(plotted)),
    )
    report.figure(
        "measured_against_estimated",
        partial(plots.measured_against_estimated, plotted),
        "From every sensor, by each method (Eikelboom et al., Fig. 3). A flat row is a model that found nothing "
        "in its tuning periods, and so gives the mean.",
        size_in=(_width_in(plotted), 6),
    )
    for name, part, caption in (
        ("readings", Finding.readings, "Each held-out reading, with its estimate and the baselines."),
        ("hours", Finding.hours, "Every hour: readings, interpolated values and held-out estimates."),
    ):
        report.table(name, pd.concat(map(part, findings), ignore_index=True), caption, shown=False)


def _add_sensors(report: Report, findings: list[Finding], plotted: list[Finding]) -> None:
    report.section("Which sensor tells")
    size_in = (_width_in(plotted), 3.4)
    report.figure(
        "explained",
        partial(plots.explained, plotted),
        "Held-out R² by sensor (Fig. 4). Bars end at -0.25.",
        size_in=size_in,
    )
    report.figure(
        "partition",
        partial(plots.partitioned, plotted),
        "Variation partitioning (Fig. 5). The shared part is negative where the sensors explain more together "
        "than their sum.",
        size_in=size_in,
    )
    report.table(
        "models",
        pd.concat([each.models() for each in findings], ignore_index=True),
        "Every candidate, with the setting that tuning gave it. r2_animal_hours scores each animal's own "
        "prediction, as the paper does.",
    )
    shares = [
        {"variable": each.variable, "method": method} | each.partition(method)
        for each in findings
        for method in METHODS
    ]
    report.table("partition", pd.DataFrame(shares), "Shares of the held-out variation.")


def _add_inputs(report: Report, hourly: Hourly, grazings: Grazings, behaviour: Behaviour) -> None:
    report.section("What went in")
    report.text(
        f"{len(hourly.rows.hour):,} animal-hours, with "
        + " and ".join(
            f"{len(each.names)} {plots.WORDS[name]} variables" for name, each in behaviour.components.items()
        )
        + ". The saved model is refitted to all of them."
    )
    stays, time_us = grazings.table[grazings.stays.in_paddock], hourly.hours["time_us"].to_numpy()
    if len(stays):
        spans = {"start": time_us[stays["first"]], "end": time_us[stays["last"]] + HOUR_US}
        times = {name: pd.to_datetime(each, unit="us", utc=True) for name, each in spans.items()}
        table = stays[["herd_id", "paddock", "known_by"]].reset_index(drop=True).assign(**times)
        report.table("grazings", table, "The grazings that readings were interpolated over.")
    loadings = [
        pd.DataFrame(each.loadings, columns=[f"pc{number}" for number in 1 + np.arange(len(each.variances))])
        .assign(sensor=sensor, name=each.names)
        .set_index(["sensor", "name"])
        for sensor, each in behaviour.components.items()
    ]
    report.table(
        "loadings", pd.concat(loadings).reset_index(), "The principal components' loadings.", shown=False
    )
