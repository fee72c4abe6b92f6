"""Chooses the kind of joint fit, and runs that of tracks."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from herdstream.models.jsmm.likelihood import Likelihood
from herdstream.models.kernel import Floats
from herdstream.offline.jobs.finish import Result
from herdstream.offline.jobs.inputs import Provenance, Source, job_inputs
from herdstream.offline.jobs.settings import flag
from herdstream.offline.jsmm.captures.settings import CaptureSettings
from herdstream.offline.jsmm.fitting import KIND, fit_study
from herdstream.offline.jsmm.habitats import Habitats, read_cells, read_map
from herdstream.offline.jsmm.own_study import own_study
from herdstream.offline.jsmm.settings import Settings, TrackSettings
from herdstream.offline.jsmm.study import Delivery
from herdstream.offline.jsmm.track_study import track_study
from herdstream.offline.jsmm.tracks import CELL, TRAP, Tracked, has_column, of_cell_tracks, of_fixes
from herdstream.records.errors import InputError
from herdstream.records.habitat.plane import LON_LAT, Plane
from herdstream.records.reading.options import ReadOptions
from herdstream.records.site.settings import Site
from herdstream.records.storage.registry import Arrays, Version
from herdstream.streams.history import importing
from herdstream.streams.live.jsmm import load


def fit_jsmm(
    tables: "Sequence[importing.Source]",
    likelihood: Likelihood | None,
    keywords: Mapping[str, Any],
    options: ReadOptions,
    delivery: Delivery,
) -> Result:
    """The keywords that are given say which kind of data it is."""
    given = {key for key, value in keywords.items() if value is not None}
    common, of_tracks, of_captures = (
        {each.name for each in fields(kind)} for kind in (Settings, TrackSettings, CaptureSettings)
    )
    if given & (of_captures - of_tracks):
        from herdstream.offline.jsmm.captures.job import fit_captures

        for key in sorted(given & (of_tracks - of_captures)):
            raise InputError(f"{flag(key)} is for tracks, and not for captures")
        if len(tables) != 1 or likelihood is not None:
            raise InputError(
                "a fit to traps takes one table of captures, with species, individual, day and trap"
            )
        return fit_captures(tables[0], CaptureSettings.of(keywords), options, delivery)
    if likelihood is None:
        return _fit_tracks(tables, TrackSettings.of(keywords), options, delivery)
    if tables or given & (of_tracks - common):
        raise InputError("a likelihood of your own holds its own data, so give no tracks or landscape")
    settings = Settings.of(keywords)
    provenance = Provenance([], {"likelihood": likelihood.log_likelihood}, settings.seed, False)
    return fit_study(own_study(likelihood), settings, provenance, delivery)


def _fit_tracks(
    tables: "Sequence[importing.Source]", settings: TrackSettings, options: ReadOptions, delivery: Delivery
) -> Result:
    delivery.check()
    habitats, cells = read_cells(settings.cells) if settings.cells is not None else (None, None)
    if cells is not None and any(has_column(table, CELL) for table in tables):
        if settings.only_herd or settings.start or settings.end:
            raise InputError(
                "--only-herd, --start and --end choose among fixes, and these tracks are of cells"
            )
        tracked = of_cell_tracks(tables, cells, options, settings.every)
        provenance = Provenance(list(map(Source.of, tables)), {}, settings.seed, False)
    else:
        try:
            with job_inputs(tables, delivery.data, options, delivery.on_progress) as inputs:
                fixes = inputs.fixes(herd=settings.only_herd, start=settings.start, end=settings.end)
                provenance = inputs.provenance({}, settings.seed)
        except InputError as error:
            if any(has_column(table, CELL) for table in tables):
                raise InputError(
                    "tracks through numbered cells need the table of cells, with --cells"
                ) from error
            if any(has_column(table, TRAP) for table in tables):
                raise InputError(
                    "captures need --effort, and --traps or else --nodes and --triangles"
                ) from error
            raise
        tracked = of_fixes(fixes, settings.every, by_x_and_y=cells is not None)
        del fixes
    habitats = habitats or _surroundings(tracked, settings)
    provenance = provenance._replace(sources=[*provenance.sources, *habitats.sources])
    return fit_study(track_study(tracked, habitats, settings.baseline), settings, provenance, delivery)


def _surroundings(tracked: Tracked, settings: TrackSettings) -> Habitats:
    if settings.habitat is None:
        return Habitats(plane=Plane(None if tracked.planar else LON_LAT))
    plane = Plane() if tracked.planar else Plane.around(tracked.end)
    start, end = plane.from_lon_lat(tracked.start), plane.from_lon_lat(tracked.end)
    if not (stretch := plane.stretch(end).max()) <= 1.05:
        raise InputError(
            f"the fixes spread too far for one flat map, which would stretch steps by {stretch - 1:.0%}. "
            "With --habitat they must lie within about 2,800 km of their centre"
        )
    totals_m = np.bincount(tracked.species, np.hypot(*(end - start).T))
    step_m = (totals_m / np.maximum(np.bincount(tracked.species), 1)).max()
    return read_map(
        settings.habitat, settings.classes or {}, plane, np.concatenate([tracked.start, tracked.end]), step_m
    )


def held_out_loss(version: Version, held_out: Arrays) -> Floats:
    """Models of different time steps answer different questions, and are not compared."""
    follower = load(version)
    recipe = follower.recipe
    if recipe.rule.every_us != held_out["every_us"] or (recipe.crs is None) != held_out["planar"]:
        return np.full(len(held_out["case"]), np.nan)
    rows = follower.rows_of(held_out["species"].tolist())
    return follower.score(rows, held_out["start"], held_out["end"])["surprise"]


def refit(data: Path | str, site: Site, keys: dict[str, Any], publish: bool) -> Result:
    settings = TrackSettings.of_site(KIND, keys, site)
    return _fit_tracks([], settings, ReadOptions(site), Delivery(data, publish=publish))
