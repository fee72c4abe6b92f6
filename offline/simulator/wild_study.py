"""A simulated study of wild antelope, as Movebank would give it, with a map of their woodland."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

from herdstream.records.habitat.plane import LON_LAT, reproject
from herdstream.records.habitat.rasters import write_geotiff
from herdstream.records.observations import SIMULATED_PREFIX

# Places are complex numbers: metres east and north of the map's south-west corner.
CRS, WEST, SOUTH, CELL_M, CELLS = "EPSG:32736", 360_000, 7_270_000, 50, 400
RANGES = {"A": 6_000 + 7_000j, "B": 10_000 + 13_000j, "C": 14_000 + 8_000j}
BAND_SIZE, RANGE_M, CANDIDATES = 4, 1_200, 60
# The log of how much likelier a step is to end in woodland.
WOODLAND = 0.8
# From this day on an animal takes most of its steps as its band does.
GATHERING, FOLLOWING = pd.Timestamp("2024-07-01"), 0.8
TIMES = pd.date_range("2024-04-01", "2024-09-30 22:00", freq="2h")


def write_study(folder: Path | str, seed: int = 0) -> tuple[Path, Path]:
    """The table and the woodland raster. Three bands of four keep to ranges of their own, and prefer woodland."""
    rng, folder = np.random.default_rng(seed), Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    table, raster = folder / "simulated_movebank.csv", folder / "simulated_woodland.tif"
    is_wood = ndimage.gaussian_filter(rng.normal(size=(CELLS, CELLS)), 1) > 0.1
    write_geotiff(raster, is_wood[::-1].astype(np.uint8), WEST, SOUTH + CELLS * CELL_M, CELL_M, CRS, 255)
    _as_downloaded(_walk(is_wood, rng), rng).to_csv(table, index=False, float_format="%.6f")
    return table, raster


def _walk(is_wood: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As [time, animal]. One that follows shares its leader's random numbers, and so still selects as it would."""
    centres = np.repeat(list(RANGES.values()), BAND_SIZE)
    animals, shape = np.arange(len(centres)), (len(centres), CANDIDATES)
    places = [centres + rng.normal(0, 500, len(centres))]
    for has_gathered in TIMES[1:] >= GATHERING:
        follows = has_gathered & (rng.random(len(centres)) < FOLLOWING)
        leader = np.where(follows, animals // BAND_SIZE * BAND_SIZE, animals)
        moves = rng.gamma(3, 110, shape) * np.exp(2j * np.pi * rng.random(shape))
        options = places[-1][:, None] + moves[leader]
        pull = WOODLAND * is_wood[(options.imag // CELL_M).astype(int), (options.real // CELL_M).astype(int)]
        pull -= abs(options - centres[:, None]) ** 2 / (2 * RANGE_M**2)
        places.append(options[animals, (pull + rng.gumbel(size=shape)[leader]).argmax(axis=1)])
    return np.array(places)


def _as_downloaded(places: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """With lost fixes and marked outliers. Band C's collars fix half as often, and the last fails in May."""
    time, animal = np.indices(places.T.shape).reshape(2, -1)[::-1]
    is_outlier = rng.random(len(time)) < 0.002
    found = places[time, animal] + 30_000 * is_outlier
    lon, lat = reproject(np.column_stack([WEST + found.real, SOUTH + found.imag]), CRS, LON_LAT).T
    names = np.array([f"{band}{number + 1}" for band in RANGES for number in range(BAND_SIZE)])
    seconds = pd.to_timedelta(rng.integers(0, 90, len(time)), unit="s")
    table = pd.DataFrame(
        {
            "event-id": np.arange(len(time)) + 1,
            "visible": np.where(is_outlier, "false", "true"),
            "timestamp": (TIMES[time] + seconds).astype(str) + ".000",
            "location-long": lon,
            "location-lat": lat,
            "sensor-type": "gps",
            "individual-taxon-canonical-name": f"{SIMULATED_PREFIX}antelope",
            "tag-local-identifier": 101 + animal,
            "individual-local-identifier": names[animal],
            "study-name": "Simulated antelope",
        }
    )
    skipped = (animal >= 2 * BAND_SIZE) & (time % 2 == 1)
    failed = (animal == len(names) - 1) & (TIMES[time] > "2024-05-05")
    return table.iloc[np.flatnonzero((rng.random(len(time)) > 0.03) & ~skipped & ~failed)]
