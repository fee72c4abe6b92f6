"""Where a raster's cells lie, and how values are looked up in it, be it on disk or in memory."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import BEGINNING_US
from herdstream.records.habitat.plane import reproject

UNDATED = (BEGINNING_US,)
NO_BYTE = 255


class Window(NamedTuple):
    row: int
    column: int
    rows: int
    columns: int

    @property
    def cells(self) -> int:
        return self.rows * self.columns

    def shrunk(self, most_cells: int, centre: Floats) -> "Window":
        """The part of at most this many cells that lies closest about a (column, row)."""
        if self.cells <= most_cells:
            return self
        rows = min(self.rows, max(int(most_cells**0.5), most_cells // self.columns))
        columns = min(self.columns, most_cells // rows)
        row = int(np.clip(centre[1] - rows // 2, self.row, self.row + self.rows - rows))
        column = int(np.clip(centre[0] - columns // 2, self.column, self.column + self.columns - columns))
        return Window(row, column, rows, columns)


@dataclass(frozen=True)
class Placement:
    crs: str | None
    # column = a x + b y + c and row = d x + e y + f, counted from the corner of the first cell.
    to_cell: tuple[float, ...]
    # The cells that are there. A part that was cut out keeps the whole raster's numbering.
    window: Window
    # For a raster in degrees, its middle. Some run from 0 to 360, or over the antimeridian.
    middle_deg: float | None = None

    def locate(self, xy: Floats, crs: str | None) -> Floats:
        """The (column, row) of points [..., 2], with fractions."""
        own = reproject(xy, crs, self.crs)
        x, y = own[..., 0], own[..., 1]
        if self.middle_deg is not None:
            x = x - 360 * np.round((x - self.middle_deg) / 360)
        a, b, c, d, e, f = self.to_cell
        return np.stack([a * x + b * y + c, d * x + e * y + f], axis=-1)

    def window_around(self, cells: Floats) -> Window:
        """The smallest window that holds those of these (column, row) points, as far as the raster reaches."""
        known = cells[np.isfinite(cells).all(axis=1)]
        if not len(known):
            return self.window._replace(rows=0, columns=0)
        first = np.array([self.window.column, self.window.row])
        end = first + np.array([self.window.columns, self.window.rows])
        low = np.clip(np.floor(known.min(axis=0)) - 1, first, end).astype(int)
        high = np.clip(np.floor(known.max(axis=0)) + 2, first, end).astype(int)
        return Window(*low[::-1].tolist(), *(high - low)[::-1].tolist())


class Raster(ABC):
    """One layer, or a stack in which each layer holds from its date until the next."""

    placement: Placement
    dates_us: tuple[int, ...]

    @abstractmethod
    def _cells(self, layer: int, rows: Ints, columns: Ints) -> NDArray[Any]:
        """The values of cells that are all in the window, NaN for no data."""

    @abstractmethod
    def read(self, window: Window, layer: int = 0) -> NDArray[np.float32]:
        """A rectangle of cells, NaN for no data."""

    def sample(
        self, xy: Floats, crs: str | None, time_us: Ints | None = None, *, smooth: bool = False
    ) -> Floats:
        """The value under each point [..., 2], given in `crs`, or with None in the raster's own coordinates.

        NaN is outside, no data, or before the first date. `time_us` broadcasts to the points; without it the
        newest layer is read. `smooth` interpolates between the centres of the four nearest cells.
        """
        cells = self.placement.locate(xy, crs).reshape(-1, 2)
        dated = len(self.dates_us) if time_us is None else np.searchsorted(self.dates_us, time_us, "right")
        layers = np.broadcast_to(dated - 1, xy.shape[:-1]).ravel()
        if not smooth:
            return self._under(cells, layers).reshape(xy.shape[:-1])
        corners = np.floor(cells - 0.5) + np.array([[0, 0], [1, 0], [0, 1], [1, 1]])[:, None]
        values = self._under(corners.reshape(-1, 2), np.tile(layers, 4)).reshape(4, -1)
        weights = (1 - np.abs(corners + 0.5 - cells)).prod(axis=2)
        own = values[weights.argmax(axis=0), np.arange(len(cells))]
        found: Floats = own + np.nansum(weights * (values - own), axis=0)
        return found.reshape(xy.shape[:-1])

    def _under(self, cells: Floats, layers: Ints) -> Floats:
        row, column, rows, columns = self.placement.window
        x, y = cells.T
        inside = (x >= column) & (x < column + columns) & (y >= row) & (y < row + rows) & (layers >= 0)
        values = np.full(len(cells), np.nan)
        for layer in np.flatnonzero(np.bincount(layers[inside])):
            these = np.flatnonzero(inside & (layers == layer))
            values[these] = self._cells(int(layer), y[these].astype(np.int64), x[these].astype(np.int64))
        return values


@dataclass
class Grid(Raster):
    """A raster in memory."""

    placement: Placement
    values: NDArray[Any]  # [layer, row, column]: float32, or uint8 with NO_BYTE for no data.
    dates_us: tuple[int, ...] = UNDATED

    def _cells(self, layer: int, rows: Ints, columns: Ints) -> NDArray[Any]:
        whole = self.placement.window
        return _as_floats(self.values[layer, rows - whole.row, columns - whole.column])

    def read(self, window: Window, layer: int = 0) -> NDArray[np.float32]:
        row, column = window.row - self.placement.window.row, window.column - self.placement.window.column
        return _as_floats(self.values[layer, row : row + window.rows, column : column + window.columns])


def _as_floats(values: NDArray[Any]) -> NDArray[np.float32]:
    return np.where(values == NO_BYTE, np.float32(np.nan), values) if values.dtype == np.uint8 else values
