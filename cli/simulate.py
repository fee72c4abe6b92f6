"""The command that writes simulated tables."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from herdstream import simulating
from herdstream.cli.console import progress_bars
from herdstream.cli.options import Seed


def command(
    out: Annotated[Path, Option(help="The folder for the tables.")],
    animals: int = 20,
    hours: float = 1.0,
    herds: int = 1,
    seed: Seed = 0,
    fix_interval_s: int = 1,
    fix_loss: Annotated[float, Option(help="The share of fixes that are lost.")] = 0.0,
    gps_error_m: float = 1.5,
    acceleration_hz: Annotated[int, Option(help="0 for none.")] = 32,
    burst_interval_s: Annotated[int, Option(help="Between bursts of acceleration; 0 for continuous.")] = 0,
    measurement_interval_s: Annotated[int, Option(help="Between field measurements; 0 for none.")] = 21_600,
    drift: Annotated[float | None, Option(help="The speed that the herd shares, in m/s.")] = None,
    correlation: Annotated[float | None, Option(help="Between two animals' random steps.")] = None,
    format: Literal["parquet", "csv"] = "parquet",
) -> None:
    """Write a simulated farm's tables, with their truth."""
    settings = dict(locals())
    with progress_bars() as on_progress:
        paths = simulating.simulate(on_progress=on_progress, **settings)
    print(*paths, sep="\n")
