"""The hourly variables as the environment models read them: which sensor each is of, and day or night."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from herdstream.models.acceleration import features as acceleration_features
from herdstream.models.acceleration import orientation_free
from herdstream.models.kernel import Bools, Floats, Floats32, Ints
from herdstream.models.positions.neighbour_features import NEIGHBOUR_FEATURE_NAMES
from herdstream.models.positions.path_features import PATH_FEATURE_NAMES
from herdstream.models.units import DAY_US

GPS, ACCELEROMETER = SENSORS = ("gps", "accelerometer")


def _summaries(prefix: str, names: tuple[str, ...]) -> set[str]:
    return {f"{prefix}{name}_{statistic}" for name in names for statistic in ("mean", "sd")}


_OF_GPS = {
    *PATH_FEATURE_NAMES,
    *_summaries("", NEIGHBOUR_FEATURE_NAMES),
    *_summaries("grazing_", PATH_FEATURE_NAMES),
}
_ORIENTATION_FREE = {
    *("grazing_share", "resting_share", "vedba_m_s2"),
    *_summaries("grazing_", orientation_free.NAMES),
    *_summaries("grazing_", tuple(name for name in acceleration_features.NAMES if name.startswith("xyz_"))),
}
_OF_AXES = _summaries("grazing_", acceleration_features.NAMES)

_J2000_US = 946_728_000_000_000


def sensor_of(name: str, *, with_axes: bool) -> str | None:
    """None for a column that is no behaviour. Variables that turn with the collar count only `with_axes`."""
    if name in _OF_GPS:
        return GPS
    if name in _ORIENTATION_FREE or name.startswith("share_") or (with_axes and name in _OF_AXES):
        return ACCELEROMETER
    return None


class Wearer(NamedTuple):
    herd_id: str
    animal_id: str
    activity_model: str

    def key(self, sensor: str) -> str:
        """Whose norms a row is measured against. What counts as grazing changes with the activity model."""
        return "\n".join(self if sensor == ACCELEROMETER else self[:2])


class AnimalHours(NamedTuple):
    """A row for each animal and hour. Each animal's are in time order."""

    names: tuple[str, ...]
    values: Floats32  # [row, name]; NaN is missing
    wearers: list[Wearer]
    wearer: Ints  # [row]
    hour: Ints  # [row], the place of the row's herd and hour
    is_day: Bools  # [row]

    def select(self, rows: Bools) -> Self:
        return self._replace(
            values=self.values[rows], wearer=self.wearer[rows], hour=self.hour[rows], is_day=self.is_day[rows]
        )

    def columns(self, names: tuple[str, ...]) -> Floats32:
        """A name that the rows lack gives a column of NaN."""
        place = {name: at for at, name in enumerate(self.names)}
        have = [at for at, name in enumerate(names) if name in place]
        found = np.full((len(self.values), len(names)), np.nan, np.float32)
        found[:, have] = self.values[:, [place[names[at]] for at in have]]
        found[np.isinf(found)] = np.nan
        return found


def sun_is_up(time_us: ArrayLike, lon: ArrayLike, lat: ArrayLike) -> Bools:
    """By the sun's mean orbit, which is good to a few minutes. On the equator, about 06:00 to 18:00."""
    days = (np.asarray(time_us) - _J2000_US) / DAY_US
    anomaly = np.radians(357.529 + 0.98560028 * days)
    along = np.radians(280.459 + 0.98564736 * days + 1.915 * np.sin(anomaly))
    obliquity = np.radians(23.439)
    declination = np.arcsin(np.sin(obliquity) * np.sin(along))
    ascension = np.arctan2(np.cos(obliquity) * np.sin(along), np.cos(along))
    hour_angle = np.radians(280.46062 + 360.98564737 * days + np.asarray(lon)) - ascension
    latitude = np.radians(lat)
    height: Floats = np.sin(latitude) * np.sin(declination)
    height = height + np.cos(latitude) * np.cos(declination) * np.cos(hour_angle)
    return np.asarray(height > 0)


def mean_by(group: Ints, values: Floats, groups: int, weights: Floats | None = None) -> Floats:
    """Each group's mean of the values that are known, and NaN where it has none."""
    known = ~np.isnan(values)
    weight = known if weights is None else known * weights
    totals = np.bincount(group, weight, groups)
    means: Floats = np.bincount(group, np.where(known, values, 0) * weight, groups) / np.where(
        totals > 0, totals, np.nan
    )
    return means
