"""A Faust worker. Its agent hands each message to its partition, whose commits hold the true offsets.

Faust's own acknowledgements are off: it commits an event whose agent raised, and knows nothing of state.
"""

import asyncio
import logging
import os
import signal
import sys
import threading
import time
from typing import Any

import faust
import msgspec
from aiokafka import TopicPartition
from aiokafka.errors import (
    GroupAuthorizationFailedError,
    InvalidSessionTimeoutError,
    KafkaError,
    TopicAuthorizationFailedError,
)
from faust.exceptions import ProducerSendError

from herdstream.records.errors import HerdstreamError
from herdstream.records.storage.collars import Census
from herdstream.records.storage.store import Store
from herdstream.streams.backoff import Backoff
from herdstream.streams.bulk import settle_in
from herdstream.streams.engine.warm_up import warm_up
from herdstream.streams.log.commit_thread import CommitThread
from herdstream.streams.log.interface import Unavailable
from herdstream.streams.log.kafka_log import Report
from herdstream.streams.log.kafka_security import faust_settings
from herdstream.streams.log.kafka_topics import TIMEOUT_S, ensure_topics
from herdstream.streams.log.partition import Partition
from herdstream.streams.log.status import Status
from herdstream.streams.log_throttle import OnceInAWhile, filter_logs

log = logging.getLogger(__name__)

REPORT_INTERVAL_S = 0.5
# A dead worker's partitions wait this long: the least that a broker allows by default. One that refuses it is
# offered what Kafka's own clients ask for.
SESSION_TIMEOUT_S, USUAL_SESSION_TIMEOUT_S = 6, 45
# A new leader may say for a moment that the log ends before what the old one served.
SHORT_LOG_S = 3.0
# To leave the group, once everything is stored.
LEAVING_S = 10.0
# Once fetched messages have waited this long, aiokafka fetches for the other partitions alone. If those are idle,
# the broker holds that request, and the next waits behind it. The defaults, 0.1 and 1.5 s, halve a backlog's pace.
FETCHED_WAIT_S, EMPTY_FETCH_MS = 2.0, 200


