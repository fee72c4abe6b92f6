"""Alerts and followers' rows for files, which no live engine sees.

A fetched source brings a small file every few minutes. So that each does not mean weeks of results read
again, the stages' state is kept at a few recent times. Those states are a cache: losing them costs only time.
"""

import hashlib
import logging
from collections import defaultdict
from itertools import pairwise
from typing import Any

import msgspec
import pyarrow as pa

from herdstream.models.units import DAY_US, END_US, HOUR_US, floor_to
from herdstream.records import arrays
from herdstream.records.errors import HerdstreamError
from herdstream.records.model_kinds import FOLLOWER_KINDS
from herdstream.records.observations import TIME
from herdstream.records.results import RESULTS, dead_letter_row, result
from herdstream.records.storage.checkpoint import dump_state, load_state
from herdstream.records.storage.commits import Stale
from herdstream.records.storage.draft import Draft
from herdstream.records.storage.snapshot import Snapshot, Span
from herdstream.streams.alerts.watch import LOOK_BACK_US
from herdstream.streams.engine.online import Online, newest_result_us, over_history
from herdstream.streams.live.loading import Published
from herdstream.streams.log.interface import now_us

log = logging.getLogger(__name__)

# The next file seldom reaches back further than one of these.
KEPT_AGES_US = (3 * DAY_US, 3 * HOUR_US)
# A problem that is still going on where the data end is news if they end less long ago than this.
FRESH_US = 2 * DAY_US
MAX_FOLLOWER_LOOK_BACK_US = 366 * DAY_US

Row = dict[str, Any]


class _Kept(msgspec.Struct):
    """The stages have had every row before the time in the file's name."""

    roster_number: int
    versions: list[str]
    online: Online


