"""The report of a step-selection fit."""

from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec

import numpy as np
import pandas as pd

from herdstream.models.steps.terms import MOVEMENT, variables_in
from herdstream.offline.jobs.report import Report
from herdstream.offline.steps import context_figures, figures, landscapes
from herdstream.offline.steps.comparing import SCALE_OF
from herdstream.offline.steps.context_report import add_group_section
from herdstream.offline.steps.figures import grid_size_in
from herdstream.offline.steps.findings import Findings, movement_table, strata_table
from herdstream.offline.steps.glossary import meanings_of
from herdstream.offline.steps.pairwise import LEAST_CASES, choice_curves
from herdstream.offline.steps.study import Study, listed
from herdstream.records.wording import counted


def build_report(study: Study, findings: Findings, *, strata: bool) -> Report:
    report = Report("Step selection")
    report.text(_headline(study, findings))
    for note in study.notes:
        report.text(note)
    for part in (_coefficients, _importance, _prediction, _scales, _landscapes, _choices):
        part(report, study, findings)
    if findings.contexts is not None:
        add_group_section(report, study, findings.contexts)
    _steps(report, study, findings)
    if strata:
        report.table(
            "strata", strata_table(study), "Every step and alternative, with its terms:", shown=False
        )
    return report


def _headline(study: Study, findings: Findings) -> str:
    table, animals = findings.estimates.population, len({member.animal_id for member in study.members})
    # Where a feature interacts, its own term holds only where the other is zero, as for a step of 1 m.
    tangled = {name for term in study.terms if len(term.factors) > 1 for name in variables_in([term])}
    is_feature = np.array([term.feature != MOVEMENT for term in study.terms])
    is_plain = np.array([not tangled & set(variables_in([term])) for term in study.terms])
    above, below = is_feature & (table["low"] > 0), is_feature & (table["high"] < 0)
    clear = {
        "Preferred": above & is_plain,
        "Avoided": below & is_plain,
        "Other than zero, but to be read with the terms that they interact with": (above | below) & ~is_plain,
    }
    found = [f"{words}: {listed(table['term'][these], 12)}." for words, these in clear.items() if these.any()]
    return (
        f"{sum(map(len, study.members)):,} steps of {counted(animals, 'animal')} were each compared with "
        f"{study.drawing.alternatives} steps that it might have taken. "
        + (" ".join(found) or "No feature has a 95% interval that excludes zero.")
    )


def _coefficients(report: Report, study: Study, findings: Findings) -> None:
    population, by_animal = findings.estimates.population, findings.by_animal
    report.section("Coefficients")
    report.text(
        "One unit more of a term multiplies the odds of stepping to a place by e to the power of its estimate. "
        "The movement terms only correct how the alternatives were drawn."
        + " A term that is also in an interaction holds where the other factor is zero."
        * any(len(term.factors) > 1 for term in study.terms)
        + " The intervals are for animals like these in this group, and not for other groups."
        * study.together
    )
    inflation = by_animal.groupby("term")["vif"].max()
    table = population.assign(highest_vif=population["term"].map(inflation))
    report.table(
        "coefficients",
        table,
        "With 95% intervals. Positive counts the animals whose own estimate is above zero.",
    )
    if len(known := population.dropna(subset="estimate")):
        report.figure(
            "coefficients",
            partial(figures.draw_coefficients, population=known, by_animal=by_animal),
            "Estimates with 95% intervals"
            + (": the population in blue, each animal in grey." if len(findings.estimates.fits) > 1 else "."),
            size_in=grid_size_in(len(known), 4, 1.7 if len(findings.estimates.fits) > 1 else 1.0),
        )
    report.table(
        "coefficients_by_animal",
        by_animal,
        "Each animal's fit, with variance inflation factors:",
        shown=False,
    )
    report.table(
        "variables",
        meanings_of(study),
        "What the terms measure at each place. A colon multiplies two of them.",
    )


def _importance(report: Report, study: Study, findings: Findings) -> None:
    if findings.importance is None:
        return
    overall, by_animal = findings.importance
    fewest, most = by_animal["subsets"].agg(["min", "max"])
    subsets = "all" if most == 1 else f"each of {most if fewest == most else f'{fewest} to {most}'} subsets"
    report.section("Importance")
    report.text(
        f"All {2 ** len(overall):,} sets of features were fitted to {subsets} of each animal's steps. "
        "A feature's weight "
        "is that of the models that hold it, as a median over subsets and animals. "
        "One with no effect gets about 0.3. "
        "Weights grow with the amount of data, so compare ranks between studies."
    )
    report.table("importance", overall, "Share is the weight as the paper scales it, to sum to 1.")
    if len(overall) > 1:
        draw = partial(figures.draw_importance, overall=overall, by_animal=by_animal)
        report.figure(
            "importance",
            draw,
            "Each animal in grey, and the median in blue.",
            size_in=(9, 1 + 0.35 * len(overall)),
        )
    report.table("importance_by_animal", by_animal, "For each animal:", shown=False)


def _prediction(report: Report, study: Study, findings: Findings) -> None:
    if findings.prediction is None:
        return
    losses, fits = findings.prediction
    report.section("Prediction")
    report.text(
        "Each animal's models were fitted with an L1 penalty, chosen by five-fold cross-validation, "
        "and scored on a "
        "held-out tenth of the steps. A lower log loss is better. Chance takes every option as equally likely, and "
        "null has the movement terms alone. A gain of under two standard errors may be luck."
    )
    report.table("prediction", losses, "Gains are over the null model.")
    estimates = fits.groupby("term", sort=False)["estimate"]
    table = pd.DataFrame(
        {
            "median_estimate": estimates.median(),
            "kept_by": estimates.agg(lambda each: (each != 0).sum()),
            "animals": estimates.size(),
        }
    )
    report.table(
        "l1", table.reset_index(), "The L1 fits, and for how many animals the penalty kept each term."
    )
    report.table("l1_by_animal", fits, "For each animal:", shown=False)


