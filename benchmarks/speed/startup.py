"""Starting up."""

import os
import subprocess
import time

import herdstream
from benchmarks.farms import reading_alone
from benchmarks.harness import SMOKE, cell, command, python, row, sized, table, target
from support import SHARED_DATA
from support.service import COMMAND


def small_jobs(folder):
    """Whole commands with their kernels cached, as the median of five runs. The baseline for `--help` only
    imports Typer, and the others only read the files with pyarrow.
    """
    name, files = "16 goats", sorted(SHARED_DATA.glob("group_gps/goats16/*.csv"))
    if not files:
        name = "16 simulated cows"
        files = herdstream.simulate(folder / "cows", format="csv", animals=16, acceleration_hz=0)[:1]
    runs = [command("process", *files, "--data", folder / f"data{run}") for run in range(sized(6, smoke=2))]
    process = sorted(runs[1:])[len(runs[1:]) // 2]
    table("Command", "herdstream", "Baseline")
    for work, goal_s, ours, baseline in (
        ("`--help`", 0.3, command("--help", repeats=5), python("-c", "import typer", repeats=5)),
        ("`inspect` on a small file", 1, command("inspect", files[0], repeats=5), reading_alone(files[0])),
        (f"`process` on {name}, an hour at 1 Hz", 3, process, reading_alone(*files)),
    ):
        row(work, ours, baseline)
        target(work, f"{goal_s} s", f"{cell(ours.wall_s)} s", ours.wall_s <= goal_s)


def first_run(folder):
    """`process` on a small simulated farm with both sensors, with nothing compiled and then again. The demo
    follows, with only those kernels compiled.
    """
    files = herdstream.simulate(folder / "farm", animals=4, hours=0.5)
    cache = {} if SMOKE else {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    first, second = (command("process", *files, "--data", folder / name, **cache) for name in "ab")
    says = "compil" in first.said.lower()
    table("Run", "Cost", "CPU s", "Says that it is compiling")
    row("The first", first, first.cpu_s, "Yes" if says else "No")
    row("The second", second, second.cpu_s, "Yes" if "compil" in second.said.lower() else "No")
    target(
        "The first run after installing",
        "Says that it is compiling, and is done in 60 s",
        f"{'Says so' if says else 'Does not say so'}; {cell(first.wall_s)} s",
        says and first.wall_s <= 60,
    )

    table("Seconds", "The demo prints")
    demo = [
        *COMMAND,
        "demo",
        "--no-browser",
        *sized(["--seconds", "120"], smoke=["--seconds=1", "--animals=4"]),
    ]
    started_s = time.perf_counter()
    with subprocess.Popen(demo, env=os.environ | cache, stdout=subprocess.PIPE, text=True) as running:
        for line in filter(str.strip, running.stdout):
            row(time.perf_counter() - started_s, line.split("http")[0].strip() or "Its link")
            if line.startswith("Incident"):
                running.terminate()


PARTS = (small_jobs, first_run)
