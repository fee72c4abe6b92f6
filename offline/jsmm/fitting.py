"""From a study of any kind to a saved version and its report."""

import logging
import math
from typing import Any

from threadpoolctl import threadpool_limits

from herdstream.offline.jobs.finish import Result, finish_fit
from herdstream.offline.jobs.inputs import Provenance
from herdstream.offline.jobs.report import Report
from herdstream.offline.jsmm import reporting
from herdstream.offline.jsmm.assemblage import assemble
from herdstream.offline.jsmm.converging import Sampled, Saved, run_to_convergence
from herdstream.offline.jsmm.estimates import Estimates, estimate, nested, predict
from herdstream.offline.jsmm.settings import Settings
from herdstream.offline.jsmm.study import Delivery, Fit, Study
from herdstream.records.errors import InputError
from herdstream.records.storage.store import Store

log = logging.getLogger(__name__)

KIND = "jsmm"
RUNS_FOLDER = "runs"
MOST_UNKNOWNS = 10_000


def fit_study(study: Study, settings: Settings, provenance: Provenance, delivery: Delivery) -> Result:
    """The traits, the phylogeny and `settings` are added to the provenance here."""
    delivery.check(study.refusal)
    data, out, publish, on_progress = delivery
    if (unknowns := math.prod(study.likelihood.shape)) > MOST_UNKNOWNS:
        raise InputError(f"species times parameters make {unknowns:,}, and the limit is {MOST_UNKNOWNS:,}")
    assemblage = assemble(study.likelihood.species, settings)
    notes = [*study.notes, *assemblage.notes]
    for note in notes:
        log.info("%s", note)
    saved = Saved(Store(data).root / RUNS_FOLDER, study, assemblage.hierarchy, settings)
    report = Report("Joint species movement model")
    # The matrices are small, so more threads would only wait for each other.
    with threadpool_limits(1):
        sampled = run_to_convergence(study, assemblage.hierarchy, settings, saved, on_progress)
        fit = Fit(
            assemblage,
            sampled.posterior,
            predict(assemblage, sampled.posterior, settings.seed),
            settings.seed,
        )
        estimates = estimate(study, fit, sampled)
        verdict = _verdict(sampled, estimates, settings)
        if not sampled.converged:
            log.warning("%s", verdict)
        reporting.add_estimates(
            report, study, fit, estimates, [verdict, *filter(None, [study.legend]), *notes]
        )
        findings = study.findings(fit, report)
        reporting.add_sampling(report, estimates)
    summary = _summary(study, fit, sampled, estimates) | {"notes": notes, "legend": study.legend}
    if study.refusal:
        summary["refusal"] = study.refusal
    provenance = provenance._replace(
        sources=[*provenance.sources, *assemblage.sources], settings=provenance.settings | settings.given()
    )
    arrays = findings.arrays or {"theta": fit.posterior.theta.mean(axis=(0, 1))}
    summary |= findings.summary
    result = finish_fit(
        KIND, summary, report, provenance, arrays, findings.held_out, data=data, out=out, publish=publish
    )
    if sampled.converged:
        saved.remove()
    return result


def _verdict(sampled: Sampled, estimates: Estimates, settings: Settings) -> str:
    table = estimates.diagnostics
    worst, fewest = table.iloc[table["rhat"].argmax()], table.iloc[table["ess_bulk"].argmin()]
    run = f"{settings.chains} chains of {sampled.sweeps:,} sweeps"
    if sampled.converged:
        return (
            f"{run} converged: R-hat is at most {worst['rhat']:.3f}, and every quantity has "
            f"{fewest['ess_bulk']:,.0f} effective draws or more."
        )
    return (
        f"{run} did NOT converge, so do not use these numbers: R-hat is {worst['rhat']:.3f} for "
        f"{worst['quantity']}, and {fewest['quantity']} has {fewest['ess_bulk']:,.0f} effective draws. "
        "The same command with a higher --max-sweeps goes on from here."
    )


def _summary(study: Study, fit: Fit, sampled: Sampled, estimates: Estimates) -> dict[str, Any]:
    worst_rhat = estimates.diagnostics["rhat"].max()
    return {
        "model": study.model,
        "converged": sampled.converged,
        "max_rhat": worst_rhat,
        "min_ess": estimates.diagnostics["ess_bulk"].min(),
        "min_ess_tail": estimates.diagnostics["ess_tail"].min(),
        "chains": len(fit.posterior.rho),
        "sweeps": sampled.sweeps,
        "parameters": list(study.likelihood.parameters),
        "phylogeny": fit.assemblage.phylogeny,
        "rho": estimates.rho,
        "species": nested(estimates.species, "species"),
        "predicted": nested(estimates.predicted, "species"),
        "effects": nested(estimates.effects, "term"),
        "contrasts": estimates.contrasts.to_dict("records"),
        "shared": estimates.shared.set_index("parameter").to_dict("index"),
        "score": f"{len(fit.species):,} species, R-hat {worst_rhat:.3f}",
        "first_time": None,
        "last_time": None,
    }
