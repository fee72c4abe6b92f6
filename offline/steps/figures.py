"""The report's figures of steps and fits."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from herdstream.models.steps.features import Scales
from herdstream.offline.jobs.report import COLOURS, as_label
from herdstream.offline.steps.comparing import SCALE_OF
from herdstream.offline.steps.landscapes import Landscape
from herdstream.offline.steps.study import Member, Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GREY = "#9aa39e"
FIXES_DRAWN = 20_000


def grid_size_in(count: int, columns: int, height_in: float = 2.3) -> tuple[float, float]:
    return 9, height_in * -(-count // columns) + 0.3


def panels(figure: "Figure", count: int, columns: int, **shared: Any) -> list[Any]:
    axes = figure.subplots(-(-count // columns), min(count, columns), squeeze=False, **shared).ravel()
    for spare in axes[count:]:
        spare.remove()
    return list(axes[:count])


def draw_movement(figure: "Figure", study: Study) -> None:
    parts = [member.thinned(2_000).choices for member in study.members]
    lengths_m, turns = (
        np.vstack([each.length_m for each in parts]),
        np.degrees(np.vstack([each.turn for each in parts])),
    )
    ends_m = (study.rule.distance_m, max(np.quantile(lengths_m, 0.99), study.rule.distance_m + 0.1))
    views = ((lengths_m, ends_m, "Step length (m)"), (turns, (-180, 180), "Turn (degrees, left is positive)"))
    for axes, (values, ends, label) in zip(panels(figure, 2, 2), views, strict=True):
        axes.hist(values[:, 0], 36, range=ends, density=True, color=GREY, label="taken")
        axes.hist(
            values[:, 1:].ravel(),
            36,
            range=ends,
            density=True,
            histtype="step",
            lw=1.5,
            color=COLOURS[0],
            label="alternatives",
        )
        axes.set(xlabel=label, yticks=[])
    axes.legend()


def draw_coefficients(figure: "Figure", population: pd.DataFrame, by_animal: pd.DataFrame) -> None:
    """Each term has its own axis, since their units differ."""
    for axes, (_, row) in zip(panels(figure, len(population), 4), population.iterrows(), strict=True):
        own = by_animal[by_animal["term"] == row["term"]].dropna(subset="estimate").sort_values("estimate")
        if len(own) > 1:
            heights = np.linspace(0.25, 1, len(own))
            axes.errorbar(own["estimate"], heights, xerr=1.96 * own["se"], fmt=".", color=GREY, lw=0.7, ms=3)
        axes.errorbar(
            row["estimate"], 0, xerr=row["high"] - row["estimate"], fmt="D", color=COLOURS[0], lw=2, ms=5
        )
        axes.axvline(0, color="black", lw=0.6)
        axes.set(title=as_label(row["term"]), yticks=[], ylim=(-0.15, 1.1 if len(own) > 1 else 0.15))
        axes.title.set_fontsize(9)
        axes.locator_params(axis="x", nbins=4)
        axes.spines["left"].set_visible(False)


def draw_importance(figure: "Figure", overall: pd.DataFrame, by_animal: pd.DataFrame) -> None:
    for axes, column, middle in zip(
        panels(figure, 2, 2, sharey=True), ("weight", "rank"), ("weight", "median_rank"), strict=True
    ):
        for height, (_, row) in enumerate(overall.iterrows()):
            own = by_animal[by_animal["feature"] == row["feature"]][column]
            axes.plot(
                own, height + np.linspace(-0.25, 0.25, len(own)) * (len(own) > 1), ".", color=GREY, ms=4
            )
            axes.plot(row[middle], height, "D", color=COLOURS[0])
    weights, ranks = figure.axes
    weights.set(xlabel="Akaike weight", xlim=(-0.03, 1.03), ylim=(len(overall) - 0.5, -0.5))
    weights.set_yticks(range(len(overall)), map(as_label, overall["feature"]))
    ranks.set(xlabel="Rank", xticks=range(1, len(overall) + 1))


def draw_scales(figure: "Figure", curves: pd.DataFrame, used: Scales, best: Scales) -> None:
    features = curves.groupby("feature", sort=False)
    for axes, (feature, rows) in zip(panels(figure, len(features), 3), features, strict=True):
        heights = rows.pivot_table("log_likelihood", "scale", ["herd", "animal_id"])
        heights -= heights.max()
        axes.plot(heights, color=GREY, lw=0.6)
        axes.plot(heights.mean(axis=1), color=COLOURS[0], lw=2, label="mean")
        scale = SCALE_OF[str(feature)]
        axes.axvline(getattr(best, scale), color=COLOURS[1], label="median best")
        axes.axvline(getattr(used, scale), color="black", ls=":", label="used")
        axes.set(title=feature, xscale="log", xlabel="Window (s)" if scale == "recent_s" else "Radius (m)")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    figure.axes[0].set_ylabel("Log likelihood, from each animal's best")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)


def draw_step(figure: "Figure", study: Study, step: Member, landscape: Landscape) -> None:
    start, extent = step.choices.start[0], landscape.extent(step.choices.start[0])
    others = study.surveyor.others(step.choices, study.companies[step.herd])[0] - start
    every = panels(figure, len(landscape.panels), 4, sharex=True, sharey=True)
    for axes, (name, values) in zip(every, landscape.panels.items(), strict=True):
        axes.imshow(values, extent=extent)
        axes.plot(*others.T, "o", color="#ff5544", mec="white", mew=0.5, ms=3.5)
        axes.annotate(
            "",
            step.choices.points[0, 0] - start,
            (0, 0),
            arrowprops={"arrowstyle": "->", "color": "white", "lw": 1.5},
        )
        axes.set(xlim=extent[:2], ylim=extent[2:])
        axes.set_title(as_label(f"{name} ({np.nanmax(values) - np.nanmin(values):.2g})"), fontsize=9)

    every[0].set(ylabel="Metres from the animal")


def draw_range(figure: "Figure", study: Study, landscape: Landscape) -> None:
    axes, centre = figure.subplots(), study.range.centre
    image = axes.imshow(landscape.panels["habitat"], extent=landscape.extent(centre))
    xy = some_ends(study.members) - centre
    axes.plot(*xy.T, ".", color="#ff5544", ms=2 if len(xy) < 2_000 else 0.5, alpha=0.6)
    axes.set(xlabel="Metres east", ylabel="Metres north")
    figure.colorbar(image, label="Log preference, from the median", shrink=0.7)


def some_ends(members: Sequence[Member]) -> np.ndarray:
    ends = np.vstack([member.choices.points[:, 0] for member in members])
    return ends[:: len(ends) // FIXES_DRAWN + 1]


def draw_choice_curves(figure: "Figure", curves: pd.DataFrame) -> None:
    from matplotlib import colormaps

    by_panel = curves.groupby("panel", sort=False)
    for axes, (panel, rows) in zip(panels(figure, len(by_panel), 3, sharey=True), by_panel, strict=True):
        lines = rows.groupby("line", sort=False)
        colours = colormaps["viridis"](np.linspace(0, 0.9, len(lines))) if len(lines) > 3 else COLOURS
        for colour, (line, points) in zip(colours, lines, strict=False):
            errors = [points["probability"] - points["low"], points["high"] - points["probability"]]
            axes.errorbar(
                points["difference"],
                points["probability"],
                errors,
                fmt=".-",
                lw=1,
                elinewidth=0.6,
                color=colour,
                label=line,
            )
        axes.axhline(0.5, color=GREY, lw=0.6)
        axes.set(
            title=as_label(panel),
            ylim=(0, 1),
            xlabel=as_label(f"{rows['variable'].iloc[0]}: place 1 less place 2"),
        )
        if line:
            axes.legend(
                fontsize=6, ncols=1 + (len(lines) > 5), labelspacing=0.1, columnspacing=0.5, loc="lower right"
            )
    figure.supylabel("Probability that place 1 was taken", fontsize=9)
