"""The group of one animal, given the fitted groups and its own recent visits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betaln, softmax

from herdstream.models.clusters.model import Dispersion, Prior, log_rising
from herdstream.models.kernel import Floats, Ints

UNSEEN = -1


@dataclass(frozen=True)
class Groups:
    """Results have a last column more than there are groups, for an animal that is unlike any."""

    sizes: Floats
    # As [group, site], in independent visits.
    counts: Floats
    prior: Prior
    dispersion: Dispersion | None

    @cached_property
    def weights(self) -> Floats:
        return self.prior.expected_weights(self.sizes)

    @cached_property
    def _mass(self) -> Floats:
        return np.asarray(np.append(self.counts.sum(axis=1), 0) + self.prior.epsilon * self.counts.shape[1])

    @cached_property
    def _rates(self) -> Floats:
        """As [site, group]."""
        return np.asarray((np.pad(self.counts.T, ((0, 0), (0, 1))) + self.prior.epsilon) / self._mass)

    @cached_property
    def _unseen(self) -> Floats:
        """The chance of a visit to a site that the fit never saw."""
        return np.asarray(0.5 / (np.append(self.counts.sum(axis=1), 0) + 1))

    def visit_chances(self, site: Ints) -> Floats:
        return np.where(site[:, None] == UNSEEN, self._unseen, self._rates[site] * (1 - self._unseen))

    def membership(self, site: Ints, visits: Floats) -> Floats:
        """From [animal, slot]: some sites, each once, and the visits to them, which may have faded."""
        known = np.where(site == UNSEEN, 0, visits)
        total, unseen = known.sum(axis=1)[:, None], (visits - known).sum(axis=1)[:, None]
        mass = np.broadcast_to(self._mass, (len(site), len(self._mass)))
        if self.dispersion is not None:
            # An animal strays from its group's rates, which are themselves in doubt.
            own = 1 / (1 / mass + 1 / self.dispersion.concentration(np.maximum(total, 1)))
            mass = np.column_stack([own[:, :-1], mass[:, -1]])
        animal, slot = np.nonzero(known)
        scores = -_log_faded(mass, total)
        pull = mass[animal] * self._rates[site[animal, slot]]
        np.add.at(scores, animal, _log_faded(pull, known[animal, slot, None]))
        scores[:, :-1] += unseen * np.log(self._unseen[:-1])
        scores[:, -1:] += np.where(unseen < 1, -unseen * np.log1p(total), betaln(unseen, 1 + total))
        with np.errstate(divide="ignore"):
            return np.asarray(softmax(scores + np.log(self.weights), axis=1))


def _log_faded(pull: Floats, visits: Floats) -> Floats:
    """A part of a visit weighs that part of a whole one. The gamma function would make far more of it."""
    return np.where(visits < 1, visits * np.log(pull), log_rising(pull, visits))
