"""What one request may see. Every query of the dashboard reads through this."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from herdstream.models.kernel import Ints
from herdstream.models.units import BEGINNING_US, END_US, HOUR_US, MINUTE_US, SECOND_US
from herdstream.records import arrays
from herdstream.records.errors import InputError
from herdstream.records.observations import NO_HERD
from herdstream.records.results import archived, result
from herdstream.records.roster import Roster
from herdstream.records.storage.commits import Stale
from herdstream.records.storage.merging import Piece, standing_rows
from herdstream.records.storage.snapshot import Span
from herdstream.streams.dashboard.stored import MAX_PIECES, MAX_ROWS, Member, Stored, is_timed
from herdstream.streams.export.viewing import VEILED_TABLES, check_herds, shown_span, veiled
from herdstream.streams.log.latest import HerdNow
from herdstream.streams.web.grants import Forbidden, Grant

FILES_AT_ONCE = 2
# The store lists a new collar within this time.
NEW_FOR_US = 2 * MINUTE_US


class View:
    def __init__(
        self, stored: Stored, latest: dict[str, HerdNow], grant: Grant, now_us: int, timezone: str | None
    ) -> None:
        self.grant, self.now_us = grant, now_us
        self.snapshot = stored.snapshot()
        self.timezone = timezone or self.snapshot.census.resolver.roster.timezone or "UTC"
        self._stored, self._latest = stored, latest
        # The newest moment that the token may know of.
        self.until_us = now_us - round(grant.delay_s * SECOND_US)

    @cached_property
    def herds(self) -> list[str]:
        known = {*self.snapshot.herds(), *self._latest} - {NO_HERD}
        return sorted(filter(self.grant.covers, known))

    @cached_property
    def current_herds(self) -> list[str]:
        """Without those whose animals the site has all put in others. Their old alerts still name them."""
        return [
            herd_id
            for herd_id in self.herds
            if herd_id in self.snapshot.members
            or ((heard := self._heard(herd_id)) and (heard.fixes or heard.activities))
            or self.snapshot.pieces(archived("measurements"), herd_id)
        ]

    def chosen(self, herds: Sequence[str]) -> list[str]:
        """The named herds, or with none named all that the token has."""
        check_herds(self.grant, herds)
        if unknown := set(herds).difference(self.herds):
            raise InputError(f"there is no herd {min(unknown)!r}")
        return list(dict.fromkeys(herds)) or self.current_herds

    def check_unveiled(self, what: str) -> None:
        if self.grant.is_veiled:
            raise Forbidden(f"{what} would give away exact positions, so this token may not read them")

    def names(self, herd_id: str) -> list[str]:
        """By number. It grows as rows are read."""
        return self._stored.numbering(herd_id).names

    def numbers(self, herd_id: str, names: Sequence[str]) -> Ints:
        return self._stored.numbering(herd_id).numbers(pa.array(names, pa.string()))

    def members(self, herd_id: str, at_us: int | None = None) -> list[Member]:
        """Collars that are on the herd's animals at a time, or ever were."""
        return [
            each
            for each in self.snapshot.members.get(herd_id, ())
            if each.standing != "undeployed" and (at_us is None or each.start_us <= at_us < each.end_us)
        ]

    def latest(self, herd_id: str) -> HerdNow | None:
        """Its positions are exact: read them through `latest_fixes`."""
        return None if self.grant.delay_s or not self.grant.covers(herd_id) else self._heard(herd_id)

    def _heard(self, herd_id: str) -> HerdNow | None:
        """An animal that the store does not list is either new, or has since been renamed or moved by the site."""
        heard = self._latest.get(herd_id)
        if not heard or heard.played or self.snapshot.census.resolver.roster == Roster():
            return heard
        listed, since_us = self.snapshot.animal_ids.get(herd_id, set()), self.now_us - NEW_FOR_US

        def current(newest: dict[str, Any]) -> dict[str, Any]:
            if newest.keys() <= listed:
                return newest
            return {name: each for name, each in newest.items() if name in listed or each.time_us > since_us}

        return msgspec.structs.replace(
            heard, fixes=current(heard.fixes), activities=current(heard.activities)
        )

    def is_live(self, herd_id: str) -> bool:
        """Its clock is the wall's. A herd that was only processed or played has that of its newest data."""
        heard = self.latest(herd_id)
        return heard is not None and not heard.played

    def latest_fixes(self, herd_id: str) -> pa.Table | None:
        heard = self.latest(herd_id)
        if not heard or not heard.fixes:
            return None
        time_us, *coordinates = zip(*heard.fixes.values(), strict=True)
        rows = pa.table(
            {"animal_id": self.numbers(herd_id, list(heard.fixes)), "time": pa.array(time_us, pa.int64())}
            | {"flag": arrays.same_text("", len(time_us))}
            | {
                name: pa.array(values, pa.float64())
                for name, values in zip(("lon", "lat", "x", "y"), coordinates, strict=True)
            }
        )
        return veiled(rows, "fixes", self.grant.coarse_m) if self.grant.is_veiled else rows

    def extent(self, herd_id: str) -> Span | None:
        """From the herd's first good data to its newest. Stored ones are known to the hour."""
        times_us = []
        for piece in self._pieces("herd_hourly", herd_id, Span()):
            times_us += [piece.group.first_us, piece.group.last_us + HOUR_US]
        if not times_us:
            # Collars with no GPS or acceleration close no hours.
            for piece in filter(is_timed, self._pieces("readings", herd_id, Span())):
                times_us += [piece.group.first_us, piece.group.last_us + 1]
        if heard := self.latest(herd_id):
            heard_us = [fix.time_us for fix in heard.fixes.values()]
            newest_us = max(heard_us + [each.time_us for each in heard.activities.values()], default=0)
            times_us += [newest_us - newest_us % HOUR_US, newest_us + 1] if newest_us else []
        elif times_us:
            # Hours close well after their fixes are stored. A flagged fix may have any time, hence the limit.
            recent = self._pieces("fixes", herd_id, Span(max(times_us), END_US))
            for piece in sorted(recent, key=lambda each: -each.group.last_us)[:3]:
                rows = good_fixes(self._rows("fixes", piece, Span(max(times_us), END_US)))
                times_us += [int(arrays.times_us(rows).max()) + 1] if len(rows) else []
        if not times_us:
            return None
        end_us = min(max(times_us), self.until_us) if self.grant.delay_s else max(times_us)
        # The hour that a fresh file closed last may not be over yet.
        if not heard and end_us - HOUR_US < self.now_us < end_us:
            end_us = self.now_us
        return Span(min(times_us), end_us) if min(times_us) < end_us else None

    def _pieces(self, table: str, herd_id: str, span: Span) -> list[Piece]:
        if table == "dead_letters":
            if not self.grant.is_operator:
                return []
        else:
            check_herds(self.grant, [herd_id])
        if self.grant.is_veiled and table not in VEILED_TABLES:
            return []
        return self.snapshot.pieces(result(table), herd_id, shown_span(table, span, self.grant, self.now_us))

    def _rows(self, table: str, piece: Piece, span: Span) -> pa.Table:
        return self._shown(table, self._stored.rows(self.snapshot, table, piece), span)

    def _shown(self, table: str, rows: pa.Table, span: Span, hidden: Iterable[Stale] = ()) -> pa.Table:
        if not len(rows):
            return rows
        span, time_us = shown_span(table, span, self.grant, self.now_us), arrays.times_us(rows)
        wanted = (time_us >= span.start_us) & (time_us < span.end_us)
        for each in hidden:
            wanted &= (time_us < each.start_us) | (time_us >= each.end_us)
        rows = rows if wanted.all() else rows.filter(wanted)
        return veiled(rows, table, self.grant.coarse_m) if self.grant.is_veiled else rows

    def hours(self, herd_id: str, span: Span) -> list[pa.Table]:
        """The parts of `hourly` in a span. Of two rows for one animal and hour, the later part's stands."""
        pieces = sorted(self._pieces("hourly", herd_id, span), key=lambda piece: piece[:2])
        hidden: dict[str, set[Stale]] = {
            piece.path: set() for piece in pieces if not self._is_replaced(piece)
        }
        for piece in (each for each in pieces if each.path in hidden):
            hidden[piece.path].update(self.snapshot.hidden_spans(piece))
        with ThreadPoolExecutor(FILES_AT_ONCE) as threads:
            files = list(threads.map(self._stored.hourly_file, hidden))
        parts = (
            self._shown("hourly", file[herd_id], span, spans)
            for file, spans in zip(files, hidden.values(), strict=True)
        )
        return [rows for rows in parts if len(rows)]

    def table(self, table: str, herd_id: str, span: Span) -> pa.Table | None:
        """A table of the herd as a whole, in time order."""
        pieces = sorted(self._pieces(table, herd_id, span), key=lambda piece: piece[:2])
        parts = [(piece, rows) for piece in pieces if len(rows := self._rows(table, piece, span))]
        return standing_rows(table, parts) if parts else None

    def newest(
        self, table: str, herd_id: str, span: Span, share: float = 1.0
    ) -> Iterator[tuple[int, pa.Table]]:
        """Parts from the end of a span backwards, each with a time that no later one passes.

        They stop at a share of the limits, so that fast collars cost no more than slow ones.
        """
        pieces = sorted(
            (piece for piece in self._pieces(table, herd_id, span) if not self._is_replaced(piece)),
            key=lambda piece: (min(piece.group.last_us, span.end_us), piece.group.first_us),
            reverse=True,
        )[: max(2, round(MAX_PIECES * share))]
        room = MAX_ROWS * share
        for piece, following in zip(pieces, [*pieces[1:], None], strict=False):
            if len(rows := self._rows(table, piece, span)):
                yield following.group.last_us if following else BEGINNING_US, rows
            if (room := room - len(rows)) <= 0:
                return

    def _is_replaced(self, piece: Piece) -> bool:
        first_us, last_us = piece.group.first_us, piece.group.last_us
        return any(
            each.start_us <= first_us and last_us < each.end_us for each in self.snapshot.hidden_spans(piece)
        )


def good_fixes(rows: pa.Table) -> pa.Table:
    if not len(rows):
        return rows
    flags = arrays.single(rows["flag"]).dictionary_encode()
    is_good = (flags.dictionary.to_numpy(zero_copy_only=False) == "")[flags.indices.to_numpy()]
    return rows if is_good.all() else rows.filter(is_good)


def values(rows: pa.Table, name: str) -> NDArray[Any]:
    """NaN where a number is absent, as are the columns that are empty or that the token may not see."""
    if name not in rows.column_names:
        return np.full(len(rows), np.nan, np.float32)
    return np.asarray(arrays.single(rows[name]).to_numpy(zero_copy_only=False))


def joined_values(parts: list[pa.Table], name: str) -> NDArray[Any]:
    return np.concatenate([values(rows, name) for rows in parts]) if parts else np.empty(0, np.int64)


def joined_times_us(parts: list[pa.Table]) -> Ints:
    return np.concatenate([np.empty(0, np.int64), *map(arrays.times_us, parts)])
