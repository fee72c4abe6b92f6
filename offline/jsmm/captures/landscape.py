"""The mesh of a trapping study: read from two tables, or built about its traps on a map."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from herdstream.models.diffusion.mesh import Mesh, triangle_areas_m2
from herdstream.models.diffusion.meshing import Cover, TooManyNodes, build_mesh
from herdstream.models.kernel import Bools, Floats
from herdstream.offline.jobs.inputs import Source
from herdstream.offline.jsmm.captures.settings import DEFAULT_RADIUS_M, CaptureSettings
from herdstream.offline.jsmm.habitats import CELL_COLUMNS, MOST_HABITATS, class_code, habitat_name
from herdstream.offline.jsmm.tracks import TRAP
from herdstream.records.errors import InputError
from herdstream.records.habitat import features, lines
from herdstream.records.habitat.plane import LON_LAT, Plane, check_comparable, reproject
from herdstream.records.sheets.sheet import Sheet, id_keys
from herdstream.records.wording import some

MOST_NODES = 60_000
XY = {"x": ("x", "xm", "easting"), "y": ("y", "ym", "northing")}
DEGREES = {"lon": ("lon", "longitude", "long", "lng"), "lat": ("lat", "latitude")}
CORNERS = {f"node{corner}": (f"node{corner}", f"n{corner}", f"v{corner}") for corner in (1, 2, 3)}


class Landscape(NamedTuple):
    mesh: Mesh
    # The baseline, and all the rest.
    habitats: tuple[str, str]
    trap_ids: pd.Index
    traps_from: str
    sources: list[Source]
    notes: list[str]


def read_landscape(own: CaptureSettings, crs: str | None) -> Landscape:
    return _read_mesh(own) if own.traps is None else _build(own, crs)


def _two_habitats(
    names: Sequence[str], at_traps: Sequence[str], baseline: str | None
) -> tuple[tuple[str, str], list[str]]:
    """By default the baseline is forest, as in the paper, or else what most traps stand in."""
    usual = "forest" if "forest" in names else str(pd.Series(at_traps).mode()[0])
    first = usual if baseline is None else habitat_name(baseline)
    if first not in names:
        raise InputError(f"--baseline: there is no habitat {baseline!r}. There are: {some(names)}")
    others = [name for name in names if name != first]
    note = f"The model has two habitats: {first}, and all the rest ({some(others)}) as one named other."
    return (first, others[0] if len(others) == 1 else "other"), [note] * (len(others) > 1)


def _read_mesh(own: CaptureSettings) -> Landscape:
    nodes = Sheet(own.nodes, {"node": ("node", "nodeid", "id"), **XY, "trap": TRAP})
    faces = Sheet(own.triangles, {**CORNERS, "habitat": CELL_COLUMNS["habitat"]}, ["habitat"])
    ids, nodes_m = nodes.ids("node"), np.column_stack([nodes.numbers("x"), nodes.numbers("y")])
    if len(ids) > MOST_NODES:
        raise InputError(f"{nodes.name} has {len(ids):,} nodes, and the limit is {MOST_NODES:,}")
    _check_metres(nodes_m, nodes.name)
    triangles = np.column_stack([faces.places_in(corner, ids, nodes.name) for corner in CORNERS])
    longest_m2 = (np.diff(nodes_m[triangles[:, [0, 1, 2, 0]]], axis=1) ** 2).sum(axis=2).max(axis=1)
    faces.refuse(
        triangle_areas_m2(nodes_m, triangles) <= 1e-8 * longest_m2, "node1", "starts a triangle of no area"
    )
    faces.refuse(pd.DataFrame(np.sort(triangles)).duplicated(), "node1", "starts a triangle that came before")

    owners = id_keys(nodes["trap"])
    traps, trap_ids = pd.factorize(owners.mask(owners.isin(["0", "na"])))
    is_used = np.bincount(triangles.ravel(), minlength=len(ids)) > 0
    nodes.refuse(~is_used & (traps >= 0), "node", f"belongs to a trap, and to no triangle of {faces.name}")
    if not len(trap_ids):
        raise InputError(f"{nodes.name}: no node belongs to a trap")
    kinds = pd.Series(faces.labels("habitat") if "habitat" in faces.columns else ["any"] * len(triangles))
    kinds = kinds.map({each: habitat_name(each) for each in kinds.unique()})
    habitats, notes = _two_habitats(
        sorted(set(kinds)), list(kinds.iloc[np.nonzero(traps[triangles] >= 0)[0]]), own.baseline
    )
    is_second = (kinds != habitats[0]).to_numpy().astype(np.int64)
    mesh = Mesh.with_trap_nodes(
        nodes_m[is_used], (is_used.cumsum() - 1)[triangles], is_second, traps[is_used]
    )
    sources = [Source.of(own.nodes), Source.of(own.triangles)]
    return Landscape(mesh, habitats, pd.Index(trap_ids), nodes.name, sources, notes)


def _check_metres(xy: Floats, name: str) -> None:
    if (np.abs(xy) <= (180, 90)).all() and 0 < np.ptp(xy, axis=0).max() < 2:
        raise InputError(f"{name}: x and y must be in metres, and these look like degrees")


def _read_traps(own: CaptureSettings, crs: str | None) -> tuple[Sheet, Plane, Floats]:
    traps = Sheet(own.traps, {"trap": (*TRAP, "id", "name"), **XY, **DEGREES}, [*XY, *DEGREES])
    axes = next((each for each in (DEGREES, XY) if each.keys() <= traps.columns.keys()), None)
    if axes is None:
        raise InputError(f"{traps.name} needs the columns lon and lat, or x and y in metres")
    places = np.column_stack([traps.numbers(axis) for axis in axes])
    traps.refuse(
        pd.DataFrame(places).duplicated(), "trap", "stands where an earlier one does: give them one name"
    )
    if axes is XY and crs is None:
        _check_metres(places, traps.name)
        return traps, Plane(), places
    lon_lat = places if axes is DEGREES else reproject(places, crs, LON_LAT)
    traps.refuse(~(np.abs(lon_lat) <= (360, 90)).all(axis=1), "trap", "is not on the Earth")
    plane = Plane.around(lon_lat)
    return traps, plane, plane.from_lon_lat(lon_lat)


class _Map(NamedTuple):
    cover: Cover
    habitats: tuple[str, str]
    paths: list[Path]
    notes: list[str]


def _read_patches(own: CaptureSettings, plane: Plane) -> _Map:
    if own.classes or own.baseline:
        raise InputError(
            "--class and --baseline are for a raster. Of a layer of polygons, the baseline is their inside"
        )
    parts = lines.read_lines(own.habitat, plane, 0.0).parts
    patches = shapely.union_all(parts[shapely.area(parts) > 0])
    if patches.is_empty:
        raise InputError(f"{own.habitat} holds no polygons")
    shapely.prepare(patches)
    path = features.file_and_layer(own.habitat)[0]
    return _Map(
        lambda xy: ~shapely.intersects_xy(patches, xy[..., 0], xy[..., 1]), ("patch", "matrix"), [path], []
    )


def _read_raster(own: CaptureSettings, plane: Plane, traps: Sheet, traps_m: Floats) -> _Map:
    from herdstream.records.habitat.rasters import open_raster

    raster, name = open_raster(own.habitat), Path(own.habitat).name
    if len(raster.dates_us) > 1:
        raise InputError(f"{own.habitat} is a stack of dated layers, and this model takes one map")
    check_comparable(name, raster.placement.crs, plane.crs)
    at_traps = raster.sample(traps_m, plane.crs)
    traps.refuse(np.isnan(at_traps), "trap", f"lies outside {name}, or where it has no data")
    reach_m = max(np.ptp(traps_m, axis=0).max() / 2, 10 * (own.trap_radius or DEFAULT_RADIUS_M))
    ticks = np.linspace(traps_m.min(axis=0) - reach_m, traps_m.max(axis=0) + reach_m, 400).T
    about = raster.sample(np.stack(np.meshgrid(*ticks), axis=2), plane.crs)
    named = {class_code(code): habitat_name(text) for code, text in (own.classes or {}).items()}
    found = {
        code: named.get(code, f"{code:g}") for code in np.union1d(at_traps, about[~np.isnan(about)]).tolist()
    }
    if len(names := sorted(set(found.values()))) > MOST_HABITATS:
        raise InputError(
            f"{name} has over {MOST_HABITATS} values near the traps. It must hold classes, not a measurement"
        )
    habitats, notes = _two_habitats(names, [found[code] for code in at_traps.tolist()], own.baseline)
    if unknown := np.isnan(about).mean():
        notes.append(f"{name} lacks {unknown:.0%} of the land near the traps, which counts as {habitats[1]}.")
    codes = [code for code, each in (named | found).items() if each == habitats[0]]

    def cover(xy: Floats) -> Bools:
        return ~np.isin(raster.sample(xy, plane.crs), codes) & (len(names) > 1)

    return _Map(cover, habitats, raster.paths, notes * (len(names) > 1))


def _build(own: CaptureSettings, crs: str | None) -> Landscape:
    traps, plane, traps_m = _read_traps(own, crs)
    ids, radius_m = traps.ids("trap"), own.trap_radius or DEFAULT_RADIUS_M
    if own.habitat is None:
        land = _Map(lambda xy: np.zeros(xy.shape[:-1], bool), ("any", "other"), [], [])
    elif features.file_and_layer(own.habitat)[0].suffix.lower() in features.SUFFIXES:
        land = _read_patches(own, plane)
    else:
        land = _read_raster(own, plane, traps, traps_m)
    try:
        mesh = build_mesh(traps_m, radius_m, land.cover, own.mesh_detail or 1.0, MOST_NODES)
    except TooManyNodes:
        raise InputError(
            f"the mesh would have over {MOST_NODES:,} nodes, the limit. Lower --mesh-detail or raise --trap-radius"
        ) from None
    traps.refuse(mesh.catchments_m2 == 0, "trap", "is hemmed in by others: lower --trap-radius")
    if not mesh.shares[0].any():
        raise InputError(
            f"{own.habitat} has no {land.habitats[0]} near the traps. Are both in one coordinate system?"
        )
    note = f"A trap is taken to draw from a circle of {radius_m:g} m radius, which --trap-radius sets."
    sources = list(map(Source.of, [own.traps, *land.paths]))
    return Landscape(mesh, land.habitats, ids, traps.name, sources, [*land.notes, note])
