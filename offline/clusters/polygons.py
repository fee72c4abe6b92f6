"""Named sites from a map layer."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from herdstream.offline.clusters.count_columns import SITE_NAMES, first_named
from herdstream.offline.clusters.study import check_size
from herdstream.records.errors import InputError
from herdstream.records.habitat.features import read_features
from herdstream.records.habitat.plane import Plane
from herdstream.streams.live.cluster_sites import SiteMap


def read_sites(source: Path, plane: Plane | None) -> SiteMap:
    """Features of one name make one site. With no plane, it is one around the sites."""
    path, plane, shapes, fields = read_features(source, plane)
    is_area = (shapely.get_dimensions(shapes) == 2) & ~shapely.is_empty(shapes)
    if not (len(shapes) and is_area.all()):
        which = f", feature {is_area.argmin() + 1}" * bool(len(shapes))
        raise InputError(f"{path}{which}: sites must be polygons; buffer points and lines first")
    given = fields.get(first_named(fields, ("name", *SITE_NAMES, "id")) or "", [None] * len(shapes))
    names = [
        ("" if pd.isna(name) else str(name).strip()) or f"feature {at}" for at, name in enumerate(given, 1)
    ]
    # A buffer of nothing drops the lines that mending may leave.
    mended = pd.Series(shapely.buffer(shapely.make_valid(shapes), 0))
    sites = {
        str(name): shapely.union_all(parts) for name, parts in mended.groupby(np.array(names), sort=False)
    }
    check_size(len(sites), 1)
    if flat := [name for name, shape in sites.items() if shape.is_empty]:
        raise InputError(f"{path}: the site {flat[0]!r} has no area")
    return SiteMap(plane, list(sites), np.array(list(sites.values()), object))
