"""Herds that keep sending to a service, each request again and again until it is acknowledged."""

import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from herdstream.records import messages
from support.tables import START, START_US, as_rows, at, observations_of, shaking, wandering

# Each request holds STEP_S of a herd's data, and follows the last after PACE_S.
STEP_S, PACE_S = 120, 0.3
# How each herd sends. The late one holds some requests back, which keeps recomputation going.
HERDS = {
    "rows-a": "rows",
    "rows-b": "rows",
    "live": "live",
    "late": "late",
    "ewes": "played",
    "rams": "played",
}
LATE_SHARE, LATE_STEPS = 0.15, 8
# As if the answer had been lost, besides those that faults really lose.
RESENT_SHARE = 0.05
LONGEST_REFUSAL_S = 240


def herd_tables(herd_id, steps, seed):
    """Fixes, bursts of acceleration that straddle two requests, and battery readings."""
    starts_s = np.arange(steps) * STEP_S
    bursts_s = (starts_s[:, None] + STEP_S - 4 + np.arange(8 * 32) / 32).ravel()
    tables = {
        "fixes": wandering(3, np.arange(0, steps * STEP_S, 10), seed),
        "samples": shaking("a0", bursts_s, frequency_hz=1 + seed % 7 / 10),
        "readings": pd.DataFrame({"animal_id": "a1", "time": at(starts_s), "battery_v": 3.6}),
    }
    return {kind: table.assign(herd_id=herd_id) for kind, table in tables.items()}


class Load:
    def __init__(self, cluster, steps, seed):
        self._cluster, self._steps = cluster, steps
        self._stopping, self._abandoned = threading.Event(), threading.Event()
        self._replies = {herd_id: Counter() for herd_id in HERDS}
        self._threads = ThreadPoolExecutor(len(HERDS))
        self._senders = [
            self._threads.submit(self._send_herd, herd_id, seed * len(HERDS) + place)
            for place, herd_id in enumerate(HERDS)
        ]

    @property
    def replies(self):
        """Requests by the status of their reply, which is None where there was none."""
        return sum((Counter(dict(each)) for each in self._replies.values()), Counter())

    def _send_herd(self, herd_id, seed):
        tables, choices = herd_tables(herd_id, self._steps, seed), random.Random(seed)
        held, sent_steps = {}, 0
        while sent_steps < self._steps and not self._stopping.wait(PACE_S):
            request = _request(herd_id, _during(tables, sent_steps, sent_steps + 1), sent_steps)
            is_late = HERDS[herd_id] == "late" and choices.random() < LATE_SHARE
            held.setdefault(sent_steps + LATE_STEPS * is_late, []).append(request)
            for each in held.pop(sent_steps, []):
                for _ in range(1 + (choices.random() < RESENT_SHARE)):
                    self._deliver(herd_id, *each)
            sent_steps += 1
        for requests in held.values():
            for each in requests:
                self._deliver(herd_id, *each)
        self._deliver(herd_id, "/v1/frames", messages.ending(herd_id, 0))
        return _during(tables, 0, sent_steps)

    def _deliver(self, herd_id, path, body):
        deadline_s = time.monotonic() + LONGEST_REFUSAL_S
        while True:
            reply = self._cluster.ask("POST", path, content=body)
            status = reply and reply.status_code
            self._replies[herd_id][status] += 1
            if status == 200:
                return
            assert status in (None, 429, 503), reply.text
            assert time.monotonic() < deadline_s and not self._abandoned.wait(0.5), "never acknowledged"

    def raise_if_failed(self):
        for sender in self._senders:
            if sender.done():
                sender.result()

    def finish(self):
        """End each herd, which closes its open hours. Returns the tables that were acknowledged, by herd."""
        self._stopping.set()
        self._cluster.wait_until(lambda: all(sender.done() for sender in self._senders))
        return [sender.result() for sender in self._senders]

    def close(self):
        self._stopping.set()
        self._abandoned.set()
        self._threads.shutdown()


def _during(tables, first_step, end_step):
    edges = [START + pd.Timedelta(seconds=step * STEP_S) for step in (first_step, end_step)]
    return {kind: table[slice(*table["time"].searchsorted(edges))] for kind, table in tables.items()}


def _request(herd_id, tables, step):
    if HERDS[herd_id] == "rows":
        return "/v1/observations", json.dumps([row for table in tables.values() for row in as_rows(table)])
    until_us = START_US + (step + 1) * STEP_S * 10**6 if HERDS[herd_id] == "played" else None
    (frame,) = messages.pack(herd_id, observations_of(*tables.values()), 0, until_us)
    return "/v1/frames", frame
