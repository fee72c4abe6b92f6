"""How far apart the animals were and how far they travelled, which tell social correlation from a shared cue."""

import math

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from herdstream.models.correlation.tracks import Stride
from herdstream.models.geodesy import to_space
from herdstream.models.kernel import Bools
from herdstream.models.units import DAY_US, SECOND_US

DAY_S = DAY_US / SECOND_US
LEAST_DAYS = 10
PERIODS_IF_SHORTER = 60
MAX_PERIODS = 2000
MARKS_A_PERIOD = 3
MAX_ANIMALS_PAIRED = 200


class Distances:
    """Medians for each day, or for shorter periods of a short study. Give it the strides in order."""

    def __init__(self, step_s: float, span_s: float, planar: bool, seed: int) -> None:
        if span_s >= LEAST_DAYS * DAY_S:
            self.period_s = DAY_S * math.ceil(max(span_s / MAX_PERIODS, step_s) / DAY_S - 0.01)
        else:
            self.period_s = step_s * math.ceil(span_s / step_s / PERIODS_IF_SHORTER)
        self._planar, self._rng = planar, np.random.default_rng(seed)
        self._strides: list[Stride] = []
        self._rows: list[tuple[float, float, float]] = []
        self._tracked: Bools = np.zeros(1, np.bool_)

    def add(self, stride: Stride) -> None:
        if self._strides and self._period(stride) != self._period(self._strides[0]):
            self._close()
        self._strides.append(stride)

    def table(self) -> pd.DataFrame:
        self._close()
        return pd.DataFrame(self._rows, columns=["time_s", "pairwise_distance_m", "daily_distance_m"])

    def find_tracked(self) -> Bools:
        """Which animals took any step."""
        self._close()
        return self._tracked

    def _period(self, stride: Stride) -> float:
        return stride.start.time_s // self.period_s

    def _close(self) -> None:
        strides, self._strides = self._strides, []
        if not strides:
            return
        speeds_m_s = np.linalg.norm([stride.step.velocities_m_s for stride in strides], axis=2)
        durations_s = np.array([stride.step.duration_s for stride in strides])
        tracked_s, travel_m = durations_s @ np.isfinite(speeds_m_s), durations_s @ np.nan_to_num(speeds_m_s)
        self._tracked = self._tracked | (tracked_s > 0)
        apart_m = []
        for stride in strides[:: math.ceil(len(strides) / MARKS_A_PERIOD)]:
            positions = stride.start.positions[np.isfinite(stride.start.positions[:, 0])]
            if len(positions) > MAX_ANIMALS_PAIRED:
                positions = self._rng.choice(positions, MAX_ANIMALS_PAIRED, replace=False)
            apart_m.append(pdist(to_space(positions, self._planar)))
        self._rows.append(
            (
                self._period(strides[0]) * self.period_s,
                float(np.median(np.concatenate(apart_m))),
                float(np.median(travel_m[tracked_s > 0] / tracked_s[tracked_s > 0])) * DAY_S,
            )
        )
