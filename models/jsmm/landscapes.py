"""Where an animal can go: a table of cells, a habitat map, or open ground.

A place is a cell's centre, in cell widths. A profile counts the cells of each habitat about a place, shared
out among fixed distances, so that the sum of any smooth function of distance over all cells is a short one.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from herdstream.models.jsmm.interpolation import POINTS, SPACING, lagrange_weights
from herdstream.models.jsmm.pyramid import NO_HABITAT, Pyramid, add_profiles, draw_cells
from herdstream.models.kernel import Floats, Ints
from herdstream.models.stored_arrays import Arrays, take

OUTSIDE = -1
COARSE_SPACING = 0.1
PAIRS_AT_ONCE = 500_000


class Landscape(ABC):
    habitats: int
    # In the units of x and y.
    cell_width: float
    # Of profiles, in cell widths, from 0.
    distances: Floats
    is_uniform: ClassVar[bool] = False

    @abstractmethod
    def locate(self, xy: Floats) -> tuple[Floats, Ints]:
        """The places of points, and their habitats or OUTSIDE."""

    def centres(self, places: Floats) -> Floats:
        """In x and y."""
        return places * self.cell_width

    @abstractmethod
    def profiles(self, places: Floats, *, precise: bool = False) -> NDArray[np.floating[Any]]:
        """[place, habitat, distance]. A precise one can hold negative shares, and so serves for sums alone."""

    @abstractmethod
    def draw(self, places: Floats, decay: Floats, affinity: Floats, rng: Generator) -> tuple[Floats, Ints]:
        """A step from each place, with odds affinity[habitat] × exp(−decay × distance) of each cell."""

    @abstractmethod
    def to_arrays(self) -> dict[str, NDArray[Any]]: ...


def _spaced(nearest: float, farthest: float, spacing: float) -> Floats:
    return np.append(0.0, np.exp(np.arange(np.log(nearest), np.log(farthest) + 2 * spacing, spacing)))


class OpenGround(Landscape):
    """No habitats and no edge. Its cells are square metres, and lie anywhere."""

    habitats, cell_width, is_uniform = 1, 1.0, True
    distances = _spaced(0.5, 4e7, COARSE_SPACING)

    def locate(self, xy: Floats) -> tuple[Floats, Ints]:
        return xy, np.where(np.isfinite(xy).all(axis=1), 0, OUTSIDE)

    def profiles(self, places: Floats, *, precise: bool = False) -> Floats:
        rings = 2 * np.pi * self.distances**2 * COARSE_SPACING
        rings[0] = np.pi * self.distances[1] ** 2 * np.exp(-COARSE_SPACING)
        return np.tile(rings, (len(places), 1, 1))

    def draw(self, places: Floats, decay: Floats, affinity: Floats, rng: Generator) -> tuple[Floats, Ints]:
        length, angle = rng.gamma(2, 1 / decay), rng.uniform(0, 2 * np.pi, len(places))
        return self.locate(places + length[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {}


@dataclass
class CellTable(Landscape):
    """Cells of one size in any pattern. Every one is visited for every origin."""

    xy: Floats
    habitat: Ints
    habitats: int

    def __post_init__(self) -> None:
        self._tree = KDTree(self.xy)
        gaps = self._tree.query(self.xy, 2)[0][:, 1]
        self.cell_width = float(np.median(gaps))
        self.places = self.xy / self.cell_width
        # Interpolation needs nodes on both sides of every distance.
        margin, span = np.exp(SPACING * (POINTS + 1) / 2), np.hypot(*np.ptp(self.places, axis=0))
        self.distances = _spaced(gaps.min() / self.cell_width / margin, span * margin, SPACING)

    def locate(self, xy: Floats) -> tuple[Floats, Ints]:
        gap, cell = self._tree.query(np.nan_to_num(xy, nan=1e30))
        return self.places[cell], np.where(gap <= 0.71 * self.cell_width, self.habitat[cell], OUTSIDE)

    def _in_parts(self, count: int) -> list[slice]:
        size = max(PAIRS_AT_ONCE // len(self.xy), 1)
        return [slice(first, first + size) for first in range(0, count, size)]

    def profiles(self, places: Floats, *, precise: bool = False) -> Floats:
        found = np.zeros((len(places), self.habitats, len(self.distances)))
        points = POINTS if precise else 2
        for part in self._in_parts(len(places)):
            distance, flat = cdist(places[part], self.places), found[part].reshape(-1)
            first = (np.arange(len(distance))[:, None] * self.habitats + self.habitat) * len(self.distances)
            away = distance > self.distances[1]
            flat[first[~away]] = 1
            whole, fraction = np.divmod(np.log(distance[away] / self.distances[1]) / SPACING, 1)
            lowest = first[away] + whole.astype(int) + 2 - points // 2
            for offset, weights in enumerate(lagrange_weights(fraction, points)):
                flat += np.bincount(lowest + offset, weights, len(flat))
        return found

    def draw(self, places: Floats, decay: Floats, affinity: Floats, rng: Generator) -> tuple[Floats, Ints]:
        cells, uniforms = np.empty(len(places), np.int64), rng.random((len(places), 1))
        for part in self._in_parts(len(places)):
            odds = np.exp(cdist(places[part], self.places) * -decay[part, None])
            cumulative = (odds * affinity[part].take(self.habitat, axis=1)).cumsum(axis=1)
            cells[part] = (cumulative < uniforms[part] * cumulative[:, -1:]).sum(axis=1)
        return self.places[cells], self.habitat[cells]

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {"cell_xy": self.xy, "cell_habitat": self.habitat}


@dataclass
class HabitatMap(Landscape):
    """A grid of any size, whose rows run from south to north."""

    habitat: NDArray[np.uint8]
    habitats: int
    # The south-western corner of the first cell.
    corner: Floats
    cell_width: float

    def __post_init__(self) -> None:
        self.distances = _spaced(1, 2 * np.hypot(*self.habitat.shape), COARSE_SPACING)

    @cached_property
    def _pyramid(self) -> Pyramid:
        return Pyramid.of(self.habitat, self.habitats)

    def locate(self, xy: Floats) -> tuple[Floats, Ints]:
        places = np.floor((xy - self.corner) / self.cell_width)
        inside = np.asarray(((places >= 0) & (places < self.habitat.shape[::-1])).all(axis=1))
        column, row = np.where(inside[:, None], places, 0).astype(np.int64).T
        habitat = self.habitat[row, column].astype(np.int64)
        return places, np.where(inside & (habitat != NO_HABITAT), habitat, OUTSIDE)

    def centres(self, places: Floats) -> Floats:
        return self.corner + (places + 0.5) * self.cell_width

    def profiles(self, places: Floats, *, precise: bool = False) -> NDArray[np.float32]:
        found = np.zeros((len(places), self.habitats, len(self.distances)), np.float32)
        add_profiles(*self._pyramid, np.array(places, np.int64, order="C"), self.distances, found)
        return found

    def draw(self, places: Floats, decay: Floats, affinity: Floats, rng: Generator) -> tuple[Floats, Ints]:
        moved, uniforms = (
            np.array(places, np.int64, order="C"),
            rng.random((len(places), len(self._pyramid.levels))),
        )
        draw_cells(
            *self._pyramid, moved, np.ascontiguousarray(decay), np.ascontiguousarray(affinity), uniforms
        )
        return moved.astype(float), self.habitat[moved[:, 1], moved[:, 0]].astype(np.int64)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {"map": self.habitat, "map_frame": np.r_[self.corner, self.cell_width]}


def landscape_from(arrays: Arrays, habitats: int) -> Landscape:
    """The inverse of `to_arrays`."""
    if "map" in arrays:
        frame, habitat = take(arrays, "map_frame", float, 3), take(arrays, "map", np.uint8, None, None)
        if frame[2] <= 0 or ((habitat >= habitats) & (habitat != NO_HABITAT)).any():
            raise ValueError("its map does not fit its habitats")
        return HabitatMap(habitat, habitats, frame[:2], float(frame[2]))
    if "cell_xy" in arrays:
        xy = take(arrays, "cell_xy", float, None, 2)
        habitat = take(arrays, "cell_habitat", np.int64, len(xy))
        if not 0 <= habitat.min() <= habitat.max() < habitats:
            raise ValueError("its cells do not fit its habitats")
        return CellTable(xy, habitat, habitats)
    if habitats != 1:
        raise ValueError("it has habitats and no map")
    return OpenGround()
