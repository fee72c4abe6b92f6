"""One sensor's hourly variables, standardised per animal and day or night, as principal components.

An animal that was seen for long enough in training keeps the norms of that period. Any other is measured
against its own earlier hours, starting from the norms of all animals.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from herdstream.models.environment.variables import AnimalHours
from herdstream.models.kernel import Bools, Floats, Floats32, Ints
from herdstream.models.stored_arrays import Arrays, take, take_names

MAX_COMPONENTS = 24
# A new animal counts in full after this many hours, and its norms are fixed after the next.
SETTLED_H, FIXED_H = 168, 672

# The norms of all animals count as this many hours of an animal's own.
_PRIOR_MEAN_H, _PRIOR_SD_H = 4, 12
_MIN_SHARE_KNOWN = 0.1
_LARGEST_SCORE = 4.0
_LARGEST_POOLED_SCORE = 30.0

# By wearer: [night or day, (count, sum, sum of squares), variable], in units of the pooled norms.
Norms = dict[str, Floats32]


class Scores(NamedTuple):
    values: Floats32  # [row, component]; NaN where the row has nothing of the sensor
    settled: Floats  # [row], from near 0 for an animal's first hour to 1


@dataclass(frozen=True, eq=False)
class Components:
    sensor: str
    names: tuple[str, ...]
    centre: Floats32  # [night or day, variable]
    scale: Floats32  # [night or day, variable], the SD within animals
    norms: Norms
    loadings: Floats32  # [variable, component]
    variances: Floats32  # [component]

    @classmethod
    def fit(cls, sensor: str, names: tuple[str, ...], rows: AnimalHours) -> Self | None:
        """None if the rows hold nothing of the sensor that varies."""
        values = rows.columns(names)
        present = _has_any(values)
        if not present.any():
            return None
        values, rows = values[present], rows.select(present)
        groups = _groups(sensor, rows)
        centre, scale = _pooled(values, rows.is_day, list(groups.values()))
        varies = scale > 1e-5 * np.abs(centre) + 1e-12
        kept = varies.any(axis=0) & ((~np.isnan(values)).mean(axis=0) >= _MIN_SHARE_KNOWN)
        if not kept.any():
            return None
        names = tuple(name for name, keep in zip(names, kept, strict=True) if keep)
        centre, scale = centre[:, kept], np.where(varies, scale, scale.max(axis=0))[:, kept]
        pooled = _in_pooled_units(values[:, kept], rows.is_day, centre, scale)
        enough_h = min(SETTLED_H, max(map(len, groups.values())) // 2)
        norms = {
            key: np.stack([_sums(pooled[own[rows.is_day[own] == day]]).sum(axis=0) for day in (False, True)])
            for key, own in groups.items()
            if len(own) >= enough_h
        }
        unit = np.eye(len(names), dtype=np.float32)
        standard = cls(sensor, names, centre, scale, norms, unit, unit[0]).scores(rows, {}).values
        standard = standard[~np.isnan(standard[:, 0])]
        variances, loadings = np.linalg.eigh((standard.T @ standard).astype(float) / len(standard))
        order = np.argsort(-variances)[:MAX_COMPONENTS]
        order = order[variances[order] > 1e-4 * variances.max()]
        loadings = loadings[:, order] * np.sign(loadings[np.abs(loadings[:, order]).argmax(axis=0), order])
        return cls(
            sensor,
            names,
            centre,
            scale,
            norms,
            loadings.astype(np.float32),
            variances[order].astype(np.float32),
        )

    def scores(self, rows: AnimalHours, newcomers: Norms) -> Scores:
        """`newcomers` holds the past of animals that training did not see, and gains these rows.

        A missing variable counts as the animal's usual value.
        """
        pooled = _in_pooled_units(rows.columns(self.names), rows.is_day, self.centre, self.scale)
        present = _has_any(pooled)
        standard, settled = np.zeros_like(pooled), np.ones(len(pooled))
        for key, own in _groups(self.sensor, rows).items():
            if not len(own := own[present[own]]):
                continue
            if key not in self.norms:
                past = newcomers.setdefault(key, np.zeros((2, 3, len(self.names)), np.float32))
                settled[own] = np.minimum((_hours(past) + 1 + np.arange(len(own))) / SETTLED_H, 1)
            for day in (0, 1):
                if len(these := own[rows.is_day[own] == day]):
                    sums = self.norms[key][day] if key in self.norms else _running(past[day], pooled[these])
                    standard[these] = _standardised(pooled[these], sums)
        scores = standard @ self.loadings
        scores[~present] = np.nan
        return Scores(scores, settled)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        plain = {name: np.asarray(getattr(self, name)) for name in ("names", "centre", "scale", "loadings")}
        norms = {"wearers": np.array(list(self.norms)), "norms": np.stack(list(self.norms.values()))}
        return plain | norms | {"variances": self.variances}

    @classmethod
    def from_arrays(cls, sensor: str, arrays: Arrays) -> Self:
        names, wearers = take_names(arrays, "names"), take_names(arrays, "wearers")
        centre, scale = (take(arrays, name, np.float32, 2, len(names)) for name in ("centre", "scale"))
        norms = take(arrays, "norms", np.float32, len(wearers), 2, 3, len(names))
        loadings = take(arrays, "loadings", np.float32, len(names), None)
        variances = take(arrays, "variances", np.float32, loadings.shape[1])
        if scale.min() <= 0 or variances.min() <= 0 or norms[:, :, 0].min() < 0:
            raise ValueError(f"the model's {sensor} norms are damaged")
        return cls(sensor, names, centre, scale, dict(zip(wearers, norms, strict=True)), loadings, variances)


def _has_any(values: Floats32) -> Bools:
    return np.asarray(~np.isnan(values).all(axis=1))


def _groups(sensor: str, rows: AnimalHours) -> dict[str, Ints]:
    """Each wearer's rows, in their order."""
    keys: dict[str, int] = {}
    codes = np.array([keys.setdefault(each.key(sensor), len(keys)) for each in rows.wearers], int)[
        rows.wearer
    ]
    parts = np.split(
        np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=len(keys)))[:-1]
    )
    return {key: part for key, part in zip(keys, parts, strict=False) if len(part)}


