"""The clustering job from start to end."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from herdstream.models.clusters import fitting, profiles
from herdstream.models.clusters.visits import Visits
from herdstream.models.kernel import Floats
from herdstream.models.units import SECOND_US
from herdstream.offline.clusters import numbering, reporting, stream_model
from herdstream.offline.clusters.count_columns import holds_counts
from herdstream.offline.clusters.count_tables import read_counts
from herdstream.offline.clusters.findings import Findings
from herdstream.offline.clusters.polygons import read_sites
from herdstream.offline.clusters.settings import ClusterSettings
from herdstream.offline.clusters.study import Study
from herdstream.offline.clusters.tracks import count_tracks
from herdstream.offline.clusters.traits import add_traits, associations
from herdstream.offline.jobs.finish import Result, check_out, finish_fit
from herdstream.offline.jobs.inputs import Provenance, Source, job_inputs
from herdstream.records.errors import InputError
from herdstream.records.habitat.features import file_and_layer
from herdstream.records.reading.options import ReadOptions
from herdstream.records.site.settings import Site
from herdstream.records.storage.registry import Arrays, Version
from herdstream.records.wording import counted, some
from herdstream.streams.history import importing
from herdstream.streams.live.cluster_sites import ELSEWHERE, SiteMap
from herdstream.streams.live.clusters import ClusterFollower, load
from herdstream.streams.progress import OnProgress, no_progress

log = logging.getLogger(__name__)

KIND = "clusters"
# Of animals, sweeps and chains multiplied: the bytes that the draws take.
MOST_DRAWN = 2_000_000_000


def fit_clusters(
    tables: "Sequence[importing.Source]",
    data: Path | str,
    settings: ClusterSettings,
    options: ReadOptions,
    *,
    later: "Sequence[importing.Source]" = (),
    out: Path | str | None = None,
    publish: bool = False,
    on_progress: OnProgress = no_progress,
) -> Result:
    check_out(out)
    study, provenance, on_fixes = _read(tables, later, data, settings, options, on_progress)
    if (traits := settings.traits) is not None:
        add_traits(study, traits)
    sides = [
        each for each in (traits, settings.sites and file_and_layer(settings.sites)[0]) if each is not None
    ]
    provenance = provenance._replace(sources=[*provenance.sources, *map(Source.of, sides)])
    # Arrow would otherwise keep the memory that reading took.
    pa.default_memory_pool().release_unused()
    earlier = None if settings.renumber else numbering.earlier_version(data, provenance.simulated)
    with threadpool_limits(1):
        findings, arrays = _analyse(study, settings, earlier, on_progress)
        follower = stream_model.follower_of(findings, settings.microseconds("half_life"))
        held_out = stream_model.held_out(findings, follower) if follower else None
    study.notes += reporting.cautions(findings)
    for note in study.notes:
        log.info(note)
    study.notes += on_fixes
    if not findings.fit.converged:
        log.warning(reporting.verdict(findings))
    if publish and follower is None:
        log.warning(
            "The stream cannot follow animals by this model, as its sites have no outlines: give --sites."
        )
    arrays |= follower.to_arrays() if follower else {}
    summary, report = _summary(findings, follower), reporting.build_report(findings)
    return finish_fit(
        KIND, summary, report, provenance, arrays, held_out, data=data, out=out, publish=publish
    )


def _read(
    tables: "Sequence[importing.Source]",
    later: "Sequence[importing.Source]",
    data: Path | str,
    settings: ClusterSettings,
    options: ReadOptions,
    on_progress: OnProgress,
) -> tuple[Study, Provenance, list[str]]:
    """Also the notes that reading has logged."""
    are_counts = [holds_counts(table, options) for table in tables]
    if not any(are_counts):
        with job_inputs(tables, data, options, on_progress) as inputs:
            settings.refuse(
                ("unit", "period", "trait_columns"), "is for tables of counts, and these are tracks"
            )
            if later:
                raise InputError(
                    "--later is for tables of counts. Give all the tracks at once, with --split TIME"
                )
            fixes = inputs.chosen(settings)
            provenance = inputs.provenance(settings.given(), settings.seed)
        return count_tracks(fixes, settings), provenance, inputs.notes
    sources = list(map(Source.of, [*tables, *later]))
    if not all(are_counts):
        counts, other = sources[are_counts.index(True)].name, sources[are_counts.index(False)].name
        raise InputError(f"{counts} reads as counts and {other} does not; give counts or tracks, not both")
    settings.refuse(
        ("grid", "splits", "only_herd", "animals", "start", "end", "season"),
        f"is for tracks, and {sources[0].name} holds counts",
    )
    study = read_counts(tables, later, settings)
    study.occasion_us = settings.microseconds("occasion")
    if settings.sites is not None:
        study.map = _map_of(study.sites, settings.sites)
    return study, Provenance(sources, settings.given(), settings.seed, False), []


def _map_of(names: list[str], source: Path) -> SiteMap:
    sites = read_sites(source, None)
    shapes = {ELSEWHERE: None} | dict(zip(sites.names, sites.shapes, strict=True))
    if absent := [name for name in names if name not in shapes]:
        raise InputError(f"{source} has no polygon named {some(absent)}. It has {some(sites.names)}")
    return replace(sites, names=names, shapes=np.array([shapes[name] for name in names], object))


def _analyse(
    study: Study, settings: ClusterSettings, earlier: Version | None, on_progress: OnProgress
) -> tuple[Findings, Arrays]:
    plan, rng = settings.plan(), np.random.default_rng([settings.seed, 1])
    fit = _fit(study, plan, settings.method, on_progress)
    epsilon = None if plan.prior.learns_epsilon else plan.prior.epsilon
    by_period: dict[str, profiles.Profiles] = {}
    for name, counts in study.periods.items():
        dispersion = profiles.later_dispersion(counts, fit) if by_period else fit.dispersion
        by_period[name] = profiles.profiles_of(counts, fit, dispersion, epsilon, rng)
    rates = next(iter(by_period.values())).rates
    numbers, first_unused = numbering.numbers_for(study, fit.group, rates, earlier)
    critical_rate = 1 / len(study.sites) if settings.critical_rate is None else settings.critical_rate
    found = associations(study, fit.group, plan.main_groups(fit.sizes), rng)
    findings = Findings(study, plan, fit, by_period, numbers, critical_rate, found)
    return findings, numbering.to_arrays(study, fit.group, rates, numbers, first_unused)


def _fit(study: Study, plan: fitting.Plan, method: str, on_progress: OnProgress) -> fitting.Clustering:
    visits = Visits.of(study.counts)
    if method == "auto" and fitting.is_too_large_to_sample(visits):
        method = "variational"
        study.notes.append(
            "The table is large, so the fit is variational, which understates doubt a little (--method)."
        )
    if (
        method != "variational"
        and len(visits) * plan.sweeps * plan.chains * fitting.MOST_LENGTHS > MOST_DRAWN
    ):
        raise InputError(
            f"the draws could take over {MOST_DRAWN // 10**9} GB; ask for fewer --sweeps or --chains"
        )
    on_progress("Clustering", 0)
    fit = fitting.fit_variational if method == "variational" else fitting.fit_by_sampling
    found = fit(visits, plan, partial(on_progress, "Clustering"))
    on_progress("Clustering", 1)
    return found


def _summary(findings: Findings, follower: ClusterFollower | None) -> dict[str, Any]:
    study, fit, groups = findings.study, findings.fit, len(findings.main)
    summary: dict[str, Any] = {
        "groups": groups,
        "groups_interval": findings.groups_interval,
        "occupied_groups": len(fit.sizes),
        "coverage": fit.sizes[findings.main].sum() / len(fit.group),
        "sizes": dict(zip(findings.groups["group"], findings.groups["animals"], strict=True)),
        "animals": len(study.animals),
        "sites": len(study.sites),
        "critical_sites": findings.critical_sites(),
        "periods": list(study.periods),
        "shifts": findings.shifts.to_dict("records") if findings.later else [],
        "invasions": findings.invasions.to_dict("records"),
        "traits": reporting.trait_tests(findings).set_index("trait").to_dict("index"),
        "model": "dispersed" if findings.plan.dispersed else "paper",
        "method": "mcmc" if fit.trace else "variational",
        "converged": fit.converged,
        "r_hat": fit.r_hat,
        "agreement": fit.agreement,
        "log_score": fit.log_score,
        "concentration": fit.dispersion and np.exp(fit.dispersion.log_concentration),
        "epsilon": fit.prior.epsilon,
        "headline": reporting.headline(findings),
        "notes": study.notes,
        "left_out": study.left_out,
        "score": f"{counted(groups, 'group')}, mean probability {fit.probability.mean():.2f}",
    }
    summary["mapped"] = follower is not None
    if follower is not None:
        summary["grid_m"] = follower.sites.cell_m
        summary["occasion_s"] = follower.occasion_us / SECOND_US
        summary["half_life_s"] = follower.half_life_us / SECOND_US
    if study.sightings is not None:
        for key, time_us in (
            ("first_time", study.sightings.time_us.min()),
            ("last_time", study.sightings.time_us.max()),
        ):
            summary[key] = pd.Timestamp(time_us, unit="us", tz="UTC")
    return summary | {
        "membership": dict(zip(study.animals, findings.numbers[fit.group].tolist(), strict=True))
    }


def held_out_loss(version: Version, held_out: Arrays) -> Floats:
    if isinstance(follower := load(version), ClusterFollower):
        return stream_model.loss_on(follower, held_out)
    # So one that cannot place a fix never replaces one that can.
    return np.full(len(held_out["case"]), np.inf)


def refit(data: Path | str, site: Site, settings: dict[str, Any], publish: bool) -> Result:
    return fit_clusters(
        [], data, ClusterSettings.of_site(KIND, settings, site), ReadOptions(site), publish=publish
    )
