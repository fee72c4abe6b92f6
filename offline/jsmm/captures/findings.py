"""What the report and the result say of a fit to captures. It all comes from the exact likelihood."""

import logging
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from herdstream.models.diffusion.mesh import Mesh
from herdstream.models.diffusion.table import Table
from herdstream.models.diffusion.trapping import Legs
from herdstream.models.kernel import Floats
from herdstream.offline.jobs.report import Report
from herdstream.offline.jsmm.captures import plots
from herdstream.offline.jsmm.captures.landscape import Landscape
from herdstream.offline.jsmm.checks import add_checks
from herdstream.offline.jsmm.study import Findings, Fit
from herdstream.records.wording import some
from herdstream.streams.progress import OnProgress

log = logging.getLogger(__name__)

DRAWS, COPIES = 24, 10
# Of the table's error in one species' log-likelihood. Its estimates can be off by this many standard deviations.
MOST_ERROR = 0.5
# An error past this says that the draw is impossible, and its size no longer matters.
GROSS_ERROR = 5.0
# Above this the likelihood hardly changes.
FLAT_LOGIT_Q = 3.0


def add_findings(
    fit: Fit, report: Report, table: Table, landscape: Landscape, on_progress: OnProgress
) -> Findings:
    mesh, legs, rng = landscape.mesh, table.legs, np.random.default_rng([fit.seed, 2])
    draws, errors, replicates = mesh.with_preference(fit.posterior.pooled(DRAWS).theta), [], []
    for theta in draws:
        exact, copies = table.model.score_and_simulate(theta, legs, COPIES, rng)
        errors.append(np.clip(exact - table.log_likelihood(theta), -GROSS_ERROR, GROSS_ERROR))
        replicates += [each.where(each.recaptured) for each in copies]
        on_progress("Checking against the exact likelihood", len(errors) / len(draws))

    found, catchments_m2 = legs.where(legs.recaptured), mesh.catchments_m2
    sizes = dict.fromkeys(f"{each:,.0f}" for each in (catchments_m2.min(), catchments_m2.max()))
    report.section("The traps and the landscape")
    report.text(
        f"{len(legs.day) - len(found.day):,} marked animals gave {len(found.day):,} recaptures in "
        f"{len(catchments_m2):,} traps over {len(table.model.effort):,} days. The mesh has "
        f"{len(mesh.nodes_m):,} nodes. The capture probability is that of an animal in a trap's catchment, of "
        f"{' to '.join(sizes)} m², so it does not compare between studies with other catchments."
    )
    if certain := [
        name
        for name, q in zip(fit.species, np.median(draws[..., 3], axis=0), strict=True)
        if q > FLAT_LOGIT_Q
    ]:
        note = (
            f"For {some(certain)}, traps catch nearly all in their catchments, and the prior decides logit_q. "
            "The catchments may be too small (--trap-radius), or the animals return more than diffusion allows."
        )
        log.warning("%s", note)
        report.text(note)
    report.figure(
        "map",
        partial(plots.study_area, landscape=landscape, found=found),
        "The whole mesh, whose border reflects, and the traps with every move between them.",
    )
    report.section("Whether the model fits")
    checks = add_checks(
        report,
        _statistics(found, mesh),
        [_statistics(each, mesh) for each in replicates],
        f"What followed each real release was simulated {COPIES} times for each of {len(draws)} draws.",
    )
    report.figure(
        "recaptures",
        partial(plots.recaptures, mesh=mesh, found=found, replicates=replicates, species=len(fit.species)),
        "Recaptures by distance, by delay and by species, with 95% of the simulations in grey.",
        size_in=(9, 3.2),
    )
    error = _add_table_error(report, fit, np.array(errors))
    summary = {"checks": checks, "table_error": error, "mesh_nodes": len(mesh.nodes_m)}
    return Findings(summary | ({"converged": False} if error["largest"] > MOST_ERROR else {}))


def _statistics(found: Legs, mesh: Mesh) -> dict[str, float]:
    distances_m, has_moved = mesh.distances_m(found.trap, found.next_trap), found.trap != found.next_trap

    def mean(values: Any) -> float:
        return float(values.mean()) if len(values) else np.nan

    def moved_m(share: int) -> float:
        return float(np.percentile(distances_m[has_moved], share)) if has_moved.any() else np.nan

    statistics = {
        "recaptures": len(found.day),
        "share in the same trap": mean(~has_moved),
        "median move (m)": moved_m(50),
        "95th percentile move (m)": moved_m(95),
        "mean delay (days)": mean(found.delay_days),
        "mean delay of moves (days)": mean(found.delay_days[has_moved]),
        "species recaptured": len(set(found.species.tolist())),
    }
    if mesh.has_two_habitats:
        in_baseline = mesh.trap_areas_m2[0].sum(axis=1) / mesh.catchments_m2
        statistics["share in the baseline habitat"] = mean(in_baseline[found.next_trap])
    return statistics


def _add_table_error(report: Report, fit: Fit, errors: Floats) -> dict[str, Any]:
    """An error that is the same at every draw does no harm, so it is its spread that counts."""
    spreads = errors.std(axis=0, ddof=1)
    worst, total = int(spreads.argmax()), float(np.linalg.norm(spreads))
    report.section("The table of the likelihood")
    report.text(
        f"The chains ran on an interpolated likelihood. At {len(errors)} draws, its difference from the exact "
        f"log-likelihood had a standard deviation of {total:.2f} for all species together, and at most "
        f"{spreads[worst]:.2f} for one, {fit.species[worst]}. A posterior mean is off by no more than about "
        "that many of its standard deviations."
    )
    if spreads[worst] > MOST_ERROR:
        verdict = (
            f"The table is too coarse for {fit.species[worst]}, so the fit does NOT count as converged. "
            "Run it again with a higher --table-detail, such as 1.5."
        )
        log.warning("%s", verdict)
        report.text(verdict)
    by_species = pd.DataFrame({"species": fit.species, "mean": errors.mean(axis=0), "sd": spreads})
    report.table("table_error", by_species, "Exact minus interpolated log-likelihood.", shown=False)
    return {"total": total, "largest": spreads[worst], "species": fit.species[worst], "draws": len(errors)}
