"""Versions of fitted models, as arrays and JSON, and which version of each kind is active."""

import contextlib
import io
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from herdstream.records.errors import HerdstreamError
from herdstream.records.files import write_whole
from herdstream.records.store import FORMAT, Store

Arrays = dict[str, NDArray[Any]]
KINDS = ("activity",)


class Registry:
    def __init__(self, store: Store) -> None:
        self._root = store.root / "models"

    def _path(self, version: str, suffix: str) -> Path:
        named = re.fullmatch(r"([a-z]+)-[0-9]+", version)
        if not named:
            raise HerdstreamError(f"{version[:60]!r} is not a model version such as activity-1")
        return self._root / named[1] / f"{version}{suffix}"

    def save(self, kind: str, arrays: Arrays, description: dict[str, Any]) -> str:
        """Store a new version, not yet active, and return its name."""
        packed = io.BytesIO()
        np.savez(packed, allow_pickle=False, **arrays)
        number = len(list((self._root / kind).glob("*.npz")))
        while True:
            number += 1
            version = f"{kind}-{number}"
            with contextlib.suppress(FileExistsError):
                write_whole(self._path(version, ".npz"), packed.getvalue())
                break
        described = {"format": FORMAT, "kind": kind, "version": version} | description
        write_whole(self._path(version, ".json"), json.dumps(described, indent=2).encode())
        return version

    def load(self, version: str) -> tuple[Arrays, dict[str, Any]]:
        try:
            with np.load(self._path(version, ".npz"), allow_pickle=False) as packed:
                return dict(packed), json.loads(self._path(version, ".json").read_bytes())
        except Exception as error:
            raise HerdstreamError(f"model {version} in {self._root} cannot be read: {error}") from None

    def publish(self, version: str) -> None:
        write_whole(self._path(version, ".json").with_name("active"), version.encode(), replace=True)

    def active(self) -> dict[str, str]:
        paths = {kind: self._root / kind / "active" for kind in KINDS}
        return {kind: path.read_text().strip() for kind, path in paths.items() if path.exists()}
