"""What the suites share: sizes, timing and tables.

A suite is a module of `speed/` or `accuracy/`. The first line of its docstring is its heading in
docs/benchmarks.md. Its `PARTS`, and with `--long` its `LONG_PARTS`, are functions that take a scratch folder
and print tables. A part's docstring is printed above them.
"""

import importlib
import inspect
import math
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

# The runner's options reach a suite, and the processes that it starts, in these.
SMOKE_VARIABLE, SEED_VARIABLE = "BENCH_SMOKE", "BENCH_SEED"
KEEP_VARIABLE, TARGETS_VARIABLE = "BENCH_KEEP", "BENCH_TARGETS"
SMOKE = bool(os.environ.get(SMOKE_VARIABLE))
SEED = int(os.environ.get(SEED_VARIABLE, 0))

# Linux carries a parent's peak memory into its child's, so a small process starts each command.
LAUNCHER = """
import resource, subprocess, sys, time
started_s = time.monotonic()
status = subprocess.run(sys.argv[1:]).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
sys.stderr.write(f"\\n{time.monotonic() - started_s} {used.ru_utime + used.ru_stime} {used.ru_maxrss / 1000}")
sys.exit(status)
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    printed: str = ""
    said: str = ""  # On standard error.

    def __str__(self):
        return f"{cell(self.wall_s)} s, {self.peak_mb:,.0f} MB"

    @property
    def cores(self):
        return self.cpu_s / self.wall_s


def sized(usual, *, smoke):
    return smoke if SMOKE else usual


def machine():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else os.uname().machine}"


def cell(value):
    """Numbers get three significant digits, or all of those before the point."""
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return f"{value:z,.0f}" if abs(value) >= 100 else f"{round(value, 6):z.3g}"
    return f"{value:,}" if type(value) is int else str(value)


def _line(cells):
    return "| " + " | ".join(map(cell, cells)) + " |"


def row(*cells):
    print(_line(cells))


def table(*headings):
    """Begins a table, to which `row` adds."""
    print(f"\n{_line(headings)}\n{'|---' * len(headings)}|")


def frame_table(frame):
    """A data frame, with its index."""
    frame = frame.reset_index(drop=frame.index.names == [None])
    table(*frame.columns)
    for cells in frame.itertuples(index=False):
        row(*cells)


def note(text):
    print(f"\n{text}")


def target(work, goal, measured, met):
    """Adds a row to the table that ends the run."""
    with Path(os.environ[TARGETS_VARIABLE]).open("a") as file:
        print(_line([work, goal, measured, "Yes" if met else "**No**"]), file=file)


def wall_s(work, *arguments, **options):
    started_s = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started_s


def cpu_s(work, *arguments, repeats=3, calls=1):
    """The processor time of one call, in the best of some runs."""
    times_s = []
    for _ in range(repeats):
        started_s = time.process_time()
        for _ in range(calls):
            work(*arguments)
        times_s.append(time.process_time() - started_s)
    return min(times_s) / calls


def peak_mb(pid="self"):
    status = Path(f"/proc/{pid}/status")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1000 if status.exists() else math.nan


@contextmanager
def on_cores(count):
    """Processes that are started within can use only so many cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def python(*arguments, repeats=1, **variables):
    """The cost of a Python command, starting Python included. Of several runs, it is the median one's."""
    costs = []
    for _ in range(sized(repeats, smoke=1)):
        launch = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, *map(str, arguments)]
        done = subprocess.run(launch, capture_output=True, text=True, env=os.environ | variables)
        assert done.returncode == 0, done.stderr
        said, _, figures = done.stderr.rpartition("\n")
        costs.append(Cost(*map(float, figures.split()), done.stdout, said))
    return sorted(costs)[len(costs) // 2]


def command(*arguments, **options):
    return python("-m", "herdstream", *arguments, **options)


def another_process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _cost_of(work, warm_up):
    warm_up()
    started_s = time.process_time()
    return Cost(wall_s(work), time.process_time() - started_s, peak_mb())


def inside_python(work, warm_up):
    """The cost of a call in a new process, after another has loaded what it needs. Both must pickle."""
    with another_process() as process:
        return process.submit(_cost_of, work, warm_up).result()


def load_suite(name):
    return importlib.import_module(f"benchmarks.{name}" if "." in name else f"benchmarks.speed.{name}")


def title_of(suite):
    return suite.__doc__.splitlines()[0].removesuffix(".")


def run_suite(name, long):
    """Runs SUITE or SUITE:PART. A part that fails does not stop the others."""
    name, _, wanted = name.partition(":")
    suite, failed = load_suite(name), False
    parts = [*suite.PARTS, *(getattr(suite, "LONG_PARTS", ()) if long or wanted else ())]
    if wanted and not (parts := [part for part in parts if part.__name__ == wanted]):
        sys.exit(f"{name} has no part {wanted}; --list names them")
    if parts:
        print(f"\n### {title_of(suite)}")
    for part in parts:
        note(f"{inspect.getdoc(part)}\n(`python -m benchmarks {name}:{part.__name__}`)")
        # Figures from this process are for one core. The commands that it starts are not limited.
        with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
            folder = Path(os.environ.get(KEEP_VARIABLE) or scratch, f"{name}-{part.__name__}")
            folder.mkdir(parents=True, exist_ok=True)
            try:
                part(folder)
            except KeyboardInterrupt:
                raise
            except BaseException:  # pytest's skip, which `support` raises for a missing program, is one.
                traceback.print_exc()
                note(f"**`{name}:{part.__name__}` failed.**")
                failed = True
    sys.exit(failed)
