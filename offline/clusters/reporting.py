"""The report of a clustering."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from herdstream.models.clusters.fitting import LEAST_AGREEMENT, MOST_R_HAT
from herdstream.offline.clusters import figures, maps, traits
from herdstream.offline.clusters.findings import Findings
from herdstream.offline.jobs.report import Report
from herdstream.records.wording import counted, some

MOST_PERIODS_DRAWN, MOST_TRAITS_DRAWN = 6, 6
# Below this share of visits in common, a group is a loose one.
LOOSE_OVERLAP, ENOUGH_VISITS = 0.35, 30


def headline(findings: Findings) -> str:
    sizes, groups = findings.fit.sizes, len(findings.main)
    text = f"The {sizes.sum():,} animals form "
    if len(sizes) == 1:
        text += "one group: no clear difference shows in the sites they use"
    else:
        text += counted(groups, "main group" if groups < len(sizes) else "group")
    if strays := sizes[~findings.is_main].sum():
        text += f", and {strays:,} of them lie in smaller ones"
    low, high = findings.groups_interval or (groups, groups)
    span = f"{low} to " * (low < high) + counted(high, "group")
    return f"{text}." + f" In 95% of the draws they form {span}." * (not low == high == groups)


def verdict(findings: Findings) -> str:
    fit, runs = findings.fit, findings.plan.chains
    if fit.trace:
        how = f"{counted(runs, 'chain')} of {fit.sweeps:,} sweeps, "
        how += f"R-hat {fit.r_hat:.2f} (at most {MOST_R_HAT} passes)"
    else:
        how = f"{counted(runs, 'variational start')} ({LEAST_AGREEMENT} agreement passes)"
    agreement = f" The least agreement between two of them is {fit.agreement:.2f} (adjusted Rand index)." * (
        runs > 1
    )
    if fit.converged:
        return f"It converged: {how}.{agreement}"
    return (
        f"It did not converge: {how}.{agreement} Several partitions fit about as well, and this is the best that "
        "was found. Try more --sweeps, or fewer and larger sites."
    )


def cautions(findings: Findings) -> list[str]:
    fit, found = findings.fit, []
    if len(fit.sizes) >= findings.plan.prior.max_groups:
        advice = (
            "raise --max-groups"
            if findings.plan.dispersed
            else "the paper's model splits animals that differ a little"
        )
        found.append(f"All {len(fit.sizes)} groups that are allowed are filled: {advice}.")
    if fit.prior.most_concentration < findings.plan.prior.most_concentration:
        found.append("Some animals differ by degrees, with no gap between them. They are kept in one group.")
    if lone := findings.critical_by_one_animal():
        found.append(
            f"Critical only by a group of one animal, which a higher --least-share drops: {some(lone)}."
        )
    well_seen = findings.membership[findings.membership["visits"] >= ENOUGH_VISITS]
    if len(well_seen) and (overlap := well_seen["overlap"].median()) < LOOSE_OVERLAP:
        found.append(
            f"The groups are loose: the usual animal has only {overlap:.0%} of its visits in common with its group."
        )
    return found


def build_report(findings: Findings) -> Report:
    report, study = Report("Space-use groups", posterior=findings.posterior), findings.study
    report.text(f"{headline(findings)} {verdict(findings)}")
    for note in study.notes:
        report.text(note)
    report.table(
        "groups",
        findings.groups,
        "Overlap is the share of a member's visits that coincides with its group's rates. Effective sites is the "
        "number of equally used sites that would spread the visits as widely.",
    )
    _visitation(report, findings)
    if len(findings.main) > 1:
        _connectivity(report, findings)
    if findings.later:
        _changes(report, findings)
    if findings.associations:
        _traits(report, findings)
    report.section("Animals")
    report.figure(
        "animals",
        partial(figures.draw_animals, findings=findings),
        "A row for each animal, or for a sample of them.",
        size_in=(9, float(np.clip(1.5 + len(study.animals) / 6, 2.5, 5.5))),
    )
    report.table("membership", findings.membership, "The probability is that of the animal's group.")
    _draws(report, findings)
    return report


def _bars_size(findings: Findings) -> tuple[float, float]:
    return 9, 1.4 + 0.9 * len(figures.shown_groups(findings))


def _visitation(report: Report, findings: Findings) -> None:
    report.section("Where each group goes")
    _map(report, findings, "map", next(iter(findings.by_period)))
    caption = "With 95% intervals at the sites visited." + " Critical sites are in bold." * bool(
        findings.critical_sites()
    )
    if len(findings.study.sites) > figures.MOST_SITES or len(findings.main) > figures.MOST_GROUPS:
        caption += (
            f" At most {figures.MOST_GROUPS} groups and their {figures.MOST_SITES} most used sites are drawn."
        )
    report.figure(
        "visitation", partial(figures.draw_profiles, findings=findings), caption, size_in=_bars_size(findings)
    )
    report.table("visitation", findings.visitation, "Every group's rate at every site:", shown=False)
    if findings.study.map is not None:
        report.file("visitation.geojson", partial(_write_sites, findings), "The same for a GIS:")


def _map(report: Report, findings: Findings, name: str, period: str) -> None:
    if findings.study.map is not None:
        caption = f"Period: {period}. " * bool(findings.later) + "Blank sites were not visited by the group."
        caption += " Diamonds mark critical sites." * bool(findings.critical_sites(period))
        frame = maps.Frame.of(findings)
        caption += " A few far visits lie outside the frame." * frame.is_cropped
        draw = partial(maps.draw_map, findings=findings, frame=frame, period=period)
        report.figure(name, draw, caption, size_in=frame.size_in)


def _write_sites(findings: Findings, path: Path) -> None:
    assert findings.study.map is not None
    critical = set(findings.critical_sites())
    properties = [
        {"name": site, "critical": site in critical}
        | {f"group_{findings.numbers[at]}": rates[at] for at in findings.main}
        for site, rates in zip(findings.study.sites, findings.first.rates.T.round(6).tolist(), strict=True)
    ]
    path.write_text(json.dumps(findings.study.map.features(properties)), encoding="utf-8")


def _connectivity(report: Report, findings: Findings) -> None:
    report.section("Critical connectivity sites")
    critical, table = findings.critical_sites(), findings.connectivity
    report.text(
        f"A site is critical if two main groups or more, with 95% probability, each make over "
        f"{100 * findings.critical_rate:.2g}% of their visits to it. "
        + (
            f"These are: {some(critical)}."
            if critical
            else f"None is{' in the first period' * bool(findings.later)}."
        )
    )
    if table["critical"].any():
        report.table(
            "critical_sites", table[table["critical"]].drop(columns="critical").reset_index(drop=True)
        )
    report.table("connectivity", table, "All sites:", shown=False)


def invasion_sentences(invasions: list[dict[Any, Any]]) -> list[str]:
    sentence = (
        "Group {group} has moved into the sites of group {into} (period: {period}): a further {gain:.0%} of all "
        "its visits go there ({low:.0%} to {high:.0%})."
    )
    return [sentence.format_map(each) for each in invasions]


def _changes(report: Report, findings: Findings) -> None:
    report.section("Later periods")
    report.text(
        f"The groups are the first period's ({next(iter(findings.by_period))}), with which each later one is "
        "compared. A site has changed if the 95% interval of the change leaves out zero, so up to one in twenty "
        "is marked by chance."
    )
    found = invasion_sentences(findings.invasions[:20].to_dict("records"))
    for sentence in found or ["No group has clearly moved into another's sites."]:
        report.text(sentence)
    report.table(
        "shifts", findings.shifts, "The shares of a group's visits gained and lost at the sites that changed."
    )
    for number, period in enumerate(list(findings.later)[:MOST_PERIODS_DRAWN], 2):
        draw = partial(figures.draw_changes, findings=findings, period=period)
        report.figure(f"changes_{number}", draw, "Grey bars may be chance.", size_in=_bars_size(findings))
        _map(report, findings, f"map_{number}", period)
    report.table("changes", findings.changes, "The change at every site:", shown=False)
    report.table("invasions", findings.invasions, "Moves into another group's sites:", shown=False)


def trait_tests(findings: Findings) -> pd.DataFrame:
    rows = [
        (each.trait, len(each.group), each.measure, each.strength, each.p_value)
        for each in findings.associations
    ]
    return pd.DataFrame(rows, columns=["trait", "animals", "measure", "strength", "p_value"])


def _traits(report: Report, findings: Findings) -> None:
    report.section("Groups and traits")
    report.table(
        "traits",
        trait_tests(findings),
        "The fit never saw the traits. Strength runs from 0 to 1, and for numbers is of their ranks. The p-value "
        "comes from shuffling the animals among the main groups, and is not adjusted for the number of traits.",
    )
    for place, each in enumerate(findings.associations):
        if place < MOST_TRAITS_DRAWN:
            report.figure(
                f"trait_{each.trait}",
                partial(figures.draw_trait, findings=findings, association=each),
                size_in=(9, 3),
            )
        report.table(
            f"trait_{each.trait}",
            traits.by_group(each, findings.numbers),
            f"{each.trait} by group:",
            shown=False,
        )


def _draws(report: Report, findings: Findings) -> None:
    report.section("The fit")
    fit = findings.fit
    if fit.dispersion is None:
        report.text(
            "This is the paper's model: all members of a group have the same rates, and every visit is independent."
        )
    else:
        usual = findings.membership[["visits", "independent_visits"]].median()
        report.text(
            f"Members may differ from their group, and visits may come in runs. The usual animal's "
            f"{usual['visits']:,.0f} visits tell as much of its group as "
            f"{usual['independent_visits']:,.0f} independent ones."
        )
    if fit.trace:
        report.figure(
            "chains",
            partial(figures.draw_chains, findings=findings),
            "A line for each chain.",
            size_in=(9, 2.6),
        )
    report.table("draws", findings.draws(), "Posterior draws:", shown=False)
    report.table(
        "membership_draws", findings.membership_draws(), "Those of each animal's group:", shown=False
    )
    report.table("rate_draws", findings.rate_draws(), "Those of the visitation rates:", shown=False)
