"""The compose project in a fresh copy, and the programs that check it."""

import json
import os
import shutil
import subprocess

import pytest

from support import ROOT

PATH = os.pathsep.join([str(ROOT / ".cache/programs/bin"), os.environ["PATH"], "/usr/sbin"])


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    return shutil.which(name, path=PATH) or missing(f"this needs {name}, which .ci/run installs")


def call(name, *arguments, **options):
    return subprocess.run([program(name), *map(str, arguments)], capture_output=True, text=True, **options)


def succeed(name, *arguments, **options):
    done = call(name, *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def fresh_copy(folder):
    shutil.copytree(ROOT / "deploy", folder / "deploy", ignore=shutil.ignore_patterns("local"))
    for name in ("docker-compose.yml", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def prepare(folder, **options):
    return succeed("sh", folder / "deploy/prepare.sh", **options)


def resolve(folder):
    """The project as Compose understands it."""
    return json.loads(succeed("docker-compose", "config", "--format", "json", cwd=folder, env={"PATH": PATH}))
