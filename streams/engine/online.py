"""The stages that are fed by results, not by observations: published followers, and the alert rules.

They remember more than a bounded past, so a recomputation does not replace their rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from herdstream.models.units import BEGINNING_US, DAY_US, END_US
from herdstream.records import arrays
from herdstream.records.identity import Resolver
from herdstream.records.model_kinds import FOLLOWER_KINDS
from herdstream.records.results import result
from herdstream.records.storage.merging import Piece, in_slices, standing_rows
from herdstream.records.storage.snapshot import ALL_TIME, Snapshot, Span
from herdstream.streams.alerts.watch import COLUMNS, Watch
from herdstream.streams.live.following import Following, good_fixes
from herdstream.streams.live.loading import NO_MODELS, Published
from herdstream.streams.log.interface import now_us

Tables = dict[str, pa.Table]


@dataclass
class Online:
    following: Following = field(default_factory=Following)
    watch: Watch = field(default_factory=Watch)

    def advance(
        self,
        herd_id: str,
        results: Tables,
        clock_us: int,
        complete_until_us: int,
        resolver: Resolver,
        published: Published,
        *,
        live: bool,
        at_once: bool = False,
        turn: float = 0.0,
    ) -> Tables:
        """Take a herd's new results, and give the followers' rows and any `alerts`."""
        found = self.following.advance(herd_id, results.get("fixes"), complete_until_us, published)
        if results or found:
            self.watch.observe(results | found)
        alerts = self.watch.advance(herd_id, clock_us, resolver, live=live, at_once=at_once, turn=turn)
        return found | {"alerts": alerts} if alerts else found


def newest_result_us(snapshot: Snapshot, herd_id: str) -> int | None:
    """The time of a herd's last good observation. Flagged rows may lie years ahead, and do not count."""
    hours_us = [piece.group.last_us for piece in snapshot.pieces(result("herd_hourly"), herd_id)]
    span = Span(max(hours_us, default=BEGINNING_US), now_us() + DAY_US)
    newest_us = max(hours_us, default=None)
    for name in ("fixes", "activity", "readings"):
        for piece in sorted(
            snapshot.pieces(result(name), herd_id, span), key=lambda each: -each.group.last_us
        ):
            if newest_us is not None and piece.group.last_us <= newest_us:
                break
            rows = snapshot.load(piece, span, lambda column: column in ("time", "flag"))
            if rows and len(rows := good_fixes(rows) if name == "fixes" else rows):
                newest_us = max(int(arrays.times_us(rows).max()), newest_us or BEGINNING_US)
    return newest_us


def latest_part(span: Span, pieces: list[Piece], max_rows: int) -> Span:
    """The end of a span, which holds about so many of the pieces' rows at most."""
    rows = 0
    for piece in sorted(pieces, key=lambda each: -each.group.last_us):
        if rows > max_rows:
            return Span(piece.group.last_us, span.end_us)
        rows += piece.group.rows
    return span


def _stored_results(
    snapshot: Snapshot, herd_id: str, span: Span, tables: set[str]
) -> Iterator[tuple[int, Tables]]:
    """Slices of a herd's results in time order, each with a time before which every row has now been given."""
    newest_us = newest_result_us(snapshot, herd_id)
    if newest_us is None:
        return
    span = Span(max(span.start_us, BEGINNING_US), min(span.end_us, newest_us + 1))

    def load(piece: Piece) -> pa.Table | None:
        if piece.table != result("hourly"):
            return snapshot.load(piece, span)
        # It has hundreds of columns.
        return snapshot.load(piece, span, lambda name: name.startswith(("herd_id", *COLUMNS["hourly"])))

    pieces = [piece for name in tables for piece in snapshot.pieces(result(name), herd_id, span)]
    for _, parts in in_slices(pieces, load):
        of_table = {
            name: [part for part in parts if part[0].table == result(name)] for name in sorted(tables)
        }
        found = {name: standing_rows(name, own) for name, own in of_table.items() if own}
        yield max(int(arrays.times_us(rows)[-1]) for rows in found.values()) + 1, found


def over_history(
    snapshot: Snapshot,
    herd_id: str,
    span: Span = ALL_TIME,
    resolver: Resolver | None = None,
    published: Published = NO_MODELS,
    online: Online | None = None,
    *,
    ends: bool = True,
) -> Iterator[Tables]:
    """Play stored results through fresh stages, or through `online`, and give what they find.

    Published followers run anew, and the stored rows of the others are watched. With `ends`, the play ends.
    """
    online, resolver = online or Online(), resolver or snapshot.census.resolver
    run_anew = {kind for kind in FOLLOWER_KINDS if published.for_herd(kind, herd_id)}
    for until_us, results in _stored_results(snapshot, herd_id, span, {"fixes", *COLUMNS} - run_anew):
        yield online.advance(
            herd_id, results, until_us, until_us, resolver, published, live=False, at_once=True
        )
    if ends:
        yield online.advance(herd_id, {}, END_US, END_US, resolver, published, live=False)
