"""From fixes to counts of visits: the sites, the occasions and the periods."""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from herdstream.models.clusters.membership import UNSEEN
from herdstream.models.clusters.occasions import first_of_each, forgetting_time_us, occasion_of
from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import duration_text
from herdstream.offline.clusters.polygons import read_sites
from herdstream.offline.clusters.settings import ClusterSettings
from herdstream.offline.clusters.study import Sightings, Study, check_size
from herdstream.records.errors import InputError
from herdstream.records.habitat.plane import Plane
from herdstream.streams.export.tables import span_between
from herdstream.streams.live.cluster_sites import ELSEWHERE, SiteMap, cell_keys

# The default grid has at most this many cells in use, or this many for each animal if that is more.
MOST_CELLS, MOST_CELLS_AN_ANIMAL, MOST_CELLS_EVER = 400, 10, 2000
CELL_SIZES_M = np.outer(10.0 ** np.arange(1, 7), [1, 1.5, 2, 3, 5, 7]).ravel()
_OCCASIONS_S = [1, 2, 5, 10, 20, 30, *(60 * each for each in (1, 2, 3, 5, 10, 15, 20, 30))]
_OCCASIONS_S += [3600 * each for each in (1, 2, 3, 4, 6, 8, 12, 18, 24, 36, 48, 72, 96, 120, 168)]


def count_tracks(fixes: pd.DataFrame, settings: ClusterSettings) -> Study:
    planar = fixes["lon"].isna().to_numpy()
    if planar.any() and not planar.all():
        raise InputError("some fixes have lon and lat, and others only x and y; give --crs or --only-herd")
    positions = fixes[["x", "y"] if planar[0] else ["lon", "lat"]].to_numpy(float)
    plane = Plane() if planar[0] else Plane.around(positions)
    xy = np.nan_to_num(plane.from_lon_lat(positions), nan=1e9)
    animal, animals = np.asarray(fixes["animal_id"].cat.codes, np.int64), fixes["animal_id"].cat.categories
    time_us = fixes["time"].dt.as_unit("us").astype(np.int64).to_numpy()
    period, names = _periods(time_us, settings.splits)
    fitted = np.flatnonzero(period == 0)
    offsets = animal[fitted].searchsorted(np.arange(len(animals) + 1))

    occasion_us = settings.microseconds("occasion")
    if occasion_us is None:
        lag_s = forgetting_time_us(offsets, time_us[fitted], xy[fitted]) / 1e6
        occasion_us = 10**6 * min(_OCCASIONS_S, key=lambda each: abs(np.log(each / lag_s)))
    kept = first_of_each(animal, occasion_of(time_us, occasion_us))
    animal, period, xy = animal[kept], period[kept], xy[kept]
    notes = [
        f"An animal is counted once in about {duration_text(occasion_us)}, since fixes close in time repeat each "
        f"other (--occasion). So {len(fixes):,} fixes give {len(xy):,} visits."
    ]
    if settings.sites is None:
        cell_m = settings.grid or _cell_size_m(animal[period == 0], xy[period == 0])
        sites = SiteMap.grid(plane, xy, cell_m)
        notes.append(
            f"The sites are the {len(sites.names):,} cells of {cell_m:,g} m that were visited (--grid)."
        )
    else:
        sites = with_elsewhere(read_sites(settings.sites, plane))
    check_size(len(sites.names), len(names))
    site = sites.locate(xy)
    if settings.sites is not None:
        if (outside := (site == len(sites.names) - 1).mean()) == 1:
            raise InputError(f"no fix lies in any polygon of {settings.sites}; check its coordinate system")
        notes += [f"{outside:.1%} of visits lie outside the polygons, at the site {sites.names[-1]}."] * bool(
            outside
        )
    periods = {}
    for number, name in enumerate(names):
        own = (period == number) & (site != UNSEEN)
        cells = np.ones(own.sum(), np.int32), (animal[own], site[own])
        periods[name] = sparse.csr_array(cells, shape=(len(animals), len(sites.names)))
    traits = fixes.iloc[fitted].groupby("animal_id", observed=True)[["herd_id", "species"]].last()
    traits = traits.astype("string").set_axis(traits.index.astype(str))
    counted = np.flatnonzero(kept)[period == 0]
    sightings = Sightings(fixes["animal_id"].iloc[counted], time_us[counted], positions[counted])
    return Study(animals, sites.names, periods, traits, notes, sites, occasion_us, sightings)


def with_elsewhere(sites: SiteMap) -> SiteMap:
    name = ELSEWHERE
    while name in sites.names:
        name += "_"
    return SiteMap(sites.plane, [*sites.names, name], np.append(sites.shapes, np.array([None])))


def _periods(time_us: Ints, splits: tuple[str, ...]) -> tuple[Ints, list[str]]:
    cuts = dict(sorted({_split_us(each): each for each in splits}.items()))
    if not cuts:
        return np.zeros(len(time_us), np.int64), ["1"]
    period, texts = np.searchsorted(list(cuts), time_us, "right"), list(cuts.values())
    if not period.max() or period.min():
        first, last = (
            f"{pd.Timestamp(each, unit='us'):%Y-%m-%d %H:%M}" for each in (time_us.min(), time_us.max())
        )
        raise InputError(
            f"--split {texts[0]} must lie within the fixes, which run from {first} to {last} UTC"
        )
    return period, [
        f"before {texts[0]}",
        *(f"{start} to {end}" for start, end in pairwise(texts)),
        f"from {texts[-1]}",
    ]


def _cell_size_m(animal: Ints, xy: Floats) -> float:
    """About five cells across the usual animal's range. Medians keep stray fixes from setting it."""
    by_animal = pd.DataFrame(xy).groupby(animal)
    radii_m = (
        pd.Series(np.hypot(*(xy - by_animal.transform("median").to_numpy()).T)).groupby(animal).quantile(0.8)
    )
    most = np.clip(MOST_CELLS_AN_ANIMAL * len(radii_m), MOST_CELLS, MOST_CELLS_EVER)
    for cell_m in CELL_SIZES_M[:-1]:
        if cell_m >= 0.45 * radii_m.median() and len(pd.unique(cell_keys(xy, cell_m))) <= most:
            return float(cell_m)
    return float(CELL_SIZES_M[-1])


def _split_us(text: str) -> int:
    try:
        return span_between(text, None).start_us
    except InputError as error:
        raise InputError(str(error).replace("--start", "--split")) from None
