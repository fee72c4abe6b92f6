"""What a rule sees at one evaluation: the history, the animals and their settings."""

from collections.abc import Callable, Hashable
from datetime import datetime
from typing import Any, TypeVar, cast
from zoneinfo import ZoneInfo

import numpy as np

from herdstream.models.baselines import median
from herdstream.models.geodesy import centre_of, to_space
from herdstream.models.kernel import Floats, Ints
from herdstream.models.ledger import Ledger, ranges
from herdstream.models.units import DAY_US, HOUR_US, SECOND_US
from herdstream.streams.alerts.cast import Cast
from herdstream.streams.alerts.feeds import RECENT, TRACK, Feed
from herdstream.streams.alerts.history import History

Shared = TypeVar("Shared")

MAX_POSITION_AGE_US = 12 * HOUR_US


class Scene:
    def __init__(
        self,
        history: History,
        animals: Cast,
        clock_span_us: tuple[int, int],
        open_rules: set[str],
        *,
        live: bool,
    ) -> None:
        self.history, self.cast, self.roster, self.names = history, animals, animals.roster, animals.names
        # For rules that go by the clock: they judge the times after the first, up to the second.
        self.clock_span_us = clock_span_us
        self.live = live
        # A rule with no open alert need not work out who is fine.
        self.open_rules = open_rules
        self._shared: dict[Hashable, Any] = {}

    def __getitem__(self, feed: Feed) -> Ledger:
        return self.history.ledger(feed)

    def shared(self, work: Callable[..., Shared], *arguments: Hashable) -> Shared:
        """`work(scene, *arguments)`, done once for all the rules that ask."""
        if (key := (work, *arguments)) not in self._shared:
            self._shared[key] = work(self, *arguments)
        return cast(Shared, self._shared[key])

    def with_earlier(self, feed: Feed, rows: Ints, count: int, span_us: int = DAY_US) -> Ints:
        """New rows, and up to so many before each subject's first, from no further back than a span."""
        ledger = self[feed]
        subject = ledger.subject(rows)
        firsts = np.flatnonzero(np.diff(subject, prepend=-1))
        lasts = np.append(firsts[1:], len(rows)) - 1
        earliest = ledger.after(subject[firsts], ledger.time_us(rows[firsts]) - span_us)
        return ranges(np.maximum(rows[firsts] - count, earliest), rows[lasts] + 1)

    def points_m(self, feed: Feed, rows: Ints) -> Floats:
        return to_space(self[feed].values[rows].astype(float), self.history.planar)

    def current_rows(self, feed: Feed, animals: Ints, instants_us: Ints) -> Ints:
        """As [animal, instant], the fix that says where each one is. -1 once the next is well overdue."""
        ledger = self[feed]
        rows = ledger.latest(animals[:, None], instants_us)
        known = np.flatnonzero(rows >= 0)
        age_us = instants_us[known % len(instants_us)] - ledger.time_us(rows.flat[known])
        old, age_us = known[age_us > feed.cell_us], age_us[age_us > feed.cell_us]
        distinct, place = np.unique(rows.flat[old], return_inverse=True)
        allowed_us = np.minimum(ledger.intervals_us(distinct) * 3 // 2, MAX_POSITION_AGE_US)
        rows.flat[old[age_us > allowed_us[place]]] = -1
        return rows

    def local(self, time_us: int) -> datetime:
        return datetime.fromtimestamp(int(time_us) // SECOND_US, ZoneInfo(self.roster.timezone or "UTC"))

    def when(self, time_us: int) -> str:
        """For a message, which is still read hours later."""
        local = self.local(time_us)
        return f"{local.day} {local:%b %H:%M}" + ("" if self.roster.timezone else " UTC")

    def where(self, animal: int | None, time_us: int) -> tuple[float | None, float | None]:
        """The last known lon and lat of an animal, or of the herd's middle."""
        animals = np.arange(len(self.names)) if animal is None else np.array([animal])
        found = [
            (int(self[feed].time_us(rows).max()), feed.name, self[feed].values[rows].astype(float))
            for feed in ((TRACK,) if animal is None else (TRACK, RECENT))
            if len(rows := (each := self[feed].latest(animals, time_us))[each >= 0])
        ]
        if not found or self.history.planar:
            return None, None
        positions = max(found, key=lambda each: each[:2])[2]
        # Around their mean, so that a herd across the antimeridian has its middle there.
        centre = centre_of(positions, planar=False)
        lon, lat = (centre + median((positions - centre + 180) % 360 - 180, axis=0) + 180) % 360 - 180
        return round(float(lon), 5), round(float(lat), 5)
