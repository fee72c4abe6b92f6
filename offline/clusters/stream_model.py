"""The model that the stream runs, and how well it foretells where animals go."""

from dataclasses import replace

import numpy as np
import pandas as pd

from herdstream.models.clusters.membership import UNSEEN, Groups
from herdstream.models.clusters.model import visit_worth
from herdstream.models.clusters.variational import MOST_EPSILON
from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.units import DAY_US
from herdstream.offline.clusters.findings import Findings
from herdstream.offline.jobs.publishing import case_ids
from herdstream.records.storage.registry import Arrays
from herdstream.streams.live.clusters import ClusterFollower

HALF_LIFE_OCCASIONS, LEAST_HALF_LIFE_US = 6, DAY_US
# Counts do not say how far apart their visits were.
OCCASION_OF_COUNTS_US = DAY_US // 4
MOST_ANIMALS, MOST_VISITS = 500, 200


def follower_of(findings: Findings, half_life_us: int | None) -> ClusterFollower | None:
    """Of the sites that were visited. None if the study has no map of them."""
    study, fit = findings.study, findings.fit
    if study.map is None:
        return None
    used = _used_sites(findings)
    # A large epsilon would blur the groups' rates, and leave no room for an animal that is unlike them.
    prior = replace(fit.prior, epsilon=min(fit.prior.epsilon, MOST_EPSILON))
    groups = Groups(fit.sizes.astype(float), findings.first.counts[:, used], prior, fit.dispersion)
    occasion_us = study.occasion_us or OCCASION_OF_COUNTS_US
    half_life_us = half_life_us or max(HALF_LIFE_OCCASIONS * occasion_us, LEAST_HALF_LIFE_US)
    return ClusterFollower(groups, findings.numbers, study.map.take(used), occasion_us, half_life_us)


def _used_sites(findings: Findings) -> Ints:
    """All polygons are kept, or the land in an unused one would count as elsewhere."""
    sites = findings.study.map
    assert sites is not None
    return np.flatnonzero(findings.first.counts.any(axis=0) | (sites.cell_m is None))


def held_out(findings: Findings, follower: ClusterFollower) -> Arrays | None:
    """Each animal is taken out of its group. Its earlier visits choose one, which foretells its later visits."""
    study, fit = findings.study, findings.fit
    if study.sightings is None:
        return None
    ids, time_us, positions = study.sightings
    animal = study.animals.get_indexer(pd.Index(ids.astype(str)))
    chosen = np.arange(0, len(study.animals), len(study.animals) // MOST_ANIMALS + 1)
    tracks = [np.flatnonzero(animal == each) for each in chosen]
    tracks = [rows[:: len(rows) // MOST_VISITS + 1] for rows in tracks]
    used, losses = _used_sites(findings), []
    for each, rows in zip(chosen, tracks, strict=True):
        own = study.counts[[each]].toarray()[0, used]
        sizes, counts = follower.groups.sizes.copy(), follower.groups.counts.copy()
        sizes[fit.group[each]] -= 1
        counts[fit.group[each]] -= own * visit_worth(own.sum(keepdims=True), fit.dispersion)
        others = replace(follower.groups, sizes=sizes, counts=np.maximum(counts, 0))
        losses.append(_losses(follower, others, positions[rows]))
    rows = np.concatenate(tracks)
    return {
        "case": case_ids(ids.iloc[rows], time_us[rows]),
        "loss": np.concatenate(losses),
        "offsets": np.cumsum([0, *map(len, tracks)]),
        "positions": positions[rows],
        "planar": np.array(follower.sites.plane.crs is None),
    }


def loss_on(follower: ClusterFollower, cases: Arrays) -> Floats:
    if cases["planar"] != (follower.sites.plane.crs is None):
        return np.full(len(cases["case"]), np.nan)
    tracks = np.split(cases["positions"], cases["offsets"][1:-1])
    return np.concatenate([_losses(follower, follower.groups, positions) for positions in tracks])


def _losses(follower: ClusterFollower, groups: Groups, positions: Floats) -> Floats:
    """Minus the log density per square metre, so that sites of any size compare. NaN for the earlier half."""
    site = follower.sites.locate(np.nan_to_num(follower.sites.plane.from_lon_lat(positions), nan=1e12))
    if follower.sites.cell_m is not None:
        site[groups.counts.sum(axis=0)[site] < 1e-9] = UNSEEN
    is_earlier: Bools = np.arange(len(site)) < len(site) // 2
    sites, visits = np.unique(site[is_earlier], return_counts=True)
    chances = groups.visit_chances(site) @ groups.membership(sites[None], visits[None].astype(float))[0]
    return np.where(is_earlier, np.nan, np.log(follower.sites.areas_m2[site] / chances))
