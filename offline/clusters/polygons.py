"""Named sites from a map layer."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from herdstream.offline.clusters.count_columns import SITE_NAMES, first_named
from herdstream.offline.clusters.study import check_size
from herdstream.records.errors import InputError
from herdstream.records.extras import needs_extra
from herdstream.records.habitat.lines import SUFFIXES, Shapes, file_and_layer
from herdstream.records.habitat.plane import LON_LAT, Plane, check_comparable, reproject
from herdstream.streams.live.cluster_sites import SiteMap


def read_sites(source: Path, plane: Plane | None) -> SiteMap:
    """Features of one name make one site. With no plane, it is one around the sites."""
    path, layer = file_and_layer(source)
    shapes, names, crs = _read_layer(path, layer)
    is_area = (shapely.get_dimensions(shapes) == 2) & ~shapely.is_empty(shapes)
    if not (len(shapes) and is_area.all()):
        which = f", feature {is_area.argmin() + 1}" * bool(len(shapes))
        raise InputError(f"{path}{which}: sites must be polygons; buffer points and lines first")
    corners = shapely.get_coordinates(shapes)
    # GeoJSON counts as lon and lat unless it says otherwise, but is often used for plain metres.
    if path.suffix.lower() in SUFFIXES[:2] and crs == LON_LAT and (abs(corners) > 360).any():
        crs = None
    plane = plane or (Plane.around(reproject(corners, crs, LON_LAT)) if crs else Plane())
    check_comparable(str(path), crs, plane.crs)
    shapes = shapely.transform(shapes, lambda xy: reproject(xy, crs, plane.crs))
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise InputError(f"{path} has coordinates that are impossible in its coordinate system, {crs}")
    # A buffer of nothing drops the lines that mending may leave.
    mended = pd.Series(shapely.buffer(shapely.make_valid(shapes), 0))
    sites = {
        str(name): shapely.union_all(parts) for name, parts in mended.groupby(np.array(names), sort=False)
    }
    check_size(len(sites), 1)
    if flat := [name for name, shape in sites.items() if shape.is_empty]:
        raise InputError(f"{path}: the site {flat[0]!r} has no area")
    return SiteMap(plane, list(sites), np.array(list(sites.values()), object))


def _read_layer(path: Path, layer: str | None) -> tuple[Shapes, list[str], str | None]:
    with needs_extra("habitat"):
        import pyogrio

    if not path.is_file():
        raise InputError(f"--sites: there is no file {path}")
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: sites are read from {', '.join(SUFFIXES)} files")
    try:
        layers = [name for name, geometry in pyogrio.list_layers(path.resolve()) if geometry]
        if layer not in layers and (layer or len(layers) > 1):
            raise InputError(f"{path} has the layers {', '.join(layers)}; name one, as {path}:{layers[0]}")
        about, _, binary, fields = pyogrio.raw.read(path.resolve(), layer=layer, force_2d=True)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, IndexError) as error:
        raise InputError(f"{path} cannot be read as a map layer: {error}") from None
    shapes = shapely.from_wkb(np.array([], object) if binary is None else binary, on_invalid="ignore")
    field = first_named(about["fields"], ("name", *SITE_NAMES, "id"))
    given = [None] * len(shapes) if field is None else fields[list(about["fields"]).index(field)]
    names = [
        ("" if pd.isna(name) else str(name).strip()) or f"feature {at}" for at, name in enumerate(given, 1)
    ]
    return shapes, names, about["crs"]
