"""What simulated animals do each second: partly synchronised bouts that follow the day and the grass."""

import math

import numpy as np
from numpy.typing import NDArray

from herdstream.models.kernel import Bools, Floats, Ints, kernel
from herdstream.offline.simulator.scenario import GRASS_SHOWS_IN, HOUR_S, Scenario

ACTIVITIES = ("grazing", "walking", "resting", "ruminating")
GRAZING, WALKING, RESTING, RUMINATING = range(len(ACTIVITIES))
# Indices into ACTIVITIES, as [second, animal] or [second, herd].
Activities = NDArray[np.int8]

_HERD_BOUT_S = np.array([1500.0, 150.0, 1200.0, 1200.0])
_ANIMAL_BOUT_S = np.array([360.0, 40.0, 360.0, 360.0])
# The chance that an animal takes up its herd's activity. Nobody stays behind when the herd walks.
_SYNCHRONY = np.array([0.7, 1.0, 0.7, 0.7])
_LONGEST_REACTION_S = 30

# The log of the change that one unit of scarcity makes to grazing share, grazing speed and bite vigour.
_RESPONSE = np.array([0.2, 0.25, -0.12])
_NOISE_KEPT_PER_HOUR = math.exp(-1 / 12)


class Behaviour:
    """Each herd has a leading activity, which its animals mostly follow."""

    def __init__(self, scenario: Scenario) -> None:
        self._rng = scenario.generator("behaviour")
        self._herd_of = scenario.herd_of_animals()
        self._responds = GRASS_SHOWS_IN[scenario.grass_shows_in]
        self._noise_sd = scenario.behaviour_noise
        self._noise = self._rng.normal(0, self._noise_sd, (scenario.herds, len(_RESPONSE)))
        self._shares = np.zeros((scenario.herds, len(ACTIVITIES)))
        # Factors on the usual speed and strength of grazing, by herd.
        self.grazing_pace: Floats = np.ones(scenario.herds)
        self.bite_vigour: Floats = np.ones(scenario.herds)
        # Rows: the activity, and the seconds left of its bout.
        self._herd_bouts = np.zeros((2, scenario.herds), np.int64)
        self._animal_bouts = np.zeros((2, scenario.animals), np.int64)

    def begin_hour(self, time_s: int, scarcity: Floats) -> None:
        """Respond to the time of day and the grass. Each response has slow noise of its own."""
        fresh_sd = self._noise_sd * math.sqrt(1 - _NOISE_KEPT_PER_HOUR**2)
        self._noise = self._rng.normal(_NOISE_KEPT_PER_HOUR * self._noise, fresh_sd)
        appetite, self.grazing_pace, self.bite_vigour = np.exp(
            _RESPONSE * (scarcity[:, None] * self._responds + self._noise)
        ).T.copy()

        hour = (time_s / HOUR_S + 0.5) % 24
        dawn, noon, dusk = (math.exp(-(((hour - peak) / 2.5) ** 2)) for peak in (6.5, 12.5, 18.5))
        grazing = np.minimum((0.12 + 0.55 * dawn + 0.3 * noon + 0.6 * dusk) * appetite, 0.85)
        walking = 0.01 + 0.09 * grazing
        idle = 1 - grazing - walking
        self._shares = np.column_stack([grazing, walking, 0.5 * idle, 0.5 * idle])

    def walk(self, herds: Bools, duration_s: Floats) -> None:
        """Drive these herds for their durations."""
        self._herd_bouts[0, herds] = WALKING
        self._herd_bouts[1, herds] = duration_s[herds]

    def advance(self, seconds: int) -> tuple[Activities, Activities]:
        """The activities of the herds and of the animals over the next seconds."""
        herds = np.empty((seconds, len(self._shares)), np.int8)
        animals = np.empty((seconds, len(self._herd_of)), np.int8)
        _advance(self._rng, self._herd_of, self._shares, self._herd_bouts, self._animal_bouts, herds, animals)
        return herds, animals


@kernel()
def _advance(
    rng: np.random.Generator,
    herd_of: Ints,
    shares: Floats,
    herd_bouts: Ints,
    animal_bouts: Ints,
    herds: Activities,
    animals: Activities,
) -> None:
    for second in range(len(herds)):
        for herd in range(herds.shape[1]):
            if herd_bouts[1, herd] <= 0:
                activity = _choose(rng.random(), shares[herd], _HERD_BOUT_S)
                herd_bouts[0, herd] = activity
                herd_bouts[1, herd] = _duration_s(rng.random(), _HERD_BOUT_S[activity])
            herd_bouts[1, herd] -= 1
            herds[second, herd] = herd_bouts[0, herd]

        for animal, herd in enumerate(herd_of):
            leading = herd_bouts[0, herd]
            left_behind = leading == WALKING and animal_bouts[0, animal] != WALKING
            if animal_bouts[1, animal] <= 0:
                activity = leading
                if rng.random() > _SYNCHRONY[leading]:
                    activity = _choose(rng.random(), shares[herd], _ANIMAL_BOUT_S)
                animal_bouts[0, animal] = activity
                animal_bouts[1, animal] = _duration_s(rng.random(), _ANIMAL_BOUT_S[activity])
            elif left_behind and animal_bouts[1, animal] > _LONGEST_REACTION_S:
                animal_bouts[1, animal] = int(rng.random() * _LONGEST_REACTION_S)
            animal_bouts[1, animal] -= 1
            animals[second, animal] = animal_bouts[0, animal]


@kernel()
def _choose(uniform: float, shares: Floats, bout_s: Floats) -> int:
    """The next activity, such that bouts of these mean lengths fill these shares of the time."""
    remaining = 0.0
    for activity in range(len(shares)):
        remaining += uniform * shares[activity] / bout_s[activity]
    for activity in range(len(shares) - 1):
        remaining -= shares[activity] / bout_s[activity]
        if remaining < 0:
            return activity
    return len(shares) - 1


@kernel()
def _duration_s(uniform: float, mean_s: float) -> int:
    """Exponential, above a floor of a quarter of the mean."""
    return int(mean_s * (0.25 - 0.75 * math.log(1 - uniform)))
