"""Each herd's newest results, on their way from a partition to the web process ahead of the next commit."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from herdstream.records import arrays

# A partition reports every herd each second, or in turns if that would be more animals than this.
ANIMALS_PER_S = 250
INTERVAL_S = 1.0
# A smaller herd costs as much to report.
SMALLEST_HERD = 25
# With the longest ids, a message of this many animals is well under Kafka's limit.
ANIMALS_PER_MESSAGE = 500
MAX_HELD_TABLES = 256
_OF_THE_HERD = ("herd", "correlation")


class FixNow(NamedTuple):
    time_us: int
    # Lon and lat, or else x and y.
    lon: float | None
    lat: float | None
    x: float | None
    y: float | None


class ActivityNow(NamedTuple):
    time_us: int
    activity: str


class HerdNow(msgspec.Struct, frozen=True):
    """What has been heard since the web process started. The store has whatever is missing here."""

    herd_id: str
    # It brings its own clock.
    played: bool
    # By animal.
    fixes: dict[str, FixNow] = {}
    activities: dict[str, ActivityNow] = {}
    # The newest row of `herd` and of `correlation`, with `time` in microseconds.
    measures: dict[str, dict[str, Any]] = {}


def _newest_of_each(tables: list[pa.Table]) -> pa.Table:
    """Each animal's newest row that has no flag."""
    newest = _newest_in(tables[-1])
    # The dictionary names the whole herd, so the last table is enough if it has everyone. Joining is slow.
    if len(newest) == len(arrays.single(newest["animal_id"]).dictionary):
        oldest_us = arrays.times_us(newest).min()
        if all(arrays.times_us(each).max() < oldest_us for each in tables[:-1]):
            return newest
    return _newest_in(arrays.join(tables))


def _newest_in(rows: pa.Table) -> pa.Table:
    animals = arrays.single(rows["animal_id"])
    order = np.argsort(arrays.times_us(rows), kind="stable")
    if "flag" in rows.column_names:
        flags = arrays.single(rows["flag"])
        order = order[flags.indices.to_numpy()[order] == flags.dictionary.index("").as_py()]
    last = np.full(len(animals.dictionary), -1)
    np.maximum.at(last, animals.indices.to_numpy()[order], np.arange(len(order)))
    return rows.take(order[last[last >= 0]])


class News:
    """A partition's side. Rows are only put by until their herd's turn comes."""

    def __init__(self) -> None:
        # The herd that has waited longest comes first.
        self._held: defaultdict[str, defaultdict[str, list[pa.Table]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._played: dict[str, bool] = {}
        self._due_at_s = 0.0

    def add(self, herd_id: str, played: bool, results: dict[str, pa.Table]) -> None:
        for name in results.keys() & {"fixes", "activity", *_OF_THE_HERD}:
            self._played[herd_id] = played
            held = self._held[herd_id][name]
            held.append(results[name])
            if name in _OF_THE_HERD:
                del held[:-1]
            elif len(held) > MAX_HELD_TABLES:
                held[:] = [_newest_of_each(held)]

    def take(self, now_s: float) -> list[HerdNow]:
        if now_s < self._due_at_s or not self._held:
            return []
        news: list[HerdNow] = []
        animals = 0
        while self._held and animals < ANIMALS_PER_S * INTERVAL_S:
            herd_id = next(iter(self._held))
            for each in self._of_herd(herd_id, self._held.pop(herd_id)):
                news.append(each)
                animals += max(len(each.fixes), len(each.activities), SMALLEST_HERD)
        self._due_at_s = now_s + max(INTERVAL_S, animals / ANIMALS_PER_S)
        return news

    def _of_herd(self, herd_id: str, held: dict[str, list[pa.Table]]) -> Iterator[HerdNow]:
        found: dict[str, list[tuple[str, Any]]] = {"fixes": [], "activity": []}
        for name, kind in (("fixes", FixNow), ("activity", ActivityNow)):
            if name in held:
                rows = _newest_of_each(held[name])
                columns = [arrays.as_list(rows[column]) for column in kind._fields[1:]]
                values = map(kind._make, zip(arrays.times_us(rows).tolist(), *columns, strict=True))
                found[name] = list(zip(arrays.as_list(rows["animal_id"]), values, strict=True))
        measures = {
            name: rows[-1:].drop_columns("time").to_pylist()[0] | {"time": int(arrays.times_us(rows)[-1])}
            for name in _OF_THE_HERD
            for rows in held.get(name, ())
        }
        for start in range(0, max(1, *map(len, found.values())), ANIMALS_PER_MESSAGE):
            fixes, activities = (dict(each[start : start + ANIMALS_PER_MESSAGE]) for each in found.values())
            yield HerdNow(herd_id, self._played[herd_id], fixes, activities, measures)


class Latest:
    """The web process's side. What `herds` gives is never changed afterwards."""

    def __init__(self) -> None:
        self._herds: dict[str, HerdNow] = {}
        self._changing = threading.Lock()

    def hear(self, news: HerdNow) -> None:
        with self._changing:
            known = self._herds.get(news.herd_id) or HerdNow(news.herd_id, news.played)
            self._herds[news.herd_id] = HerdNow(
                news.herd_id,
                news.played,
                _with_newer(known.fixes, news.fixes),
                _with_newer(known.activities, news.activities),
                known.measures | news.measures,
            )

    def herds(self) -> dict[str, HerdNow]:
        with self._changing:
            return dict(self._herds)


def _with_newer(known: dict[str, Any], heard: dict[str, Any]) -> dict[str, Any]:
    return known | {
        animal: now
        for animal, now in heard.items()
        if animal not in known or known[animal].time_us <= now.time_us
    }
