"""What the dashboard's routes answer, for OpenAPI and for mypy. docs/api.md explains them.

A single time is ISO 8601 in UTC. The times of a series, `time_s`, are Unix seconds. Lists within one object
are columns of equal length, with null for a value that the data do not support.
"""

from datetime import datetime
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypedDict

from herdstream.models.units import SECOND_US
from herdstream.streams.web.grants import Role

Numbers = list[float | None]


def as_seconds(time_us: NDArray[Any]) -> list[int]:
    return list((time_us // SECOND_US).tolist())


def as_numbers(values: NDArray[Any], decimals: int = 3) -> Numbers:
    """NaN stays, and is written as null."""
    return list(np.round(values.astype(np.float64), decimals).tolist())


class Reader(TypedDict):
    name: str
    role: Role
    is_operator: bool
    coarse_m: float | None
    delay: str | None


class HerdEntry(TypedDict):
    herd_id: str
    animals: int
    species: list[str]
    live: bool
    simulated: bool
    # Between the herd's fixes, roughly.
    step_s: int | None
    silent_after_s: int
    first: datetime | None
    last: datetime | None


class BaseMap(TypedDict):
    tiles: str
    credit: str


class SiteReply(TypedDict):
    name: str | None
    timezone: str
    now: datetime
    you: Reader
    herds: list[HerdEntry]
    base_map: BaseMap | None
    # By kind of model, its `title` and what it is `about`.
    kinds: dict[str, dict[str, str]]
    layers: list[str]


class FeatureCollection(TypedDict):
    type: Literal["FeatureCollection"]
    features: list[dict[str, Any]]


class HerdPositions(TypedDict):
    """`x` and `y` are longitude and latitude, or metres if `planar`."""

    herd_id: str
    planar: bool
    animal_id: list[str]
    time_s: list[int]
    x: Numbers
    y: Numbers
    activity: list[str | None]


class PositionsReply(TypedDict):
    herds: list[HerdPositions]


class Track(TypedDict):
    herd_id: str
    animal_id: str
    planar: bool
    time_s: list[int]
    x: Numbers
    y: Numbers


class TracksReply(TypedDict):
    tracks: list[Track]


class Budget(TypedDict):
    """By activity, its share of each period, as a mean over the animals and hours with data."""

    time_s: list[int]
    period_s: int
    shares: dict[str, Numbers]
    overall: dict[str, float]
    walked_m_h: Numbers


class Series(TypedDict):
    time_s: list[int]
    values: dict[str, Numbers]


class Correlation(Series):
    regime_changes: list[datetime]


class Estimate(Series):
    variable: str
    model: str | None
    measurements: int
    measured: Series


class HerdReply(TypedDict):
    herd_id: str
    start: datetime
    end: datetime
    budget: Budget
    measures: Series
    correlation: Correlation
    environment: list[Estimate]


class LastDay(TypedDict):
    """Each animal's mean over the last 24 hours, and its median over the seven days before."""

    value: Numbers
    usual: Numbers


class AnimalsReply(TypedDict):
    herd_id: str
    end: datetime
    animal_id: list[str]
    heard_s: list[int | None]
    measures: dict[str, LastDay]


class Comparison(TypedDict):
    """`usual_low` and `usual_high` are the animal's range at that time of day over the seven days before."""

    value: Numbers
    usual_low: Numbers
    usual_high: Numbers
    herd: Numbers
    day: float | None
    day_usual: float | None
    day_herd: float | None
    day_hours: int


class AnimalReply(TypedDict):
    herd_id: str
    animal_id: str
    species: str | None
    collars: list[str]
    heard: datetime | None
    start: datetime
    end: datetime
    time_s: list[int]
    period_s: int
    activities: list[str]
    measures: dict[str, Comparison]


class CollarEntry(TypedDict):
    animal_id: str
    device_id: str | None
    heard: datetime | None
    battery_percent: float | None
    battery_v: float | None


class HerdHealth(TypedDict):
    """The lists hold the first hundred at most, and `counts` says how many there are of each."""

    herd_id: str
    animals: int
    live: bool
    heard: datetime | None
    silent_after_s: int
    silent: list[CollarEntry]
    batteries: list[CollarEntry]
    unknown: list[CollarEntry]
    counts: dict[str, int]
    fixes_checked: int
    fix_flags: dict[str, int]
    sample_flags: dict[str, int]


class DeadLetter(TypedDict):
    time: datetime
    kind: str | None
    reason: str | None


class HealthReply(TypedDict):
    herds: list[HerdHealth]
    dead_letters: list[DeadLetter] | None


class LabelEntry(TypedDict):
    id: str
    animal_id: str
    start: datetime
    end: datetime
    activity: str


class LabelsReply(TypedDict):
    labels: list[LabelEntry]
