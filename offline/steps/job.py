"""The step-selection job from start to end."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from herdstream.models.kernel import Floats
from herdstream.models.steps.importance import MOST_FEATURES
from herdstream.models.steps.terms import features_in
from herdstream.models.units import SECOND_US
from herdstream.offline.jobs.finish import Result, check_out, finish_fit
from herdstream.offline.jobs.inputs import Source, job_inputs
from herdstream.offline.steps import comparing
from herdstream.offline.steps.context import by_context
from herdstream.offline.steps.estimates import animal_table, estimate, least_steps
from herdstream.offline.steps.findings import Findings, notes_on
from herdstream.offline.steps.herds import herds_of
from herdstream.offline.steps.preparing import prepare
from herdstream.offline.steps.reporting import build_report
from herdstream.offline.steps.settings import Covariate, StepSettings
from herdstream.offline.steps.stream_model import fit_stream_model, loss_on
from herdstream.offline.steps.study import Study, Workers
from herdstream.records.reading.options import ReadOptions
from herdstream.records.site.settings import Site
from herdstream.records.storage.registry import Arrays, Version
from herdstream.streams.history import importing
from herdstream.streams.live.steps import load

log = logging.getLogger(__name__)

KIND = "steps"


def fit_steps(
    tables: "Sequence[importing.Source]",
    data: Path | str,
    settings: StepSettings,
    options: ReadOptions,
    workers: Workers,
    functions: Mapping[str, Covariate],
    *,
    out: Path | str | None = None,
    publish: bool = False,
) -> Result:
    check_out(out)
    with job_inputs(tables, data, options, workers.on_progress) as inputs:
        herds, extent = herds_of(inputs.chosen(settings))
        provenance = inputs.provenance(
            settings.given() | ({"covariates": functions} if functions else {}), settings.seed
        )
    # Arrow would otherwise keep the memory that reading took, which is several times that of the tracks.
    pa.default_memory_pool().release_unused()
    with threadpool_limits(1):
        study = prepare(
            herds, extent, settings, functions, options.timezone or options.site.timezone, workers
        )
        findings = analyse(study, settings, workers)
    for note in study.notes[1:]:
        log.info(note)
    study.notes += inputs.notes
    provenance = provenance._replace(sources=[*provenance.sources, *map(Source.of, study.habitat.files)])
    stream = findings.stream
    return finish_fit(
        KIND,
        _summary(study, findings),
        build_report(study, findings, strata=settings.strata),
        provenance,
        stream.follower.to_arrays(),
        stream.held_out,
        data=data,
        out=out,
        publish=publish,
    )


def analyse(study: Study, settings: StepSettings, workers: Workers) -> Findings:
    enough = [member for member in study.members if len(member) >= least_steps(study.terms)]
    curves = comparing.scale_curves(study, enough or study.members, workers)
    best = None if curves is None else comparing.best_scales(curves, study.surveyor.scales)
    if best is not None and settings.select_scales:
        study.surveyor = surveyor = replace(study.surveyor, scales=best)
        scaled = [name for name in comparing.SCALE_OF if name in study.built_in]
        for member in study.members:
            member.variables |= surveyor.measure(scaled, member.choices, study.companies[member.herd])
    found = estimate(study.members, study.terms, workers)
    features = features_in(study.terms)
    weights = None
    if 0 < len(features) <= MOST_FEATURES:
        weights = comparing.importance_tables(study, found.fitted, settings.subsets, workers)
    findings = Findings(
        found,
        animal_table(found, study.terms),
        weights,
        comparing.prediction_tables(study, found.fitted, workers),
        curves,
        best,
        by_context(study, workers) if study.together else None,
        fit_stream_model(study),
    )
    study.notes += notes_on(study, findings)
    return findings


def _by(table: pd.DataFrame, key: str) -> dict[Any, dict[Any, Any]]:
    return {
        row.pop(key): {name: value for name, value in row.items() if value != ""}
        for row in table.to_dict("records")
    }


def _summary(study: Study, findings: Findings) -> dict[str, Any]:
    rule, stream = study.rule, findings.stream
    tested = stream.scores[stream.scores["held_out"]]
    length = {"distance_m": rule.distance_m} if rule.by_distance else {"every_s": rule.every_us / SECOND_US}
    terms = [term.name for term in stream.follower.model.terms]
    summary = {
        "coefficients": _by(findings.estimates.population, "term"),
        "steps_by": "distance" if rule.by_distance else "time",
        **length,
        "steps": sum(map(len, study.members)),
        "alternatives": study.drawing.alternatives,
        "animals": len({member.animal_id for member in study.members}),
        "left_out": study.left_out,
        "importance": _by(findings.importance[0], "feature") if findings.importance else {},
        "log_loss": findings.prediction[0].set_index("model")["per_step"].to_dict()
        if findings.prediction
        else {},
        "scales": asdict(study.surveyor.scales),
        "best_scales": findings.best_scales and asdict(findings.best_scales),
        "stream_coefficients": dict(zip(terms, stream.follower.model.coefficients, strict=True)),
        "notes": study.notes,
        "converged": stream.converged and all(fit.converged for fit in findings.estimates.fits),
        "score": f"log loss {tested['surprise'].mean():.3f}, by chance {tested['chance'].mean():.3f}",
        "first_time": pd.Timestamp(study.range.first_us, unit="us", tz="UTC"),
        "last_time": pd.Timestamp(study.range.last_us, unit="us", tz="UTC"),
    }
    if not terms:
        summary["refusal"] = "none of its terms can be measured in the stream"
    elif study.functions:
        summary["stream_lacks"] = sorted(study.functions)
    return summary


def held_out_loss(version: Version, held_out: Arrays) -> Floats:
    return loss_on(load(version), held_out)


def refit(data: Path | str, site: Site, settings: dict[str, Any], publish: bool) -> Result:
    chosen = StepSettings.of_site(KIND, settings, site)
    return fit_steps([], data, chosen, ReadOptions(site), Workers(), {}, publish=publish)
