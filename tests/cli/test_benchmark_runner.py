import subprocess
import sys

from support import ROOT


def benchmarks(*arguments):
    command = [sys.executable, "-m", "benchmarks", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_every_suite_loads():
    listed = benchmarks("--list")
    assert listed.returncode == 0, listed.stderr
    assert len(listed.stdout.splitlines()) == len(list((ROOT / "benchmarks").glob("*/[!_]*.py")))


def test_a_failing_suite_fails_the_run_and_stops_no_other(tmp_path):
    done = benchmarks("incidents:no_such_part", "incidents", "--smoke", "--out", tmp_path / "figures.md")
    assert done.returncode == 1 and done.stderr.endswith("Failed: incidents:no_such_part\n")
    assert "\n### The inbox\n" in done.stdout and "\n| One incident | " in done.stdout
    assert (tmp_path / "figures.md").read_text() == done.stdout
