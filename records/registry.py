"""Versions of fitted models, as arrays and JSON, and which version of each kind is active."""

import contextlib
import io
import json
import re
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from herdstream.records.commits import FORMAT
from herdstream.records.errors import HerdstreamError
from herdstream.records.store import Store

Arrays = dict[str, NDArray[Any]]
KINDS = ("activity",)


def _path(version: str, suffix: str) -> str:
    named = re.fullmatch(r"([a-z]+)-[0-9]+", version)
    if not named:
        raise HerdstreamError(f"{version[:60]!r} is not a model version such as activity-1")
    return f"models/{named[1]}/{version}{suffix}"


def active_path(kind: str) -> str:
    return f"models/{kind}/active"


class Registry:
    def __init__(self, store: Store) -> None:
        self._blobs = store.blobs

    def save(self, kind: str, arrays: Arrays, description: dict[str, Any]) -> str:
        """Store a new version, not yet active, and return its name."""
        packed = io.BytesIO()
        np.savez(packed, allow_pickle=False, **arrays)
        number = sum(path.endswith(".npz") for path in self._blobs.modified_s(f"models/{kind}"))
        while True:
            number += 1
            version = f"{kind}-{number}"
            with contextlib.suppress(FileExistsError):
                self._blobs.create(_path(version, ".npz"), packed.getvalue())
                break
        described = {"format": FORMAT, "kind": kind, "version": version} | description
        self._blobs.create(_path(version, ".json"), json.dumps(described, indent=2).encode())
        return version

    def load(self, version: str) -> tuple[Arrays, dict[str, Any]]:
        """A version that is absent or damaged is a HerdstreamError. A store that cannot be reached is not."""
        try:
            with np.load(io.BytesIO(self._blobs.read(_path(version, ".npz"))), allow_pickle=False) as packed:
                return dict(packed), json.loads(self._blobs.read(_path(version, ".json")))
        except (FileNotFoundError, ValueError, EOFError, BadZipFile) as error:
            raise HerdstreamError(f"model {version} cannot be read: {error}") from None

    def publish(self, version: str) -> None:
        self._blobs.replace(active_path(version.partition("-")[0]), version.encode())

    def active(self) -> dict[str, str]:
        versions = {}
        for kind in KINDS:
            with contextlib.suppress(FileNotFoundError):
                versions[kind] = self._blobs.read(active_path(kind)).decode().strip()
        return versions
