"""The part of a site that results depend on: herds, animals, deployments, species, paddocks and alerts.

It is stored with the data, in a commit, and holds no secret.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import msgspec

from herdstream.records.site.alerts import Alerts
from herdstream.records.species import Traits

OPEN_START_US, OPEN_END_US = -(2**63), 2**63 - 1


class Deployment(msgspec.Struct, frozen=True, omit_defaults=True):
    """A collar is on an animal from a time, and up to but not including another. None is open-ended."""

    device: str
    animal: str
    start_us: int | None = None
    end_us: int | None = None
    species: str | None = None

    @property
    def span_us(self) -> tuple[int, int]:
        return (
            OPEN_START_US if self.start_us is None else self.start_us,
            OPEN_END_US if self.end_us is None else self.end_us,
        )


class Animal(msgspec.Struct, frozen=True, omit_defaults=True):
    herd: str | None = None
    species: str | None = None
    # From each time on it is in that herd, in time order.
    moves: tuple[tuple[int, str], ...] = ()


class Roster(msgspec.Struct, frozen=True, omit_defaults=True):
    animals: dict[str, Animal] = {}
    herd_species: dict[str, str] = {}
    # By plain name.
    species: dict[str, Traits] = {}
    deployments: tuple[Deployment, ...] = ()
    # From reference files that were processed. They outlive changes of the site, whose own word on a collar wins.
    imported_deployments: tuple[Deployment, ...] = ()
    # GeoJSON geometries, by name.
    paddocks: dict[str, dict[str, Any]] = {}
    timezone: str | None = None
    # By herd, the minutes after local midnight at which milking starts, in order.
    milking_min: dict[str, tuple[int, ...]] = {}
    # No other result depends on these two, so a change in them recomputes nothing.
    alerts: Alerts | None = None
    zones: dict[str, dict[str, Any]] = {}


def device_key(device: str) -> str:
    """One spelling of a collar's id: any letter case, and a hardware address with or without separators."""
    key = device.casefold()
    return re.sub("[:-]", "", key) if re.fullmatch("([0-9a-f]{2}[:-]){5,7}[0-9a-f]{2}", key) else key


def by_device(deployments: Iterable[Deployment]) -> dict[str, list[Deployment]]:
    """Each collar's deployments, in time order."""
    found = defaultdict(list)
    for deployment in sorted(deployments, key=lambda each: each.span_us):
        found[device_key(deployment.device)].append(deployment)
    return dict(found)


def find_overlap(deployments: Iterable[Deployment]) -> tuple[Deployment, Deployment] | None:
    """Two deployments that put one collar on animals at the same time."""
    pairs = (pair for of_device in by_device(deployments).values() for pair in pairwise(of_device))
    return next(((first, second) for first, second in pairs if first.span_us[1] > second.span_us[0]), None)


def end_at_reuse(deployments: Iterable[Deployment]) -> list[Deployment]:
    """Reference data often leave a deployment open when the collar goes to another animal. End it then."""
    ended = []
    for of_device in by_device(dict.fromkeys(deployments)).values():
        for first, second in pairwise(of_device):
            reused = first.end_us is None and first.span_us[0] < second.span_us[0]
            ended.append(msgspec.structs.replace(first, end_us=second.start_us) if reused else first)
        ended.append(of_device[-1])
    return ended
