"""The checks that a version must pass to become the active one."""

import logging
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from herdstream.models.kernel import Floats, Ints
from herdstream.records.errors import InputError
from herdstream.records.registry import Arrays, Damaged, Registry, kind_of
from herdstream.records.store import Store
from herdstream.streams.live.loading import load_model
from herdstream.streams.model_listing import stated_fault

log = logging.getLogger(__name__)

# A version that differs by rounding alone is not worse.
TOLERANCE = 1e-6


class Refused(InputError):
    """The active version stays."""


class Comparison(NamedTuple):
    cases: int
    new_loss: float
    active_loss: float


def job_of(kind: str) -> ModuleType:
    return import_module(f"herdstream.offline.{kind}.job")


def case_ids(names: Sequence[str] | NDArray[Any] | pd.Series, times: Ints | None = None) -> Ints:
    """A number for each case, such as an animal at a time, that is the same in every fit."""
    cases = pd.DataFrame(
        {"name": pd.Categorical(names), "time": 0 if times is None else np.asarray(times, np.int64)}
    )
    return np.asarray(pd.util.hash_pandas_object(cases, index=False)).view(np.int64)


def publish_checked(store: Store, version: str, *, even_if_worse: bool = False) -> None:
    registry, kind = Registry(store), kind_of(version)
    if version not in (versions := registry.versions(kind)):
        raise InputError(
            f"there is no model {version}. Of its kind there are: {', '.join(versions) or 'none'}"
        )
    try:
        reason = stated_fault(registry.describe(version))
        if not reason:
            load_model(registry, version)
            reason = None if even_if_worse else _shortfall(registry, version)
        if reason:
            raise Refused(f"{version} is saved, and not published: {reason}")
    except Damaged as error:
        raise Refused(f"{version} is not published: {error}") from None
    registry.publish(version)


def _shortfall(registry: Registry, version: str) -> str | None:
    active = registry.active().get(kind_of(version))
    if active in (None, version):
        return None
    try:
        running = load_model(registry, active)
    except Damaged:
        return None
    overrule = f"To publish it all the same: herdstream models publish {version} --even-if-worse"
    if running.simulated != registry.describe(version)["simulated"]:
        if running.simulated:
            return None
        return f"it learnt from simulated animals, and real herds would lose {active}. {overrule}"
    found = compare(registry, version, active)
    if found is None:
        log.warning("%s and %s have no held-out data in common, so they were not compared.", version, active)
        return None
    scores = (
        f"a loss of {found.new_loss:.4g} against {found.active_loss:.4g}, on {found.cases:,} held-out cases"
    )
    if found.new_loss > found.active_loss + TOLERANCE * max(1, abs(found.active_loss)):
        return f"it scores worse than {active}, with {scores}. {overrule}"
    log.info("%s is no worse than %s: %s.", version, active, scores)
    return None


def compare(registry: Registry, version: str, active: str) -> Comparison | None:
    """Both versions' mean losses on the new one's held-out cases, without those that the active one learnt."""
    held_out = registry.held_out(version)
    if not held_out:
        return None
    active_loss = _unseen_loss(registry, active, held_out)
    weight = held_out.get("weight", np.ones(len(active_loss)))
    both = ~np.isnan(active_loss) & ~np.isnan(held_out["loss"]) & (weight > 0)
    if not both.any():
        return None
    losses = (float(np.average(each[both], weights=weight[both])) for each in (held_out["loss"], active_loss))
    return Comparison(int(both.sum()), *losses)


def _unseen_loss(registry: Registry, active: str, held_out: Arrays) -> Floats:
    """A version is refitted on all its data, so where it was scored on a case, that earlier loss stands."""
    loss = np.array(job_of(kind_of(active)).held_out_loss(registry.load(active), held_out), float)
    try:
        own = registry.held_out(active) or {}
    except Damaged:
        own = {}
    if "trained" in own:
        loss[np.isin(held_out["case"], own["trained"])] = np.nan
    if "case" in own:
        earlier = (
            pd.Series(own["loss"], dtype=float)
            .groupby(own["case"])
            .mean()
            .reindex(held_out["case"])
            .to_numpy()
        )
        loss = np.where(np.isin(held_out["case"], own["case"]) & ~np.isnan(loss), earlier, loss)
    return loss
