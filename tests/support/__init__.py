"""Helpers that tests and benchmarks share."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED_DATA = ROOT.parent / "shared" / "data"


def shared(name):
    """The path of a public data set, or a skip where it is absent."""
    path = SHARED_DATA / name
    if not path.exists():
        pytest.skip(f"the public data set {name} is not in ../shared/data")
    return path
