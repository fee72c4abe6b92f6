"""Measuring the options of steps. The offline job and the stream both come through here."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from herdstream.models.kernel import Floats, Floats32, Ints
from herdstream.models.steps.alternatives import Choices
from herdstream.models.steps.company import Company, SleepSites, Visits, last_seen, social_density
from herdstream.models.steps.paths import PERIODS, StepRule, Tracks
from herdstream.models.steps.terms import AT_START, EVER_USED
from herdstream.models.units import BEGINNING_US, END_US, HOUR_US, SECOND_US

POINTS_AT_ONCE = 400_000
NIGHT_US = (18 * HOUR_US, 6 * HOUR_US)


class Habitat(Protocol):
    """Takes points [..., xy] on the study's plane, and gives NaN where a layer does not reach."""

    @property
    def covariates(self) -> Collection[str]: ...

    def covariate(self, name: str, points: Floats, time_us: Ints) -> Floats: ...

    def elevation_m(self, points: Floats) -> Floats: ...

    def on_line(self, kind: str, points: Floats) -> Floats: ...

    def vegetation_density(self, points: Floats, radius_m: float) -> Floats: ...

    def visible(self, points: Floats, others: Floats) -> Floats: ...


@dataclass(frozen=True)
class Scales:
    """The defaults are those found for baboons."""

    environment_m: float = 2.5
    social_m: float = 4.25
    recent_s: float = 270.0
    used_m: float = 1.0


@dataclass(frozen=True)
class Surveyor:
    rule: StepRule
    scales: Scales
    habitat: Habitat
    # A sleep site that was given. Without one, it is found each day once this many animals are in sight.
    sleep_site: tuple[float, float] | None = None
    quorum: int = 10
    # Whether ever_used counts visits after the step too, as the paper's does.
    look_ahead: bool = False

    def company(
        self,
        tracks: Tracks,
        variables: Collection[str],
        sites: SleepSites | None = None,
        new_us: Ints | None = None,
    ) -> Company:
        """Index a herd's fixes as far as these variables need.

        To go on from an earlier batch, give its sleep sites and the times of the fixes that are new.
        """
        trodden = "recently_used" in variables or EVER_USED in variables
        sites = SleepSites() if sites is None else sites
        if "sleep_site" in variables and self.sleep_site is None:
            sites = sites.extended(
                tracks, tracks.time_us if new_us is None else new_us, self.quorum, self.rule
            )
        return Company(tracks, Visits(tracks, self.scales.used_m) if trodden else None, sites)

    def measure(self, variables: Sequence[str], choices: Choices, company: Company) -> dict[str, Floats32]:
        at_once = max(POINTS_AT_ONCE // max(choices.points.shape[1], company.tracks.animals), 1)
        parts = [
            choices.take(slice(first, first + at_once)) for first in range(0, len(choices) or 1, at_once)
        ]
        return {
            name: np.concatenate([self._variable(name, part, company) for part in parts], dtype=np.float32)
            for name in variables
        }

    def others(self, choices: Choices, company: Company) -> Floats:
        return last_seen(company.tracks, choices.animal, choices.seen_us - self.rule.gap_us, choices.seen_us)

    def _variable(self, name: str, choices: Choices, company: Company) -> Floats:
        habitat, scales = self.habitat, self.scales
        points, start, now_us = choices.points, choices.start[:, None], choices.time_us[:, None]
        # A user's raster may well be called slope or road, and then it is what the name means.
        if name in habitat.covariates:
            return habitat.covariate(name, points, now_us)
        if name.removesuffix(AT_START) in habitat.covariates:
            return habitat.covariate(name.removesuffix(AT_START), start, now_us)
        if name in PERIODS:
            return np.asarray(self.rule.period(now_us) == PERIODS.index(name), np.float64)
        clock_us = self.rule.time_of_day_us(now_us)
        ways: dict[str, Callable[[], Floats]] = {
            "night": lambda: 1.0 * ((clock_us >= NIGHT_US[0]) | (clock_us < NIGHT_US[1])),
            "step_length": lambda: choices.length_m,
            "log_step_length": lambda: np.log(choices.length_m),
            "cos_turn": lambda: np.cos(choices.turn),
            "cos_2turn": lambda: np.cos(2 * choices.turn),
            "environment_density": lambda: habitat.vegetation_density(points, scales.environment_m),
            "social_density": lambda: social_density(points, self.others(choices, company), scales.social_m),
            "sleep_site": lambda: self._towards_sleep_site(choices, company),
            "road": lambda: habitat.on_line("road", points),
            "road" + AT_START: lambda: habitat.on_line("road", start),
            "path": lambda: habitat.on_line("path", points),
            "path" + AT_START: lambda: habitat.on_line("path", start),
            "recently_used": lambda: self._visitors(choices, company, ever=False),
            EVER_USED: lambda: self._visitors(choices, company, ever=True),
            "visible_neighbours": lambda: habitat.visible(points, self.others(choices, company)),
            "slope": lambda: habitat.elevation_m(points) - habitat.elevation_m(start),
        }
        return ways[name]()

    def _visitors(self, choices: Choices, company: Company, *, ever: bool) -> Floats:
        assert company.visits is not None
        if ever:
            span_us = np.full(len(choices), BEGINNING_US), np.where(self.look_ahead, END_US, choices.seen_us)
            return company.visits.count(choices.points, choices.animal, *span_us, most=1)
        since_us = choices.seen_us - round(self.scales.recent_s * SECOND_US)
        return company.visits.count(choices.points, choices.animal, since_us, choices.seen_us)

    def _towards_sleep_site(self, choices: Choices, company: Company) -> Floats:
        """On a day with no sleep site it is zero for every option, and so favours none."""
        sites = (
            company.sleep_sites.at(choices.seen_us, self.rule) if self.sleep_site is None else self.sleep_site
        )
        homeward, moves = (sites - choices.start)[:, None], choices.points - choices.start[:, None]
        lengths = np.linalg.norm(homeward, axis=2) * np.linalg.norm(moves, axis=2)
        return np.where(lengths > 0, (homeward * moves).sum(axis=2) / np.maximum(lengths, 1e-12), 0.0)
