"""The other commands."""

import os
import shutil
from functools import partial

import herdstream
from benchmarks.farms import reading_alone, train_classifier, upload
from benchmarks.harness import cell, command, peak_mb, python, row, sized, table, wall_s
from support.mock_http import Reply, mock_server
from support.service import TOKEN, running

COPY_FOLDER = "import shutil, sys; shutil.copytree(*sys.argv[1:])"
REWRITE = """
import sys
from pyarrow import csv, parquet
kind, out, *paths = sys.argv[1:]
for path in paths:
    (csv.write_csv if kind == "csv" else parquet.write_table)(parquet.ParquetFile(path).read(), out)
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
    reading = "pyarrow reads them", reading_alone(fixes := files[0])
    show("`inspect` on the fixes", ("inspect", fixes), partial(herdstream.inspect, fixes), *reading)
    select = partial(herdstream.select_fixes, fixes, every="10s")
    show("`select --every 10s`", ("select", fixes, "--every", "10s"), select, *reading)
    processing = "`process`", command("process", *files, "--data", data := trained("data"))
    time_exports(folder, data, show)
    time_upkeep(folder, data, show)
    for name in ("backtest", "recompute"):
        show(f"`{name}`", (name, "--data", data), partial(getattr(herdstream, name), data), *processing)
    with running(trained("first")) as first, running(trained("second")) as second:
        call = partial(second.send, files) if sends_from_python else None
        show("`send`, until results are stored", ("send", *files, "--to", first.url), call, *processing)
    with running(trained("third")) as service:
        spent = f"{cell(wall_s(upload, service, files))} s, {peak_mb(service.process.pid):,.0f} MB"
        row(f"{hours:g}", "`POST /v1/files`, until results are stored", spent, None, *processing)


def on_files(folder):
    """20 simulated animals at 32 Hz and 1 Hz, with a trained classifier. A command's time includes starting
    Python, and so does its baseline's. The function runs in a process that has started already, and the first
    size loads it.
    """
    train_classifier(folder, folder / "trained")
    table("Hours", "Job", "Command", "Function, s", "Baseline", "Its cost")
    for hours in sized((0.1, 0.75, 7.5), smoke=(0.05,)):
        time_commands(folder, folder / "run", hours, sends_from_python=hours < 1)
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


def notify_and_refit(folder):
    """A test message to a local webhook, and a scheduled fit of clusters to a day of 20 simulated animals."""
    files = herdstream.simulate(folder / "farm", hours=24, fix_interval_s=600, acceleration_hz=0)
    herdstream.process(files, first := folder / "first")
    second, site = shutil.copytree(first, folder / "second"), folder / "site.toml"
    os.environ["HOOK_SECRET"] = "whsec_" + "A" * 44
    with mock_server(lambda _: Reply()) as url:
        hook = f'{{ kind = "webhook", url = "{url}", secret_env = "HOOK_SECRET" }}'
        site.write_text(f'notify.to.hook = {hook}\nrefit.clusters.every = "7d"')
        table("Job", "Command", "Function, s")
        row("`notify`", command("notify", "--site", site), wall_s(herdstream.notify, site))
    cost = command("refit", "--once", "--site", site, "--data", first)
    row("`refit --once`", cost, wall_s(herdstream.refit, second, site=site, once=True))


PARTS = (on_files, models_and_tokens, notify_and_refit)
