"""Writes to the log: observations as they arrive, and the ticks that carry the clock and the active models."""

import dataclasses
import logging
import threading
import time
from collections.abc import Sequence
from typing import Any

import msgspec

from herdstream.records import messages
from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.identity import collars_by_herd
from herdstream.records.messages import DEAD_LETTER_BYTES, DeadLetter, DeadLetterKind, Frame, Tick
from herdstream.records.observations import NO_HERD, Observations
from herdstream.records.reading.files import ReadOptions
from herdstream.records.reading.json_rows import Rejection
from herdstream.records.storage.collars import Census
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.store import Store
from herdstream.streams.credentials import bytes_without_secrets, without_secrets
from herdstream.streams.history.importing import update_roster
from herdstream.streams.history.reviser import Reviser
from herdstream.streams.intake.confinement import Herds, confined
from herdstream.streams.log.interface import Log, Unavailable, now_us
from herdstream.streams.site_watch import SiteWatch
from herdstream.streams.web.grants import Forbidden

log = logging.getLogger(__name__)

TICK_INTERVAL_S = 0.5
# While a tick has been on its way for this long, writes are refused rather than left to wait behind it.
STALLED_TICK_S = 5.0
# The rest of a request's bad rows share dead letters, and are left out of the reply.
REJECTIONS_LISTED = 100


