"""Versions of fitted models, as arrays and JSON, and which version of each kind is active."""

import contextlib
import io
import json
import re
import time
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.model_kinds import KINDS
from herdstream.records.storage.commits import FORMAT
from herdstream.records.storage.store import Store

Arrays = dict[str, NDArray[Any]]
PUBLICATIONS_KEPT = 100

_NAME = re.compile(rf"({'|'.join(KINDS)})-([0-9]{{1,9}})")
_HELD_OUT = ".held-out.npz"


class Version(NamedTuple):
    name: str
    arrays: Arrays
    description: dict[str, Any]


class Publication(NamedTuple):
    version: str
    # Unix time; None where it was not recorded.
    at_s: int | None


class Damaged(HerdstreamError):
    """A version is absent, cannot be read, or does not fit this release."""


def kind_of(version: str) -> str:
    named = _NAME.fullmatch(version)
    if not named:
        raise InputError(f"{version[:60]!r} is not a model version such as activity-1")
    return named[1]


def _path(version: str, suffix: str) -> str:
    return f"models/{kind_of(version)}/{version}{suffix}"


def active_path(kind: str) -> str:
    """The file has a line for each publication that still stands, and the last is the active version."""
    return f"models/{kind}/active"


def _packed(arrays: Arrays) -> memoryview:
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **arrays)
    return packed.getbuffer()


class Registry:
    def __init__(self, store: Store) -> None:
        self.store_id = store.id
        self._blobs = store.blobs

    def save(
        self, kind: str, arrays: Arrays, description: dict[str, Any], held_out: Arrays | None = None
    ) -> str:
        """Store a new version, not yet active, and return its name. It counts once its JSON is there."""
        packed = _packed(arrays)
        number = max(self._numbers(kind, ".npz"), default=0)
        while True:
            number += 1
            version = f"{kind}-{number}"
            with contextlib.suppress(FileExistsError):
                self._blobs.create(_path(version, ".npz"), packed)
                break
        if held_out:
            self._blobs.replace(_path(version, _HELD_OUT), _packed(held_out))
        described = description | {"format": FORMAT, "kind": kind, "version": version}
        self._blobs.create(_path(version, ".json"), json.dumps(described, indent=2).encode())
        return version

    def _numbers(self, kind: str, suffix: str) -> list[int]:
        names = (path.rpartition("/")[2] for path in self._blobs.modified_s(f"models/{kind}"))
        found = (_NAME.fullmatch(name.removesuffix(suffix)) for name in names if name.endswith(suffix))
        return sorted(int(each[2]) for each in found if each)

    def versions(self, kind: str) -> list[str]:
        """Oldest first."""
        return [f"{kind}-{number}" for number in self._numbers(kind, ".json")]

    def describe(self, version: str) -> dict[str, Any]:
        try:
            description = json.loads(self._blobs.read(_path(version, ".json")))
            if description["format"] > FORMAT:
                raise ValueError("it is from a newer release; upgrade herdstream")
            return dict(description)
        except (FileNotFoundError, ValueError, TypeError, KeyError) as error:
            raise Damaged(f"model {version} cannot be read: {error}") from None

    def _arrays(self, version: str, suffix: str) -> Arrays:
        try:
            with np.load(io.BytesIO(self._blobs.read(_path(version, suffix))), allow_pickle=False) as packed:
                return dict(packed)
        except (FileNotFoundError, ValueError, TypeError, EOFError, BadZipFile, RuntimeError) as error:
            raise Damaged(f"model {version} cannot be read: {error}") from None

    def load(self, version: str) -> Version:
        """A store that cannot be reached raises OSError, not Damaged."""
        description = self.describe(version)
        return Version(version, self._arrays(version, ".npz"), description)

    def held_out(self, version: str) -> Arrays | None:
        """The cases that a version was scored on, if it kept them."""
        return self._arrays(version, _HELD_OUT) if self._blobs.exists(_path(version, _HELD_OUT)) else None

    def publications(self, kind: str) -> list[Publication]:
        """Those that have not been rolled back, oldest first."""
        try:
            text = self._blobs.read(active_path(kind)).decode(errors="replace")
        except FileNotFoundError:
            return []
        lines = re.findall(rf"(?m)^({kind}-[0-9]{{1,9}})(?: ([0-9]{{1,12}}))?\s*$", text)
        return [Publication(version, int(at_s) if at_s else None) for version, at_s in lines]

    def set_publications(self, kind: str, publications: list[Publication]) -> None:
        lines = (f"{version} {at_s or ''}".strip() for version, at_s in publications[-PUBLICATIONS_KEPT:])
        self._blobs.replace(active_path(kind), "\n".join(lines).encode())

    def publish(self, version: str) -> None:
        """Unchecked. Users publish through `offline.jobs.publishing`."""
        kind = kind_of(version)
        earlier = [each for each in self.publications(kind) if each.version != version]
        self.set_publications(kind, [*earlier, Publication(version, int(time.time()))])

    def active(self) -> dict[str, str]:
        return {kind: standing[-1].version for kind in KINDS if (standing := self.publications(kind))}
