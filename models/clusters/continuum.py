"""Telling two groups from the two ends of one."""

from itertools import combinations

import numpy as np

from herdstream.models.clusters.model import one_hot, visit_worth
from herdstream.models.clusters.variational import Approximation
from herdstream.models.clusters.visits import Visits

# In standard deviations. The halves of a bell lie 2.7 apart, and those of an even spread 3.5.
LEAST_SEPARATION = 3.6
# Above this, animals differ mostly by the luck of their few visits, which the model knows exactly.
MOST_VISIT_WORTH = 0.6


def cuts_a_continuum(visits: Visits, fit: Approximation) -> bool:
    """Whether two groups have no gap between them, and are more like each other than members are like them.

    Real animals do not spread exactly as a Dirichlet does. Given enough of them, the model makes up for that
    with more groups.
    """
    if fit.dispersion is None or np.median(visit_worth(visits.totals, fit.dispersion)) > MOST_VISIT_WORTH:
        return False
    roots, member = visits.root_shares(), one_hot(fit.group)
    sizes, group = member.sum(axis=0), member.argmax(axis=1)
    centres = (roots.T @ member / sizes).T
    scatter = sizes * (1 - (centres**2).sum(axis=1))
    along = roots @ centres.T
    for one, other in combinations(range(len(sizes)), 2):
        freedom = sizes[one] + sizes[other] - 2
        distance = ((centres[one] - centres[other]) ** 2).sum()
        if distance * freedom < scatter[one] + scatter[other]:
            places = along[:, one] - along[:, other]
            variance = sum(sizes[each] * places[group == each].var() for each in (one, other)) / max(
                freedom, 1
            )
            if distance < LEAST_SEPARATION * np.sqrt(variance):
                return True
    return False
