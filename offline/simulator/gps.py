"""The fixes that simulated collars report of the true positions."""

import math

import numpy as np
import pyproj

from herdstream.models.kernel import Floats, Ints, kernel
from herdstream.offline.simulator.scenario import Scenario

# On the prime meridian, so that UTC is the farm's solar time.
FARM_PROJECTION = "+proj=tmerc +lon_0=0 +lat_0=52 +ellps=WGS84"
# A receiver's error wanders: fixes a second apart share most of it.
ERROR_MEMORY_S = 300


class Receivers:
    """Every collar's GPS receiver."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._projection = pyproj.Proj(FARM_PROJECTION)
        self._error_rng, self._loss_rng = scenario.generator("gps error"), scenario.generator("fix loss")
        self._error = self._error_rng.standard_normal((scenario.animals, 2))
        self._phase_s = np.zeros(scenario.animals, np.int64)
        if not scenario.synchronised_fixes:
            self._phase_s = scenario.generator("phase").integers(0, scenario.fix_interval_s, scenario.animals)

    def record(self, elapsed_s: int, track: Floats) -> tuple[Ints, Ints, Floats, Floats]:
        """The second within `track`, animal, longitude and latitude of each fix, in time order."""
        scenario = self._scenario
        phase_s = np.arange(elapsed_s, elapsed_s + len(track)) % scenario.fix_interval_s
        second, animal = np.nonzero(phase_s[:, None] == self._phase_s)
        error = self._error_rng.standard_normal((len(animal), 2))
        carry_error(animal.copy(), math.exp(-scenario.fix_interval_s / ERROR_MEMORY_S), self._error, error)
        xy = track[second, animal] + scenario.gps_error_m * error
        kept = self._loss_rng.random(len(animal)) >= scenario.fix_loss
        lon, lat = self._projection(xy[kept, 0], xy[kept, 1], inverse=True)
        return second[kept], animal[kept], np.atleast_1d(lon), np.atleast_1d(lat)


@kernel()
def carry_error(animals: Ints, kept: float, latest: Floats, error: Floats) -> None:
    """Turn independent errors into a series for each animal with the same variance and this correlation."""
    fresh = math.sqrt(1 - kept * kept)
    for fix, animal in enumerate(animals):
        for axis in range(2):
            latest[animal, axis] = error[fix, axis] = kept * latest[animal, axis] + fresh * error[fix, axis]
