"""The report's figures of the group in each context."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import shapely

from herdstream.models.kernel import Floats
from herdstream.models.steps.paths import PERIODS
from herdstream.models.steps.structure import MEASURES
from herdstream.offline.jobs.report import COLOURS, as_label
from herdstream.offline.steps.figures import panels, some_ends
from herdstream.offline.steps.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAIRS = (("speed_m_s", "polarisation"), ("spread_m", "directedness"), ("elongation", "tilt"))
LABELS = {"speed_m_s": "speed (m/s)", "spread_m": "spread (m)"}


def _edges(marks: pd.DataFrame, measure: str) -> Floats:
    top = np.nan_to_num(marks[measure].quantile(0.995)) or 1.0 if measure in LABELS else 1.0
    return np.linspace(0, top, int(np.clip(len(marks) ** (1 / 3), 8, 20)) + 1)


def measured_pairs(marks: pd.DataFrame) -> list[tuple[str, str]]:
    return [pair for pair in PAIRS if len(marks[list(pair)].dropna())]


def joint_shares(marks: pd.DataFrame, among: pd.DataFrame, pair: tuple[str, str]) -> Floats:
    """The share of the marks in each bin [first, second], with the bins of all marks `among`."""
    known = marks[list(pair)].dropna().to_numpy()
    return np.asarray(np.histogramdd(known, [_edges(among, name) for name in pair])[0] / max(len(known), 1))


def draw_differences(figure: "Figure", marks: pd.DataFrame, kind: str) -> None:
    levels, pairs = dict(list(marks.groupby(kind, observed=True))), measured_pairs(marks)
    for row, pair in zip(
        figure.subplots(len(pairs), len(levels) + 1, squeeze=False, sharey="row"), pairs, strict=True
    ):
        edges, overall = [_edges(marks, name) for name in pair], joint_shares(marks, marks, pair)
        differences = {level: joint_shares(rows, marks, pair) - overall for level, rows in levels.items()}
        most = max(np.abs(each).max() for each in differences.values()) or 1
        row[0].pcolormesh(*edges, overall.T, cmap="Greys")
        row[0].set(title="all", ylabel=pair[1])
        for axes, (level, difference) in zip(row[1:], differences.items(), strict=True):
            mesh = axes.pcolormesh(
                *edges, 100 * difference.T, cmap="RdBu_r", vmin=-100 * most, vmax=100 * most
            )
            axes.set(title=f"{level!s} ({len(levels[level]):,})")
        for axes in row:
            axes.set(xlabel=LABELS.get(pair[0], pair[0]))
        figure.colorbar(mesh, ax=list(row), label="Percentage points")


def draw_histograms(figure: "Figure", marks: pd.DataFrame, kind: str | None) -> None:
    levels = list(marks.groupby(kind, observed=True)) if kind else [("all", marks)]
    measures = [measure for measure in MEASURES if marks[measure].notna().any()]
    for axes, measure in zip(panels(figure, len(measures), 6), measures, strict=True):
        for level, rows in levels:
            counts, edges = np.histogram(rows[measure].dropna(), _edges(marks, measure))
            axes.stairs(counts / max(counts.sum(), 1), edges, label=level, lw=1.4)
        axes.set(xlabel=LABELS.get(measure, measure), yticks=[])
    if kind:
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)


def draw_linear_models(figure: "Figure", models: pd.DataFrame) -> None:
    weights = models.pivot_table("weight", "measure", "term", sort=False)
    axes = figure.subplots()
    image = axes.imshow(weights, vmin=0, vmax=1, aspect="auto", cmap="Blues")
    for _, row in models.iterrows():
        arrow = ("↑" if row["estimate"] > 0 else "↓") if abs(row["estimate"]) > 2 * row["se"] else "·"
        place = (list(weights.columns).index(row["term"]), list(weights.index).index(row["measure"]))
        axes.text(
            *place,
            arrow,
            ha="center",
            va="center",
            size=14,
            color="white" if row["weight"] > 0.6 else "black",
        )
    axes.set_xticks(range(weights.shape[1]), weights.columns)
    axes.set_yticks(range(len(weights)), weights.index)
    figure.colorbar(image, label="Akaike weight")


def draw_context_ranks(figure: "Figure", importance: pd.DataFrame) -> None:
    from matplotlib import colormaps

    kinds, features = importance.groupby("context", sort=False), list(importance["feature"].unique())
    colours = COLOURS if len(features) < len(COLOURS) else [*colormaps["tab10"](range(10)), "black", "gold"]
    for axes, (kind, rows) in zip(panels(figure, len(kinds), 5, sharey=True), kinds, strict=True):
        for feature, colour in zip(features, colours, strict=False):
            own = rows[rows["feature"] == feature]
            axes.plot(own["level"].to_numpy(), own["rank"], "o-", color=colour, label=as_label(feature))
        axes.set(
            title=str(kind).replace("_", " "),
            ylim=(len(features) + 0.5, 0.5),
            yticks=range(1, len(features) + 1),
        )
        axes.margins(x=0.2)
        axes.tick_params(axis="x", labelsize=8)
    figure.axes[0].set_ylabel("Rank")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)


def draw_ranging(figure: "Figure", study: Study) -> None:
    from matplotlib.collections import LineCollection

    centre, roads = study.range.centre, study.habitat.layers.lines.get("road")
    by_period = {
        name: some_ends(
            [each.take(study.rule.period(each.choices.time_us) == index) for each in study.members]
        )
        for index, name in enumerate(PERIODS)
    }
    by_period = {name: xy - centre for name, xy in by_period.items() if len(xy)}
    sites = np.vstack([company.sleep_sites.xy for company in study.companies])
    sites = sites if study.surveyor.sleep_site is None else np.array([study.surveyor.sleep_site])
    for axes, (name, xy) in zip(
        panels(figure, len(by_period), 3, sharex=True, sharey=True), by_period.items(), strict=True
    ):
        axes.plot(*xy.T, ".", ms=2 if len(xy) < 5_000 else 0.6, color=COLOURS[0], alpha=0.6)
        if "sleep_site" in study.built_in:
            axes.plot(*(sites - centre).T, "*", color=COLOURS[4], mec="black", ms=11)
        if roads is not None:
            lines = [shapely.get_coordinates(part) - centre for part in roads.nearest(centre, 20_000).parts]
            axes.add_collection(LineCollection(lines, color=COLOURS[2], lw=0.8), autolim=False)
            name = f"{name}: {roads.hold(xy + centre).mean():.1%} of steps on roads"
        axes.set(title=name, aspect="equal", xlabel="Metres east")
    figure.axes[0].set_ylabel("Metres north")
