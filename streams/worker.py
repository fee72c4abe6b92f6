"""A Faust worker. Its agent hands each message to its partition, whose commits hold the true offsets.

Faust's own acknowledgements are off: it commits an event whose agent raised, and knows nothing of state.
"""

import asyncio
import contextlib
import logging
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import faust
import msgspec
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from herdstream.records.collars import Census
from herdstream.records.errors import HerdstreamError
from herdstream.records.store import Store
from herdstream.streams.kafka_log import Report, ensure_topics
from herdstream.streams.kafka_security import faust_settings
from herdstream.streams.partition import Partition
from herdstream.streams.warm_up import warm_up

log = logging.getLogger(__name__)

REPORT_INTERVAL_S = 0.5


class Worker:
    def __init__(self, store: Store, broker: str) -> None:
        self._store = store
        self._topics = ensure_topics(broker)
        self._writer = ThreadPoolExecutor(1, "commit")
        self._partitions: dict[int, Partition] = {}
        self._shown_offsets: dict[TopicPartition, int] = {}
        self._failure: BaseException | None = None
        self._stopping = asyncio.Event()
        self._app = app = faust.App(
            # A group for each data directory: workers with different ones must not share out the partitions.
            f"herdstream-{store.id}",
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
            broker_session_timeout=10.0,
            broker_heartbeat_interval=1.0,
            # Frames are up to a megabyte each.
            stream_buffer_maxsize=64,
            stream_wait_empty=False,
        )
        app.agent(app.topic(self._topics.log, acks=False), name="herds")(self._agent)
        app.on_partitions_revoked.connect(self._on_revoked)
        self._status_topic = app.topic(self._topics.status)
        # Faust seeks after its assignment callback has run, so this is the one place where a seek holds.
        app.consumer.seek_to_committed = self._seek_to_checkpoints

    async def _agent(self, stream: Any) -> None:
        async for event in stream.events():
            message = event.message
            if (partition := self._partitions.get(message.partition)) and not self._failure:
                try:
                    partition.handle(message.offset, message.value)
                except Exception as error:
                    self._fail(error)

    def _fail(self, error: BaseException) -> None:
        """Stop without storing anything more. The next owner goes on from the last commit."""
        self._failure = error
        self._stopping.set()

    async def _seek_to_checkpoints(self) -> dict[TopicPartition, int]:
        assigned = [each.partition for each in self._app.consumer.assignment()]
        try:
            census = Census(self._store)
            for number in assigned:
                if number not in self._partitions:
                    self._partitions[number] = Partition(
                        self._store, self._topics.partition_name(number), self._writer, census
                    )
        except Exception as error:
            self._fail(error)
            raise
        offsets = {
            TopicPartition(self._topics.log, number): self._partitions[number].offset for number in assigned
        }
        await self._app.consumer.seek_wait(offsets)
        log.info("Working on partitions %s.", ", ".join(map(str, sorted(assigned))))
        return offsets

    async def _on_revoked(self, *_: object, **__: object) -> None:
        await self._hand_over()

    async def _hand_over(self) -> None:
        partitions, self._partitions = self._partitions, {}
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
            with contextlib.suppress(KafkaError, TimeoutError):
                if statuses:
                    report = msgspec.json.encode(Report(self._store.id, list(statuses.values())))
                    await (await self._status_topic.send(value=report))
                if stored and stored != self._shown_offsets:
                    thread = self._app.consumer._thread
                    await thread.call_thread(thread._ensure_consumer().commit, stored)
                    self._shown_offsets = stored

    async def run(self, *, until_stdin_closes: bool) -> None:
        loop = asyncio.get_running_loop()
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, lambda *_: loop.call_soon_threadsafe(self._stopping.set))
        if until_stdin_closes:
            threading.Thread(target=self._stop_after_stdin, args=[loop], daemon=True).start()
        await self._app.start()
        endings = (self._stopping.wait(), self._app._crashed.wait(), self._report())
        done, running = await asyncio.wait(
            map(asyncio.ensure_future, endings), return_when=asyncio.FIRST_COMPLETED
        )
        for task in running:
            task.cancel()
        await self._hand_over()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._app.stop(), 10)
        if failure := self._failure or self._app.crash_reason or done.pop().exception():
            raise HerdstreamError(f"the worker has stopped: {failure!r}") from failure

    def _stop_after_stdin(self, loop: asyncio.AbstractEventLoop) -> None:
        while os.read(sys.stdin.fileno(), 1024):
            pass
        loop.call_soon_threadsafe(self._stopping.set)


def run_worker(store: Store, broker: str, *, until_stdin_closes: bool = False) -> None:
    """Work until a signal comes. `until_stdin_closes` ties the worker's life to the process that started it."""

    async def start() -> None:
        worker = Worker(store, broker)
        warm_up()
        await worker.run(until_stdin_closes=until_stdin_closes)

    asyncio.run(start())
