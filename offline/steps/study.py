"""Every animal's steps, with their alternatives and all that is measured on them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pandas as pd
from joblib import cpu_count

from herdstream.models.kernel import Bools, Floats32, Ints
from herdstream.models.steps.alternatives import Choices
from herdstream.models.steps.company import Company
from herdstream.models.steps.features import Surveyor
from herdstream.models.steps.likelihood import Strata
from herdstream.models.steps.model import Drawing
from herdstream.models.steps.paths import StepRule
from herdstream.models.steps.terms import FEATURES, Term, features_in, term_values
from herdstream.offline.steps.habitat import OpenHabitat
from herdstream.offline.steps.herds import Herd, Range
from herdstream.records.errors import InputError
from herdstream.records.habitat.plane import Plane
from herdstream.streams.progress import OnProgress, no_progress

# A herd's steps are cut into this many runs in time, and every tenth is held out. Steps that follow each other
# are alike, so a tenth drawn at random would flatter the model.
BLOCKS = 50
MOST_POOLED_OPTIONS = 1_200_000

Item = TypeVar("Item")
Done = TypeVar("Done")


@dataclass(frozen=True)
class Workers:
    """The kernels, PROJ, GEOS and GDAL all release the GIL, so threads share the work and one copy of the data."""

    jobs: int | None = 1
    on_progress: OnProgress = no_progress

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"jobs must be 1 or more, not {self.jobs}")

    def map(self, stage: str, work: Callable[[Item], Done], items: Sequence[Item]) -> list[Done]:
        done: list[Done] = []
        # Each thread holds one animal's design matrix, so their number bounds the memory.
        with ThreadPoolExecutor(self.jobs or min(cpu_count(), 8)) as threads:
            for result in threads.map(work, items):
                done.append(result)
                self.on_progress(stage, len(done) / len(items))
        return done


@dataclass
class Member:
    """One animal in one herd."""

    animal_id: str
    herd: int
    choices: Choices
    block: Ints
    variables: dict[str, Floats32] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.choices)

    @property
    def held_out(self) -> Bools:
        return np.asarray(self.block % 10 == 9)

    def take(self, rows: Ints | Bools) -> "Member":
        variables = {name: values[rows] for name, values in self.variables.items()}
        return Member(self.animal_id, self.herd, self.choices.take(rows), self.block[rows], variables)

    def thinned(self, most: int) -> "Member":
        return self if len(self) <= most else self.take(np.arange(most) * len(self) // most)

    def places(self, plane: Plane) -> pd.DataFrame:
        """A row for each option of each step."""
        choices, options = self.choices, self.choices.turn.shape[1]
        columns = {
            "animal_id": self.animal_id,
            "time": pd.to_datetime(choices.time_us.repeat(options), unit="us", utc=True),
        }
        for suffix, xy in (
            ("", choices.points.reshape(-1, 2)),
            ("_start", choices.start.repeat(options, axis=0)),
        ):
            columns |= {f"x{suffix}": xy[:, 0], f"y{suffix}": xy[:, 1]}
            if plane.crs is not None:
                columns |= dict(zip((f"lon{suffix}", f"lat{suffix}"), plane.to_lon_lat(xy).T, strict=True))
        return pd.DataFrame(columns | {"step_length": choices.length_m.ravel(), "turn": choices.turn.ravel()})

    def strata(self, terms: Sequence[Term]) -> Strata:
        return Strata.of_options(term_values(terms, self.variables, self.choices.turn.shape))


def pooled(members: Sequence[Member]) -> tuple[Member, Ints]:
    """All their steps as one animal's, thinned evenly if very many, and whose each step is."""
    share = min(MOST_POOLED_OPTIONS / sum(member.choices.turn.size for member in members), 1)
    parts = [member.thinned(max(round(share * len(member)), 1)) for member in members]
    choices = Choices(
        *map(np.concatenate, zip(*(vars(part.choices).values() for part in parts), strict=True))
    )
    variables = {
        name: np.concatenate([part.variables[name] for part in parts]) for name in parts[0].variables
    }
    whole = Member("all animals", -1, choices, np.concatenate([part.block for part in parts]), variables)
    return whole, np.repeat(np.arange(len(parts)), list(map(len, parts)))


@dataclass
class Study:
    range: Range
    herds: list[Herd]
    companies: list[Company]
    habitat: OpenHabitat
    surveyor: Surveyor
    drawing: Drawing
    members: list[Member]
    terms: list[Term]
    # The covariates that are Python functions.
    functions: frozenset[str]
    interval_us: int
    typical_step_m: float
    together: bool
    # A row for each animal: its fixes, and what became of its steps.
    counts: pd.DataFrame
    left_out: dict[str, str]
    notes: list[str]

    @property
    def rule(self) -> StepRule:
        return self.surveyor.rule

    @property
    def built_in(self) -> list[str]:
        """Those of the nine features that the fit has. A user's covariate may bear the name of another."""
        covariates = {*self.habitat.layers.covariates, *self.functions}
        return [name for name in features_in(self.terms) if name in FEATURES and name not in covariates]

    def rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.drawing.seed, purpose])


def by_reason(reasons: Mapping[str, str]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        grouped.setdefault(reason, []).append(name)
    return grouped


def listed(names: Iterable[str], most: int = 6) -> str:
    names = list(names)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join([", ".join(names[:-1]), names[-1]]) if len(names) > 1 else "".join(names)
