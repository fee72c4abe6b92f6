"""The command that writes simulated tables."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from herdstream import simulating
from herdstream.cli.console import progress_bars
from herdstream.cli.options import Seed


def _either(text: str, default: str) -> Any:
    return Option(help=text, show_default=default)


def _plain(text: str, default: str | bool = False) -> Any:
    return Option(help=text, show_default=default, rich_help_panel="Without a setting")


def _problems(text: str, default: str | bool = False) -> Any:
    return Option(help=text, show_default=default, rich_help_panel="With a setting")


def command(
    out: Annotated[Path, Option(help="The folder for the tables.")],
    setting: Annotated[
        Literal["dairy", "reserve"] | None, Option(help="A place with problems in it, and its site file.")
    ] = None,
    animals: Annotated[int | None, _either("How many.", "20; dairy 300; reserve 60")] = None,
    hours: Annotated[float | None, _either("How long.", "1; with a setting 28 days")] = None,
    seed: Seed = 0,
    fix_interval_s: Annotated[int | None, _either("Between fixes.", "1; dairy 600; reserve 1 to 4 h")] = None,
    acceleration_hz: Annotated[int | None, _either("0 for none.", "32; with a setting 0")] = None,
    burst_interval_s: Annotated[
        int | None, _either("Between bursts of acceleration.", "0, which is continuous; with a setting 600")
    ] = None,
    measurement_interval_s: Annotated[
        int | None, _either("Between field measurements; 0 for none.", "6 h; dairy a day; reserve a week")
    ] = None,
    format: Annotated[Literal["parquet", "csv"], Option(help="Of the files.")] = "parquet",
    days: Annotated[float | None, _problems("How long.", "28")] = None,
    problems: Annotated[str | None, _problems("all, none, or names such as fallen,outside.", "all")] = None,
    cases: Annotated[int | None, _problems("Of each problem that befalls a single animal.", "1")] = None,
    baseline_days: Annotated[float | None, _problems("Before the first problem.", "10")] = None,
    herds: Annotated[int | None, _plain("The animals are split evenly among them.", "1")] = None,
    fix_loss: Annotated[float | None, _plain("The share of fixes that are lost.", "0")] = None,
    gps_error_m: Annotated[float | None, _plain("The SD on each axis.", "1.5")] = None,
    drift: Annotated[float | None, _plain("The speed that the herd shares, in m/s.")] = None,
    correlation: Annotated[float | None, _plain("Between two animals' random steps.")] = None,
) -> None:
    """Write a simulated farm's tables, with their truth."""
    given = {name: value for name, value in locals().items() if value is not None}
    with progress_bars() as on_progress:
        paths = simulating.simulate(on_progress=on_progress, **given)
    print(*paths, sep="\n")
