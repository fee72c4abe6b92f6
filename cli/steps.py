"""The command that fits a step-selection model."""

from pathlib import Path
from typing import Annotated, Unpack

from typer import Argument, Option

from herdstream import steps
from herdstream.cli.fitting import Fit, run_fit
from herdstream.cli.options import DATA, Data, Json, Out, Publish, Seed
from herdstream.cli.reading_options import reads_tables
from herdstream.cli.track_options import Animals, End, OnlyHerd, Season, Start, option
from herdstream.records.errors import InputError
from herdstream.records.reading.options import Reading
from herdstream.records.wording import counted

STEPS, HABITAT, MODEL = "Steps", "Habitat", "Model"


@reads_tables
def command(
    files: Annotated[list[Path] | None, Argument(help="Tables of fixes. With none, the archive.")] = None,
    every: Annotated[
        str | None, option(STEPS, "TIME", "Steps in time, as 6h or auto. The default for slow collars.")
    ] = None,
    tolerance: Annotated[str | None, option(STEPS, "TIME", "How far off that a step may be, as 15m.")] = None,
    distance: Annotated[
        float | None, option(STEPS, "METRES", "Steps by distance: 5 for fast collars.")
    ] = None,
    alternatives: Annotated[
        int | None, option(STEPS, "N", "Steps not taken, drawn for each one taken.")
    ] = None,
    rasters: Annotated[
        list[str] | None,
        option(
            HABITAT, "NAME=FILE", "A GeoTIFF covariate, or a folder of dated ones. Repeat it.", "--raster"
        ),
    ] = None,
    categorical: Annotated[list[str] | None, option(HABITAT, "NAME", "This raster holds classes.")] = None,
    vegetation: Annotated[
        Path | None, option(HABITAT, "FILE", "A fine GeoTIFF: 0 is open, more is cover.")
    ] = None,
    elevation: Annotated[Path | None, option(HABITAT, "FILE", "A GeoTIFF in metres, for the slope.")] = None,
    point_cloud: Annotated[Path | None, option(HABITAT, "FILE", "LAS or LAZ, for both of those.")] = None,
    roads: Annotated[Path | None, option(HABITAT, "FILE", "GeoJSON or GeoPackage.")] = None,
    paths: Annotated[Path | None, option(HABITAT, "FILE", "Animal paths, likewise.")] = None,
    sleep_site: Annotated[str | None, option(HABITAT, "LON,LAT", "Else it is where each day begins.")] = None,
    interactions: Annotated[
        list[str] | None, option(MODEL, "A:B", "As forest:log_step_length. Repeat it.", "--interaction")
    ] = None,
    movement: Annotated[bool, option(MODEL, None, "Fit terms for step length and turn too.")] = True,
    include: Annotated[list[str] | None, option(MODEL, "FEATURE", "Add a feature.", "--with")] = None,
    exclude: Annotated[list[str] | None, option(MODEL, "FEATURE", "Leave one out.", "--without")] = None,
    environment_radius: Annotated[float | None, option(MODEL, "METRES", "Of environment_density.")] = None,
    social_radius: Annotated[float | None, option(MODEL, "METRES", "Of social_density.")] = None,
    used_radius: Annotated[float | None, option(MODEL, "METRES", "Of recently_used and ever_used.")] = None,
    recent_window: Annotated[str | None, option(MODEL, "TIME", "Of recently_used.")] = None,
    select_scales: Annotated[
        bool, option(MODEL, None, "Use the scales that fit best.", "--select-scales")
    ] = False,
    look_ahead: Annotated[
        bool, option(MODEL, None, "Let ever_used count later visits, as in the paper.", "--look-ahead")
    ] = False,
    subsets: Annotated[int, option(MODEL, "N", "Of each animal's steps, for importance.")] = 15,
    strata: Annotated[
        bool, option(MODEL, None, "Report every step and alternative too, as for R's clogit.", "--strata")
    ] = False,
    only_herd: OnlyHerd = None,
    animals: Animals = None,
    start: Start = None,
    end: End = None,
    season: Season = None,
    data: Data = DATA,
    out: Out = None,
    publish: Publish = False,
    seed: Seed = 0,
    jobs: Annotated[int | None, Option(min=1, help="Threads to spread over.")] = None,
    as_json: Json = False,
    **reading: Unpack[Reading],
) -> None:
    """Find what draws an animal's next step: its habitat, or the rest of its group."""
    arguments = dict(locals())
    parsed = {"rasters": _named_files(rasters or []), "sleep_site": sleep_site and _place(sleep_site)}
    run_fit(steps.fit_steps, arguments | parsed, _describe)


def _named_files(pairs: list[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for pair in pairs:
        name, _, file = pair.partition("=")
        if not (name and file):
            raise InputError(f"--raster: write a name and a file, as forest=cover.tif, not {pair!r}")
        if name in files:
            raise InputError(f"--raster: {name!r} is given twice")
        files[name] = Path(file).expanduser()
    return files


def _place(text: str) -> tuple[float, float]:
    try:
        east, north = map(float, text.split(","))
    except ValueError:
        raise InputError(f"--sleep-site: write two numbers, as 36.92,0.35, not {text!r}") from None
    return east, north


def _describe(fit: Fit) -> list[str]:
    width = max(len(name) for name in [*fit["coefficients"], "Term"])
    lines = [
        f"{fit['steps']:,} steps of {counted(fit['animals'], 'animal')}, "
        f"each against {fit['alternatives']} alternatives.",
        f"  {'Term':<{width}}  {'Estimate':>10}  {'SE':>9}  95% interval",
    ]
    for name, row in fit["coefficients"].items():
        figures = (
            "none"
            if "note" in row
            else "{estimate:>10.3g}  {se:>9.2g}  {low:.3g} to {high:.3g}".format(**row)
        )
        lines.append(f"  {name:<{width}}  {figures:>10}")
    if len(ranked := [name for name, row in fit["importance"].items() if row["rank"]]) > 1:
        lines.append(f"Most important first: {', '.join(ranked)}.")
    if fit["log_loss"]:
        losses = (f"{model} {loss:.3f}" for model, loss in fit["log_loss"].items())
        lines.append(f"Held-out log loss a step: {', '.join(losses)}.")
    return lines
