"""One partition of the log: its herds' engines, and commits of their state and rows with the log's offset.

A Faust agent and the embedded service both just hand it messages in order.
"""

import logging
import time
from bisect import bisect_left
from collections import Counter
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from itertools import accumulate

from herdstream.models.acceleration.resampling import WINDOW_SAMPLES
from herdstream.models.units import END_US, SECOND_US
from herdstream.records import arrays, messages
from herdstream.records.errors import InputError
from herdstream.records.identity import Resolver, collars_by_herd
from herdstream.records.messages import DeadLetter, DeadLetterKind, Frame, Tick
from herdstream.records.observations import Observations
from herdstream.records.results import dead_letter_row, result
from herdstream.records.storage.checkpoint import dump_state
from herdstream.records.storage.collars import MAX_HERD_COLLARS, Census, check_herd_count, check_herd_size
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.snapshot import Snapshot
from herdstream.records.storage.store import Store
from herdstream.streams.engine.herd import HerdEngine
from herdstream.streams.engine.output import Output
from herdstream.streams.engine.rollover import doubt_rollovers
from herdstream.streams.intake.repeats import RecentFrames, fingerprint
from herdstream.streams.live.loading import NO_MODELS, Published
from herdstream.streams.log.checkpoints import Checkpoints
from herdstream.streams.log.commit_schedule import CommitSchedule
from herdstream.streams.log.handover import taken_over
from herdstream.streams.log.latest import News
from herdstream.streams.log.status import LATENCY_EDGES_S, Status
from herdstream.streams.log.uncommitted import Uncommitted

log = logging.getLogger(__name__)

# A herd that has queued this much is worked on without waiting for a tick.
MAX_QUEUED_ROWS = 500_000
# So is a live herd that has queued a window for each animal, and at least so many, if the last tick is recent.
FEWEST_PROMPT_WINDOWS, FRESH_CLOCK_US = 30, 2 * SECOND_US
MAX_HELD_VALUES = 30_000_000
# Herds take turns at their minute's work, which for each is that of its animals and of so many more.
HERD_WORK_ANIMALS = 20
# A partition with less work than this needs only the first of the turns.
FULL_WORK_ANIMALS = 3000
# With that much work, a herd that has nothing new skips ticks for this long.
MAX_IDLE_US = 4 * SECOND_US


@dataclass
class PartitionState:
    engines: dict[str, HerdEngine] = field(default_factory=dict)
    clock_us: int = 0
    # The versions that the log has activated, and those that run: a damaged one leaves the one before it.
    models: dict[str, str] = field(default_factory=dict)
    running: dict[str, str] | None = None
    roster_number: int = 0
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    recent_frames: RecentFrames = field(default_factory=RecentFrames)
    # These alone depend on the wall clock. They are kept here so that they do not fall when a worker changes.
    latency_counts: list[int] = field(default_factory=lambda: [0] * len(LATENCY_EDGES_S))
    latency_sum_s: float = 0.0


