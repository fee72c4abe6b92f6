"""The figures that every joint fit has."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from herdstream.models.jsmm.hierarchy import RHO_GRID
from herdstream.offline.jobs.report import COLOURS, as_label
from herdstream.offline.jsmm.estimates import NOTABLE, Estimates
from herdstream.offline.jsmm.study import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

CONTRASTS_SHOWN = 6
TRACES_SHOWN = 4


def panels(figure: "Figure", count: int, across: int) -> "list[Axes]":
    columns = min(count, across)
    return [figure.add_subplot(-(-count // columns), columns, index + 1) for index in range(count)]


def _plain_ticks(axis: "Axis") -> None:
    """On a logarithmic axis, 10, 20, 50 and 100 in place of powers of ten."""
    from matplotlib.ticker import NullFormatter

    low, high = axis.get_view_interval()
    steps = (1, 2, 3, 5, 7) if high < 10 * low else (1, 2, 5) if high < 300 * low else (1,)
    ticks = np.outer(10.0 ** np.arange(-6, 10), steps).ravel()
    if len(ticks := ticks[(low <= ticks) & (ticks <= high)]) > 1:
        axis.set_ticks(ticks, [f"{each:,.10g}" for each in ticks])
        axis.set_minor_formatter(NullFormatter())


def _colour(level: float) -> str:
    return COLOURS[int(level) % len(COLOURS)]


def against_trait(
    figure: "Figure", fit: Fit, estimates: Estimates, labels: Mapping[str, str], along: int
) -> None:
    """The paper's figures 1 B-D and 2 B-E: each species, and what its traits alone would lead one to expect."""
    design, values = fit.assemblage.design, fit.assemblage.values
    trait, effects = design.traits[along], fit.posterior.effects.mean(axis=(0, 1))
    others = [(index, each) for index, each in enumerate(design.traits) if index != along]
    classes = next((index for index, each in others if each.levels), along if trait.levels else None)
    yes_no = next((index for index, each in others if each.is_yes_no), None)
    level = np.zeros(len(values)) if classes is None else values[:, classes]
    is_no = np.zeros(len(values), bool) if yes_no is None else values[:, yes_no] == 0
    is_spread = bool(trait.levels) or trait.is_yes_no
    shown = np.exp if trait.is_log else np.asarray
    x = values[:, along] + is_spread * np.linspace(-0.25, 0.25, len(values))

    all_axes = panels(figure, len(labels), 2 if len(labels) in (2, 4) else 3)
    for index, (axes, (parameter, label)) in enumerate(zip(all_axes, labels.items(), strict=True)):
        own = estimates.species[estimates.species["parameter"] == parameter]
        colours = [_colour(each) for each in level]
        faces = ["white" if no else colour for no, colour in zip(is_no, colours, strict=True)]
        axes.vlines(shown(x), own["low"], own["high"], colors=colours, linewidth=0.7, alpha=0.45)
        axes.scatter(shown(x), own["mean"], s=14, facecolors=faces, edgecolors=colours, zorder=3)
        groups = pd.DataFrame(values).groupby([level, is_no, values[:, along] * is_spread])
        for _, members in groups:
            rows = members.index.to_numpy()
            ends = np.tile(values[rows[0]], (2, 1))
            for other, each in others:
                if not each.levels and other != yes_no:
                    ends[:, other] = values[:, other].mean()
            if not is_spread:
                ends[:, along] = values[:, along].min(), values[:, along].max()
            line = shown(ends[:, along] + is_spread * np.array([-0.35, 0.35]))
            style = "--" if is_no[rows[0]] else "-"
            axes.plot(
                line, design.matrix(ends) @ effects[:, index], style, color=colours[rows[0]], linewidth=1.4
            )
        axes.set(
            xlabel=as_label(trait.name), ylabel=as_label(label), xscale="log" if trait.is_log else "linear"
        )
        if trait.is_log:
            _plain_ticks(axes.xaxis)
        if is_spread:
            names = trait.levels or ("no", "yes")
            axes.set_xticks(range(len(names)), [as_label(name) for name in names], rotation=20)
        axes.set_title(_findings(fit, estimates, parameter), loc="left", fontsize=7.5)
    _legend(figure, fit, classes, yes_no)


