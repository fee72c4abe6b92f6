"""A trial as files: plain tables, the site file with its maps, and the truth."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyproj
import shapely

from herdstream.models.units import SECOND_US
from herdstream.offline.problems.catalogue import LOW_PASTURE_KG_HA, NEAR_ANIMAL_M
from herdstream.offline.problems.simulation import Simulation
from herdstream.offline.problems.world import World
from herdstream.offline.simulator.running import Format, write_tables, writing_into

_BOUNDARY = "boundary"


def write_trial(
    simulation: Simulation,
    out: Path,
    format: Format = "parquet",
    on_progress: Callable[[float], None] = lambda share_done: None,
) -> list[Path]:
    """Write the tables and the site to `out`, and the truth to `out`/truth. Returns the tables' paths."""
    trial = simulation.trial
    # To a reader of plain tables `received_at` is one more column of text, so it is kept only where it matters.
    unused = ("x", "y", "other", *(() if simulation.world.upload_hours else ("received_at",)))

    def parts() -> Iterator[dict[str, pa.Table]]:
        for clock_us, observations in simulation.deliveries(simulation.block_s):
            yield observations
            on_progress(
                (clock_us / SECOND_US - trial.origin_s - trial.start_s) / (trial.end_s - trial.start_s)
            )

    settings = asdict(trial) | {"animal_weeks": simulation.animal_weeks}
    with writing_into(out, format, settings):
        write_site(simulation, out)
        truth = {"problems": pa.Table.from_pandas(simulation.truth, preserve_index=False)}
        write_tables([truth], out, format, unused=())
        return write_tables(parts(), out, format, unused)


def write_site(simulation: Simulation, folder: Path) -> Path:
    """Write site.toml, which says what the owner would know and tunes no rule, and the maps that it names."""
    world, shapes = simulation.world, simulation.world.map
    folder.mkdir(parents=True, exist_ok=True)
    lines = ['timezone = "UTC"']
    if shapes.paddocks:
        _write_map(world, shapes.paddocks, folder / "paddocks.geojson")
        lines.append('paddocks = "paddocks.geojson"')
    for herd_id, species in {animal.herd_id: animal.species for animal in world.animals}.items():
        lines += ["", f"[herds.{herd_id}]", f'species = "{species}"']
        if world.milking and herd_id == world.animals[0].herd_id:
            lines.append(f"milking = {json.dumps(world.milking)}")

    zones = (
        {_BOUNDARY: shapes.boundary} | shapes.forbidden | shapes.features | shapes.lanes | shapes.waterholes
    )
    _write_map(world, zones, folder / "zones.geojson")
    near = ", ".join(f'"{name}" = {shapes.near_feature_m}' for name in shapes.features)
    lines += [
        "",
        "[alerts]",
        'zones = "zones.geojson"',
        f'stay_inside = ["{_BOUNDARY}"]',
        f"keep_out = {json.dumps(list(shapes.forbidden))}",
        f"near_m = {{ {near} }}",
        f"pasture_below = {{ biomass_kg_ha = {LOW_PASTURE_KG_HA} }}",
    ]
    if world.pair:
        lines.append(f"near_animal_m = {{ {world.animals[world.pair[1]].animal_id} = {NEAR_ANIMAL_M} }}")
    (path := folder / "site.toml").write_text("\n".join(lines) + "\n")
    return path


def _write_map(world: World, shapes: Mapping[str, shapely.Geometry], path: Path) -> None:
    projection = pyproj.Proj(world.projection)
    features = []
    for name, shape in shapes.items():
        # A long line that is straight in metres is curved in degrees.
        shape = shapely.transform(
            shapely.segmentize(shape, 1000),
            lambda xy: np.column_stack(projection(xy[:, 0], xy[:, 1], inverse=True)).round(8),
        )
        features.append(
            {"type": "Feature", "properties": {"name": name}, "geometry": shape.__geo_interface__}
        )
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}) + "\n")
