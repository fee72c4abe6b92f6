"""Marks an active model as stale when its daily error on the stream has drifted upwards."""

import contextlib
import logging
from collections import defaultdict
from datetime import date, timedelta
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow.compute as pc

from herdstream.models.drift import drift_start
from herdstream.models.units import DAY_US, END_US
from herdstream.records import arrays
from herdstream.records.errors import HerdstreamError
from herdstream.records.results import result
from herdstream.records.storage.commits import FORMAT
from herdstream.records.storage.registry import Registry, kind_of
from herdstream.records.storage.snapshot import Snapshot, Span
from herdstream.records.storage.store import Store

log = logging.getLogger(__name__)

CHECK_INTERVAL_S = 3600
DAYS_KEPT = 400
# Of the herds that a model runs on, so many are followed, and of each herd's day so many rows.
HERDS_FOLLOWED = 20
ROWS_A_DAY = 500_000


class _Signal(NamedTuple):
    column: str
    # Makes a higher value the worse one.
    sign: int
    least_sd: float
    change: str


_SIGNALS = defaultdict(
    lambda: _Signal("surprise", 1, 0.15, "what it sees has surprised it more"),
    activity=_Signal("confidence", -1, 0.015, "it has been less sure of its classes"),
)


class Health(msgspec.Struct):
    """It is derived from the results, so a damaged one is just made again."""

    format: int = FORMAT
    # By herd and day since 1970; None for a day with nothing to judge by.
    errors: dict[str, dict[int, float | None]] = {}
    # Why the version is stale, if it is.
    stale: str | None = None


def _path(version: str) -> str:
    return f"drift/{version}.json"


def stored_health(store: Store, version: str) -> Health:
    with contextlib.suppress(FileNotFoundError, HerdstreamError):
        return store.read(_path(version), Health)
    return Health()


def check_active_models(store: Store) -> dict[str, Health]:
    """Take in the days that have ended since the last check. Returns the health of each active version."""
    active = Registry(store).active().values()
    snapshot = Snapshot(store) if active else None
    return {version: _checked(snapshot, version) for version in active if snapshot}


class DriftWatch:
    """Checks once an hour, and logs a version when it becomes stale."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._checked_at_s = 0.0
        self._told: set[str] = set()

    def check_if_due(self, now_s: float) -> None:
        if abs(now_s - self._checked_at_s) < CHECK_INTERVAL_S:
            return
        self._checked_at_s = now_s
        try:
            checked = check_active_models(self._store)
        except (HerdstreamError, OSError) as error:
            log.warning("Cannot check the models for drift: %s", error)
            return
        for version, health in checked.items():
            if health.stale and version not in self._told:
                self._told.add(version)
                log.warning("%s is stale: %s. Refit it.", version, health.stale)


def _checked(snapshot: Snapshot, version: str) -> Health:
    before, kind = stored_health(snapshot.store, version), kind_of(version)
    errors: dict[str, dict[int, float | None]] = {}
    for herd_id in sorted(snapshot.herds(), key=lambda each: each not in before.errors):
        if len(errors) < HERDS_FOLLOWED and (
            days := _days(snapshot, version, herd_id, before.errors.get(herd_id, {}))
        ):
            errors[herd_id] = days
    health = Health(FORMAT, errors, _verdict(errors, _SIGNALS[kind]))
    if health != before:
        # Someone who may only read the data directory still gets the answer.
        with contextlib.suppress(PermissionError):
            snapshot.store.blobs.replace(_path(version), msgspec.json.encode(health))
    return health


def _days(
    snapshot: Snapshot, version: str, herd_id: str, known: dict[int, float | None]
) -> dict[int, float | None]:
    """Back from the herd's last whole day, to the first that another version made."""
    kind = kind_of(version)
    signal, table = _SIGNALS[kind], result(kind)
    groups = [piece.group for piece in snapshot.pieces(table, herd_id) if piece.group.last_us < END_US]
    last_day = max((group.last_us // DAY_US for group in groups), default=0)
    days = {}
    for day in range(last_day - 1, last_day - DAYS_KEPT - 1, -1) if groups else ():
        if day in known:
            days[day] = known[day]
            continue
        span = Span(day * DAY_US, (day + 1) * DAY_US)
        pieces = snapshot.pieces(table, herd_id, span)
        pieces = pieces[:: 1 + sum(piece.group.rows for piece in pieces) // ROWS_A_DAY]
        load = partial(
            snapshot.load, span=span, columns=lambda name: name in ("time", "model", signal.column)
        )
        if parts := [rows for rows in map(load, pieces) if rows]:
            rows = arrays.join(parts)
            own = rows.filter(
                pc.starts_with(
                    pc.binary_join_element_wise(rows["model"].cast("string"), "+", ""), f"{version}+"
                )
            )
            if not len(own) and kind != "environment":
                break
            values = arrays.numbers(own, signal.column) if signal.column in own.column_names else np.empty(0)
            values = values[np.isfinite(values)]
            days[day] = signal.sign * float(values.mean()) if len(values) else None
    return days if any(error is not None for error in days.values()) else {}


def _verdict(errors: dict[str, dict[int, float | None]], signal: _Signal) -> str | None:
    """One herd's drift may be its own trouble, so it takes half of them."""
    first_days = []
    for of_herd in errors.values():
        known = {day: error for day, error in sorted(of_herd.items()) if error is not None}
        if (place := drift_start(list(known.values()), signal.least_sd)) is not None:
            first_days.append(list(known)[place])
    if not first_days or 2 * len(first_days) < len(errors):
        return None
    since = date(1970, 1, 1) + timedelta(days=min(first_days))
    return f"since {since} {signal.change}, in {len(first_days)} of {len(errors)} herds"
