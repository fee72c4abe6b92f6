"""A thinned history of some columns, for many subjects: at most one row for each subject and cell of time."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from herdstream.models.kernel import Bools, Floats, Floats32, Ints

# A key holds the subject and the time in milliseconds, so that one search finds any subject's row at any time.
_TIME_BITS = 47
_EPOCH_MS = 1 << (_TIME_BITS - 1)
_LAST_MS = (1 << _TIME_BITS) - 1

INTERVAL_ROWS = 7

Combine = Literal["first", "last", "sum", "max"]


def _keys(subject: Ints | int, time_us: Ints | int) -> Ints:
    time_ms = np.minimum(np.maximum(time_us // 1000 + _EPOCH_MS, 0), _LAST_MS)
    keys: Ints = (np.asarray(subject, np.int64) << _TIME_BITS) + time_ms
    return keys


def _times_us(keys: Ints) -> Ints:
    return ((keys & _LAST_MS) - _EPOCH_MS) * 1000


@dataclass
class Ledger:
    """Rows are in order of subject and time. What it holds does not depend on the order in which rows came."""

    keys: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    values: Floats32 = field(default_factory=lambda: np.empty((0, 0), np.float32))

    def __len__(self) -> int:
        return len(self.keys)

    def subject(self, rows: Ints | slice = slice(None)) -> Ints:
        return self.keys[rows] >> _TIME_BITS

    def time_us(self, rows: Ints | slice = slice(None)) -> Ints:
        return _times_us(self.keys[rows])

    def add(self, subject: Ints, time_us: Ints, values: Floats, cell_us: int, combine: Combine) -> None:
        """A cell keeps its earliest row, the values given last, or the sum or the largest of its rows."""
        keys = _keys(subject, time_us)
        if len(self):
            keys, values = (
                np.concatenate([self.keys, keys]),
                np.concatenate([self.values, values], dtype="f4"),
            )
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        cells = keys - _times_us(keys) % cell_us // 1000
        firsts = np.flatnonzero(np.concatenate([[True], cells[1:] != cells[:-1]]))
        if combine == "first":
            values = values.take(order[firsts], axis=0)
        elif combine == "last":
            values = values.take(order[np.append(firsts[1:], len(keys)) - 1], axis=0)
        else:
            values = (np.add if combine == "sum" else np.fmax).reduceat(values.take(order, axis=0), firsts)
        self.keys, self.values = keys[firsts], values.astype(np.float32, copy=False)

    def after(self, subject: Ints | int, time_us: Ints | int) -> Ints:
        """Where each subject's rows later than a time begin."""
        return self.keys.searchsorted(_keys(subject, time_us), "right")

    def offsets(self, subjects: int) -> Ints:
        return self.keys.searchsorted(np.arange(subjects + 1) << _TIME_BITS)

    def latest(self, subject: Ints, time_us: Ints | int) -> Ints:
        """Each subject's last row up to a time, or -1."""
        rows = self.after(subject, time_us) - 1
        return np.where((rows >= 0) & (self.subject(rows) == subject), rows, -1) if len(self) else rows

    def between(self, subject: Ints | int, after_us: Ints | int, until_us: Ints | int) -> Ints:
        """The subjects' rows later than one time and no later than another."""
        return ranges(
            np.atleast_1d(self.after(subject, after_us)), np.atleast_1d(self.after(subject, until_us))
        )

    def intervals_us(self, rows: Ints) -> Ints:
        """The median of the subject's last few intervals up to each of some rows. 0 at its first."""
        earlier = rows[:, None] - np.arange(INTERVAL_ROWS + 1)
        keys = self.keys[np.maximum(earlier, 0)]
        known = ((earlier >= 0) & (keys >> _TIME_BITS == keys[:, :1] >> _TIME_BITS))[:, 1:]
        intervals_ms = np.sort(np.where(known, keys[:, :-1] - keys[:, 1:], _LAST_MS), axis=1)
        count = known.sum(axis=1)
        return np.where(
            count > 0, intervals_ms[np.arange(len(rows)), np.maximum(count - 1, 0) // 2] * 1000, 0
        )

    def first_rows(self, rows: Ints) -> Ints:
        """Where each row's subject begins."""
        subject = self.subject(rows)
        return self.offsets(int(subject.max(initial=0)))[subject]

    def forget(self, subjects: int, now_us: int, keep_us: int, keep_rows: int) -> None:
        """Keep a span before each subject's own newest row up to now, and some rows before that."""
        if not len(self):
            return
        subject, offsets = np.arange(subjects), self.offsets(subjects)
        newest_us = self.time_us(np.maximum(self.after(subject, now_us) - 1, 0))
        first = np.maximum(self.after(subject, newest_us - keep_us) - keep_rows, offsets[:-1])
        first = np.where(self.latest(subject, now_us) < 0, offsets[:-1], first)
        if (first > offsets[:-1]).any():
            rows = ranges(first, offsets[1:])
            self.keys, self.values = self.keys[rows], self.values.take(rows, axis=0)


def ranges(first: Ints, end: Ints) -> Ints:
    """The numbers of each range, one range after another."""
    sizes = np.maximum(end - first, 0)
    found: Ints = np.arange(sizes.sum()) + np.repeat(first - (np.cumsum(sizes) - sizes), sizes)
    return found


def run_starts(subject: Ints, holds: Bools) -> Ints:
    """For each row, the first of its subject's run of rows that hold; or the next row, if it does not hold."""
    row = np.arange(len(holds))
    begins = np.concatenate([[True], subject[1:] != subject[:-1]])[: len(holds)]
    return np.maximum.accumulate(np.where(holds, row * begins, row + 1))