class Worker:
    def __init__(self, store: Store, broker: str, session_timeout_s: float) -> None:
        self._store = store
        self._topics = ensure_topics(broker)
        self._writer = CommitThread()
        # Assigned to this worker, and not taken over yet.
        self._assigned: set[int] = set()
        self._partitions: dict[int, Partition] = {}
        # By partition, the offset that was due and the later one that came in its place.
        self._gaps: dict[int, tuple[int, int]] = {}
        self._rejoin_at_s: float | None = None
        self._backoff = Backoff(first_s=1.0, longest_s=30.0)
        self._shown_offsets: dict[TopicPartition, int] = {}
        self._failure: BaseException | None = None
        self._stopping, self._handing_over = asyncio.Event(), asyncio.Lock()
        self._app = app = faust.App(
            # A group for each data directory: workers with different ones must not share out the partitions.
            f"{self._topics.prefix}-{store.id}",
            **faust_settings(broker),
            store="memory://",
            datadir=store.root,
            tabledir=store.root,
            key_serializer="raw",
            value_serializer="raw",
            web_enabled=False,
            web_bind="127.0.0.1",
            topic_disable_leader=True,
            topic_allow_declare=False,
            table_standby_replicas=0,
            broker_session_timeout=session_timeout_s,
            broker_heartbeat_interval=1.0,
            # Faust's 20 minutes would let one report to a vanished broker hold up all others, and any rebalance.
            producer_request_timeout=TIMEOUT_S,
            # A leader that has met a broker still starting up shares out no partitions, until it asks again.
            consumer_metadata_max_age_ms=5000,
            # Frames are up to a megabyte each.
            stream_buffer_maxsize=64,
            stream_wait_empty=False,
        )
        app.agent(app.topic(self._topics.log, acks=False), name="herds")(self._agent)
        app.on_partitions_assigned.connect(self._on_assigned)
        app.on_partitions_revoked.connect(self._on_revoked)
        # Faust seeks after its assignment callback has run, so this is the one place where a seek holds.
        app.consumer.seek_to_committed = self._seek_to_checkpoints
        # It would print a traceback. `run` raises the cause.
        app.consumer._thread.on_crash = lambda *_: None

    async def _agent(self, stream: Any) -> None:
        async for event in stream.events():
            message = event.message
            if (partition := self._partitions.get(message.partition)) and not self._failure:
                try:
                    self._check_gap(message.partition, partition.offset, message.offset)
                    partition.handle(message.offset, message.value)
                except (HerdstreamError, OSError) as error:
                    del self._partitions[message.partition]
                    self._rejoin_later(f"Partition {message.partition} goes back to its last commit: {error}")
                except Exception as error:
                    self._fail(error)

    def _check_gap(self, number: int, due_offset: int, offset: int) -> None:
        """Faust drops messages around a rebalance, so a gap is the log's own only if it is met twice."""
        if offset > due_offset and self._gaps.get(number) != (due_offset, offset):
            self._gaps[number] = due_offset, offset
            raise HerdstreamError(f"offset {offset} came in place of {due_offset}")

    def _rejoin_later(self, cause: str) -> None:
        """The group says who owns what, so two workers never take a partition from each other in turn."""
        if self._rejoin_at_s is None:
            wait_s = self._backoff.next_s(time.monotonic())
            self._rejoin_at_s = time.monotonic() + wait_s
            log.warning("%s. Joining the group again in %.0f s.", cause, wait_s)

    async def _tend_group(self) -> None:
        thread = self._app.consumer._thread
        while True:
            await asyncio.sleep(REPORT_INTERVAL_S)
            if thread._consumer and (coordinator := thread._consumer._coordinator):
                await asyncio.wrap_future(
                    asyncio.run_coroutine_threadsafe(_check(coordinator), thread.thread_loop)
                )
                if self._rejoin_at_s is not None and time.monotonic() >= self._rejoin_at_s:
                    self._rejoin_at_s = None
                    thread.thread_loop.call_soon_threadsafe(coordinator.request_rejoin)

    async def _watch_log_end(self) -> None:
        """In a log that was wiped or cut short, new messages would be passed over as if they had been read."""
        short: set[int] = set()
        while True:
            await asyncio.sleep(SHORT_LOG_S)
            short_before, short = short, set()
            for number, partition in self._partitions.items():
                end = self._app.consumer.highwater(TopicPartition(self._topics.log, number))
                if end is not None and end < partition.offset:
                    short.add(number)
            if numbers := short & short_before:
                raise HerdstreamError(
                    f"partition {min(numbers)} of {self._topics.log} ends before what has been read of it. "
                    "If the topic is a new one, start the worker again. If it lost messages, delete it"
                )

    def _fail(self, error: BaseException) -> None:
        """Stop without storing anything more. The next owner goes on from the last commit."""
        self._failure = error
        self._stopping.set()

    async def _on_assigned(self, _: object, assigned: set[TopicPartition], **__: object) -> None:
        self._assigned, self._rejoin_at_s = {each.partition for each in assigned}, None
        # Faust passes on neither setting.
        fetcher = self._app.consumer._thread._ensure_consumer()._fetcher
        fetcher._prefetch_backoff, fetcher._fetch_max_wait_ms = FETCHED_WAIT_S, EMPTY_FETCH_MS

    async def _seek_to_checkpoints(self) -> dict[TopicPartition, int]:
        """Faust also calls this in the middle of a rebalance, when nothing is this worker's to take."""
        try:
            self._take_over()
            offsets = {
                TopicPartition(self._topics.log, number): partition.offset
                for number, partition in self._partitions.items()
            }
            await self._app.consumer.seek_wait(offsets)
        except (HerdstreamError, OSError, KafkaError) as error:
            self._partitions = {}
            self._rejoin_later(f"Cannot take up the partitions: {error}")
            return {}
        return offsets

    def _take_over(self) -> None:
        numbers, self._assigned = sorted(self._assigned), set()
        if numbers and not self._stopping.is_set():
            census = Census(self._store)
            for number in numbers:
                name = self._topics.partition_name(number)
                self._partitions[number] = Partition(self._store, name, self._writer, census)
            log.info("Working on partitions %s.", ", ".join(map(str, numbers)))

    async def _on_revoked(self, *_: object, **__: object) -> None:
        await self._hand_over()

    async def _hand_over(self) -> None:
        """A rebalance that comes while the worker stops waits here, or a successor would void the last commits."""
        async with self._handing_over:
            partitions, self._partitions, self._assigned = self._partitions, {}, set()
            for partition in () if self._failure else partitions.values():
                try:
                    await asyncio.wrap_future(partition.commit())
                except (HerdstreamError, OSError) as error:
                    log.warning("Partition %s is left at its last commit: %s", partition.name, error)

    async def _report(self) -> None:
        while True:
            await asyncio.sleep(REPORT_INTERVAL_S)
            statuses = {number: partition.status() for number, partition in self._partitions.items()}
            stored = {
                TopicPartition(self._topics.log, number): each.stored_offset
                for number, each in statuses.items()
            }
            # Both are for show: the report feeds /metrics, and the group's offsets Kafka's lag tools.
            try:
                if statuses:
                    await self._send_reports(list(statuses.values()))
                if stored and stored != self._shown_offsets:
                    thread = self._app.consumer._thread
                    await thread.call_thread(thread._ensure_consumer().commit, stored)
                    self._shown_offsets = stored
            except (KafkaError, ProducerSendError, TimeoutError) as error:
                # Only a refusal is news. aiokafka tells of an outage, and a rebalance passes.
                if isinstance(error.__cause__ or error, TopicAuthorizationFailedError):
                    raise HerdstreamError(f"this user may not write to {self._topics.status}") from None

    async def _send_reports(self, statuses: list[Status]) -> None:
        reports = [Report(self._store.id, statuses)] + [
            Report(self._store.id, [], news)
            for partition in self._partitions.values()
            for news in partition.news.take(time.monotonic())
        ]
        # Not through a Faust topic, which logs a traceback for each send that fails. One partition keeps the order.
        producer = await self._app.maybe_start_producer()
        sending = (
            producer.send_and_wait(self._topics.status, None, msgspec.json.encode(each), 0, None, None)
            for each in reports
        )
        await asyncio.gather(*sending)

    async def _work(self) -> None:
        try:
            await self._app.start()
        except KafkaError as error:
            raise Unavailable(f"cannot reach the Kafka broker at {self._topics.broker}: {error}") from None
        await asyncio.gather(self._report(), self._watch_log_end())

    async def run(self) -> None:
        for each in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(each, self._stopping.set)
        endings = (self._stopping.wait(), self._app._crashed.wait(), self._work(), self._tend_group())
        done, running = await asyncio.wait(
            map(asyncio.ensure_future, endings), return_when=asyncio.FIRST_COMPLETED
        )
        self._stopping.set()
        for task in running:
            task.cancel()
        await self._hand_over()
        raised = [error for task in done if (error := task.exception())]
        failure = self._failure or next(iter(raised), self._app.crash_reason)
        giving_up = threading.Timer(LEAVING_S, _end_process, [failure])
        giving_up.start()
        try:
            await self._app.stop()
        finally:
            giving_up.cancel()
        if failure:
            cause = failure if isinstance(failure, HerdstreamError) else repr(failure)
            raise HerdstreamError(f"the worker has stopped: {cause}") from failure


