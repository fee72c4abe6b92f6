"""The command that fits a joint species movement model."""

from pathlib import Path
from typing import Annotated, Any, Unpack

from typer import Argument

from herdstream import jsmm
from herdstream.cli.fitting import Fit, run_fit
from herdstream.cli.options import DATA, Data, Json, Out, Publish, Seed
from herdstream.cli.reading_options import reads_tables
from herdstream.cli.track_options import End, OnlyHerd, Start, option
from herdstream.records.errors import InputError
from herdstream.records.reading.options import Reading

TRACKS, CAPTURES, SPECIES, CHAINS = (
    "Tracks",
    "Captures (with --habitat, --class and --baseline)",
    "Species",
    "Chains",
)
SPECIES_LISTED = 15


@reads_tables
def command(
    files: Annotated[
        list[Path] | None, Argument(help="Tracks through cells, fixes, or captures. With none, the archive.")
    ] = None,
    cells: Annotated[Path | None, option(TRACKS, "FILE", "A table of cell, x, y and habitat.")] = None,
    habitat: Annotated[
        Path | None, option(TRACKS, "FILE", "A GeoTIFF of habitat classes. For captures, also polygons.")
    ] = None,
    classes: Annotated[
        list[str] | None, option(TRACKS, "CODE=NAME", "Name a class of it. Repeat it for each.", "--class")
    ] = None,
    baseline: Annotated[
        str | None, option(TRACKS, "HABITAT", "The one that others are compared with.")
    ] = None,
    every: Annotated[
        str | None, option(TRACKS, "TIME", "The time step, as 4h. Else the shortest that suits all.")
    ] = None,
    only_herd: OnlyHerd = None,
    start: Start = None,
    end: End = None,
    effort: Annotated[
        Path | None, option(CAPTURES, "FILE", "A row of day and trap for each opening.")
    ] = None,
    traps: Annotated[
        Path | None, option(CAPTURES, "FILE", "Where they stand, to build a mesh about.")
    ] = None,
    trap_radius: Annotated[
        float | None, option(CAPTURES, "METRES", "What a trap draws from. Else 30.")
    ] = None,
    mesh_detail: Annotated[float | None, option(CAPTURES, "X", "2 halves the triangles' sides.")] = None,
    nodes: Annotated[Path | None, option(CAPTURES, "FILE", "Of your own mesh: node, x, y and trap.")] = None,
    triangles: Annotated[
        Path | None, option(CAPTURES, "FILE", "Its node1, node2, node3 and habitat.")
    ] = None,
    scheme: Annotated[
        str | None, option(CAPTURES, "NAME", "accurate, or paper for the authors' steps.")
    ] = None,
    table_detail: Annotated[float | None, option(CAPTURES, "X", "Above 1, a finer likelihood table.")] = None,
    traits: Annotated[Path | None, option(SPECIES, "FILE", "A table with a row for each species.")] = None,
    phylogeny: Annotated[
        Path | None, option(SPECIES, "FILE", "Newick, a correlation matrix, taxonomy columns, or none.")
    ] = None,
    use_traits: Annotated[
        list[str] | None, option(SPECIES, "COLUMN", "Only this trait. Repeat it for each.", "--trait")
    ] = None,
    log_traits: Annotated[
        list[str] | None,
        option(SPECIES, "COLUMN", "Take its logarithm, or none. Else that of masses.", "--log-trait"),
    ] = None,
    raw_traits: Annotated[
        bool, option(SPECIES, None, "Do not centre traits, as in the paper.", "--raw-traits")
    ] = False,
    predict: Annotated[
        list[str] | None, option(SPECIES, "SPECIES", "One with no tracks. Else all the others with traits.")
    ] = None,
    chains: Annotated[int, option(CHAINS, "N", "How many.")] = 4,
    max_sweeps: Annotated[int, option(CHAINS, "N", "Give up after this many of each.")] = 300_000,
    max_rhat: Annotated[float, option(CHAINS, "X", "Run until every R-hat is below this.")] = 1.01,
    min_ess: Annotated[float, option(CHAINS, "N", "And every effective sample size is this.")] = 400,
    data: Data = DATA,
    out: Out = None,
    publish: Publish = False,
    seed: Seed = 0,
    as_json: Json = False,
    **reading: Unpack[Reading],
) -> None:
    """Find how species move, and how that follows from their traits and kinship."""
    run_fit(jsmm.fit_jsmm, locals() | {"classes": classes and _named_codes(classes)}, _describe)


def _named_codes(options: list[str]) -> dict[str, str]:
    pairs = [pair.partition("=") for option in options for pair in option.split(",")]
    for code, equals, name in pairs:
        if not (code.strip() and name.strip()):
            raise InputError(f"--class: write a code and a name, as 3=forest, not {code + equals + name!r}")
    return {code.strip(): name for code, _, name in pairs}


def _table(title: str, rows: dict[str, Any], parameters: list[str]) -> list[str]:
    cells = [[title, *parameters]]
    for name, row in list(rows.items())[:SPECIES_LISTED]:
        cells.append(
            [name, *("{mean:.2f} ({low:.2f} to {high:.2f})".format(**row[each]) for each in parameters)]
        )
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    more = len(rows) - SPECIES_LISTED
    return ["", *lines, *[f"and {more:,} more, which --json and --out give"] * (more > 0)] if rows else []


def _describe(fit: Fit) -> list[str]:
    verdict = "converged" if fit["converged"] else "did NOT converge"
    lines = [
        f"{len(fit['species']):,} species. {fit['chains']} chains of {fit['sweeps']:,} sweeps {verdict}. "
        f"R-hat is up to {fit['max_rhat'] or float('inf'):.3f}, "
        f"with {fit['min_ess'] or 0:,.0f} effective draws or more.",
        *filter(None, [fit["legend"]]),
        "These are posterior means with 95% intervals.",
    ]
    for title, key in (("Effect", "effects"), ("Species", "species"), ("Predicted", "predicted")):
        lines += _table(title, fit[key], fit["parameters"])
    lines.append("")
    if fit["phylogeny"]:
        lines.append(
            "Phylogenetic signal: ρ is {mean:.2f}, and P(ρ > 0) is {p_positive:.2f}.".format(**fit["rho"])
        )
    checks = fit.get("checks", {}) | fit.get("trait_checks", {})
    if misfits := [name for name, check in checks.items() if not check["fits"]]:
        lines.append(
            f"Simulations from the model do not reproduce: {'; '.join(misfits)}. That is {len(misfits)} of "
            f"{len(checks)} checks, and up to one in twenty fails by chance."
        )
    return lines
