"""The command that fits an activity classifier."""

import json
from pathlib import Path
from typing import Annotated, Any, Unpack

from typer import Argument, Option

from herdstream import activity
from herdstream.cli.console import progress_bars
from herdstream.cli.options import DATA, Data, Jobs, Json, Scheduler, Seed
from herdstream.cli.reading_options import reads_tables
from herdstream.records.read_options import Reading


@reads_tables
def command(
    files: Annotated[
        list[Path] | None, Argument(help="Tables of acceleration with a column activity.")
    ] = None,
    data: Data = DATA,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    publish: Annotated[
        bool, Option("--publish", help="Make it the active model, also in a running service.")
    ] = False,
    seed: Seed = 0,
    as_json: Json = False,
    **reading: Unpack[Reading],
) -> None:
    """Train an activity classifier on labelled acceleration."""
    with progress_bars() as on_progress:
        fitted = activity.fit_activity(
            files or [],
            data,
            publish=publish,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            on_progress=on_progress,
            **reading,
        )
    print(json.dumps(fitted, indent=2) if as_json else _describe(fitted))


def _describe(fit: dict[str, Any]) -> str:
    width = max(map(len, fit["recall"]))
    state = "published" if fit["published"] else "saved; --publish makes a model the active one"
    return "\n".join(
        [
            f"{fit['version']} is {state}.",
            *["It learnt from simulated animals, and is used on simulated herds alone."] * fit["simulated"],
            f"Mean recall on held-out {fit['held_out']}s: {fit['mean_recall']:.3f}",
            *(
                f"  {name:<{width}}  {recall:.3f}  of {fit['windows'][name]:,} windows"
                for name, recall in fit["recall"].items()
            ),
        ]
    )
