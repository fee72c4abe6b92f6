"""A partition, driven by hand."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from herdstream.records import messages
from herdstream.records.messages import Tick
from herdstream.records.storage.store import Store
from herdstream.streams.log.partition import Partition
from support.tables import START_US, observations_of, shaking, wandering

WRITER = ThreadPoolExecutor(1)


def frames(frame, received_us=START_US + 10**9, herd_id="herd"):
    return list(messages.pack(herd_id, observations_of(frame.assign(herd_id=herd_id)), received_us))


def live_log():
    log = []
    for start_s in range(0, 200, 5):
        clock_us = START_US + (start_s + 5) * 10**6
        log += frames(wandering(3, np.arange(start_s, start_s + 5), start_s), clock_us)
        log += frames(shaking("a0", np.arange(start_s, start_s + 5, 1 / 32)), clock_us)
        log.append(messages.encode(Tick(clock_us=clock_us)))
    return [*log, messages.encode(Tick(clock_us=START_US + 10**10))]


def consume(folder, log, commit=True):
    partition = Partition(Store(folder), "log/0", WRITER)
    for offset, message in enumerate(log):
        partition.handle(offset, message)
    if commit:
        partition.commit().result()
    return partition
