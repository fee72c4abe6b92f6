"""Writes to the log: observations as they arrive, and the ticks that carry the clock and the active models."""

import logging
import threading
import time
from collections.abc import Sequence
from typing import Any

import msgspec

from herdstream.records import arrays, messages
from herdstream.records.errors import InputError
from herdstream.records.json_rows import Rejection
from herdstream.records.messages import DEAD_LETTER_BYTES, DeadLetter, Frame, Tick
from herdstream.records.observations import Observations
from herdstream.records.reading import ReadOptions
from herdstream.records.registry import Registry
from herdstream.records.store import Store
from herdstream.streams.log import Log, Unavailable, now_us
from herdstream.streams.reviser import Reviser

log = logging.getLogger(__name__)

TICK_INTERVAL_S = 0.5
# The rest of a request's bad rows share dead letters, and are left out of the reply.
REJECTIONS_LISTED = 100


class Ingest:
    def __init__(self, store: Store, target: Log, options: ReadOptions) -> None:
        self.log = target
        self.store, self.options = store, options
        self._registry = Registry(store)
        self._announced_models: dict[str, str] | None = None
        self._tick_failure: str | None = None
        self._ticking = threading.Lock()
        self._closing = threading.Event()
        self._reviser = Reviser(store)
        self._ticker = threading.Thread(target=self._keep_time, name="ticker")
        self._ticker.start()

    def _keep_time(self) -> None:
        while not self._closing.wait(TICK_INTERVAL_S):
            try:
                self._tick()
                self._tick_failure = None
            except (Unavailable, OSError) as error:
                if not self._tick_failure:
                    log.error("%s", error)
                self._tick_failure = str(error)

    def _tick(self, *, flush: bool = False) -> dict[str, int]:
        with self._ticking:
            models = self._registry.active()
            offsets = self.log.broadcast(messages.encode(Tick(clock_us=now_us(), models=models, flush=flush)))
            self._announced_models = models
            return offsets

    def _append(self, keyed: list[tuple[str, bytes]]) -> None:
        # Data that follow a publication must meet the new model, even before the next tick.
        if self._registry.active() != self._announced_models:
            self._tick()
        self.log.append(keyed)

    def dead_letter(self, reason: str, message: bytes) -> None:
        """Keep input that cannot be used, with the reason."""
        self._append([_dead_letter(reason, message)])

    def accept(self, observations: Observations, rejections: Sequence[Rejection] = ()) -> dict[str, Any]:
        """Put live observations in the log, and rejected rows among the dead letters. Returns a reply."""
        herds = arrays.by_herd(observations)
        keyed = [
            (herd, frame) for herd, tables in herds.items() for frame in messages.pack(herd, tables, now_us())
        ]
        listed, rest = rejections[:REJECTIONS_LISTED], rejections[REJECTIONS_LISTED:]
        keyed += [_dead_letter(f"row {each.row}: {each.reason}", each.text.encode()) for each in listed]
        lines = "".join(f"{each.text}\n" for each in rest).encode()
        for start in range(0, len(lines), DEAD_LETTER_BYTES):
            reason = f"{len(rest):,} more bad rows, the first being row {rest[0].row}: {rest[0].reason}"
            keyed.append(_dead_letter(reason, lines[start:]))
        self._append(keyed)
        return {
            "accepted": sum(map(len, observations.values())),
            "rejected": len(rejections),
            "errors": [{"row": each.row, "reason": each.reason} for each in listed],
        }

    def frame(self, body: bytes) -> dict[str, Any]:
        """Take one binary frame. Its time of arrival is this service's, whatever the sender says."""
        try:
            frame = messages.decode(body)
            if not isinstance(frame, Frame):
                raise InputError("the message is not a frame")
            observations = messages.unpack(frame)
        except InputError as error:
            self.dead_letter(str(error), body)
            raise
        self._append([(frame.herd_id, messages.encode(msgspec.structs.replace(frame, received_us=now_us())))])
        return {"accepted": sum(map(len, observations.values()))}

    def flush(self, timeout_s: float) -> dict[str, Any]:
        """Wait until everything accepted so far shows in exports, and say whether it does."""
        deadline_s = time.monotonic() + timeout_s
        offsets = self._tick(flush=True)
        head = None
        while time.monotonic() < deadline_s and not self._closing.wait(0.05):
            stored = {name: status.stored_offset for name, status in self.log.statuses().items()}
            if head is None and all(stored.get(name, 0) > offset for name, offset in offsets.items()):
                head = self.store.head()
            if head is not None and self._reviser.done_until >= head:
                return {"stored": True, "problem": None}
        return {"stored": False, "problem": self.problem() or self._reviser.failure}

    def problem(self) -> str | None:
        return self._tick_failure or self.log.problem()

    def close(self) -> None:
        self._closing.set()
        self._ticker.join()
        self._reviser.close()


def _dead_letter(reason: str, message: bytes) -> tuple[str, bytes]:
    return "", messages.encode(
        DeadLetter(received_us=now_us(), reason=reason[:1000], message=message[:DEAD_LETTER_BYTES])
    )
