"""What a kind of data gives to a joint fit, and what it gets back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike

from herdstream.models.jsmm.hierarchy import Hierarchy
from herdstream.models.jsmm.likelihood import Likelihood
from herdstream.models.jsmm.posterior import Posterior
from herdstream.models.kernel import Floats
from herdstream.offline.jobs.report import Report
from herdstream.offline.jsmm.assemblage import Assemblage
from herdstream.records.storage.registry import Arrays


@dataclass(frozen=True)
class Fit:
    assemblage: Assemblage
    posterior: Posterior
    # [draw, species, parameter] for the untracked species, and last for one of which nothing is known.
    predicted: Floats
    seed: int

    @property
    def species(self) -> list[str]:
        return self.assemblage.species

    @property
    def hierarchy(self) -> Hierarchy:
        return self.assemblage.hierarchy


@dataclass(frozen=True)
class Findings:
    # More keys for the result.
    summary: dict[str, Any] = field(default_factory=dict)
    # What the stream needs. Without any the version is saved, and cannot be published.
    arrays: Arrays = field(default_factory=dict)
    held_out: Arrays | None = None


@dataclass(frozen=True)
class Study:
    likelihood: Likelihood
    model: str
    # It changes whenever the likelihood would, so that a run is taken up again only by the same fit.
    fingerprint: str
    # How much data each species has, by the name of the column in the table of species.
    amounts: Mapping[str, ArrayLike] = field(default_factory=dict)
    # Of parameters, for plots.
    labels: Mapping[str, str] = field(default_factory=dict)
    # It adds its own sections to the report, such as a map and posterior predictive checks.
    findings: Callable[[Fit, Report], Findings] = lambda fit, report: Findings()
    # Sentences on what was made of the data.
    notes: Sequence[str] = ()
