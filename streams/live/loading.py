"""From the registry's versions to models that the engine can run."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any
from weakref import WeakValueDictionary

from herdstream.records.errors import InputError
from herdstream.records.model_kinds import KINDS
from herdstream.records.observations import may_use_model
from herdstream.records.storage.registry import Damaged, Publication, Registry, kind_of
from herdstream.streams.engine.activity_model import LABEL_FREE, ActivityModel

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Loaded:
    version: str
    model: Any
    simulated: bool = False


# A worker's partitions share one copy of each version, which never changes.
_IN_USE: WeakValueDictionary[tuple[str, str], Loaded] = WeakValueDictionary()


def load_model(registry: Registry, name: str) -> Loaded:
    """Read a version afresh. It raises Damaged if the stream cannot run it."""
    version = registry.load(name)
    loader = import_module(f"herdstream.streams.live.{kind_of(name)}")
    try:
        return Loaded(name, loader.load(version), version.description["simulated"])
    except (KeyError, ValueError, TypeError, IndexError) as error:
        raise Damaged(f"model {name} does not fit this release's features: {error}") from None


def shared_model(registry: Registry, name: str) -> Loaded:
    key = registry.store_id, name
    return _IN_USE.get(key) or _IN_USE.setdefault(key, load_model(registry, name))


def _newest_usable(registry: Registry, publications: list[Publication]) -> Loaded | None:
    """Damaged ones are taken off the end of the list."""
    while publications:
        try:
            return shared_model(registry, publications[-1].version)
        except Damaged as error:
            log.error("%s. It is passed over.", error)
            publications.pop()
    return None


def roll_back(registry: Registry, kind: str | None) -> str | None:
    """Withdraw the active version. Returns the one that takes its place, if any."""
    active = registry.active()
    named = [each for each, version in active.items() if kind in (None, each, version)]
    if len(named) != 1:
        problem = (
            "name the kind to roll back"
            if named
            else f"no {f'{kind[:40]!r} ' if kind else ''}model is active"
        )
        raise InputError(f"{problem}. Active: {', '.join(active.values()) or 'none'}")
    standing = registry.publications(named[0])[:-1]
    loaded = _newest_usable(registry, standing)
    registry.set_publications(named[0], standing)
    return loaded.version if loaded else None


@dataclass(frozen=True)
class Published:
    """The models in force, by kind."""

    by_kind: Mapping[str, Loaded] = field(default_factory=dict)

    @classmethod
    def of(cls, registry: Registry) -> "Published":
        """Of each kind, the newest publication that can be loaded."""
        return cls(
            {kind: each for kind in KINDS if (each := _newest_usable(registry, registry.publications(kind)))}
        )

    def changed_to(self, registry: Registry, versions: Mapping[str, str]) -> "Published":
        """A kind whose new version is damaged stays as it is."""
        found = {}
        for kind in versions.keys() & KINDS:
            try:
                found[kind] = shared_model(registry, versions[kind])
            except Damaged as error:
                if running := self.by_kind.get(kind):
                    found[kind] = running
                log.error(
                    "%s. %s stays with %s.", error, kind.title(), running.version if running else "none"
                )
        return Published(found)

    @property
    def versions(self) -> dict[str, str]:
        return {kind: each.version for kind, each in self.by_kind.items()}

    @property
    def activity(self) -> ActivityModel:
        return self.by_kind["activity"].model if "activity" in self.by_kind else LABEL_FREE

    def for_herd(self, kind: str, herd_id: str) -> Loaded | None:
        loaded = self.by_kind.get(kind)
        return loaded if loaded and may_use_model(herd_id, loaded.simulated) else None

    def model_for(self, kind: str, herd_id: str) -> Any:
        loaded = self.for_herd(kind, herd_id)
        return loaded and loaded.model


NO_MODELS = Published()
