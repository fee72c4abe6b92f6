"""Processor time of the GPS features and group measures on simulated random walks, one core."""

import time
import timeit

import numpy as np
from threadpoolctl import threadpool_limits

from herdstream.models.positions.group_measures import group_measures, headings
from herdstream.models.positions.neighbour_features import neighbour_features
from herdstream.models.positions.path_features import path_features


def report(case, animals, function, *arguments):
    function(*arguments)
    best_s = min(timeit.repeat(lambda: function(*arguments), timer=time.process_time, number=1, repeat=7))
    print(f"{case:<45}{best_s / animals * 1e6:6.1f} µs an animal")


def main():
    rng = np.random.default_rng(0)
    animals, fixes = 1000, 300
    offsets, time_s = np.arange(animals + 1) * fixes, np.tile(np.arange(float(fixes)), animals)
    noise = rng.normal(size=(animals, fixes, 2))
    walks = {
        "still": 0.3 * noise,
        "wandering": noise.cumsum(axis=1),
        "travelling": (noise + 1).cumsum(axis=1),
    }
    for name, walk in walks.items():
        report(f"path, {name}", animals, path_features, offsets, time_s, walk.reshape(-1, 2), fixes - 61.0)
    for herd in (20, 100, 500, 2000, 10_000):
        report(f"neighbours, herd of {herd}", herd, neighbour_features, rng.normal(0, 50, (herd, 2)))

    walk = walks["wandering"][:100]
    track = np.ascontiguousarray(walk[:, -61:].swapaxes(0, 1))
    report(
        "headings and group measures, herd of 100",
        100,
        lambda: group_measures(track, headings(offsets[:101], walk.reshape(-1, 2), track[-1]), 60.0, 1.0),
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
