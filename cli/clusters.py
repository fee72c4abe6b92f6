"""The command that clusters animals by the sites that they use."""

import json
from pathlib import Path
from typing import Annotated, Any, Unpack

from typer import Argument, Option

from herdstream import clusters
from herdstream.cli.console import progress_bars
from herdstream.cli.options import DATA, Data, Json, Out, Publish, Seed
from herdstream.cli.reading_options import reads_tables
from herdstream.records.reading.options import Reading

TRACKS, COUNTS, MODEL, FINDINGS = "Tracks", "Counts", "Model", "Findings"
GROUPS_SHOWN = 25


def _option(panel: str, metavar: str | None, text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=text, rich_help_panel=panel)


@reads_tables
def command(
    files: Annotated[list[Path] | None, Argument(help="Counts or tracks. With none, the archive.")] = None,
    sites: Annotated[
        Path | None, _option(TRACKS, "FILE", "Named polygons: GeoJSON, GeoPackage or shapefile.")
    ] = None,
    grid: Annotated[
        float | None, _option(TRACKS, "METRES", "Square cells. The default follows the ranges.")
    ] = None,
    occasion: Annotated[
        str | None, _option(TRACKS, "TIME", "Count an animal once in this time, as 6h.")
    ] = None,
    split: Annotated[
        list[str] | None, _option(TRACKS, "TIME", "A later period begins here. Repeat it.")
    ] = None,
    only_herd: Annotated[str | None, _option(TRACKS, "HERD", "Only this herd.")] = None,
    animal: Annotated[
        list[str] | None, _option(TRACKS, "ID", "Only this animal. Repeat it for each.")
    ] = None,
    start: Annotated[str | None, _option(TRACKS, "TIME", "From this time.")] = None,
    end: Annotated[str | None, _option(TRACKS, "TIME", "Until this time.")] = None,
    later: Annotated[
        list[Path] | None, _option(COUNTS, "FILE", "A later period's counts. Repeat it.")
    ] = None,
    period: Annotated[str | None, _option(COUNTS, "COLUMN", "It names each row's period.")] = None,
    unit: Annotated[
        list[str] | None, _option(COUNTS, "COLUMN", "It names what is clustered. Repeat it.")
    ] = None,
    trait_column: Annotated[list[str] | None, _option(COUNTS, "COLUMN", "It is a trait, not a site.")] = None,
    model: Annotated[
        str, _option(MODEL, "NAME", "dispersed lets members differ; paper does not.")
    ] = "dispersed",
    method: Annotated[
        str, _option(MODEL, "NAME", "mcmc, variational, or auto by the table's size.")
    ] = "auto",
    max_groups: Annotated[
        int | None, _option(MODEL, "N", "A ceiling: 100, or 25 in the paper's model.")
    ] = None,
    alpha: Annotated[float, _option(MODEL, "X", "The prior's taste for more groups.")] = 0.1,
    epsilon: Annotated[
        float | None, _option(MODEL, "X", "Prior visits a site: learnt, or the paper's 0.1.")
    ] = None,
    chains: Annotated[int, _option(MODEL, "N", "Chains, or variational starts.")] = 4,
    sweeps: Annotated[int, _option(MODEL, "N", "Of each chain, after warming up.")] = 200,
    traits: Annotated[
        Path | None, _option(FINDINGS, "FILE", "A row for each animal, to set against groups.")
    ] = None,
    least_share: Annotated[float, _option(FINDINGS, "X", "Of the animals, for a main group.")] = 0.01,
    critical_rate: Annotated[
        float | None, _option(FINDINGS, "X", "Heavy use of a site. Else 1 / sites.")
    ] = None,
    half_life: Annotated[str | None, _option(FINDINGS, "TIME", "Of a visit in the stream, as 3d.")] = None,
    renumber: Annotated[
        bool, _option(FINDINGS, None, "Number groups by size, whatever an earlier fit had.", "--renumber")
    ] = False,
    data: Data = DATA,
    out: Out = None,
    publish: Publish = False,
    seed: Seed = 0,
    as_json: Json = False,
    **reading: Unpack[Reading],
) -> None:
    """Find groups of animals that use the same sites."""
    with progress_bars(transient=True) as on_progress:
        fitted = clusters.fit_clusters(
            files or [],
            data,
            sites=sites,
            grid=grid,
            occasion=occasion,
            splits=split or (),
            later=later or [],
            unit=unit or (),
            period=period,
            traits=traits,
            trait_columns=trait_column or (),
            model=model,
            method=method,
            max_groups=max_groups,
            alpha=alpha,
            epsilon=epsilon,
            chains=chains,
            sweeps=sweeps,
            least_share=least_share,
            critical_rate=critical_rate,
            half_life=half_life,
            renumber=renumber,
            only_herd=only_herd,
            animals=animal or (),
            start=start,
            end=end,
            out=out,
            publish=publish,
            seed=seed,
            on_progress=on_progress,
            **reading,
        )
    print(json.dumps(fitted, indent=2) if as_json else _describe(fitted))


def _describe(fit: dict[str, Any]) -> str:
    from herdstream.offline.clusters.reporting import invasion_sentences
    from herdstream.offline.clusters.study import some

    members: dict[str, list[str]] = {number: [] for number in fit["sizes"]}
    for animal, number in fit["membership"].items():
        members[str(number)].append(animal)
    lines = [fit["headline"]]
    lines += [f"  Group {number}: {some(own)}" for number, own in list(members.items())[:GROUPS_SHOWN]]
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
    state = "published" if fit["published"] else "saved"
    can_publish = fit["converged"] and not fit["published"] and fit["mapped"]
    lines.append(f"{fit['version']} is {state}{'; --publish makes a model the active one' * can_publish}.")
    lines += ["It learnt from simulated animals, and is used on simulated herds alone."] * fit["simulated"]
    return "\n".join(lines)
