"""The engine's environment stage: pairs field measurements with the herd's hours, and estimates each hour."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from herdstream.models.environment.online import MAX_VARIABLES, OnlineEnvironment
from herdstream.models.flags import flag_time
from herdstream.models.kernel import Floats
from herdstream.models.units import BEGINNING_US, DAY_US, HOUR_US, floor_to
from herdstream.records import arrays
from herdstream.records.identity import Resolver
from herdstream.records.observations import NO_HERD
from herdstream.records.storage.commits import Stale
from herdstream.streams.engine.hours import CONDITIONS, ClosedHour
from herdstream.streams.engine.output import Output
from herdstream.streams.live.environment import Following, PublishedEnvironment

# A measurement can be entered this long after it was taken and still meet its hour.
MEMORY_US = 14 * DAY_US
MAX_WAITING = 100_000
NOWHERE = math.nan, math.nan


def paddock_at(resolver: Resolver, lon: float, lat: float, likely: str = "") -> str:
    """Empty if the place is in none. Where paddocks overlap, the `likely` one wins."""
    names = () if math.isnan(lon) else (likely, *resolver.roster.paddocks)
    return next((name for name in names if resolver.is_in_paddock(name, lon, lat)), "")


class Measurement(NamedTuple):
    time_us: int
    variable: str
    value: float
    paddock: str
    # It named no herd, so it counts only if this herd was in the paddock.
    by_paddock: bool
    # Equal rows that arrived together are replicates, and count from 0. Those that come again are repeats.
    replicate: int


@dataclass
class Environment:
    learner: OnlineEnvironment = field(default_factory=OnlineEnvironment)
    # The herd's CONDITIONS in recent hours.
    conditions: dict[int, Floats] = field(default_factory=dict)
    # The herd's centre in recent hours, as lon and lat.
    centres: dict[int, tuple[float, float]] = field(default_factory=dict)
    waiting: set[Measurement] = field(default_factory=set)
    # Recently learnt, so that one sent twice counts once.
    learnt: set[Measurement] = field(default_factory=set)
    following: Following = field(default_factory=Following)

    def admit(self, table: pa.Table, output: Output) -> None:
        columns = [
            arrays.times_us(table).tolist(),
            *(table[name].to_pylist() for name in ("variable", "value", "paddock", "herd_id")),
        ]
        arrived = Counter(zip(arrays.times_us(table, "received_at").tolist(), *columns, strict=True))
        new = {
            Measurement(time_us, variable, value, paddock or "", herd_id == NO_HERD, replicate)
            for (received_us, time_us, variable, value, paddock, herd_id), count in arrived.items()
            if value is not None and math.isfinite(value) and not flag_time(time_us, received_us)
            for replicate in range(count)
        } - self.learnt
        newest_hour_us = max(self.conditions, default=BEGINNING_US)
        if output.herd_id == NO_HERD or any(each.time_us < newest_hour_us + HOUR_US for each in new):
            output.stale.append(Stale(output.herd_id))
        self.waiting |= {each for each in new if each.time_us >= newest_hour_us - MEMORY_US}
        if len(self.waiting) > MAX_WAITING:
            self.waiting = set(sorted(self.waiting)[-MAX_WAITING // 2 :])

    def close_hour(
        self,
        hour: ClosedHour,
        resolver: Resolver,
        output: Output,
        published: PublishedEnvironment | None = None,
    ) -> None:
        """Learn from what was measured before the hour, then estimate it.

        So no estimate has seen a measurement of its own hour, and each can be scored against it.
        """
        start_us = hour.start_us
        if self.following.version != (version := published.version if published else None):
            self.following = Following(version)
        if math.isfinite(hour.conditions["lon"]):
            self.centres[start_us] = hour.conditions["lon"], hour.conditions["lat"]
        variables, due = self._take_due(start_us, resolver)
        surprises: defaultdict[str, list[float]] = defaultdict(list)
        newest: dict[str, float] = {}
        # Values from one hour are one measurement. Learnt one by one, each would give the next away.
        for (hour_us, variable), values in due.items():
            value, features = sum(each / len(values) for each in values), self._features(hour_us)
            self.learner.learn(variable, value, features)
            newest[variable] = value
            surprise = (
                self.following.learn(published, variable, hour_us, value, features) if published else None
            )
            if surprise is not None:
                surprises[variable].append(surprise)
        self._remember(start_us, hour.conditions)
        if not variables and not published:
            return
        features = self._features(start_us)
        if published:
            self.following.move_to(
                paddock_at(resolver, *self.centres.get(start_us, NOWHERE), self.following.paddock)
            )
        estimates = self.following.estimates(published, hour, output, features) if published else {}
        for variable in sorted(variables | estimates.keys()):
            estimate = estimates.get(variable) or self.learner.estimate(variable, features)
            learnt = {
                "surprise": fmean(surprises[variable] or [math.nan]),
                "measured": newest.get(variable, math.nan),
            }
            output.add_herd_row("environment", start_us, {"variable": variable} | estimate._asdict() | learnt)

    def _take_due(
        self, start_us: int, resolver: Resolver
    ) -> tuple[set[str], dict[tuple[int, str], list[float]]]:
        """The variables measured by the end of an hour, and the values from before it, by hour and variable."""
        variables = set(self.learner.variables())
        due: defaultdict[tuple[int, str], list[float]] = defaultdict(list)
        for each in sorted(each for each in self.waiting if each.time_us < start_us + HOUR_US):
            if not self._is_of_the_herds_ground(each, resolver):
                self.waiting.remove(each)
                continue
            if len(variables) < MAX_VARIABLES:
                variables.add(each.variable)
            if each.time_us < start_us:
                self.waiting.remove(each)
                self.learnt.add(each)
                if each.variable in variables:
                    due[floor_to(each.time_us, HOUR_US), each.variable].append(each.value)
        return variables, due

    def _remember(self, start_us: int, conditions: dict[str, float]) -> None:
        self.conditions[start_us] = np.array([conditions.get(name) for name in CONDITIONS], float)
        while (oldest_us := next(iter(self.conditions))) < start_us - MEMORY_US - DAY_US:
            del self.conditions[oldest_us]
            self.centres.pop(oldest_us, None)
        self.learnt = {each for each in self.learnt if each.time_us >= start_us - MEMORY_US}
        self.following.forget(start_us - MEMORY_US - HOUR_US)

    def _is_of_the_herds_ground(self, measurement: Measurement, resolver: Resolver) -> bool:
        """By the herd's centre in the measurement's hour, or else in its last hour with fixes within a day.

        A measurement that names the herd counts unless the herd was in another paddock than the one named.
        """
        if measurement.paddock not in resolver.roster.paddocks:
            return not measurement.by_paddock
        hour_us = floor_to(measurement.time_us, HOUR_US)
        centres = (
            self.centres[at_us]
            for at_us in range(hour_us, hour_us - DAY_US, -HOUR_US)
            if at_us in self.centres
        )
        if (centre := next(centres, None)) is None:
            return not measurement.by_paddock
        paddock = paddock_at(resolver, *centre, measurement.paddock)
        return paddock == measurement.paddock or not (paddock or measurement.by_paddock)

    def _features(self, hour_us: int) -> dict[str, float]:
        angle = 2 * math.pi * (hour_us % DAY_US) / DAY_US
        features = {"hour_sin": math.sin(angle), "hour_cos": math.cos(angle)}
        day = [
            self.conditions[at_us]
            for at_us in range(hour_us, hour_us - DAY_US, -HOUR_US)
            if at_us in self.conditions
        ]
        if day:
            counts = np.isfinite(day).sum(axis=0)
            means = np.nansum(day, axis=0) / np.where(counts, counts, np.nan)
            features |= {f"{name}_24h": mean for name, mean in zip(CONDITIONS, means.tolist(), strict=True)}
        if hour_us in self.conditions:
            features |= zip(CONDITIONS, self.conditions[hour_us].tolist(), strict=True)
        return features
