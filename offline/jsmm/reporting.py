"""The parts of the report that every joint fit has."""

from functools import partial

import pandas as pd

from herdstream.offline.jobs.report import Report
from herdstream.offline.jsmm import plots
from herdstream.offline.jsmm.estimates import NOTABLE, Estimates
from herdstream.offline.jsmm.study import Fit, Study

MOST_TRAIT_FIGURES, MOST_SPECIES_DRAWN = 6, 300
INTERVALS = "low and high bound the central 95% of the posterior."


def add_estimates(report: Report, study: Study, fit: Fit, estimates: Estimates, notes: list[str]) -> None:
    labels = {name: study.labels.get(name, name) for name in study.likelihood.parameters}
    for note in notes:
        report.text(note)

    report.section("What traits explain")
    traits = fit.assemblage.design.traits
    measured = [index for index, trait in enumerate(traits) if not trait.levels and not trait.is_yes_no]
    rows = 2 if len(labels) == 4 else -(-len(labels) // 3)
    for index in (measured or range(len(traits)))[:MOST_TRAIT_FIGURES]:
        report.figure(
            f"against_{traits[index].name}",
            partial(plots.against_trait, fit=fit, estimates=estimates, labels=labels, along=index),
            "Each species with its 95% interval. Lines are what the traits alone predict. Classes that differ "
            f"with a probability of {NOTABLE} or more are listed.",
            size_in=(9, 0.5 + 3.6 * rows),
        )
    report.table(
        "effects",
        estimates.effects,
        f"The change in each parameter for one unit of a trait, or the level of a class. {INTERVALS}",
    )
    _add_if_any(
        report,
        "contrasts",
        estimates.contrasts,
        "How probable it is that one class exceeds another, other traits being equal.",
    )
    report.table(
        "covariance", estimates.covariance, "Σ: how species vary about what traits predict.", shown=False
    )
    if not estimates.shared.empty:
        report.table("shared", estimates.shared, "The parameters that all species have in common.")

    if fit.assemblage.phylogeny:
        report.section("Whether relatives move alike")
        report.text(
            f"From {fit.assemblage.phylogeny}, the probability of a phylogenetic signal, P(ρ > 0), is "
            f"{estimates.rho['p_positive']:.2f}. Before the data it was 0.50."
        )
        report.figure("rho", partial(plots.phylogenetic_signal, fit=fit), size_in=(7, 2.6))

    report.section("The species")
    count = len(fit.species) + len(fit.assemblage.untracked)
    if count <= MOST_SPECIES_DRAWN:
        report.figure(
            "species",
            partial(plots.by_species, estimates=estimates, labels=labels),
            "Means and 95% intervals."
            + " Orange species have no data, and are predicted." * (count > len(fit.species)),
            size_in=(max(9, 1.5 * len(labels)), 1.2 + 0.14 * count),
        )
    report.table("species", estimates.species, f"Every species' parameters. {INTERVALS}", shown=count <= 12)
    _add_if_any(
        report,
        "predicted",
        estimates.predicted,
        "Species with no data, from their traits and their relatives.",
    )


def _add_if_any(report: Report, name: str, frame: pd.DataFrame, caption: str) -> None:
    """An empty table is still there for scripts, and the page does not speak of it."""
    if frame.empty:
        report.tables[name] = frame
    else:
        report.table(name, frame, caption)


def add_sampling(report: Report, estimates: Estimates) -> None:
    report.section("The chains")
    report.figure(
        "traces", partial(plots.traces, estimates=estimates), "The quantities with the highest R-hat."
    )
    report.table(
        "diagnostics", estimates.diagnostics, "R-hat and effective sample sizes, by ArviZ.", shown=False
    )
    report.table("draws", estimates.draws, "The posterior draws, a row for each.", shown=False)
