"""The report's section on the group in each context."""

from functools import partial

import pandas as pd

from herdstream.models.steps.structure import MEASURES, mark_spacing_us
from herdstream.models.units import duration_text
from herdstream.offline.jobs.report import Report
from herdstream.offline.steps import context_figures
from herdstream.offline.steps.context import Contexts
from herdstream.offline.steps.study import Study

CONTEXT_NAMES = {
    "time_of_day": "time of day",
    "habitat": "habitat density",
    "roads": "roads",
    "paths": "path density",
}


def add_group_section(report: Report, study: Study, contexts: Contexts) -> None:
    marks = contexts.marks
    report.section("Group structure by context")
    report.text(
        f"The group was measured {len(marks):,} times, every {duration_text(mark_spacing_us(study.rule))}."
        + " Its habitat is what lies within its convex hull, and densities are split into thirds."
        * bool({"habitat", "roads", "paths"} & set(marks))
        + " It was seen in one context only, so there are none to compare." * (not contexts.kinds)
    )
    medians = [marks[list(MEASURES)].median().to_frame("all").T.assign(context="all", marks=len(marks))]
    for kind in contexts.kinds:
        levels = marks.groupby(kind, observed=True)
        medians.append(
            levels[list(MEASURES)].median().assign(context=kind, marks=levels.size()).rename(index=str)
        )
    table = pd.concat(medians).rename_axis("level").reset_index()[["context", "level", "marks", *MEASURES]]
    report.table("group_by_context", table, "Medians.")
    report.table("group", marks, "Every measurement:", shown=False)
    if not contexts.kinds:
        report.figure(
            "group", partial(context_figures.draw_histograms, marks=marks, kind=None), size_in=(9, 2)
        )
    for kind in contexts.kinds:
        name = CONTEXT_NAMES[kind]
        draw = partial(context_figures.draw_histograms, marks=marks, kind=kind)
        report.figure(f"group_by_{kind}", draw, f"The group by {name}.", size_in=(9, 2.2))
        if pairs := context_figures.measured_pairs(marks):
            draw = partial(context_figures.draw_differences, marks=marks, kind=kind)
            caption = f"By {name}: red is commoner in that context than overall, and blue rarer."
            report.figure(f"differences_by_{kind}", draw, caption, size_in=(9, 2.1 * len(pairs)))
    if len(contexts.linear_models):
        report.figure(
            "linear_models",
            partial(context_figures.draw_linear_models, models=contexts.linear_models),
            "Linear models of each measure, with times of day against the earliest. "
            "As in the paper the weights take "
            "the measurements as independent, which overstates them. "
            "Arrows mark effects of over two standard errors, "
            "which allow for that.",
            size_in=(9, 3.2),
        )
        report.table("linear_models", contexts.linear_models, "Their coefficients:", shown=False)
    if len(contexts.importance) and contexts.importance["feature"].nunique() > 1:
        draw = partial(context_figures.draw_context_ranks, importance=contexts.importance)
        report.figure(
            "importance_by_context",
            draw,
            "Ranks in step fits by context, and by place along the group's direction of travel.",
            size_in=(9, 3.8),
        )
        report.table("importance_by_context", contexts.importance, "Their weights:", shown=False)
    if len(contexts.coefficients):
        report.table(
            "coefficients_by_context", contexts.coefficients, "Coefficients by context:", shown=False
        )
