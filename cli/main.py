"""The commands."""

import json
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Unpack

import typer
from typer import Option

from herdstream import functions
from herdstream.cli import (
    backtest,
    correlate,
    demo,
    models,
    notify,
    printing,
    select,
    simulate,
    tokens,
    upkeep,
)
from herdstream.cli.console import progress_bars, start_logging
from herdstream.cli.export import export
from herdstream.cli.options import DATA, Data, Files, Jobs, Json, OneHerd, Scheduler
from herdstream.cli.reading_options import reads_tables
from herdstream.cli.refit import refit
from herdstream.cli.start_up import leave_pandas_unloaded, tune_interpreter
from herdstream.records.errors import HerdstreamError
from herdstream.records.model_kinds import KINDS
from herdstream.records.reading.options import Reading, read_options
from herdstream.records.storage.store import Store
from herdstream.streams.credentials import without_secrets

app = typer.Typer(
    help="Activity, herd measures, movement correlation and pasture estimates from collar feeds.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
fit = typer.Typer(help="Fit a model, from files or else from the archive.", no_args_is_help=True)
app.add_typer(fit, name="fit")
app.add_typer(models.app, name="models")
app.add_typer(tokens.app, name="tokens")
app.command("demo")(demo.command)
app.command("notify")(notify.command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"herdstream {version('herdstream')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@app.command()
@reads_tables
def serve(
    data: Data = DATA,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    broker: Annotated[str | None, Option(metavar="HOST:PORT", help="Run through Kafka.")] = None,
    workers: Annotated[int, Option(min=0, help="Faust workers to keep running, with --broker.")] = 1,
    **reading: Unpack[Reading],
) -> None:
    """Run the service: embedded, or through Kafka."""
    start_logging(with_times=True)
    functions.serve(data, host=host, port=port, broker=broker, workers=workers, **reading)


@app.command()
def worker(
    broker: Annotated[str, Option(metavar="HOST:PORT", help="The one that the service uses.")],
    data: Data = DATA,
    until_stdin_closes: Annotated[bool, Option(hidden=True)] = False,
) -> None:
    """Run one more Faust worker, on the service's data directory."""
    start_logging(with_times=True)
    functions.worker(broker, data, until_stdin_closes=until_stdin_closes)


@app.command()
@reads_tables
def send(
    files: Files,
    to: Annotated[str, Option(metavar="URL", help="http://HOST:PORT or kafka://HOST:PORT.")],
    speed: Annotated[
        float | None, Option(help="A multiple of real time. Without it, as fast as can be.")
    ] = None,
    token: Annotated[
        str | None,
        Option(help="The service's token. Prefer HERDSTREAM_TOKEN: other users can see arguments."),
    ] = None,
    **reading: Unpack[Reading],
) -> None:
    """Play files into a running service or broker."""
    leave_pandas_unloaded()
    with progress_bars() as on_progress:
        rows = functions.send(files, to, speed=speed, token=token, on_progress=on_progress, **reading)
    print(f"Sent {rows:,} observations.")


@app.command()
@reads_tables
def inspect(
    file: Path,
    as_json: Json = False,
    **reading: Unpack[Reading],
) -> None:
    """Show what a file holds, and what would be flagged."""
    leave_pandas_unloaded()
    with progress_bars() as on_progress:
        found = functions.inspect(file, on_progress=on_progress, **reading)
    print(json.dumps(found, indent=2) if as_json else printing.describe_inspection(found))


@app.command()
@reads_tables
def process(
    files: Files,
    data: Data = DATA,
    replace: Annotated[
        bool, Option("--replace", help="Read files again, in place of what they gave before.")
    ] = False,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    **reading: Unpack[Reading],
) -> None:
    """Archive files and run them through the engine."""
    leave_pandas_unloaded()
    from herdstream.streams.history.cores import Cores
    from herdstream.streams.history.processing import process_sources

    options, cores = read_options(reading), Cores(jobs, scheduler)
    with progress_bars() as on_progress:
        counts = process_sources(Store(data), files, options, cores, on_progress, replace=replace)
    print(printing.describe_counts(counts))


@app.command()
def recompute(
    data: Data = DATA,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    herd: OneHerd = None,
    start: Annotated[str | None, Option(metavar="TIME", help="From this time, in ISO 8601.")] = None,
    end: Annotated[str | None, Option(metavar="TIME", help="Up to this time.")] = None,
    reclassify: Annotated[
        bool, Option("--reclassify", help="Use the active model, not each hour's own.")
    ] = False,
    site: Annotated[
        Path | None, Option(help="Take up this site file, and recompute what its changes touch.")
    ] = None,
) -> None:
    """Compute results again from the archive."""
    with progress_bars() as on_progress:
        counts = functions.recompute(
            data,
            herd=herd,
            start=start,
            end=end,
            reclassify=reclassify,
            site=site,
            jobs=jobs,
            scheduler=scheduler,
            on_progress=on_progress,
        )
    print(printing.describe_counts(counts.itertuples(index=False)))


app.command("simulate")(simulate.command)
app.command("backtest")(backtest.command)
app.command("select")(select.command)
app.command("correlate")(correlate.command)
for kind in KINDS:
    if find_spec(f"herdstream.cli.{kind}"):
        fit.command(kind)(import_module(f"herdstream.cli.{kind}").command)
for command in (export, refit, upkeep.backup, upkeep.restore, upkeep.compact):
    app.command()(command)


def main() -> None:
    tune_interpreter()
    start_logging()
    try:
        app(prog_name="herdstream")
    except (HerdstreamError, OSError) as error:
        sys.exit(f"herdstream: {without_secrets(str(error))}")