def _pooled(values: Floats32, is_day: Bools, groups: list[Ints]) -> tuple[Floats32, Floats32]:
    """The mean, and the SD within animals. A time of day without data borrows the other's."""
    count, total, within = np.zeros((3, 2, values.shape[1]))
    for own in groups:
        for day in (0, 1):
            n, sums, squares = _sums(values[own[is_day[own] == day]].astype(float)).sum(axis=0)
            count[day] += n
            total[day] += sums
            within[day] += np.maximum(squares - sums * sums / np.maximum(n, 1), 0)
    seen = count > 0
    count, total, within = (np.where(seen, each, each[::-1]) for each in (count, total, within))
    count = np.maximum(count, 1)
    return (total / count).astype(np.float32), np.sqrt(within / count).astype(np.float32)


def _in_pooled_units(values: Floats32, is_day: Bools, centre: Floats32, scale: Floats32) -> Floats32:
    day = is_day.astype(int)
    with np.errstate(over="ignore"):
        scores: Floats32 = (values - centre[day]) / scale[day]
    return scores.clip(-_LARGEST_POOLED_SCORE, _LARGEST_POOLED_SCORE)


def _sums(values: NDArray[Any]) -> NDArray[Any]:
    """[row, (count, sum, sum of squares), variable]"""
    known = np.nan_to_num(values)
    return np.stack([~np.isnan(values), known, known * known], axis=1)


def _hours(norms: Floats32) -> float:
    return float(norms[:, 0].max(axis=1).sum())


def _running(past: Floats32, values: Floats32) -> Floats32:
    """The sums before each row. `past` is brought up to date."""
    room = max(FIXED_H // 2 - int(past[0].max()), 0)
    sums = np.cumsum(np.concatenate([past[None], _sums(values[:room])]), axis=0)
    past[:] = sums[-1]
    before: Floats32 = sums[np.minimum(np.arange(len(values)), len(sums) - 1)]
    return before


def _standardised(values: Floats32, sums: Floats32) -> Floats32:
    count, total, squares = sums[..., 0, :], sums[..., 1, :], sums[..., 2, :]
    spread = np.maximum(squares - total * total / np.maximum(count, 1), 0)
    sd = np.sqrt((spread + _PRIOR_SD_H) / (count + _PRIOR_SD_H))
    scores = np.nan_to_num((values - total / (count + _PRIOR_MEAN_H)) / sd)
    clipped: Floats32 = np.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE)
    return clipped
