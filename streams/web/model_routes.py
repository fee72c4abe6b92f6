"""The registry over HTTP."""

import subprocess
import sys

from fastapi import FastAPI
from typing_extensions import TypedDict

from herdstream.records.errors import InputError
from herdstream.records.storage.registry import Registry, kind_of
from herdstream.records.storage.store import Store
from herdstream.streams.live.listing import ListedVersion, list_versions
from herdstream.streams.live.loading import roll_back
from herdstream.streams.web.gate import READERS, open_to


class Versions(TypedDict):
    versions: list[ListedVersion]


class Active(TypedDict):
    active: str | None


def add_model_routes(app: FastAPI, store: Store) -> None:
    @app.get("/v1/models")
    @open_to(*READERS)
    def models() -> Versions:
        """Every version of every kind of model, newest first."""
        return {"versions": list_versions(store)}

    @app.post("/v1/models/{version}/publish")
    @open_to("operator")
    def publish(version: str, even_if_worse: bool = False) -> Active:
        """Make a version the active one of its kind. A refusal is a 400 with the reason."""
        kind_of(version)
        # Scoring two versions can take a core and much memory, which ingest must not lose.
        command = [
            sys.executable,
            "-P",
            "-m",
            "herdstream",
            "models",
            "publish",
            version,
            f"--data={store.address}",
        ]
        done = subprocess.run(command + ["--even-if-worse"] * even_if_worse, capture_output=True, text=True)
        if done.returncode:
            reason = done.stderr.strip().rpartition("\n")[2].removeprefix("herdstream: ")
            raise InputError(reason or f"checking {version} ended with status {done.returncode}")
        return {"active": version}

    @app.post("/v1/models/{kind}/rollback")
    @open_to("operator")
    def rollback(kind: str) -> Active:
        """Withdraw the active version of a kind, in favour of the one before it."""
        return {"active": roll_back(Registry(store), kind)}
