"""The command that fits models of the environment."""

from pathlib import Path
from typing import Annotated, Unpack

from typer import Argument, Option

from herdstream import environment
from herdstream.cli.fitting import Fit, run_fit
from herdstream.cli.options import DATA, Data, Json, Out, Publish, Seed
from herdstream.cli.reading_options import reads_tables
from herdstream.records.reading.options import Reading


@reads_tables
def command(
    files: Annotated[
        list[Path] | None,
        Argument(help="Fixes, acceleration or both, and field measurements.", show_default=False),
    ] = None,
    data: Data = DATA,
    targets: Annotated[
        list[str] | None,
        Option(
            "--target",
            metavar="NAME",
            help="A measured variable, time_since_milking_h, or a column of the collars' rows. Repeat it for each.",
            show_default="all that is measured, and milking",
        ),
    ] = None,
    grazings: Annotated[
        Path | None, Option(metavar="FILE", help="A diary of paddock, start and end.")
    ] = None,
    start: Annotated[str | None, Option(metavar="TIME", help="Only hours from this time on.")] = None,
    end: Annotated[str | None, Option(metavar="TIME", help="Only hours before this time.")] = None,
    held_out_from: Annotated[
        str | None,
        Option(metavar="TIME", help="Test on the grazings from then on.", show_default="the last third"),
    ] = None,
    with_axes: Annotated[
        bool, Option("--with-axes", help="Also use the variables that change when a collar turns.")
    ] = False,
    out: Out = None,
    publish: Publish = False,
    seed: Seed = 0,
    as_json: Json = False,
    **reading: Unpack[Reading],
) -> None:
    """Estimate biomass or any measured variable from behaviour, and find which sensor tells."""
    run_fit(environment.fit_environment, locals(), _describe)


def _describe(fit: Fit) -> list[str]:
    lines = []
    for name, found in fit["variables"].items():
        if found["refusal"]:
            lines.append(f"{name} is not estimated: {found['refusal']}.")
            continue
        shares = found["partition"]
        lines += [
            f"{name}: R² {found['r2']:.2f} on {found['held_out_readings']:,} held-out readings, "
            f"by {found['method']} on {' and '.join(found['sensors'])}",
            f"  RMS error {found['rmse']:.4g}; of the mean {found['rmse_mean']:.4g}"
            + (
                f", of the last reading {last:.4g}"
                if (last := found["rmse_last_reading"]) is not None
                else ""
            ),
            f"  The 95% interval held {found['coverage']:.0%} of them",
            f"  Explained by GPS only {shares['gps_only']:.0%}, accelerometer only "
            f"{shares['accelerometer_only']:.0%}, shared {shares['shared']:.0%}",
        ]
    return lines
