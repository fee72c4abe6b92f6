"""GeoTIFF files, read by window, and dated stacks of them."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from herdstream.models.kernel import Ints
from herdstream.models.units import microseconds
from herdstream.records.errors import InputError
from herdstream.records.extras import needs_extra
from herdstream.records.habitat.grids import UNDATED, Placement, Raster, Window

with needs_extra("habitat"):
    import rasterio

TILE_CELLS = 512
CACHE_MB = 128
SUFFIXES = (".tif", ".tiff")
# Whole dates, then MODIS's year and day, then months, then years.
DATE_PATTERNS = (
    (r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?!\d)", "%Y %m %d"),
    (r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d\d)(?:0{6})?(?!\d)", "%Y %j"),
    (r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)(?!\d)", "%Y %m"),
    (r"(?<!\d)((?:19|20)\d\d)(?!\d)", "%Y"),
)

RasterSource = Path | str | Mapping[Any, Path | str]


class Band(NamedTuple):
    path: Path
    number: int


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            # Other formats that GDAL reads, such as VRT, can point to any file or address.
            dataset = rasterio.open(path.resolve(), driver="GTiff")
        with rasterio.Env(GDAL_CACHEMAX=CACHE_MB * 2**20), dataset:
            yield dataset
    except rasterio.errors.RasterioError as error:
        raise InputError(f"{path} cannot be read as a GeoTIFF: {error.__cause__ or error}") from None


def _read(dataset: Any, band: int, window: Window) -> NDArray[np.float32]:
    if not window.cells:
        return np.empty((window.rows, window.columns), np.float32)
    area = rasterio.windows.Window(window.column, window.row, window.columns, window.rows)
    values: NDArray[np.float32] = dataset.read(band, window=area, out_dtype="float32")
    if dataset.mask_flag_enums[band - 1] != [rasterio.enums.MaskFlags.all_valid]:
        values[dataset.read_masks(band, window=area) == 0] = np.nan
    # The ends of float32's range mean no data, also in files that forget to say so.
    values[np.abs(values) > 1e38] = np.nan
    if (dataset.scales[band - 1], dataset.offsets[band - 1]) != (1, 0):
        values = values * np.float32(dataset.scales[band - 1]) + np.float32(dataset.offsets[band - 1])
    return values


@dataclass
class RasterFile(Raster):
    """Holds no file open, so threads can share it."""

    placement: Placement
    bands: list[Band]
    dates_us: tuple[int, ...] = UNDATED

    @property
    def paths(self) -> list[Path]:
        return list(dict.fromkeys(band.path for band in self.bands))

    def read(self, window: Window, layer: int = 0) -> NDArray[np.float32]:
        with _opened(self.bands[layer].path) as dataset:
            return _read(dataset, self.bands[layer].number, window)

    def _cells(self, layer: int, rows: Ints, columns: Ints) -> NDArray[Any]:
        tiles = rows // TILE_CELLS * self.placement.window.columns + columns // TILE_CELLS
        order = np.argsort(tiles, kind="stable")
        values = np.empty(len(rows), np.float32)
        with _opened(self.bands[layer].path) as dataset:
            for these in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1):
                row, column = rows[these], columns[these]
                window = Window(
                    int(row.min()), int(column.min()), int(np.ptp(row)) + 1, int(np.ptp(column)) + 1
                )
                tile = _read(dataset, self.bands[layer].number, window)
                values[these] = tile[row - window.row, column - window.column]
        return values


def open_raster(source: RasterSource) -> RasterFile:
    """One GeoTIFF, or a stack: a folder, a pattern with *, dated bands, or a mapping from dates to files."""
    if isinstance(source, Mapping):
        return _stack(
            [(_given_date_us(date), Band(Path(path), 1)) for date, path in source.items()], "the stack"
        )
    path = Path(source)
    if path.is_dir() or (not path.exists() and "*" in path.name):
        files = sorted(path.iterdir() if path.is_dir() else path.parent.glob(path.name))
        named = [(file, _date_us(file.stem)) for file in files if file.suffix.lower() in SUFFIXES]
        if undated := [file for file, date_us in named if date_us is None]:
            raise InputError(
                f"{undated[0]}: each file of a stack needs a date in its name, such as 2024-05-17"
            )
        return _stack([(date_us, Band(file, 1)) for file, date_us in named if date_us is not None], str(path))
    with _opened(path) as dataset:
        dates_us = [_date_us(description or "") for description in dataset.descriptions]
        alpha = dataset.colorinterp[-1] == rasterio.enums.ColorInterp.alpha
    if len(dates_us) - alpha == 1:
        return RasterFile(_placement(path), [Band(path, 1)])
    if None in dates_us:
        raise InputError(
            f"{path} has {len(dates_us)} bands. Save the one you mean as a file of its own, "
            "or for a stack give each band a date as its description."
        )
    return _stack([(date_us or 0, Band(path, band)) for band, date_us in enumerate(dates_us, 1)], str(path))


def _stack(dated: list[tuple[int, Band]], name: str) -> RasterFile:
    if not dated:
        raise InputError(f"{name} holds no GeoTIFF")
    dates_us, bands = zip(*sorted(dated), strict=True)
    for index in np.flatnonzero(np.diff(dates_us) == 0):
        raise InputError(f"{bands[index].path} and {bands[index + 1].path} have the same date")
    stack = RasterFile(_placement(bands[0].path), list(bands), dates_us)
    for path in stack.paths[1:]:
        if _placement(path) != stack.placement:
            raise InputError(
                f"{path} is not on the same grid as {bands[0].path}, as the layers of a stack must be"
            )
    return stack


def _placement(path: Path) -> Placement:
    with _opened(path) as dataset:
        if dataset.transform.is_identity or dataset.transform.is_degenerate:
            raise InputError(f"{path} is an image with no georeference")
        return Placement(
            dataset.crs.to_wkt() if dataset.crs else None,
            tuple(~dataset.transform)[:6],
            Window(0, 0, dataset.height, dataset.width),
            (dataset.bounds.left + dataset.bounds.right) / 2
            if dataset.crs and dataset.crs.is_geographic
            else None,
        )


def _date_us(text: str) -> int | None:
    for pattern, layout in DATE_PATTERNS:
        for parts in re.finditer(pattern, text):
            try:
                date = datetime.strptime(" ".join(parts.groups()), layout)
            except ValueError:
                continue
            return microseconds(date)
    return None


def _given_date_us(date: Any) -> int:
    try:
        return int(pd.to_datetime(str(date), utc=True).value // 1000)
    except ValueError:
        raise InputError(f"{date!r} is not a date, which each layer of a stack needs") from None


def write_geotiff(
    path: Path, values: NDArray[Any], west: float, north: float, cell: float, crs: str | None, no_data: float
) -> None:
    """Write [row, column] values, of which the first row is the northernmost."""
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        height=values.shape[0],
        width=values.shape[1],
        count=1,
        dtype=values.dtype,
        crs=crs,
        transform=rasterio.Affine(cell, 0, west, 0, -cell, north),
        nodata=no_data,
        tiled=True,
        compress="deflate",
        zlevel=1,
    ) as dataset:
        dataset.write(values, 1)
