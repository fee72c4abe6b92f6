"""Runs benchmarks, and prints their results as the Markdown of docs/benchmarks.md."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from benchmarks import ROOT, harness

# Commands are timed as users run them: on every core, and from cached bytecode.
UNUSUAL = ("_NUM_THREADS", "PYTHONDONTWRITEBYTECODE")


class Tee:
    def __init__(self, *files):
        self._files = files

    def write(self, text):
        for file in self._files:
            file.write(text)
            file.flush()

    def flush(self):
        pass


def suites_in(package):
    return [path.stem for path in sorted((ROOT / "benchmarks" / package).glob("[!_]*.py"))]


SPEED = suites_in("speed")
ACCURACY = [f"accuracy.{name}" for name in suites_in("accuracy")]
GROUPS = {"speed": SPEED, "accuracy": ACCURACY}


def list_suites():
    for name in SPEED + ACCURACY:
        suite = harness.load_suite(name)
        parts = [part.__name__ for part in suite.PARTS]
        parts += [f"{part.__name__} (long)" for part in getattr(suite, "LONG_PARTS", ())]
        print(f"{name:<22}{harness.title_of(suite)}: {', '.join(parts)}")


def run(name, options, environment):
    """In a process of its own, so that it can neither stop the others nor leave its memory to them."""
    program = f"from benchmarks.harness import run_suite; run_suite({name!r}, long={options.long})"
    command = [sys.executable, "-c", program]
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True) as suite:
        for line in suite.stdout:
            print(line, end="")
    return suite.returncode == 0


def run_all(names, options, targets):
    """Returns the names of those that failed."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith(UNUSUAL)} | {
        "PYTHONUNBUFFERED": "1",
        harness.TARGETS_VARIABLE: str(targets),
        harness.SMOKE_VARIABLE: "1" if options.smoke else "",
        harness.SEED_VARIABLE: str(options.seed),
        harness.KEEP_VARIABLE: str(options.keep.resolve() if options.keep else ""),
    }
    print(
        f"Measured on {harness.machine()}." + " These sizes only check that the suites run." * options.smoke
    )
    failed = []
    for name in names:
        started_s = time.monotonic()
        if not run(name, options, environment):
            failed.append(name)
        print(f"[{name} took {time.monotonic() - started_s:.0f} s]", file=sys.stderr)
    if targets.exists():
        print("\n### Targets")
        harness.table("Work", "Target", "Measured", "Met")
        print(targets.read_text(), end="")
    return failed


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites",
        nargs="*",
        default=["speed"],
        metavar="SUITE[:PART]",
        help="`speed` and `accuracy` stand for all of their kind. The default is `speed`",
    )
    parser.add_argument("--list", action="store_true", help="name the suites and their parts")
    parser.add_argument("--smoke", action="store_true", help="tiny sizes, to check that the suites run")
    parser.add_argument("--long", action="store_true", help="also run the parts that take many minutes")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the Markdown here too")
    parser.add_argument("--seed", type=int, default=0, help="is added to the accuracy studies' seeds")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave data, logs and reports here")
    options = parser.parse_args()
    if options.list:
        return list_suites()
    names = [name for each in options.suites for name in GROUPS.get(each, [each])]
    if unknown := {name.partition(":")[0] for name in names} - {*SPEED, *ACCURACY}:
        parser.error(f"there is no suite {min(unknown)}; --list names them")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if options.out:
            stack.enter_context(redirect_stdout(Tee(sys.stdout, stack.enter_context(options.out.open("w")))))
        failed = run_all(names, options, scratch / "targets.md")
    return f"Failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main())