class Ingest:
    def __init__(self, store: Store, target: Log, options: ReadOptions) -> None:
        self.log = target
        self.store, self.options = store, options
        self._registry = Registry(store)
        self._site_watch = SiteWatch(options.site)
        self._census = Census(store)
        # By the sender's herds and the played herd, the herds that the roster has sent its rows to.
        self._played_into: dict[tuple[frozenset[str], str], set[str]] = {}
        self._roster_to_store = options.site.roster
        self._announced_models: dict[str, str] | None = None
        self._tick_failure: str | None = None
        self._tick_begun_s: float | None = None
        self._ticking, self._counting = threading.Lock(), threading.Lock()
        self._closing = threading.Event()
        self._follow_site()
        self.reviser = Reviser(store, lambda: self.options.site.retention)
        self._ticker = threading.Thread(target=self._keep_time, name="ticker")
        self._ticker.start()

    def _keep_time(self) -> None:
        while not self._closing.wait(TICK_INTERVAL_S):
            self._tick_begun_s = time.monotonic()
            try:
                self._follow_site()
                self._tick()
                self._tick_failure = None
            except Exception as error:
                if not self._tick_failure:
                    log.error("%s", error, exc_info=not isinstance(error, HerdstreamError | OSError))
                self._tick_failure = str(error) or repr(error)
            self._tick_begun_s = None

    def _write_problem(self) -> str | None:
        """Each tick reads the store and writes to every partition, so it finds an outage before requests do."""
        begun_s = self._tick_begun_s
        if not self._tick_failure and begun_s is not None and time.monotonic() - begun_s > STALLED_TICK_S:
            return f"the log or the data directory has not answered for {STALLED_TICK_S:g} s"
        return self._tick_failure

    def check_writable(self) -> None:
        if problem := self._write_problem():
            raise Unavailable(problem)

    def _follow_site(self) -> None:
        """Take up a changed site file, and rosters that other processes have stored."""
        if site := self._site_watch.changed():
            self.options, self._roster_to_store = dataclasses.replace(self.options, site=site), site.roster
        update_roster(self.store, self._roster_to_store)
        self._roster_to_store = None
        with self._counting:
            self._census = self._census.refreshed()

    def _tick(self, *, flush: bool = False) -> dict[str, int]:
        with self._ticking:
            models = self._registry.active()
            offsets = self.log.broadcast(
                messages.encode(
                    Tick(
                        clock_us=now_us(),
                        models=models,
                        roster_number=self._census.roster_number,
                        flush=flush,
                    )
                )
            )
            self._announced_models = models
            return offsets

    def _append(self, keyed: list[tuple[str, bytes]]) -> None:
        self.check_writable()
        # Data that follow a publication meet the new model even before the next tick, unless asking which is
        # active would add several trips to a bucket to every request.
        if self.store.is_folder and self._registry.active() != self._announced_models:
            self._tick()
        self.log.append(keyed)

    def _route(self, observations: Observations, allowed: Herds) -> dict[str, Observations]:
        resolver = self._census.resolver
        herds = resolver.route(confined(observations, allowed, resolver))
        collars = collars_by_herd(herds)
        with self._counting:
            self._census.admit(collars)
        return herds

    def _frames(
        self, herds: dict[str, Observations], played_until_us: int | None = None
    ) -> list[tuple[str, bytes]]:
        keyed = [
            (herd_id, frame)
            for herd_id, tables in herds.items()
            for frame in messages.pack(herd_id, tables, now_us(), played_until_us)
        ]
        for herd_id, frame in keyed:
            if herd_id == NO_HERD:
                self.log.broadcast(
                    messages.encode(msgspec.structs.replace(messages.decode(frame), copy=True))
                )
        return keyed

    def dead_letter(self, reason: str, message: bytes) -> None:
        """Keep input that cannot be used, with the reason."""
        self.dead_letters([(reason, message)])

    def dead_letters(self, reasons_and_messages: Sequence[tuple[str, bytes]]) -> None:
        self._append([_dead_letter("bad_input", *each) for each in reasons_and_messages])

    def accept(
        self, observations: Observations, rejections: Sequence[Rejection] = (), allowed: Herds = None
    ) -> dict[str, Any]:
        """Put live observations in the log, and rejected rows among the dead letters. Returns a reply.

        If any is not of the allowed herds, nothing is stored.
        """
        keyed = self._frames(self._route(observations, allowed))
        listed, rest = rejections[:REJECTIONS_LISTED], rejections[REJECTIONS_LISTED:]
        keyed += [
            _dead_letter("bad_row", f"row {each.row}: {each.reason}", each.text.encode()) for each in listed
        ]
        lines = without_secrets("".join(f"{each.text}\n" for each in rest)).encode()
        for start in range(0, len(lines), DEAD_LETTER_BYTES):
            reason = f"{len(rest):,} more bad rows, the first being row {rest[0].row}: {rest[0].reason}"
            keyed.append(_dead_letter("bad_row", reason, lines[start:]))
        self._append(keyed)
        return {
            "accepted": sum(map(len, observations.values())),
            "rejected": len(rejections),
            "errors": [{"row": each.row, "reason": without_secrets(each.reason)} for each in listed],
        }

    def frame(self, body: bytes, allowed: Herds = None) -> dict[str, Any]:
        """Take one binary frame. Its time of arrival is this service's, whatever the sender says."""
        try:
            frame = messages.decode(body)
            if not isinstance(frame, Frame):
                raise InputError("the message is not a frame")
            observations = messages.unpack(frame)
            herds = self._route(observations, allowed)
            keyed = self._frames(herds, frame.played_until_us)
        except InputError as error:
            self.dead_letter(str(error), body)
            raise
        play = frozenset(allowed or ()), frame.herd_id
        is_own = allowed is None or frame.herd_id in allowed
        if not (herds or is_own or play in self._played_into):
            raise Forbidden("the frame is not of this token's herds")
        if frame.played_until_us is not None:
            self._played_into.setdefault(play, set()).update(herds or [frame.herd_id] * is_own)
        if frame.last:
            ended = list(self._played_into.get(play, ()))
            keyed += [(herd_id, messages.ending(herd_id, now_us())) for herd_id in ended]
        self._append(keyed)
        if frame.last:
            self._played_into.pop(play, None)
        return {"accepted": sum(map(len, observations.values()))}

    def flush(self, timeout_s: float) -> dict[str, Any]:
        """Wait until everything accepted so far shows in exports, and say whether it does."""
        self.check_writable()
        deadline_s = time.monotonic() + timeout_s
        offsets = self._tick(flush=True)
        head = None
        while time.monotonic() < deadline_s and not self._closing.wait(0.05):
            stored = {name: status.stored_offset for name, status in self.log.statuses().items()}
            if head is None and all(stored.get(name, 0) > offset for name, offset in offsets.items()):
                head = self.store.head()
            if head is not None and self.reviser.done_until >= head:
                return {"stored": True, "problem": None}
        return {"stored": False, "problem": self.problem() or self.reviser.failure}

    def problem(self) -> str | None:
        return self._write_problem() or self.log.problem()

    def close(self) -> None:
        self._closing.set()
        self._ticker.join()
        self.reviser.close()


def _dead_letter(kind: DeadLetterKind, reason: str, message: bytes) -> tuple[str, bytes]:
    reason = without_secrets(reason)[:1000]
    # What stands for a secret can be longer than it.
    message = bytes_without_secrets(message[:DEAD_LETTER_BYTES])[:DEAD_LETTER_BYTES]
    return "", messages.encode(DeadLetter(received_us=now_us(), kind=kind, reason=reason, message=message))
