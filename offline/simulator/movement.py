"""Where simulated animals truly are each second, in metres east and north of the farm's origin."""

import math
from typing import NamedTuple

import numpy as np

from herdstream.models.kernel import Floats, Ints, kernel
from herdstream.offline.simulator.behaviour import GRAZING, WALKING, Activities
from herdstream.offline.simulator.pasture import Pasture
from herdstream.offline.simulator.scenario import Scenario
from herdstream.records.errors import InputError

_GRAZING_M_S = 0.12
_WALKING_M_S = 1.0
# A herd's focus is slower than its animals, which wander on the way.
_FOCUS_GRAZING_M_S = 0.04
FOCUS_WALKING_M_S = 0.75
# The SD of the animals' places around the focus, as a share of the paddock's side.
_SPREAD_SHARE = 0.11
_NEW_PLACE_PER_M = 0.01
_STEERING_PER_M = 0.5
_STEERING_REACH_M = 20.0
_WANDER_PER_SQRT_M = 0.3


class Indices(NamedTuple):
    """The movement correlation indices of Calabrese et al. 2018."""

    model: str
    drift: float
    diffusion: float
    total: float


def true_indices(scenario: Scenario, step_s: float) -> Indices:
    """The indices of the true paths, without GPS error, for steps of this length."""
    if not scenario.follows_correlation_model:
        raise InputError("the true indices are known only when drift or correlation is given")
    drift_m2_s, diffusion_m2_s = step_s * (scenario.drift or 0.0) ** 2, 2 * scenario.diffusion_m2_s
    drift = drift_m2_s / (drift_m2_s + diffusion_m2_s)
    diffusion = (scenario.correlation or 0.0) * (1 - drift)
    model = ("C" if scenario.drift else "U") + ("C" if scenario.correlation else "U")
    return Indices(model, drift, diffusion, drift + diffusion)


class Movement:
    """Moves animals by their activities within their paddock, or else by the correlation model."""

    def __init__(self, scenario: Scenario, pasture: Pasture) -> None:
        self._scenario, self._pasture = scenario, pasture
        self._rng = scenario.generator("movement")
        self._herd_of = scenario.herd_of_animals()
        # Each herd has a focus that makes for a waypoint. Each animal steers for its own place around it.
        self._focus = pasture.corner + pasture.side_m[:, None] / 2
        self._waypoint = self._focus.copy()
        self._place = self._rng.normal(size=(scenario.animals, 2))
        self._heading = self._rng.normal(size=(scenario.animals, 2))
        spread_m = _SPREAD_SHARE * pasture.side_m[self._herd_of, None]
        self._position: Floats = self._focus[self._herd_of] + spread_m * self._place.clip(-4, 4)

    def advance(self, herds: Activities, animals: Activities, grazing_pace: Floats) -> Floats:
        """Positions as [second, animal, xy], at the start of each of these seconds."""
        if self._scenario.follows_correlation_model:
            return self._diffuse(len(animals))
        track = np.empty((*animals.shape, 2))
        paddocks = (self._pasture.corner, self._pasture.side_m)
        state = (self._focus, self._waypoint, self._place, self._heading, self._position)
        _roam(self._rng, self._herd_of, herds, animals, grazing_pace, *paddocks, *state, track)
        return track

    def _diffuse(self, seconds: int) -> Floats:
        scenario = self._scenario
        shared_m2_s = (scenario.correlation or 0.0) * scenario.diffusion_m2_s
        noise = self._rng.standard_normal((seconds, scenario.animals + scenario.herds, 2))
        steps = math.sqrt(scenario.diffusion_m2_s - shared_m2_s) * noise[:, : scenario.animals]
        steps += math.sqrt(shared_m2_s) * noise[:, scenario.animals + self._herd_of]
        steps[:, :, 0] += scenario.drift or 0.0
        track = np.concatenate([self._position[None], steps]).cumsum(axis=0)
        self._position = track[-1].copy()
        return track[:-1]


@kernel()
def _roam(
    rng: np.random.Generator,
    herd_of: Ints,
    herds: Activities,
    animals: Activities,
    grazing_pace: Floats,
    corner: Floats,
    side_m: Floats,
    focus: Floats,
    waypoint: Floats,
    place: Floats,
    heading: Floats,
    position: Floats,
    track: Floats,
) -> None:
    for second in range(len(track)):
        for herd in range(len(focus)):
            to_x, to_y = waypoint[herd, 0] - focus[herd, 0], waypoint[herd, 1] - focus[herd, 1]
            to_m = math.sqrt(to_x * to_x + to_y * to_y)
            east_m, north_m = waypoint[herd, 0] - corner[herd, 0], waypoint[herd, 1] - corner[herd, 1]
            if to_m < 1 or not _inside(east_m, north_m, side_m[herd]):
                for axis in range(2):
                    waypoint[herd, axis] = corner[herd, axis] + side_m[herd] * (0.15 + 0.7 * rng.random())
            else:
                step_m = _step_m(
                    herds[second, herd], _FOCUS_GRAZING_M_S * grazing_pace[herd], FOCUS_WALKING_M_S
                )
                focus[herd, 0] += step_m * to_x / to_m
                focus[herd, 1] += step_m * to_y / to_m

        for animal, herd in enumerate(herd_of):
            x, y = position[animal, 0], position[animal, 1]
            track[second, animal, 0], track[second, animal, 1] = x, y
            step_m = _step_m(animals[second, animal], _GRAZING_M_S * grazing_pace[herd], _WALKING_M_S)
            if step_m == 0:
                continue
            if rng.random() < _NEW_PLACE_PER_M * step_m:
                place[animal, 0], place[animal, 1] = rng.standard_normal(), rng.standard_normal()
            spread_m = _SPREAD_SHARE * side_m[herd]
            to_x = focus[herd, 0] + spread_m * place[animal, 0] - x
            to_y = focus[herd, 1] + spread_m * place[animal, 1] - y
            pull = _STEERING_PER_M * step_m / (math.sqrt(to_x * to_x + to_y * to_y) + _STEERING_REACH_M)
            wander = _WANDER_PER_SQRT_M * math.sqrt(step_m)
            east = heading[animal, 0] + pull * to_x + wander * rng.standard_normal()
            north = heading[animal, 1] + pull * to_y + wander * rng.standard_normal()
            length = math.sqrt(east * east + north * north)
            east, north = east / length, north / length

            # The fence turns an animal back once it is in the paddock.
            east_m, north_m = x - corner[herd, 0], y - corner[herd, 1]
            if _inside(east_m, north_m, side_m[herd]):
                east = east if _inside(east_m + step_m * east, north_m, side_m[herd]) else -east
                north = north if _inside(east_m, north_m + step_m * north, side_m[herd]) else -north
            heading[animal, 0], heading[animal, 1] = east, north
            position[animal, 0], position[animal, 1] = x + step_m * east, y + step_m * north


@kernel()
def _step_m(activity: int, grazing_m_s: float, walking_m_s: float) -> float:
    return grazing_m_s if activity == GRAZING else walking_m_s if activity == WALKING else 0.0


@kernel()
def _inside(east_m: float, north_m: float, side_m: float) -> bool:
    return 0 <= east_m <= side_m and 0 <= north_m <= side_m
