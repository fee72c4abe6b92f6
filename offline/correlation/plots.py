"""The figures of the `correlate` report."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from herdstream.offline.correlation.analysis import Analysis
from herdstream.offline.jobs.report import COLOURS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MODELS = {
    "UU": ("independent", "#666666"),
    "CU": ("shared drift", COLOURS[0]),
    "UC": ("shared diffusion", COLOURS[1]),
    "CC": ("both", COLOURS[2]),
}
KILOMETRES_FROM_M = 3000


def draw_indices(analysis: Analysis, figure: "Figure") -> None:
    from matplotlib.patches import Patch

    panels = figure.subplots(5, sharex=True, height_ratios=(3, 3, 3, 2, 2))
    segments = analysis.segments[analysis.segments["note"].isna()]
    start, end = _days(segments["start"]), _days(segments["end"])
    colours = [MODELS[model][1] for model in segments["model"]]
    for panel, index in zip(panels, ("drift", "diffusion", "total"), strict=False):
        low, high = segments[f"{index}_low"].to_numpy(), segments[f"{index}_high"].to_numpy()
        for model, (_, colour) in MODELS.items():
            own = segments["model"].to_numpy() == model
            edges = np.column_stack([start[own], end[own], np.full(own.sum(), np.nan)]).ravel()
            panel.fill_between(edges, low[own].repeat(3), high[own].repeat(3), color=colour, alpha=0.25, lw=0)
        panel.hlines(segments[index], start, end, colors=colours, lw=2)
        panel.axhline(0, color="black", lw=0.5, zorder=0)
        panel.set(ylabel=index.capitalize(), ylim=(low.min(initial=0.0) - 0.05, 1.02))
    _draw_distance(panels[3], analysis, "pairwise_distance_m", "Apart, {}")
    _draw_distance(panels[4], analysis, "daily_distance_m", "Travel, {} a day")
    for panel in panels:
        _draw_cuts(panel, analysis)
        for gap in zip(_days(analysis.gaps["start"]), _days(analysis.gaps["end"]), strict=True):
            panel.axvspan(*gap, facecolor="white", edgecolor="#dddddd", hatch="//", lw=0, zorder=2.2)
    _span_time(panels[-1], analysis)
    figure.align_ylabels(panels)
    keys = [Patch(color=colour, label=f"{model}: {words}") for model, (words, colour) in MODELS.items()]
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys))


def draw_stability(analysis: Analysis, figure: "Figure") -> None:
    panel, found, widths = figure.subplots(), analysis.cuts_by_width, analysis.facts["widths_tried"]
    _draw_cuts(panel, analysis)
    colours = np.where(found["window"] == analysis.facts["window"], COLOURS[1], COLOURS[0])
    panel.scatter(_days(found["time"]), found["window"], c=colours, s=18, zorder=3)
    panel.set(ylabel="Least width, rows", yticks=widths, ylim=(0.7 * widths[0], 1.08 * widths[-1]))
    _span_time(panel, analysis)


def _draw_distance(panel: "Axes", analysis: Analysis, column: str, label: str) -> None:
    period_days = analysis.facts["distance_period_s"] / 86400
    days, metres = _days(analysis.distances["time"]) + period_days / 2, analysis.distances[column].to_numpy()
    unit, per_unit = ("km", 1000) if metres.max() > KILOMETRES_FROM_M else ("m", 1)
    gaps = np.flatnonzero(np.diff(days) > 2.5 * period_days) + 1
    panel.plot(
        np.insert(days, gaps, np.nan),
        np.insert(metres, gaps, np.nan) / per_unit,
        ".-",
        color="black",
        lw=1,
        ms=2.5,
        zorder=2.4,
    )
    panel.set(ylabel=label.format(unit), ylim=(0, 1.08 * metres.max() / per_unit or 1))


def _draw_cuts(panel: "Axes", analysis: Analysis) -> None:
    panel.vlines(
        _days(analysis.cuts["time"]),
        0,
        1,
        transform=panel.get_xaxis_transform(),
        colors="#bbbbbb",
        lw=0.7,
        zorder=0,
    )


def _span_time(panel: "Axes", analysis: Analysis) -> None:
    panel.xaxis_date()
    panel.set(
        xlabel="Time, UTC", xlim=(_days(analysis.segments["start"])[0], _days(analysis.segments["end"])[-1])
    )


def _days(times: "pd.Series[Any]") -> Any:
    """As matplotlib counts time."""
    return ((times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy()
