"""The report's plots, but for the maps."""

from typing import TYPE_CHECKING, Any

import numpy as np

from herdstream.models.clusters.profiles import Profiles, interval
from herdstream.models.kernel import Floats, Ints
from herdstream.offline.clusters.findings import Findings
from herdstream.offline.clusters.traits import Association
from herdstream.offline.jobs.report import COLOURS, as_label
from herdstream.records.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_GROUPS, MOST_SITES, MOST_ANIMALS, MOST_CLASSES = 12, 60, 150, 7
GREY = "#b5b5b5"


def shown_groups(findings: Findings) -> Ints:
    """The largest main groups, in the order of their numbers."""
    return findings.main[findings.main < MOST_GROUPS]


def _colour(findings: Findings, group: int) -> str:
    # Not black, which would hide the intervals, nor yellow.
    return COLOURS[(findings.numbers[group] - 1) % (len(COLOURS) - 2)]


def title_of(findings: Findings, group: int) -> str:
    size = findings.fit.sizes[group]
    return f"Group {findings.numbers[group]}\n{counted(size, 'animal')}"


def _shown_sites(findings: Findings, rates: Floats) -> Ints:
    """The most used. A grid's cells, and the pick of many sites, are put beside the others of their group."""
    sites = np.sort(np.argsort(-rates.max(axis=0), kind="stable")[:MOST_SITES])
    if len(sites) == rates.shape[1] and not (findings.study.map and findings.study.map.cell_m):
        return sites
    return sites[np.lexsort([-rates[:, sites].max(axis=0), rates[:, sites].argmax(axis=0)])]


def _name_sites(axes: Any, findings: Findings, sites: Ints) -> None:
    names = [as_label(findings.study.sites[site][:24]) for site in sites]
    axes.set_xticks(np.arange(len(sites)), names, rotation=90, fontsize=7)
    axes.set_xlim(-0.7, len(sites) - 0.3)


def _bars(
    figure: "Figure", findings: Findings, values: Floats, draws: Any, sites: Ints, *compared: Profiles
) -> Any:
    marks_change = len(compared) > 1
    groups, (low, high) = shown_groups(findings), interval(draws[..., sites])
    panels = figure.subplots(len(groups), sharex=True, sharey=marks_change, squeeze=False)[:, 0]
    for axes, group in zip(panels, groups, strict=True):
        is_clear = ((low[group] > 0) | (high[group] < 0)) | (not marks_change)
        axes.bar(
            np.arange(len(sites)),
            100 * values[group, sites],
            color=np.where(is_clear, _colour(findings, group), GREY),
        )
        if np.isfinite(values[group]).all():
            at = np.flatnonzero(np.any([each.counts[group, sites] for each in compared], axis=0))
            axes.vlines(at, 100 * low[group, at], 100 * high[group, at], color="#333", linewidth=0.7)
        else:
            axes.text(0.5, 0.5, "no data", transform=axes.transAxes, ha="center", va="center")
        axes.set_ylabel(title_of(findings, group), rotation=0, ha="right", va="center")
    _name_sites(panels[-1], findings, sites)
    return panels


def draw_profiles(figure: "Figure", findings: Findings) -> None:
    rates = findings.first.rates
    sites = _shown_sites(findings, rates[shown_groups(findings)])
    panels = _bars(figure, findings, rates, findings.first.site_draws, sites, findings.first)
    critical = set(findings.critical_sites())
    for label, site in zip(panels[-1].get_xticklabels(), sites, strict=True):
        label.set_fontweight("bold" if findings.study.sites[site] in critical else "normal")
    panels[0].set_title("Share of the group's visits (%)", loc="left")


def draw_changes(figure: "Figure", findings: Findings, period: str) -> None:
    first, later = findings.first, findings.later[period]
    change = np.where(later.seen[:, None], later.rates - first.rates, np.nan)
    sites = _shown_sites(findings, np.nan_to_num(abs(change[shown_groups(findings)])))
    panels = _bars(figure, findings, change, later.site_draws - first.site_draws, sites, first, later)
    panels[0].set_title(f"Change in the share of visits (points): {as_label(period)}", loc="left")


def draw_animals(figure: "Figure", findings: Findings) -> None:
    group, axes = findings.fit.group, figure.subplots()
    order = np.argsort(findings.numbers[group], kind="stable")[:: len(group) // MOST_ANIMALS + 1]
    counts = findings.study.counts[order].toarray()
    sites = _shown_sites(findings, findings.first.rates[shown_groups(findings)])
    shares = 100 * counts[:, sites] / counts.sum(axis=1, keepdims=True)
    image = axes.imshow(
        shares, aspect="auto", cmap="Greys", norm=root_scale(shares.max()), interpolation="nearest"
    )
    starts = np.flatnonzero(np.diff(group[order], prepend=-1))
    axes.hlines(starts[1:] - 0.5, -0.7, len(sites), color=COLOURS[1], linewidth=0.8)
    if len(order) <= 30:
        names = [f"{findings.study.animals[at][:24]} (group {findings.numbers[group[at]]})" for at in order]
        axes.set_yticks(np.arange(len(order)), list(map(as_label, names)), fontsize=7)
    else:
        ends = np.append(starts[1:], len(order))
        roomy = ends - starts >= len(order) / 40
        axes.set_yticks(
            ((starts + ends - 1) / 2)[roomy],
            [f"Group {findings.numbers[group[order[at]]]}" for at in starts[roomy]],
        )
    _name_sites(axes, findings, sites)
    figure.colorbar(image, label="Share of the animal's visits (%)", shrink=0.7)


def root_scale(most: float) -> Any:
    from matplotlib.colors import PowerNorm

    return PowerNorm(0.5, 0, most or 1)


def draw_trait(figure: "Figure", findings: Findings, association: Association) -> None:
    axes, values = figure.subplots(), association.values
    groups = [group for group in shown_groups(findings) if group in association.group]
    own = [values[association.group == group] for group in groups]
    if association.is_number:
        axes.boxplot(own, positions=range(len(groups)))
        axes.set_ylabel(as_label(association.trait))
    else:
        common, below = sorted(values.value_counts().index[:MOST_CLASSES]), np.zeros(len(groups))
        for value in common:
            shares = np.array([100 * (each == value).mean() for each in own])
            axes.bar(range(len(groups)), shares, bottom=below, label=as_label(value[:30]))
            below += shares
        if values.nunique() > len(common):
            axes.bar(range(len(groups)), 100 - below, bottom=below, label="others", color=GREY)
        axes.set_ylabel("Share of the group's animals (%)")
        figure.legend(title=as_label(association.trait), loc="outside right upper")
    axes.set_xticks(range(len(groups)), [f"Group {findings.numbers[group]}" for group in groups])


def draw_chains(figure: "Figure", findings: Findings) -> None:
    trace = findings.fit.trace
    assert trace is not None
    series = {"Log score": trace.log_score, "Occupied groups": trace.occupied_groups}
    series |= {"Concentration": trace.concentration} if findings.plan.dispersed else {}
    for axes, (name, values) in zip(figure.subplots(1, len(series)), series.items(), strict=True):
        axes.plot(values.T, linewidth=0.7)
        axes.set(title=name, xlabel="Draw", yscale="log" if values is trace.concentration else "linear")
        if values is trace.occupied_groups:
            axes.set_ylim(0, values.max() + 1)
            axes.locator_params(axis="y", integer=True)
