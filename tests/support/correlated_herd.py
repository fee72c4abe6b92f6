"""Herds with known correlation indices, and how often the rolling estimator's intervals cover them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from herdstream.models.correlation.rolling import WINDOW_STEPS, RollingCorrelation, ladder_s

INDICES = ("drift", "diffusion", "total")
CHUNK_MARKS = 200


def on_plane(starts, ends):
    return ends - starts


class Mark(NamedTuple):
    anchor_s: int
    positions: np.ndarray
    fix_times_s: np.ndarray | None


@dataclass(frozen=True)
class Herd:
    """Each animal moves by a constant drift, a walk shared by the herd and a walk of its own.

    `drift` and `diffusion` are the indices at the fix interval when both walks have independent steps.
    """

    drift: float
    diffusion: float
    animals: int = 200
    loss: float = 0.1
    interval_s: int = 60
    step_m: float = 10.0  # Root mean square, over one interval.
    shared_persistence: float = 0.0  # Lag-1 autocorrelation of the walk's steps.
    own_persistence: float = 0.0
    cohesion: float = 0.0  # The share of its distance from the herd that an animal closes each interval.
    error_m: float = 0.0  # Of each fix, per axis.
    phases: int = 1  # Collars fix at one of this many evenly spaced offsets from the mark.
    resting_pace: float = 1.0  # Of both walks, in bouts that take up half of the time.

    @property
    def model(self):
        return "UC"[self.drift > 0] + "UC"[self.diffusion > 0]

    def compute_truth(self, step_s):
        """The indices of the true movement, free of error and interpolation, at one step length."""
        intervals = step_s // self.interval_s
        lags = np.abs(np.subtract.outer(np.arange(intervals), np.arange(intervals)))
        pace = (1 + self.resting_pace**2) / 2
        shared = pace * self.diffusion * (self.shared_persistence**lags).sum()
        own = pace * (1 - self.drift - self.diffusion) * (self.own_persistence**lags).sum()
        if self.cohesion:
            kept = 1 - self.cohesion
            own *= 2 * (1 - kept**intervals) / (1 - kept**2) / intervals
        drift = self.drift * intervals**2
        return np.array([drift, shared, drift + shared]) / (drift + shared + own)

    def simulate(self, marks, seed):
        """Marks one interval apart, as the engine would form them from these collars' fixes."""
        rng = np.random.default_rng(seed)
        phase = rng.integers(self.phases, size=self.animals)
        share_after = (-phase % self.phases / self.phases)[:, None]
        offsets_s = self.interval_s * np.hstack([-share_after, 1 - share_after]) * (share_after > 0)
        fixes = self._simulate_fixes(rng, phase)
        before = next(fixes)
        for mark, after in zip(range(marks), fixes, strict=False):
            anchor_s = mark * self.interval_s
            if self.phases == 1:
                yield Mark(anchor_s, after, None)
            else:
                positions = np.where(share_after > 0, before + share_after * (after - before), after)
                yield Mark(anchor_s, positions, anchor_s + offsets_s)
            before = after

    def update(self, rolling, mark):
        anchor_s, positions, fix_times_s = mark
        return rolling.update(
            anchor_s, anchor_s, self.interval_s, positions, on_plane, fix_times_s=fix_times_s
        )

    def _simulate_fixes(self, rng, phase):
        ticks = CHUNK_MARKS * self.phases
        tick_m = self.step_m / math.sqrt(2 * self.phases)
        drift_m = np.array([0.6, 0.8]) * self.step_m * math.sqrt(self.drift) / self.phases
        shared = _Walk(1, tick_m * math.sqrt(self.diffusion), self.shared_persistence, 0.0)
        own_m = tick_m * math.sqrt(1 - self.drift - self.diffusion)
        own = _Walk(self.animals, own_m, self.own_persistence, self.cohesion)
        fix_ticks = np.arange(0, ticks, self.phases)[:, None] + phase
        start_m = np.zeros(2)
        while True:
            pace = np.repeat(rng.choice([self.resting_pace, 1.0], 20), ticks // 20)[:, None, None]
            herd_m = start_m + np.arange(ticks)[:, None, None] * drift_m + shared.walk(rng, pace)
            start_m += ticks * drift_m
            fixes_m = (herd_m + own.walk(rng, pace))[fix_ticks, np.arange(self.animals)]
            if self.error_m:
                fixes_m += rng.normal(0, self.error_m, fixes_m.shape)
            fixes_m[rng.random(fixes_m.shape[:2]) < self.loss] = np.nan
            yield from fixes_m


class _Walk:
    def __init__(self, walkers, tick_m, persistence, cohesion):
        self.gain_m = tick_m * math.sqrt(1 - persistence**2)
        self.poles = np.convolve([1, -persistence], [1, cohesion - 1])
        self.state = np.zeros((2, walkers, 2))

    def walk(self, rng, pace):
        shocks = pace * rng.standard_normal((len(pace), *self.state.shape[1:]))
        positions_m, self.state = lfilter([self.gain_m], self.poles, shocks, axis=0, zi=self.state)
        return positions_m


class Coverage(NamedTuple):
    """Shares of marks whose interval holds the truth, for each of `INDICES`."""

    true_model: np.ndarray
    chosen_model: np.ndarray
    error: float  # The largest standard error of those, by batch means.
    right_model: float
    step_s: int  # The commonest.
    switches: int  # Of step.


def measure_coverage(herd, marks, seed, track_steps=None):
    """Score the estimator along one long track once its windows are full.

    Given `track_steps`, score instead the last estimate of each of many tracks that short.
    """
    steps_s = ladder_s(herd.interval_s)
    warm_up = 0 if track_steps else WINDOW_STEPS * steps_s[-1] // herd.interval_s
    every = track_steps + 1 if track_steps else 5
    truths = {step_s: herd.compute_truth(step_s) for step_s in steps_s}
    rolling = RollingCorrelation()
    hits, models, used_s = [], [], []
    for count, mark in enumerate(herd.simulate(warm_up + marks, seed), start=1):
        chosen = herd.update(rolling, mark)
        if count > warm_up and count % every == 0:
            if chosen:
                truth = truths[chosen.step_s]
                hits.append([_covers(rolling.estimate(herd.model), truth), _covers(chosen, truth)])
                models.append(chosen.model == herd.model)
                used_s.append(chosen.step_s)
            if track_steps:
                rolling = RollingCorrelation()
    batches = [batch.mean(axis=0) for batch in np.array_split(np.array(hits), 25)]
    return Coverage(
        *np.mean(hits, axis=0),
        error=np.std(batches, axis=0, ddof=1).max() / math.sqrt(len(batches)),
        right_model=np.mean(models),
        step_s=max(steps_s, key=used_s.count),
        switches=np.count_nonzero(np.diff(used_s)),
    )


def _covers(estimate, truth):
    return [
        getattr(estimate, f"{index}_low") <= value <= getattr(estimate, f"{index}_high")
        for index, value in zip(INDICES, truth, strict=True)
    ]
