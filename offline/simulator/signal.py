"""The acceleration that simulated collars record: gravity, a rhythm and a jostle for each activity."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from herdstream.models.kernel import Floats, Floats32, Ints, kernel
from herdstream.offline.simulator.behaviour import GRAZING, Activities
from herdstream.offline.simulator.scenario import Scenario

GRAVITY_M_S2 = 9.81

# Rows are grazing, walking, resting, ruminating; columns are the neck's forward, sideways and upward axes.
# Amplitudes are in m/s², set so that VeDBA is near that of real collared cows.
_HEAD_DOWN_RAD = np.radians([40.0, 12.0, 0.0, -4.0])
_GRAVITY = GRAVITY_M_S2 * np.column_stack([-np.sin(_HEAD_DOWN_RAD), np.zeros(4), np.cos(_HEAD_DOWN_RAD)])
_RHYTHM_HZ = np.array([1.15, 0.95, 0.4, 1.3])  # Bites, strides, breaths, chews.
_FUNDAMENTAL = np.array([[1.5, 0.9, 0.7], [0.4, 0.9, 0.3], [0.03, 0.02, 0.03], [0.1, 0.2, 0.1]])
_SECOND_HARMONIC = np.array([[1.3, 0.6, 1.1], [1.0, 0.2, 1.3], [0.0, 0.0, 0.0], [0.5, 0.2, 0.25]])
_JOSTLE_SD = np.array([1.4, 0.75, 0.06, 0.18])
_JOSTLE_MEMORY_S = 0.06
_POSTURE_MEMORY_S = 1.0

# SDs of the log of strength and tempo: between animals, and from one second to the next.
_ANIMAL_STRENGTH_SD, _ANIMAL_TEMPO_SD = 0.15, 0.06
_MOMENT_STRENGTH_SD, _MOMENT_TEMPO_SD = 0.3, 0.08


class Accelerometers:
    """Every collar's accelerometer. Each sits at its own fixed, random orientation."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._herd_of = scenario.herd_of_animals()
        self._rng = rng = scenario.generator("acceleration")
        self._orientation = Rotation.from_quat(rng.standard_normal((scenario.animals, 4))).as_matrix()
        self._strength = rng.lognormal(0, _ANIMAL_STRENGTH_SD, scenario.animals)
        self._tempo = rng.lognormal(0, _ANIMAL_TEMPO_SD, scenario.animals)
        self._phase = rng.uniform(0, 2 * math.pi, scenario.animals)
        self._gravity, self._jostle = np.zeros((2, scenario.animals, 3))

    def record(self, elapsed_s: int, animals: Activities, bite_vigour: Floats) -> tuple[Ints, Floats32]:
        """The seconds of `animals` that are recorded, and their signal as [axis, second, sample, animal]."""
        scenario = self._scenario
        into_burst_s = np.arange(elapsed_s, elapsed_s + len(animals))
        seconds = np.arange(len(animals))
        if scenario.burst_interval_s:
            into_burst_s %= scenario.burst_interval_s
            seconds = seconds[into_burst_s < scenario.burst_s]
        signal = np.empty((3, len(seconds), scenario.acceleration_hz, scenario.animals), np.float32)
        traits = (bite_vigour[self._herd_of], self._strength, self._tempo, self._orientation)
        state = (self._phase, self._gravity, self._jostle)
        _shake(self._rng, animals[seconds], into_burst_s[seconds], *traits, *state, signal)
        return seconds, signal


@kernel()
def _shake(
    rng: np.random.Generator,
    animals: Activities,
    into_burst_s: Ints,
    bite_vigour: Floats,
    strength: Floats,
    tempo: Floats,
    orientation: Floats,
    phase: Floats,
    gravity: Floats,
    jostle: Floats,
    signal: Floats32,
) -> None:
    rate_hz = signal.shape[2]
    posture_kept = math.exp(-1 / (rate_hz * _POSTURE_MEMORY_S))
    jostle_kept = math.exp(-1 / (rate_hz * _JOSTLE_MEMORY_S))
    jostle_fresh = math.sqrt(1 - jostle_kept * jostle_kept)
    neck = np.empty(3)
    for second in range(len(animals)):
        for animal in range(animals.shape[1]):
            activity = animals[second, animal]
            gain = strength[animal] * math.exp(_MOMENT_STRENGTH_SD * rng.standard_normal())
            if activity == GRAZING:
                gain *= bite_vigour[animal]
            rhythm_hz = (
                _RHYTHM_HZ[activity] * tempo[animal] * math.exp(_MOMENT_TEMPO_SD * rng.standard_normal())
            )
            if into_burst_s[second] == 0:
                for axis in range(3):
                    gravity[animal, axis] = _GRAVITY[activity, axis]

            for sample in range(rate_hz):
                phase[animal] += 2 * math.pi * rhythm_hz / rate_hz
                fundamental = math.sin(phase[animal])
                harmonic = 1 - 2 * fundamental * fundamental
                for axis in range(3):
                    posture = _GRAVITY[activity, axis]
                    gravity[animal, axis] = posture + posture_kept * (gravity[animal, axis] - posture)
                    jostle[animal, axis] *= jostle_kept
                    jostle[animal, axis] += jostle_fresh * rng.standard_normal()
                    neck[axis] = gravity[animal, axis] + gain * (
                        _FUNDAMENTAL[activity, axis] * fundamental
                        + _SECOND_HARMONIC[activity, axis] * harmonic
                        + _JOSTLE_SD[activity] * jostle[animal, axis]
                    )
                for axis in range(3):
                    signal[axis, second, sample, animal] = (
                        orientation[animal, axis, 0] * neck[0]
                        + orientation[animal, axis, 1] * neck[1]
                        + orientation[animal, axis, 2] * neck[2]
                    )
            phase[animal] %= 2 * math.pi