class Partition:
    def __init__(self, store: Store, name: str, writer: Executor, census: Census | None = None) -> None:
        """Take the partition over from its last commit. Commits are written on `writer`."""
        self.name = name
        self._store, self._writer = store, writer
        self._registry = Registry(store)
        census = (census or Census(store)).refreshed()
        self._checkpoints = Checkpoints(store, name, census)
        self.offset, state = self._checkpoints.restore(PartitionState)
        self.state = state or PartitionState(roster_number=census.roster_number)
        if state and state.running is not None:
            self._published = NO_MODELS.changed_to(self._registry, state.running)
        else:
            self._published = Published.of(self._registry)
            self.state.models = self.state.running = self._published.versions
        # With no checkpoint left, the log may not reach back to everything that these herds' engines knew.
        self._rebuilt_herds: set[str] | None = (
            set() if not state and self._checkpoints.stored_offset else None
        )
        self._resolver = self._load_roster(self.state.roster_number)
        self._uncommitted = Uncommitted(store)
        self.news = News()
        self._schedule = CommitSchedule(time.monotonic())
        self._writing: Future[None] | None = None
        # The herds that go live between two ticks share it.
        self._snapshot: Snapshot | None = None

    @property
    def _is_rereading(self) -> bool:
        """After a damaged checkpoint, messages whose rows are already stored only rebuild the state."""
        return self.offset < self._checkpoints.stored_offset

    def handle(self, offset: int, data: bytes | None) -> None:
        """Apply one message. One that has been applied before is skipped."""
        if offset < self.offset:
            return
        if 0 < (unread := max(self.offset, self._checkpoints.stored_offset)) < offset:
            self.offset = unread
            self._dead_letter("log_gap", f"the log no longer holds offsets {unread} to {offset - 1}", b"")
        self.offset = offset
        flush = False
        try:
            match message := messages.decode(data):
                case Frame():
                    self._on_frame(message)
                    flush = message.last
                case Tick():
                    self._on_tick(message)
                    flush = message.flush
                case DeadLetter():
                    self._dead_letter(message.kind, message.reason, message.message, message.received_us)
        except InputError as error:
            self._dead_letter("bad_message", f"offset {offset}: {error}", data or b"")
        self.offset = offset + 1
        if self._writing and self._writing.done():
            self._writing.result()
        held = self._uncommitted.draft.held_values
        flush = flush or self._uncommitted.has_alerts
        if flush or held > MAX_HELD_VALUES or self._schedule.is_due(time.monotonic(), held):
            self.commit()

    def _on_frame(self, frame: Frame) -> None:
        mark = fingerprint(frame)
        if mark in self.state.recent_frames:
            self._count("frames", {"repeated": 1})
            return
        self._take(frame)
        # One with no rows only moves a played herd's clock, and the next play must end as the last one did.
        if frame.tables:
            self.state.recent_frames.add(mark, self.state.clock_us)

    def _take(self, frame: Frame) -> None:
        observations = arrays.stamp(messages.unpack(frame), frame.received_us)
        if frame.copy:
            self._share_measurements(observations)
            return
        if frame.played_until_us is None:
            observations = doubt_rollovers(observations, frame.received_us)
        is_new = frame.herd_id not in self.state.engines
        engine = self._engine_with_room(frame.herd_id, observations)
        if is_new and frame.played_until_us is None and not self._is_rereading:
            self._snapshot = self._snapshot or Snapshot(self._store)
            engine.online = taken_over(self._snapshot, frame.herd_id, self._resolver, frame.received_us)
        engine.observe(observations, played=frame.played_until_us is not None)
        if frame.last and engine.played:
            self._tick(engine, END_US)
        elif frame.played_until_us not in (None, messages.STILL_PLAYING_US):
            self._tick(engine, frame.played_until_us or 0)
        elif engine.queued_rows > MAX_QUEUED_ROWS:
            self._tick(engine, messages.STILL_PLAYING_US if engine.played else self.state.clock_us)
        elif (
            not engine.played
            and engine.queued_rows >= WINDOW_SAMPLES * max(len(engine.members.ids), FEWEST_PROMPT_WINDOWS)
            and abs(frame.received_us - self.state.clock_us) <= FRESH_CLOCK_US
        ):
            self._tick(engine, self.state.clock_us)

    def _engine_with_room(self, herd_id: str, observations: Observations) -> HerdEngine:
        """Ingest refuses what is over the limits. This does the same for frames sent straight to the broker."""
        named = self._uncommitted.collars.get(herd_id, set())
        ids = [table["animal_id"] for kind, table in observations.items() if kind != "measurements"]
        if (
            len(named) + sum(len(chunk.dictionary) for column in ids for chunk in column.chunks)
            > MAX_HERD_COLLARS
        ):
            check_herd_size(herd_id, len(named.union(collars_by_herd({herd_id: observations})[herd_id])))
        if herd_id not in self.state.engines:
            check_herd_count(len(self.state.engines) + 1)
            self.state.engines[herd_id] = HerdEngine(herd_id)
        return self.state.engines[herd_id]

    def _share_measurements(self, observations: Observations) -> None:
        for engine in self.state.engines.values() if "measurements" in observations else ():
            engine.environment.admit(observations["measurements"], Output(engine.herd_id, []))

    def _load_roster(self, number: int) -> Resolver:
        if not 0 <= number <= self._store.head():
            raise InputError(f"the tick names roster {number}, which this data directory does not have")
        return Resolver(self._store.roster(number))

    def _on_tick(self, tick: Tick) -> None:
        self._snapshot = None
        self._activate(tick.models)
        if tick.roster_number != self.state.roster_number:
            resolver = self._load_roster(tick.roster_number)
            # A commit's rows have all met one roster.
            self.commit()
            self._resolver, self.state.roster_number = resolver, tick.roster_number
        self.state.clock_us = tick.clock_us
        live = [engine for engine in self.state.engines.values() if not engine.played]
        work = [0, *accumulate(len(engine.members.ids) + HERD_WORK_ANIMALS for engine in live)]
        idle_us = 0 if tick.flush else MAX_IDLE_US * min(work[-1] / FULL_WORK_ANIMALS, 1)
        for engine, ahead in zip(live, work, strict=False):
            engine.turn = ahead / max(work[-1], FULL_WORK_ANIMALS)
            if engine.queued or not 0 <= tick.clock_us - engine.watermark.clock_us < idle_us:
                self._tick(engine, tick.clock_us)

    def _activate(self, models: dict[str, str]) -> None:
        if models != self.state.models:
            self.state.models = models
            self._published = self._published.changed_to(self._registry, models)
            self.state.running = self._published.versions

    def _tick(self, engine: HerdEngine, clock_us: int) -> None:
        queued, published = engine.queued, self._published
        try:
            outputs = list(engine.ticks(clock_us, published.activity, self._resolver, published=published))
        except (MemoryError, OSError):
            raise
        except Exception as error:
            # Crashing would meet the same input again after every restart, and hold up all other herds.
            log.exception(
                "The engine of herd %r failed and starts afresh. Its input is archived.", engine.herd_id
            )
            self.state.engines[engine.herd_id] = HerdEngine(engine.herd_id, played=engine.played)
            self._dead_letter("engine_failure", f"the engine of herd {engine.herd_id} failed: {error!r}", b"")
            output = Output(engine.herd_id, [])
            output.observations = {kind: arrays.join(tables) for kind, tables in queued.items()}
            output.collars = collars_by_herd({engine.herd_id: output.observations})[engine.herd_id]
            for table in output.observations.values():
                output.mark_late(arrays.times_us(table))
            outputs = [output]
        for output in outputs:
            self._keep(output)
        if queued and not self._is_rereading:
            # A frame's tables all arrived together, so those of one kind stand for the frames.
            for table in max(queued.values(), key=len):
                latency_s = max(time.time() - table["received_at"][0].value / SECOND_US, 0)
                self.state.latency_counts[bisect_left(LATENCY_EDGES_S, latency_s)] += 1
                self.state.latency_sum_s += latency_s

    def _keep(self, output: Output) -> None:
        tables = output.tables()
        if not (tables or output.observations or output.stale):
            return
        self._count("observations", {kind: len(table) for kind, table in output.observations.items()})
        self._count("results", {name: len(table) for name, table in tables.items()})
        self._count("flagged", output.flag_counts)
        if self._is_rereading:
            return
        if self._rebuilt_herds is not None and output.own_rows and output.herd_id not in self._rebuilt_herds:
            self._rebuilt_herds.add(output.herd_id)
            for rows in output.own_rows.values():
                output.mark_late(arrays.times_us(rows.table))
        self._uncommitted.add(output, tables)
        self.news.add(output.herd_id, self.state.engines[output.herd_id].played, tables)

    def _dead_letter(self, kind: DeadLetterKind, reason: str, message: bytes, received_us: int = 0) -> None:
        if not self._is_rereading:
            row = dead_letter_row(received_us or self.state.clock_us, kind, reason, message)
            self._uncommitted.draft.add(result("dead_letters"), "", row)
        self._count("results", {"dead_letters": 1})
        self._count("dead_letters", {kind: 1})

    def _count(self, group: str, counts: dict[str, int] | Counter[str]) -> None:
        totals = self.state.counts.setdefault(group, {})
        for name, count in counts.items():
            totals[name] = totals.get(name, 0) + count

    def commit(self) -> Future[None]:
        """Snapshot the state now, and write it with the rows so far in the background."""
        if self._writing:
            self._writing.result()
        draft, commit = self._uncommitted.take(self.state.roster_number)
        self._schedule.committed(time.monotonic())
        self._writing = self._writer.submit(
            self._checkpoints.save, draft, commit, self.offset, dump_state(self.state)
        )
        return self._writing

    def status(self) -> Status:
        engines = self.state.engines.values()
        watermarks_us = [each.watermark_us for each in engines if not each.played and each.hours.open]
        return Status(
            partition=self.name,
            offset=self.offset,
            stored_offset=self._checkpoints.stored_offset,
            needed_offset=self._checkpoints.needed_offset,
            clock_us=self.state.clock_us,
            stored_at_s=self._checkpoints.stored_at_s,
            watermark_age_s=(self.state.clock_us - min(watermarks_us, default=self.state.clock_us))
            / SECOND_US,
            latency_counts=list(self.state.latency_counts),
            latency_sum_s=self.state.latency_sum_s,
            herds=len(engines),
            animals=sum(len(engine.members.ids) for engine in engines),
            unknown_collars=sum(len(engine.members.unknown) for engine in engines),
            activity_model=self._published.activity.version,
            models=self._published.versions,
            counts={group: dict(counts) for group, counts in self.state.counts.items()},
        )
