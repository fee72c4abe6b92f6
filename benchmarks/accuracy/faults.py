"""Faults under load.

A part fails if any row is lost or doubled.
"""

from collections import Counter

from benchmarks.harness import SEED, row, sized, table
from support.faults import EMBEDDED_FAULTS, KAFKA_FAULTS, schedule, survive


def report(folder, workers, kinds):
    names = schedule(kinds, sized(100, smoke=1), SEED)
    counts = survive(folder, workers, names, SEED)
    table(f"Seed {SEED}", "Count")
    for name, count in (dict(sorted(Counter(names).items())) | counts).items():
        row(name.replace("_", " ").capitalize(), count)


def kafka(folder):
    """100 faults, one upon another, to a service with two workers."""
    report(folder, 2, KAFKA_FAULTS)


def embedded(folder):
    """100 faults, one upon another, to the embedded service."""
    report(folder, 0, EMBEDDED_FAULTS)


PARTS = (kafka, embedded)