def _scales(report: Report, study: Study, findings: Findings) -> None:
    curves, best, used = findings.scale_curves, findings.best_scales, study.surveyor.scales
    if curves is None or best is None:
        return
    report.section("Scales")
    rows = [
        (
            feature,
            SCALE_OF[str(feature)][-1],
            getattr(used, SCALE_OF[str(feature)]),
            getattr(best, SCALE_OF[str(feature)]),
            *tried,
        )
        for feature, tried in curves.groupby("feature", sort=False)["scale"].agg(["min", "max"]).iterrows()
    ]
    table = pd.DataFrame(rows, columns=["feature", "unit", "used", "best", "least_tried", "most_tried"])
    report.table(
        "scales",
        table,
        "Best is the median of the animals' maximum-likelihood scales. --select-scales fits with those.",
    )
    draw = partial(figures.draw_scales, curves=curves, used=used, best=best)
    report.figure(
        "scales",
        draw,
        "Each animal in grey. A curve that stays within about 2 of its peak says little.",
        size_in=(9, 3.4),
    )
    report.table("scale_curves", curves.drop(columns="herd"), "The curves:", shown=False)


def _landscapes(report: Report, study: Study, findings: Findings) -> None:
    model = landscapes.population_model(study, findings.estimates.population["estimate"].to_numpy())
    if (step := landscapes.example_step(study, model)) is None:
        return

    def add_geotiff(name: str, landscape: Callable[[], landscapes.Landscape]) -> None:
        if find_spec("rasterio"):
            report.file(
                name,
                lambda path: landscapes.write_landscape(path, landscape(), study.range.plane.crs),
                "As a GeoTIFF:",
            )
        else:
            report.text("To have this as a GeoTIFF too, install the habitat extra.")

    report.section("Preference landscapes")
    local = cache(lambda: landscapes.around_step(study, model, step))
    when = pd.Timestamp(step.choices.time_us[0], unit="us")
    report.figure(
        "landscape_of_a_step",
        lambda figure: figures.draw_step(figure, study, step, local()),
        f"What {step.animal_id} faced at {when:%Y-%m-%d %H:%M:%S}, by the population's coefficients. "
        "Yellow is preferred, and each title gives the span of its panel's log preference. "
        "The arrow is the step, and any dots are other animals.",
        size_in=grid_size_in(
            len(landscapes.panel_terms(model)), 4, 2.2 if len(landscapes.panel_terms(model)) > 2 else 3.2
        ),
    )
    add_geotiff("landscape_of_a_step.tif", local)
    if (fixed := landscapes.fixed_habitat(study, model)).terms:
        whole = cache(lambda: landscapes.over_range(study, fixed))
        report.figure(
            "landscape",
            lambda figure: figures.draw_range(figure, study, whole()),
            f"The pull of {listed(dict.fromkeys(term.feature for term in fixed.terms))} on a step of "
            f"{study.typical_step_m:.3g} m, with the ends of steps in red. It is not a map of long-run use.",
            size_in=(9, 6),
        )
        add_geotiff("landscape.tif", whole)


def _choices(report: Report, study: Study, findings: Findings) -> None:
    if (curves := choice_curves(study)).empty:
        return
    report.section("Pairwise choices")
    report.text(
        "With no model: each step against one of its alternatives. Bars are 95% Clopper-Pearson intervals, and a "
        f"point needs {LEAST_CASES} cases."
    )
    alone = curves["line"] == ""
    for name, rows, caption in (
        ("choices", curves[alone], "Each feature by itself."),
        (
            "footsteps",
            curves[~alone],
            "Following the others' footsteps, by how much more of another feature place 1 has.",
        ),
    ):
        if len(rows):
            size_in = grid_size_in(rows["panel"].nunique(), 3, 2.5)
            report.figure(name, partial(figures.draw_choice_curves, curves=rows), caption, size_in=size_in)
    report.table("choices", curves, "The points:", shown=False)


def _steps(report: Report, study: Study, findings: Findings) -> None:
    report.section("The steps")
    report.table(
        "animals",
        study.counts,
        "A step is used if it follows another, has a length, and ends on every layer.",
    )
    report.figure(
        "movement",
        partial(figures.draw_movement, study=study),
        "Steps and their alternatives.",
        size_in=(9, 2.8),
    )
    if not study.rule.by_distance:
        report.table(
            "movement",
            movement_table(study, findings),
            "Gamma step lengths and von Mises turns: as drawn, and corrected by the movement terms where any "
            "interacting covariate is zero. A concentration below zero means turning back.",
        )
    caption = "Where steps ended, by time of day. Any stars are sleep sites, and green lines are roads."
    report.figure("ranging", partial(context_figures.draw_ranging, study=study), caption, size_in=(9, 3.8))
    for name, grid in study.habitat.made.items():
        report.file(
            f"cloud_{name}.tif",
            partial(landscapes.write_grid, grid=grid),
            f"The {name} from the point cloud:",
        )
    report.table(
        "scores",
        findings.stream.scores,
        "Each step's surprise by the stream's model, which has no ever_used and no Python functions:",
        shown=False,
    )
