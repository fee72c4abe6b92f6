"""What a kind of data gives to a joint fit, and what it gets back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from herdstream.models.jsmm.hierarchy import Hierarchy
from herdstream.models.jsmm.likelihood import Likelihood
from herdstream.models.jsmm.posterior import Posterior
from herdstream.models.kernel import Floats
from herdstream.offline.jobs.finish import check_out
from herdstream.offline.jobs.report import Report
from herdstream.offline.jsmm.assemblage import Assemblage
from herdstream.records.errors import InputError
from herdstream.records.storage.registry import Arrays
from herdstream.streams.progress import OnProgress, no_progress


class Delivery(NamedTuple):
    """Where a fit's version, its report and its progress go."""

    data: Path | str
    out: Path | str | None = None
    publish: bool = False
    on_progress: OnProgress = no_progress

    def check(self, refusal: str | None = None) -> None:
        """So that a long fit does not fail at its end."""
        check_out(self.out)
        if self.publish and refusal:
            raise InputError(
                f"--publish: {refusal}. Leave it out: the fit is saved and reported all the same"
            )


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
    # What the stream needs, unless the study has a `refusal`.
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
    # What the parameters mean.
    legend: str = ""
    # Why the stream cannot run the model, if it cannot.
    refusal: str | None = None
