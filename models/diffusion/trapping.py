"""Animals released from traps, until they are next caught. Days and traps count from 0."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from herdstream.models.diffusion.mesh import Mesh
from herdstream.models.diffusion.solving import LANES, empty_block
from herdstream.models.diffusion.stepping import Day
from herdstream.models.kernel import Bools, Floats, Ints

NEVER = -1


class Legs(NamedTuple):
    """Each release, with the capture that followed or NEVER. Given the parameters, legs are independent."""

    species: Ints
    day: Ints
    trap: Ints
    next_day: Ints
    next_trap: Ints

    @classmethod
    def of_captures(cls, species: Ints, individual: Ints, day: Ints, trap: Ints) -> Self:
        """Individuals are numbered across species."""
        order = np.lexsort((day, individual))
        day, trap = day[order], trap[order]
        again = np.append(np.diff(individual[order]) == 0, False)
        return cls(
            species[order], day, trap, *(np.where(again, np.roll(each, -1), NEVER) for each in (day, trap))
        )

    def where(self, chosen: Bools | Ints) -> Self:
        return type(self)(*(each[chosen] for each in self))

    @property
    def recaptured(self) -> Bools:
        return self.next_day > NEVER

    @property
    def delay_days(self) -> Ints:
        return self.next_day - self.day


class Traps:
    """The traps as an animal of one habitat preference meets them. `effort` is [day, trap]."""

    def __init__(self, mesh: Mesh, effort: Bools, preference: float) -> None:
        self.effort = effort
        self._size = len(mesh.nodes_m)
        drawn = mesh.trap_areas_m2[0] + preference * mesh.trap_areas_m2[1]
        self._nodes = np.unique(drawn.indices)
        mass = (mesh.areas_m2[0] + preference * mesh.areas_m2[1])[self._nodes]
        # [trap, node]: the chance of being in a trap's catchment is `_gather @ v`.
        self._gather = drawn[:, self._nodes]
        shares = self._gather @ sparse.diags_array(1 / mass)
        self._released = sparse.diags_array(1 / drawn.sum(axis=1)) @ shares
        # [node, day]
        self._exposed, self._open = shares.T @ effort.T, self._gather.T @ effort.T

    def presence(self, step: Day, day: Ints, trap: Ints, days: Ints, pairs: Floats) -> Floats:
        """[release, delay − 1, trap]: the chance of being at an open trap, uncaught so far. Each is followed for
        at least its `days`, with its own pair of a mortality and a chance of capture."""
        found = np.zeros((len(day), days.max(initial=0), self.effort.shape[1]))
        order, last_day = np.argsort(-days, kind="stable"), len(self.effort) - 1
        for first in range(0, len(order), LANES):
            these = np.resize(order[first : first + LANES], LANES)
            (mortality, capture), block = pairs[these].T.copy(), empty_block(self._size)
            block[self._nodes] = self._released[trap[these]].toarray().T
            for delay in range(1, days[these[0]] + 1):
                step.forward(block, mortality)
                today, near = np.minimum(day[these] + delay, last_day), block[self._nodes]
                is_open = self.effort[today] & (day[these] + delay <= last_day)[:, None]
                found[these, delay - 1] = (self._gather @ near).T * is_open
                block[self._nodes] = near * (1 - capture * self._exposed[:, today])
        return found

    def met_again(self, step: Day, legs: Legs, pairs: Floats) -> Floats:
        """[leg, pair]: the presence at each recapture. Legs that start alike share their work."""
        starts, start_of = np.unique(np.stack([legs.day, legs.trap]), axis=1, return_inverse=True)
        days = np.zeros(starts.shape[1], np.int64)
        np.maximum.at(days, start_of, legs.delay_days)
        found = np.empty((len(legs.day), len(pairs)))
        # A few starts at a time, or the presence at every trap on every day would fill the memory.
        for chosen in np.split(np.argsort(-days), range(LANES, len(days), LANES)):
            day, trap, length = (each[chosen].repeat(len(pairs)) for each in (*starts, days))
            present = self.presence(step, day, trap, length, np.tile(pairs, (len(chosen), 1)))
            present = present.reshape(len(chosen), len(pairs), *present.shape[1:])
            place, these = np.nonzero(chosen[:, None] == start_of)
            found[these] = present[place, :, legs.delay_days[these] - 1, legs.next_trap[these]]
        return found

    def seen_again(self, step: Day, pairs: Floats, first_day: int = 0) -> Floats:
        """[day, trap, pair]: the chance that a release is ever caught again.

        One sweep back from the last day serves all releases.
        """
        seen = np.zeros((*self.effort.shape, len(pairs)))
        for first in range(0, len(pairs), LANES):
            these = np.resize(np.arange(len(pairs))[first : first + LANES], LANES)
            (mortality, capture), block = pairs[these].T.copy(), empty_block(self._size)
            for day in range(len(self.effort) - 1, first_day, -1):
                missed = 1 - capture * self._exposed[:, day, None]
                block[self._nodes] = missed * block[self._nodes] + capture * self._open[:, day, None]
                step.backward(block, mortality)
                seen[day - 1][:, these] = self._released @ block[self._nodes]
        return seen