class FilePass:
    """Runs the online stages over a span whose results the snapshot already has."""

    def __init__(self, snapshot: Snapshot, span: Stale, published: Published) -> None:
        self._snapshot, self._span, self._published = snapshot, span, published
        self._blobs = snapshot.store.blobs
        self._folder = f"online/{hashlib.sha256(span.herd_id.encode()).hexdigest()[:32]}"
        followers = [each for kind in FOLLOWER_KINDS if (each := published.for_herd(kind, span.herd_id))]
        self._versions = [each.version for each in followers]
        self._look_back_us = max(
            [LOOK_BACK_US, *(min(each.model.look_back_us, MAX_FOLLOWER_LOOK_BACK_US) for each in followers)]
        )
        self._to_keep: dict[int, bytes] = {}

    def add_to(self, draft: Draft) -> None:
        """A fault in a rule or a model is met again at every try, so it must not hold up the herd's results."""
        try:
            self._run(draft)
        except (HerdstreamError, OSError, MemoryError):
            raise
        except Exception as error:
            log.exception("Herd %r has its results, and no alerts for them.", self._span.herd_id)
            self._to_keep.clear()
            reason = f"the alert rules or models of herd {self._span.herd_id} failed: {error!r}"
            draft.add(result("dead_letters"), "", dead_letter_row(now_us(), "engine_failure", reason, b""))

    def _run(self, draft: Draft) -> None:
        herd_id, span = self._span.herd_id, self._span
        last_us = newest_result_us(self._snapshot, herd_id)
        if last_us is None or last_us < span.start_us:
            return
        start_us, online = self._resumed()
        # Where later results exist, alerts that open in the span are followed into them to their end.
        end_us = min(last_us + 1, span.end_us + LOOK_BACK_US)
        is_newest = last_us < span.end_us + DAY_US
        keep_at_us = {floor_to(last_us - age_us, HOUR_US) for age_us in KEPT_AGES_US if is_newest}
        days_after_us = range(span.end_us, end_us, DAY_US)
        edges_us = sorted(
            {start_us, end_us, *(at for at in (*keep_at_us, *days_after_us) if start_us < at < end_us)}
        )
        alerts: dict[str, Row] = {}
        for from_us, to_us in pairwise(edges_us):
            if (
                from_us >= span.end_us
                and not is_newest
                and not any(map(self._is_unfinished, alerts.values()))
            ):
                break
            for found in over_history(
                self._snapshot,
                herd_id,
                Span(from_us, to_us),
                None,
                self._published,
                online,
                ends=to_us > last_us,
            ):
                for name, rows in found.items():
                    if name == "alerts":
                        alerts |= {row["alert_id"]: row for row in as_rows(rows)}
                    elif len(rows := arrays.within(rows, span.start_us, span.end_us)):
                        draft.add(result(name), herd_id, rows)
                draft.spill()
            if to_us in keep_at_us:
                self._to_keep[to_us] = dump_state(
                    _Kept(self._snapshot.census.roster_number, self._versions, online)
                )
        if news := self._news(list(alerts.values()), is_fresh=is_newest and now_us() - last_us < FRESH_US):
            draft.add(result("alerts"), herd_id, pa.Table.from_pylist(news, RESULTS["alerts"].schema))

    def _is_unfinished(self, alert: Row) -> bool:
        return alert["closed"] is None and alert["opened"] < self._span.end_us

    def _kept_times_us(self) -> list[int]:
        names = (path.rpartition("/")[2] for path in self._blobs.modified_s(self._folder))
        return sorted(int(name) for name in names if name.isdecimal())

    def _resumed(self) -> tuple[int, Online]:
        """The latest kept state from before the span. Later ones have not seen its rows, and are dropped."""
        for at_us in reversed(self._kept_times_us()):
            path = f"{self._folder}/{at_us}"
            if at_us <= self._span.start_us:
                try:
                    kept = load_state(self._blobs.read(path), _Kept)
                    if (kept.roster_number, kept.versions) == (
                        self._snapshot.census.roster_number,
                        self._versions,
                    ):
                        return at_us, kept.online
                except (FileNotFoundError, msgspec.DecodeError, ValueError, TypeError):
                    pass
            self._blobs.delete(path)
        return self._span.start_us - self._look_back_us, Online()

    def keep_states(self) -> None:
        """Call this once the span's rows are committed. One state stays for each age."""
        for at_us, state in self._to_keep.items():
            if at_us > 0:
                self._blobs.replace(f"{self._folder}/{at_us}", state)
        times_us = self._kept_times_us()
        wanted = (
            times_us[-1:]
            + [at for at in times_us if at <= times_us[-1] - KEPT_AGES_US[0] + KEPT_AGES_US[1]][-1:]
        )
        # A day's first state will in time be the older one.
        wanted += {at // DAY_US: at for at in reversed(times_us) if at > min(wanted)}.values()
        for at_us in set(times_us) - set(wanted):
            self._blobs.delete(f"{self._folder}/{at_us}")

    def _news(self, alerts: list[Row], *, is_fresh: bool) -> list[Row]:
        """An alert that has been stored stands, whichever pass or live engine found it. It can only be closed."""
        stored = defaultdict(list)
        for rows in self._snapshot.results("alerts", self._span.herd_id) if alerts else ():
            for row in as_rows(rows):
                stored[row["rule"], row["animal_id"]].append(row)
        news = []
        for alert in alerts:
            until_us = END_US if alert["closed"] is None else alert["closed"]
            same = [
                row
                for row in stored[alert["rule"], alert["animal_id"]]
                if row["alert_id"] == alert["alert_id"]
                or (row["opened"] < until_us and (row["closed"] is None or alert["opened"] < row["closed"]))
            ]
            if same and alert["closed"] is not None:
                news += [row | {"closed": alert["closed"]} for row in same if row["closed"] is None]
            elif not same and until_us >= self._span.start_us and alert["opened"] < self._span.end_us:
                is_going_on = is_fresh and alert["closed"] is None
                news.append(
                    alert | ({"notify": True, "raised": now_us()} if is_going_on else {"notify": False})
                )
        return news


def as_rows(alerts: pa.Table) -> list[Row]:
    """With times as microseconds."""
    schema = pa.schema(
        {field.name: pa.int64() if field.type == TIME else field.type for field in alerts.schema}
    )
    return list(alerts.cast(schema).to_pylist())