def _end_process(failure: BaseException | None) -> None:
    """With the broker away Faust cannot be stopped, and its thread would keep the process for ever."""
    log.warning("The worker ends without the broker's answer%s.", f", after {failure!r}" if failure else "")
    os._exit(bool(failure))


def _stop_after_stdin() -> None:
    while os.read(sys.stdin.fileno(), 1024):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


async def _check(coordinator: Any) -> None:
    """After an error aiokafka stays out of the group until someone has asked for it, and Faust never does."""
    try:
        coordinator.check_errors()
    except (InvalidSessionTimeoutError, GroupAuthorizationFailedError):
        raise
    except KafkaError as error:
        if coordinator._coordination_task.done():
            raise
        log.warning("Joining the group again after %r.", error)


def _report_if_unforeseen(failure: threading.ExceptHookArgs) -> None:
    """Faust's consumer thread ends with these when the broker is away, and `Worker.run` raises the cause."""
    if not isinstance(failure.exc_value, asyncio.CancelledError | KafkaError):
        threading.__excepthook__(failure)


def _is_no_broker_fault(record: logging.LogRecord) -> bool:
    """Each of Faust's services logs the traceback of a failure as it passes."""
    arguments = record.args if isinstance(record.args, tuple) else ()
    return not (record.exc_info and any(isinstance(each, KafkaError) for each in arguments))


def run_worker(store: Store, broker: str, *, until_stdin_closes: bool = False) -> None:
    """Work until a signal comes. `until_stdin_closes` ties the worker's life to the process that started it."""

    async def start(session_timeout_s: float) -> None:
        worker = Worker(store, broker, session_timeout_s)
        filter_logs("aiokafka", OnceInAWhile())
        filter_logs("faust", _is_no_broker_fault)
        warm_up()
        settle_in()
        await worker.run()

    log.info("A worker for %s is starting, through Kafka at %s.", store.address, broker)
    threading.excepthook = _report_if_unforeseen
    if until_stdin_closes:
        threading.Thread(target=_stop_after_stdin, daemon=True).start()
    try:
        asyncio.run(start(SESSION_TIMEOUT_S))
    except HerdstreamError as error:
        if not isinstance(error.__cause__, InvalidSessionTimeoutError):
            raise
        log.info(
            "On this broker, a dead worker's partitions will wait %d s.",
            USUAL_SESSION_TIMEOUT_S,
        )
        asyncio.run(start(USUAL_SESSION_TIMEOUT_S))
