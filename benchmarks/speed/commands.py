"""The other commands."""

import shutil
from functools import partial

import herdstream
from benchmarks.farms import reading_alone, train_classifier
from benchmarks.harness import command, python, row, sized, table, wall_s
from support.service import TOKEN, running

COPY_FOLDER = "import shutil, sys; shutil.copytree(*sys.argv[1:])"
REWRITE = """
import sys
from pyarrow import csv, parquet
kind, out, *paths = sys.argv[1:]
for path in paths:
    (csv.write_csv if kind == "csv" else parquet.write_table)(parquet.read_table(path), out)
"""


def time_exports(folder, data, show):
    for name, kinds in (("activity", ["csv"]), ("fixes", ["csv", "parquet", "geojson", "movebank"])):
        herdstream.export(name, data, out=(rows := folder / "rows.parquet"))
        as_csv, as_parquet = (
            python("-c", REWRITE, kind, folder / "out", rows) for kind in ("csv", "parquet")
        )
        for kind in kinds:
            baseline = ("Parquet", as_parquet) if kind == "parquet" else ("CSV", as_csv)
            show(
                f"`export {name} --format {kind}`",
                ("export", name, "--data", data, "--format", kind, "--out", folder / "out"),
                partial(herdstream.export, name, data, out=folder / "out", format=kind),
                f"pyarrow writes them as {baseline[0]}",
                baseline[1],
            )


def time_upkeep(folder, data, show):
    copying = "Copying the folder", python("-c", COPY_FOLDER, data, folder / "copy")
    one, two = folder / "restored1", folder / "restored2"
    for name, arguments, call in (
        (
            "backup",
            (folder / "backup1", "--data", data),
            partial(herdstream.backup, folder / "backup2", data),
        ),
        (
            "restore",
            (folder / "backup1", "--data", one),
            partial(herdstream.restore, folder / "backup2", two),
        ),
        ("compact", ("--data", one), partial(herdstream.compact, two)),
    ):
        show(f"`{name}`", (name, *arguments), call, *copying)


def time_commands(root, folder, hours, sends_from_python):
    def show(name, arguments, call, baseline, baseline_cost):
        cost = command(*arguments, HERDSTREAM_TOKEN=TOKEN)
        row(f"{hours:g}", name, cost, call and wall_s(call), baseline, baseline_cost)

    def trained(name):
        return shutil.copytree(root / "trained", folder / name)

    files = herdstream.simulate(folder / "farm", hours=hours)
    show(
        "`simulate`",
        ("simulate", "--hours", hours, "--out", folder / "again"),
        partial(herdstream.simulate, folder / "again", hours=hours),
        "pyarrow rewrites the files",
        python("-c", REWRITE, "parquet", folder / "out", *files),
    )
    inspect = partial(herdstream.inspect, files[0])
    show(
        "`inspect` on the fixes",
        ("inspect", files[0]),
        inspect,
        "pyarrow reads them",
        reading_alone(files[0]),
    )
    processing = "`process`", command("process", *files, "--data", data := trained("data"))
    time_exports(folder, data, show)
    time_upkeep(folder, data, show)
    for name in ("backtest", "recompute"):
        show(f"`{name}`", (name, "--data", data), partial(getattr(herdstream, name), data), *processing)
    with running(trained("first")) as first, running(trained("second")) as second:
        call = partial(second.send, files) if sends_from_python else None
        show("`send`, until results are stored", ("send", *files, "--to", first.url), call, *processing)


def on_files(folder):
    """20 simulated animals at 32 Hz and 1 Hz, with a trained classifier. A command's time includes starting
    Python, and so does its baseline's. The function runs in a process that has started already, and the first
    size loads it.
    """
    train_classifier(folder, folder / "trained")
    table("Hours", "Job", "Command", "Function, s", "Baseline", "Its cost")
    for hours in sized((0.1, 1, 10), smoke=(0.05,)):
        time_commands(folder, folder / "run", hours, sends_from_python=hours < 10)
        shutil.rmtree(folder / "run")


def models_and_tokens(folder):
    """Commands that manage a data directory. The baseline is `--help`, which only starts the program."""
    data = folder / "data"
    version, _ = train_classifier(folder, data)
    table("Job", "Command", "Function, s")
    row("`--help`", command("--help"), None)
    for arguments, call, undo in (
        (("models", "list"), partial(herdstream.list_models, data), None),
        (
            ("models", "rollback", "activity"),
            partial(herdstream.rollback_model, "activity", data),
            partial(herdstream.publish_model, version, data),
        ),
        (
            ("models", "publish", version),
            partial(herdstream.publish_model, version, data),
            partial(herdstream.rollback_model, "activity", data),
        ),
        (
            ("tokens", "create", "a", "--role=staff"),
            partial(herdstream.create_token, "b", data, role="staff"),
            None,
        ),
        (("tokens", "list"), partial(herdstream.list_tokens, data), None),
        (("tokens", "revoke", "a"), partial(herdstream.revoke_token, "b", data), None),
    ):
        cost = command(*arguments, "--data", data)
        if undo:
            undo()
        row(f"`{' '.join(arguments[:2])}`", cost, wall_s(call))


PARTS = (on_files, models_and_tokens)
