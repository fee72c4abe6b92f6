"""The registry's versions as people see them."""

from typing import Any

from typing_extensions import TypedDict

from herdstream.models.units import SECOND_US
from herdstream.records.model_kinds import KINDS
from herdstream.records.storage.registry import Damaged, Registry
from herdstream.records.storage.store import Store
from herdstream.records.wording import iso_time
from herdstream.streams.live.loading import shared_model
from herdstream.streams.live.staleness import stored_health


class ListedVersion(TypedDict):
    version: str
    kind: str
    active: bool
    # Times are ISO 8601. This one is None unless a publication of the version still stands.
    published: str | None
    fitted: str | None
    # The span of its data.
    first_time: str | None
    last_time: str | None
    # Its held-out score, in a few words.
    score: str | None
    simulated: bool
    # Why it cannot be published or run, and why it should be refitted.
    problem: str | None
    stale: str | None


def list_versions(store: Store) -> list[ListedVersion]:
    """By kind, and newest first."""
    registry = Registry(store)
    listed = []
    for kind in KINDS:
        published_s = dict(registry.publications(kind))
        active = next(reversed(published_s), None)
        versions = registry.versions(kind)
        for version in reversed([*versions, *(each for each in published_s if each not in versions)]):
            description: dict[str, Any] = {}
            try:
                description = registry.describe(version)
                problem = stated_fault(description)
                if version == active:
                    shared_model(registry, version)
            except Damaged as error:
                problem = str(error).replace(store.address, "")
            at_s = published_s.get(version)
            listed.append(
                ListedVersion(
                    version=version,
                    kind=kind,
                    active=version == active,
                    published=iso_time(at_s * SECOND_US) if at_s else None,
                    fitted=description.get("fitted"),
                    first_time=description.get("first_time"),
                    last_time=description.get("last_time"),
                    score=description.get("score"),
                    simulated=bool(description.get("simulated")),
                    problem=problem,
                    stale=stored_health(store, version).stale if version == active else None,
                )
            )
    return listed


def stated_fault(description: dict[str, Any]) -> str | None:
    """What a version's own fit found wrong with it."""
    return description.get("refusal") or (
        None if description.get("converged", True) else "it did not converge"
    )
