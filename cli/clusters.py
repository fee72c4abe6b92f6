"""The command that clusters animals by the sites that they use."""

from pathlib import Path
from typing import Annotated, Unpack

from typer import Argument

from herdstream import clusters
from herdstream.cli.fitting import Fit, run_fit
from herdstream.cli.options import DATA, Data, Json, Out, Publish, Seed
from herdstream.cli.reading_options import reads_tables
from herdstream.cli.track_options import Animals, End, OnlyHerd, Season, Start, option
from herdstream.records.reading.options import Reading
from herdstream.records.wording import some

TRACKS, COUNTS, MODEL, FINDINGS = "Tracks", "Counts", "Model", "Findings"
GROUPS_SHOWN = 25


@reads_tables
def command(
    files: Annotated[list[Path] | None, Argument(help="Counts or tracks. With none, the archive.")] = None,
    sites: Annotated[
        Path | None, option(TRACKS, "FILE", "Named polygons: GeoJSON, GeoPackage or shapefile.")
    ] = None,
    grid: Annotated[
        float | None, option(TRACKS, "METRES", "Square cells. The default follows the ranges.")
    ] = None,
    occasion: Annotated[
        str | None, option(TRACKS, "TIME", "Count an animal once in this time, as 6h.")
    ] = None,
    splits: Annotated[
        list[str] | None, option(TRACKS, "TIME", "A later period begins here. Repeat it.", "--split")
    ] = None,
    later: Annotated[list[Path] | None, option(COUNTS, "FILE", "A later period's counts. Repeat it.")] = None,
    period: Annotated[str | None, option(COUNTS, "COLUMN", "It names each row's period.")] = None,
    unit: Annotated[
        list[str] | None, option(COUNTS, "COLUMN", "It names what is clustered. Repeat it.")
    ] = None,
    trait_columns: Annotated[
        list[str] | None, option(COUNTS, "COLUMN", "It is a trait, not a site.", "--trait-column")
    ] = None,
    model: Annotated[
        str, option(MODEL, "NAME", "dispersed lets members differ; paper does not.")
    ] = "dispersed",
    method: Annotated[str, option(MODEL, "NAME", "mcmc, variational, or auto by the table's size.")] = "auto",
    max_groups: Annotated[
        int | None, option(MODEL, "N", "A ceiling: 100, or 25 in the paper's model.")
    ] = None,
    alpha: Annotated[float, option(MODEL, "X", "The prior's taste for more groups.")] = 0.1,
    epsilon: Annotated[
        float | None, option(MODEL, "X", "Prior visits a site: learnt, or the paper's 0.1.")
    ] = None,
    chains: Annotated[int, option(MODEL, "N", "Chains, or variational starts.")] = 4,
    sweeps: Annotated[int, option(MODEL, "N", "Of each chain, after warming up.")] = 200,
    traits: Annotated[
        Path | None, option(FINDINGS, "FILE", "A row for each animal, to set against groups.")
    ] = None,
    least_share: Annotated[float, option(FINDINGS, "X", "Of the animals, for a main group.")] = 0.01,
    critical_rate: Annotated[
        float | None, option(FINDINGS, "X", "Heavy use of a site. Else 1 / sites.")
    ] = None,
    half_life: Annotated[str | None, option(FINDINGS, "TIME", "Of a visit in the stream, as 3d.")] = None,
    renumber: Annotated[
        bool, option(FINDINGS, None, "Number groups by size, whatever an earlier fit had.", "--renumber")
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
    as_json: Json = False,
    **reading: Unpack[Reading],
) -> None:
    """Find groups of animals that use the same sites."""
    run_fit(clusters.fit_clusters, locals(), _describe)


def _describe(fit: Fit) -> list[str]:
    from herdstream.offline.clusters.reporting import invasion_sentences

    members: dict[str, list[str]] = {number: [] for number in fit["sizes"]}
    for animal, number in fit["membership"].items():
        members[str(number)].append(animal)
    lines = [fit["headline"]]
    lines += [f"  Group {number}: {some(own, 5)}" for number, own in list(members.items())[:GROUPS_SHOWN]]
    lines += [f"  and {len(members) - GROUPS_SHOWN} more groups"] * (len(members) > GROUPS_SHOWN)
    lines += [f"Critical sites: {some(fit['critical_sites'])}."] * bool(fit["critical_sites"])
    if len(fit["periods"]) > 1:
        lines += invasion_sentences(fit["invasions"][:GROUPS_SHOWN]) or [
            "No group has clearly moved into another's sites."
        ]
    lines += [
        f"Groups against {name}: {test['measure']} {test['strength']:.2f}, p = {test['p_value']:.3f}."
        for name, test in fit["traits"].items()
    ]
    if not fit["mapped"]:
        lines.append(
            "The sites have no outlines (--sites), so the stream cannot follow animals by this model."
        )
    return lines
