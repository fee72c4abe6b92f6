"""The command that partitions tracks by how the animals move together."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack

from typer import Argument, Option

from herdstream.cli.console import progress_bars
from herdstream.cli.options import DATA, Data, Json, Out, Seed
from herdstream.cli.reading_options import reads_tables
from herdstream.cli.track_options import Animals, End, OnlyHerd, Season, Start
from herdstream.correlating import correlate
from herdstream.models.units import SECOND_US, duration_text
from herdstream.records.reading.options import Reading

INDICES = ("drift", "diffusion", "total")


@reads_tables
def command(
    files: Annotated[
        list[Path] | None,
        Argument(help="Collar files, or corrMove's wide tables. With none, the archive.", show_default=False),
    ] = None,
    window: Annotated[
        str, Option(metavar="W", help="A segment's least width: rows, or a length of time such as 6h.")
    ] = "25",
    method: Annotated[
        Literal["optimal", "greedy"],
        Option(help="The optimal penalised partition, or corrMove's greedy one."),
    ] = "optimal",
    step: Annotated[
        str | None, Option(metavar="TIME", help="As 10m. By default the shortest that is nearly independent.")
    ] = None,
    penalty: Annotated[
        float, Option(help="What a cut costs, times the logarithm of the number of steps.")
    ] = 3.0,
    only_herd: OnlyHerd = None,
    animals: Animals = None,
    start: Start = None,
    end: End = None,
    season: Season = None,
    data: Data = DATA,
    out: Out = None,
    as_json: Json = False,
    seed: Seed = 0,
    **reading: Unpack[Reading],
) -> None:
    """Cut each herd's tracks into regimes, and give their movement correlation indices."""
    with progress_bars(transient=True) as on_progress:
        result = correlate(
            files or (),
            data,
            window=window,
            method=method,
            step=step,
            penalty=penalty,
            only_herd=only_herd,
            animals=animals or (),
            start=start,
            end=end,
            season=season,
            out=out,
            seed=seed,
            on_progress=on_progress,
            **reading,
        )
    print(json.dumps(result, indent=2) if as_json else _describe(result))


def _describe(result: dict[str, Any]) -> str:
    lines = []
    for herd_id, herd in result["herds"].items():
        step = duration_text(herd["step_s"] * SECOND_US)
        lines.append(f"Herd {herd_id!r}: {herd['animals']:,} animals, {herd['steps']:,} steps of {step}")
        lines += [f"  {note}" for note in herd["notes"]]
        titles = "".join(f"{index.capitalize():<21}" for index in INDICES)
        lines.append(f"  {'From (UTC)':<20}{'Steps':>7}  Model  {titles}Cut's stability")
        lines += [_describe_segment(each) for each in result["segments"] if each["herd_id"] == herd_id]
    lines += [f"Herd {herd_id!r} has no result: {reason}." for herd_id, reason in result["skipped"].items()]
    return "\n".join(lines)


def _describe_segment(segment: dict[str, Any]) -> str:
    bands = "".join(
        f"{segment[index]:z.2f} ({segment[index + '_low']:z.2f}, {segment[index + '_high']:z.2f})".ljust(21)
        for index in INDICES
    )
    stability = "" if segment["stability"] is None else f"{segment['stability']:.0%}"
    start = segment["start"][:19].replace("T", " ")
    shown = (segment["note"] or bands).ljust(len(bands))
    return f"  {start:<20}{segment['steps']:>7,}  {segment['model']:<7}{shown}{stability}".rstrip()