def _findings(fit: Fit, estimates: Estimates, parameter: str) -> str:
    effects = estimates.effects[estimates.effects["parameter"] == parameter].set_index("term")["p_positive"]
    slopes = [trait for trait in fit.assemblage.design.traits if not trait.levels]
    lines = [f"P(rises with {trait.name}) = {effects[trait.label]:.2f}" for trait in slopes]
    contrasts = estimates.contrasts
    notable = contrasts[(contrasts["parameter"] == parameter) & (contrasts["probability"] >= NOTABLE)]
    for row in notable.sort_values("probability", ascending=False).head(CONTRASTS_SHOWN).to_dict("records"):
        lines.append(f"{row['higher']} > {row['lower']}: {row['probability']:.2f}")
    return as_label("\n".join(lines))


def _legend(figure: "Figure", fit: Fit, classes: int | None, yes_no: int | None) -> None:
    from matplotlib.lines import Line2D

    traits = fit.assemblage.design.traits
    keys: list[tuple[str, dict[str, Any]]] = []
    if classes is not None:
        keys += [(name, {"color": _colour(level)}) for level, name in enumerate(traits[classes].levels)]
    if yes_no is not None:
        keys.append((traits[yes_no].name, {"color": "0.3"}))
        keys.append(
            (f"not {traits[yes_no].name}", {"color": "0.3", "linestyle": "--", "markerfacecolor": "white"})
        )
    if keys:
        handles = [
            Line2D([], [], marker="o", markersize=4, label=as_label(name), **style) for name, style in keys
        ]
        figure.legend(handles=handles, loc="outside lower center", ncols=min(len(keys), 6))


def by_species(figure: "Figure", estimates: Estimates, labels: Mapping[str, str]) -> None:
    table = pd.concat(
        [estimates.species.assign(colour=COLOURS[0]), estimates.predicted.assign(colour=COLOURS[1])]
    )
    order = table[table["parameter"] == next(iter(labels))].sort_values("mean")["species"]
    for index, (axes, parameter) in enumerate(
        zip(panels(figure, len(labels), len(labels)), labels, strict=True)
    ):
        own = table[table["parameter"] == parameter].set_index("species").loc[order]
        rows = np.arange(len(own))
        axes.hlines(rows, own["low"], own["high"], colors=own["colour"].tolist(), linewidth=0.9)
        axes.scatter(own["mean"], rows, s=10, c=own["colour"].tolist(), zorder=3)
        axes.set(xlabel=as_label(labels[parameter]), ylim=(-1, len(own)))
        axes.set_yticks(rows, [as_label(name) if index == 0 else "" for name in order], fontsize=7)
        axes.grid(axis="y", color="0.93")


def phylogenetic_signal(figure: "Figure", fit: Fit) -> None:
    rho = fit.posterior.rho.ravel()
    at_zero, above = figure.subplots(1, 2, width_ratios=[1, 5])
    at_zero.bar(["ρ = 0"], [(rho == 0).mean()], color=COLOURS[0])
    at_zero.axhline(0.5, color="0.3", linestyle="--")
    at_zero.set(ylabel="probability", ylim=(0, 1))
    above.hist(rho, RHO_GRID[::5] + 0.005, weights=np.full(len(rho), 1 / len(rho)), color=COLOURS[0])
    above.axhline(0.025, color="0.3", linestyle="--", label="prior")
    above.set(xlabel="ρ above 0")
    above.legend()


def traces(figure: "Figure", estimates: Estimates) -> None:
    slowest = estimates.diagnostics.nlargest(TRACES_SHOWN, "rhat")
    for axes, row in zip(panels(figure, len(slowest), 2), slowest.to_dict("records"), strict=True):
        for _, chain in estimates.draws.groupby("chain")[row["quantity"]]:
            axes.plot(chain.to_numpy(), linewidth=0.4, alpha=0.8)
        axes.set_title(f"{as_label(row['quantity'])}, R-hat {row['rhat']:.3f}", fontsize=8)
        axes.set_xlabel("draw")
