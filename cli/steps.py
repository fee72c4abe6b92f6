"""The command that fits a step-selection model."""

import json
from pathlib import Path
from typing import Annotated, Any, Unpack

from typer import Argument, Option

from herdstream import steps
from herdstream.cli.console import progress_bars
from herdstream.cli.options import DATA, Data, Json, Out, Publish, Seed
from herdstream.cli.reading_options import reads_tables
from herdstream.records.errors import InputError
from herdstream.records.reading.options import Reading

STEPS, HABITAT, MODEL, FIXES = "Steps", "Habitat", "Model", "Which fixes"


def _option(panel: str, metavar: str | None, text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


@reads_tables
def command(
    files: Annotated[list[Path] | None, Argument(help="Tables of fixes. With none, the archive.")] = None,
    every: Annotated[
        str | None, _option(STEPS, "TIME", "Steps in time, as 6h. The default for slow collars.")
    ] = None,
    tolerance: Annotated[
        str | None, _option(STEPS, "TIME", "How far off that a step may be, as 15m.")
    ] = None,
    distance: Annotated[
        float | None, _option(STEPS, "METRES", "Steps by distance: 5 for fast collars.")
    ] = None,
    alternatives: Annotated[
        int | None, _option(STEPS, "N", "Steps not taken, drawn for each one taken.")
    ] = None,
    raster: Annotated[
        list[str] | None,
        _option(HABITAT, "NAME=FILE", "A GeoTIFF covariate, or a folder of dated ones. Repeat it."),
    ] = None,
    categorical: Annotated[list[str] | None, _option(HABITAT, "NAME", "This raster holds classes.")] = None,
    vegetation: Annotated[
        Path | None, _option(HABITAT, "FILE", "A fine GeoTIFF: 0 is open, more is cover.")
    ] = None,
    elevation: Annotated[Path | None, _option(HABITAT, "FILE", "A GeoTIFF in metres, for the slope.")] = None,
    point_cloud: Annotated[Path | None, _option(HABITAT, "FILE", "LAS or LAZ, for both of those.")] = None,
    roads: Annotated[Path | None, _option(HABITAT, "FILE", "GeoJSON or GeoPackage.")] = None,
    paths: Annotated[Path | None, _option(HABITAT, "FILE", "Animal paths, likewise.")] = None,
    sleep_site: Annotated[
        str | None, _option(HABITAT, "LON,LAT", "Else it is where each day begins.")
    ] = None,
    interaction: Annotated[
        list[str] | None, _option(MODEL, "A:B", "As forest:log_step_length. Repeat it.")
    ] = None,
    movement: Annotated[bool, _option(MODEL, None, "Fit terms for step length and turn too.")] = True,
    include: Annotated[list[str] | None, _option(MODEL, "FEATURE", "Add a feature.", "--with")] = None,
    exclude: Annotated[list[str] | None, _option(MODEL, "FEATURE", "Leave one out.", "--without")] = None,
    environment_radius: Annotated[float | None, _option(MODEL, "METRES", "Of environment_density.")] = None,
    social_radius: Annotated[float | None, _option(MODEL, "METRES", "Of social_density.")] = None,
    used_radius: Annotated[float | None, _option(MODEL, "METRES", "Of recently_used and ever_used.")] = None,
    recent_window: Annotated[str | None, _option(MODEL, "TIME", "Of recently_used.")] = None,
    select_scales: Annotated[
        bool, _option(MODEL, None, "Use the scales that fit best.", "--select-scales")
    ] = False,
    look_ahead: Annotated[
        bool, _option(MODEL, None, "Let ever_used count later visits, as in the paper.", "--look-ahead")
    ] = False,
    subsets: Annotated[int, _option(MODEL, "N", "Of each animal's steps, for importance: up to 15.")] = 15,
    only_herd: Annotated[str | None, _option(FIXES, "HERD", "Only this herd.")] = None,
    animal: Annotated[list[str] | None, _option(FIXES, "ID", "Only this animal. Repeat it for each.")] = None,
    start: Annotated[str | None, _option(FIXES, "TIME", "From this time.")] = None,
    end: Annotated[str | None, _option(FIXES, "TIME", "Until this time.")] = None,
    data: Data = DATA,
    out: Out = None,
    publish: Publish = False,
    seed: Seed = 0,
    jobs: Annotated[int | None, Option(min=1, help="Threads to spread over.")] = None,
    as_json: Json = False,
    **reading: Unpack[Reading],
) -> None:
    """Find what draws an animal's next step: its habitat, or the rest of its group."""
    with progress_bars(transient=True) as on_progress:
        fitted = steps.fit_steps(
            files or [],
            data,
            every=every,
            tolerance=tolerance,
            distance=distance,
            alternatives=alternatives,
            rasters=_named_files(raster or []),
            categorical=categorical or (),
            interactions=interaction or (),
            vegetation=vegetation,
            elevation=elevation,
            point_cloud=point_cloud,
            roads=roads,
            paths=paths,
            sleep_site=None if sleep_site is None else _place(sleep_site),
            movement=movement,
            include=include or (),
            exclude=exclude or (),
            environment_radius=environment_radius,
            social_radius=social_radius,
            used_radius=used_radius,
            recent_window=recent_window,
            select_scales=select_scales,
            look_ahead=look_ahead,
            subsets=subsets,
            only_herd=only_herd,
            animals=animal or (),
            start=start,
            end=end,
            out=out,
            publish=publish,
            seed=seed,
            jobs=jobs,
            on_progress=on_progress,
            **reading,
        )
    print(json.dumps(fitted, indent=2) if as_json else _describe(fitted))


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


def _describe(fit: dict[str, Any]) -> str:
    width = max(len(name) for name in [*fit["coefficients"], "Term"])
    lines = [
        f"{fit['steps']:,} steps of {fit['animals']:,} animal{'s' * (fit['animals'] > 1)}, "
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
    state = "published" if fit["published"] else "saved; --publish makes a model the active one"
    lines.append(f"{fit['version']} is {state}.")
    lines += ["It learnt from simulated animals, and is used on simulated herds alone."] * fit["simulated"]
    return "\n".join(lines)
