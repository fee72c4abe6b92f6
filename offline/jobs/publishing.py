"""The checks that a version must pass to become the active one."""

import logging
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from herdstream.models.kernel import Floats, Ints
from herdstream.records.errors import InputError
from herdstream.records.site.settings import Site
from herdstream.records.storage.registry import Arrays, Damaged, Registry, Version, kind_of
from herdstream.records.storage.store import Store
from herdstream.streams.live.listing import stated_fault
from herdstream.streams.live.loading import load_model

log = logging.getLogger(__name__)

# A version that differs by rounding alone is not worse.
TOLERANCE = 1e-6
# Neighbouring cases are alike, which the standard error does not allow for.
CLEAR_STANDARD_ERRORS = 4


class Refused(InputError):
    """The active version stays."""


class Comparison(NamedTuple):
    """Mean losses on the held-out cases of one version: its own, and another version's."""

    cases: int
    own_loss: float
    other_loss: float
    # Of their difference.
    standard_error: float

    @property
    def own_is_worse(self) -> bool:
        return self.own_loss > self.other_loss + TOLERANCE * max(1, abs(self.other_loss))

    @property
    def other_is_worse(self) -> bool:
        return self._replace(own_loss=self.other_loss, other_loss=self.own_loss).own_is_worse

    @property
    def own_is_clearly_better(self) -> bool:
        return self.own_loss + CLEAR_STANDARD_ERRORS * self.standard_error + TOLERANCE < self.other_loss


class Job(Protocol):
    """What `offline/KIND/job.py` holds, for each of `records.model_kinds.KINDS`."""

    def refit(self, data: Path | str, site: Site, keys: dict[str, Any], publish: bool, /) -> dict[str, Any]:
        """Fit to the archive, with the keys of `[refit.KIND]`. It ends with `finish.finish_fit`."""

    def held_out_loss(self, version: Version, held_out: Arrays, /) -> Floats:
        """A version's loss on each case that another version kept, or NaN where it cannot be scored.

        Kept cases hold `case` (from `case_ids`) and `loss`, and may hold `weight` and `trained`, the ids of the
        other cases that were learnt from. The rest is the kind's own.
        """


def job_of(kind: str) -> Job:
    return cast(Job, import_module(f"herdstream.offline.{kind}.job"))


def case_ids(names: Sequence[str] | NDArray[Any] | pd.Series, times: Ints | None = None) -> Ints:
    """A number for each case, such as an animal at a time, that is the same in every fit."""
    cases = pd.DataFrame(
        {"name": pd.Categorical(pd.Index(names)), "time": 0 if times is None else np.asarray(times, np.int64)}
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
    new = compare(registry, version, active)
    if new and new.own_is_worse:
        return f"it scores worse than {active}: {_scores(new.own_loss, new.other_loss, new)}. {overrule}"
    # A fit to noise ties with any model on its own data, and shows what it is on the active one's.
    old = None if new and new.own_is_clearly_better else compare(registry, active, version)
    # Where the active one cannot be scored on the new cases, its own are all that there is to go by.
    if old and (old.own_is_clearly_better if new else old.other_is_worse):
        scores = _scores(old.other_loss, old.own_loss, old)
        return f"it scores worse than {active}: {scores} of {active}. {overrule}"
    if new:
        log.info("%s is no worse than %s: %s.", version, active, _scores(new.own_loss, new.other_loss, new))
    elif old:
        log.info("%s is no worse than %s: %s.", version, active, _scores(old.other_loss, old.own_loss, old))
    else:
        log.warning("%s and %s have no held-out data in common, so they were not compared.", version, active)
    return None


def _scores(new_loss: float, active_loss: float, found: Comparison) -> str:
    return f"a loss of {new_loss:.4g} against {active_loss:.4g}, on {found.cases:,} held-out cases"


def compare(registry: Registry, version: str, other: str) -> Comparison | None:
    """On a version's held-out cases, without those that the other one learnt."""
    held_out = _kept_cases(registry, version)
    if not held_out:
        return None
    own_loss, other_loss = held_out["loss"], _unseen_loss(registry, other, held_out)
    weight = held_out.get("weight", np.ones(len(own_loss)))
    both = ~np.isnan(other_loss) & ~np.isnan(own_loss) & (weight > 0)
    if not both.any():
        return None
    share = weight[both] / weight[both].sum()
    difference = np.nan_to_num(own_loss[both] - other_loss[both], posinf=1e9, neginf=-1e9)
    standard_error = float(np.linalg.norm(share * (difference - share @ difference)))
    return Comparison(
        len(share), float(share @ own_loss[both]), float(share @ other_loss[both]), standard_error
    )


def _kept_cases(registry: Registry, version: str) -> Arrays:
    try:
        return registry.held_out(version) or {}
    except Damaged as error:
        log.warning("%s. Its held-out cases are passed over.", error)
        return {}


def _unseen_loss(registry: Registry, version: str, held_out: Arrays) -> Floats:
    """A version is refitted on all its data, so where it was scored on a case, that earlier loss stands."""
    loss = np.array(job_of(kind_of(version)).held_out_loss(registry.load(version), held_out), float)
    own = _kept_cases(registry, version)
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
