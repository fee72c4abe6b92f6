"""The report's figures, with a panel for each variable."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from herdstream.models.environment.regression import METHODS
from herdstream.offline.environment.findings import Finding
from herdstream.offline.jobs.report import COLOURS, as_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WORDS = {"gps": "GPS", "accelerometer": "accelerometer", "svr": "SVR", "forest": "random forest"}
_SENSOR_SETS = {"gps": "GPS", "accelerometer": "Accelerometer", "gps+accelerometer": "Both"}
_PARTS = {"gps_only": "GPS only", "accelerometer_only": "Accelerometer\nonly", "shared": "Shared"}
# Hourly readings are drawn over so many days, beyond which they would blur.
_DENSE_DAYS = 7


def over_time(findings: list[Finding], figure: "Figure") -> None:
    for finding, axes in zip(findings, figure.subplots(len(findings), squeeze=False)[:, 0], strict=True):
        herd_id, hours = finding.readings()["herd_id"].mode()[0], finding.hours()
        hours = hours[hours["herd_id"] == herd_id].set_index("time")
        first = hours["estimate"].first_valid_index()
        hours = hours.loc[first:]
        if hours["reading"].notna().mean() > 0.9 and hours["reading"].autocorr(6) < 0.5:
            hours = hours.loc[: first + pd.Timedelta(days=_DENSE_DAYS)]
        # An empty hour after each breaks the lines at gaps.
        hours = hours.reindex(hours.index.union(hours.index + pd.Timedelta(hours=1)))
        axes.fill_between(hours.index, hours["low"], hours["high"], alpha=0.18, lw=0, label="95% interval")
        axes.plot(hours["estimate"], lw=1, label="Estimate")
        axes.plot(hours["interpolated"], lw=0.8, color="0.55", label="Interpolated", zorder=1)
        size = 4 if hours["reading"].count() < 100 else 2
        axes.plot(hours["reading"], "o", ms=size, color=COLOURS[1], label="Reading")
        axes.set_title(as_label(f"{finding.variable}, herd “{herd_id}”"), loc="left")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=4)


def measured_against_estimated(findings: list[Finding], figure: "Figure") -> None:
    grid = figure.subplots(len(METHODS), len(findings), squeeze=False)
    for finding, column in zip(findings, grid.T, strict=True):
        trial = finding.trial
        for method, axes in zip(METHODS, column, strict=True):
            estimates = trial.kinds[
                max((kind for kind in trial.kinds if kind[0] == method), key=lambda kind: len(kind[1]))
            ].by_hour
            alpha = min(1, 12 / np.sqrt(len(trial.readings.hour)))
            axes.scatter(trial.readings.value, estimates[trial.readings.hour], 10, alpha=alpha, lw=0)
            _diagonal(axes)
            axes.set(xlabel=as_label(f"Measured {finding.variable}"), ylabel="Estimated")
            axes.set_title(f"{WORDS[method]}: R² {trial.r2(estimates):z.2f}", loc="left")


def explained(findings: list[Finding], figure: "Figure") -> None:
    for finding, axes in _panels(findings, figure, sharey=True):
        r2 = finding.models().pivot(index="sensors", columns="method", values="r2")
        _bars(axes, r2.reindex([each for each in _SENSOR_SETS if each in r2.index]).rename(_SENSOR_SETS))
    _finish_bars(figure, "Held-out R²")


def partitioned(findings: list[Finding], figure: "Figure") -> None:
    for finding, axes in _panels(findings, figure, sharey=True):
        _bars(
            axes,
            pd.DataFrame({each: finding.partition(each) for each in METHODS})
            .loc[list(_PARTS)]
            .rename(_PARTS),
        )
    _finish_bars(figure, "Share of the variation")


def pooled_against_alone(findings: list[Finding], figure: "Figure") -> None:
    for finding, axes in _panels(findings, figure, sharey=False):
        animals = finding.animals()
        axes.scatter(animals["r2_pooled"], animals["r2_alone"], 18)
        _diagonal(axes)
        axes.set(xlabel="Pooled model", ylabel="The animal's own")


def _panels(findings: list[Finding], figure: "Figure", *, sharey: bool) -> Iterator[tuple[Finding, "Axes"]]:
    row = figure.subplots(1, len(findings), squeeze=False, sharey=sharey)[0]
    for finding, axes in zip(findings, row, strict=True):
        axes.set_title(as_label(finding.variable), loc="left")
        yield finding, axes


def _diagonal(axes: "Axes") -> None:
    low, high = (pick(*axes.get_xlim(), *axes.get_ylim()) for pick in (min, max))
    axes.plot([low, high], [low, high], color="0.6", lw=0.8, zorder=0)
    axes.set(xlim=(low, high), ylim=(low, high))
    axes.locator_params(nbins=5)


def _bars(axes: "Axes", by_method: pd.DataFrame) -> None:
    places = np.arange(len(by_method))
    for offset, method in zip((-0.2, 0.2), METHODS, strict=True):
        values = by_method[method].fillna(0)
        # R² has no lower bound, and one variable's would flatten the bars of all.
        bars = axes.bar(places + offset, values.clip(lower=-0.25), 0.38, label=WORDS[method])
        axes.bar_label(bars, [f"{value:z.2f}" for value in values], fontsize=7)
    axes.set_xticks(places, by_method.index)
    axes.axhline(0, color="0.3", lw=0.8)
    axes.margins(y=0.1)


def _finish_bars(figure: "Figure", label: str) -> None:
    figure.axes[0].set_ylabel(label)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
