"""Joint fits of the redistribution kernel, or of a user's own likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from herdstream.models.jsmm.likelihood import Likelihood, Unusable
from herdstream.models.kernel import Floats
from herdstream.offline.jobs.finish import Result, check_out
from herdstream.offline.jobs.inputs import Provenance, Source, job_inputs
from herdstream.offline.jobs.settings import from_site
from herdstream.offline.jsmm.fitting import KIND, fit_study
from herdstream.offline.jsmm.habitats import Habitats, read_cells, read_map
from herdstream.offline.jsmm.settings import Settings, TrackSettings, given
from herdstream.offline.jsmm.study import Study
from herdstream.offline.jsmm.track_study import track_study
from herdstream.offline.jsmm.tracks import Tracked, names_cells, of_cell_tracks, of_fixes
from herdstream.records.errors import InputError
from herdstream.records.habitat.plane import LON_LAT, Plane
from herdstream.records.reading.options import ReadOptions
from herdstream.records.site.settings import Site
from herdstream.records.storage.registry import Arrays, Version
from herdstream.streams.history import importing
from herdstream.streams.live.jsmm import load
from herdstream.streams.progress import OnProgress, no_progress


def fit_tracks(
    tables: "Sequence[importing.Source]",
    own: TrackSettings,
    settings: Settings,
    options: ReadOptions,
    *,
    data: Path | str,
    out: Path | str | None = None,
    publish: bool = False,
    on_progress: OnProgress = no_progress,
) -> Result:
    check_out(out)
    habitats, cells = read_cells(own.cells) if own.cells is not None else (None, None)
    if cells is not None and any(map(names_cells, tables)):
        if own.only_herd or own.start or own.end:
            raise InputError(
                "--only-herd, --start and --end choose among fixes, and these tracks are of cells"
            )
        tracked = of_cell_tracks(tables, cells, options, own.every)
        provenance = Provenance(list(map(Source.of, tables)), given(own), settings.seed, False)
    else:
        try:
            with job_inputs(tables, data, options, on_progress) as inputs:
                fixes = inputs.fixes(herd=own.only_herd, start=own.start, end=own.end)
                provenance = inputs.provenance(given(own), settings.seed)
        except InputError as error:
            if any(map(names_cells, tables)):
                raise InputError(
                    "tracks through numbered cells need the table of cells, with --cells"
                ) from error
            raise
        tracked = of_fixes(fixes, own.every, by_x_and_y=cells is not None)
        del fixes
    habitats = habitats or _surroundings(tracked, own)
    provenance = provenance._replace(sources=[*provenance.sources, *habitats.sources])
    study = track_study(tracked, habitats, own.baseline)
    return fit_study(
        study, settings, provenance, data=data, out=out, publish=publish, on_progress=on_progress
    )


def _surroundings(tracked: Tracked, own: TrackSettings) -> Habitats:
    if own.habitat is None:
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
        own.habitat, own.classes or {}, plane, np.concatenate([tracked.start, tracked.end]), step_m
    )


def fit_likelihood(
    likelihood: Likelihood,
    settings: Settings,
    *,
    data: Path | str,
    out: Path | str | None = None,
    publish: bool = False,
    on_progress: OnProgress = no_progress,
) -> Result:
    likelihood = replace(
        likelihood,
        species=list(map(str, likelihood.species)),
        parameters=list(map(str, likelihood.parameters)),
    )
    for kind, names in (
        ("species", likelihood.species),
        ("parameters", [*likelihood.parameters, *likelihood.shared]),
    ):
        if not 0 < len(set(names)) == len(names):
            raise InputError(f"the likelihood's {kind} must be one or more distinct names")
    for group in likelihood.leaps:
        if not 0 < len(set(group) & set(likelihood.parameters)) == len(group):
            raise InputError(
                f"each of the likelihood's leaps must list some of its parameters, not {group!r}"
            )
    mean, sd = likelihood.shared_prior
    if not (np.isfinite(mean + sd) & (sd > 0)).all():
        raise InputError(
            "each shared parameter needs the mean and a positive standard deviation of its prior"
        )
    try:
        start = np.broadcast_to(np.asarray(likelihood.start, float), likelihood.shape).copy()
    except ValueError:
        raise InputError(
            f"the likelihood's start must be one row of parameters, or of shape {likelihood.shape}"
        ) from None
    # A function cannot be hashed, but its values tell one set of data from another.
    try:
        study = Study(likelihood, "your own likelihood", likelihood.at(start, mean).tobytes().hex())
    except Unusable as error:
        raise InputError(str(error)) from None
    provenance = Provenance([], {"likelihood": likelihood.log_likelihood}, settings.seed, False)
    return fit_study(
        study, settings, provenance, data=data, out=out, publish=publish, on_progress=on_progress
    )


def held_out_loss(version: Version, held_out: Arrays) -> Floats:
    """Models of different time steps answer different questions, and are not compared."""
    follower = load(version)
    recipe = follower.recipe
    if recipe.rule.every_us != held_out["every_us"] or (recipe.crs is None) != held_out["planar"]:
        return np.full(len(held_out["case"]), np.nan)
    rows = follower.rows_of(held_out["species"].tolist())
    return follower.score(rows, held_out["start"], held_out["end"])["surprise"]


@dataclass(frozen=True)
class _Scheduled(Settings, TrackSettings):
    """The keys of `[refit.jsmm]`, in which tables are paths."""

    traits: Path | None = None
    phylogeny: Path | None = None
    cells: Path | None = None
    habitat: Path | None = None


def refit(data: Path | str, site: Site, settings: dict[str, Any], publish: bool) -> Result:
    chosen = from_site(_Scheduled, KIND, settings, site)
    if settings.get("phylogeny") == "none":
        chosen = replace(chosen, phylogeny="none")  # type: ignore[arg-type]
    own, shared = (
        {each.name: getattr(chosen, each.name) for each in fields(kind)} for kind in (TrackSettings, Settings)
    )
    return fit_tracks(
        [], TrackSettings(**own), Settings(**shared), ReadOptions(site), data=data, publish=publish
    )
