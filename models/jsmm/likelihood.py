"""What the hierarchy needs to know about a movement model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from herdstream.models.kernel import Floats


class Unusable(ValueError):
    """The likelihood does not keep to its side of the bargain."""


@dataclass(frozen=True)
class Likelihood:
    """Any movement model whose parameters can take any real value, such as logarithms of rates.

    `log_likelihood(theta)` takes [species, parameter] and gives one number a species, which depends on that
    species' row alone. Minus infinity and NaN mean impossible. With `shared` it is called as
    `log_likelihood(theta, shared)`, the second being a vector in the order of `shared`.
    """

    species: Sequence[str]
    parameters: Sequence[str]
    log_likelihood: Callable[..., ArrayLike]
    # Plausible values, one row for all species or a row each. Chains start scattered about them.
    start: ArrayLike = 0.0
    # Parameters that all species have in common, with the mean and standard deviation of their normal priors.
    shared: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    # Run chains side by side in threads. It pays if a call takes milliseconds and releases the GIL.
    threaded: bool = False
    # Groups of parameters that each sweep also tries to draw afresh from the hierarchy, at one more call a group.
    # Chains then get between separate modes and along plateaus, where they would otherwise stick.
    leaps: Sequence[Sequence[str]] = ()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.species), len(self.parameters)

    @property
    def shared_prior(self) -> tuple[Floats, Floats]:
        """Means and standard deviations."""
        mean, sd = np.array(list(self.shared.values()), float).reshape(-1, 2).T
        return mean, sd

    def at(self, theta: Floats, shared: Floats) -> Floats:
        with np.errstate(all="ignore"):
            given = self.log_likelihood(theta, shared) if len(shared) else self.log_likelihood(theta)
        values = np.asarray(given, float)
        if values.shape != (len(theta),):
            raise Unusable(
                f"the likelihood must give one number for each of {len(theta)} species, not shape {values.shape}"
            )
        return np.where(np.isfinite(values), values, -np.inf)
