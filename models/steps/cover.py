"""A fine raster of vegetation as bits, for its density about a point and for lines of sight."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from herdstream.models.kernel import Bools, Floats, kernel

# Cells are packed in blocks of 8 by 8, a byte to a row. A line of sight crosses an empty block in one move.
BLOCK = 8
Blocks = NDArray[np.uint8]
_BITS_IN = np.bitwise_count(np.arange(256)).astype(np.int64)


def pack(cells: Bools) -> Blocks:
    """[row, column] to [block row, block column, row]."""
    packed = np.packbits(cells, axis=1, bitorder="little")
    packed = np.pad(packed, ((0, -len(packed) % BLOCK), (0, 0)))
    return np.ascontiguousarray(
        packed.reshape(len(packed) // BLOCK, BLOCK, packed.shape[1]).transpose(0, 2, 1)
    )


@dataclass(frozen=True)
class Cover:
    """Points are (column, row) from the first cell's corner."""

    covered: Blocks
    known: Blocks
    cell_m: tuple[float, float]  # The width and the height.

    def density(self, points: Floats, radius_m: float) -> Floats:
        """The covered share of the known cells whose centres lie within the radius, or of the point's own.

        NaN where the point's own cell is unknown.
        """
        found = np.full(points.size // 2, np.nan)
        reach = (radius_m / self.cell_m[0], radius_m / self.cell_m[1])
        _fill_density(self.covered, self.known, np.ascontiguousarray(points.reshape(-1, 2)), *reach, found)
        return found.reshape(points.shape[:-1])

    def visible(self, points: Floats, others: Floats) -> Floats:
        """The share of the others [step, animal, 2] that no covered cell hides from [step, option, 2]."""
        found = np.zeros(points.shape[:2])
        words = self.covered.view(np.int64)[:, :, 0]
        _fill_visible(
            np.ascontiguousarray(words), np.ascontiguousarray(points), np.ascontiguousarray(others), found
        )
        return found


@kernel()
def _fill_density(
    covered: Blocks, known: Blocks, points: Floats, wide: float, high: float, found: Floats
) -> None:
    rows, columns = covered.shape[0] * BLOCK, covered.shape[1] * BLOCK
    for point in range(len(points)):
        x, y = points[point, 0], points[point, 1]
        if not (0 <= x < columns and 0 <= y < rows):
            continue
        row, column = int(y), int(x)
        if not known[row >> 3, column >> 3, row & 7] >> (column & 7) & 1:
            continue
        own = covered[row >> 3, column >> 3, row & 7] >> (column & 7) & 1
        cells = hits = 0
        for row in range(max(math.ceil(y - 0.5 - high), 0), min(math.floor(y - 0.5 + high) + 1, rows)):
            half = wide * math.sqrt(max(1 - ((row + 0.5 - y) / high) ** 2, 0.0))
            first, last = max(math.ceil(x - 0.5 - half), 0), min(math.floor(x - 0.5 + half), columns - 1)
            for block in range(first >> 3, (last >> 3) + 1):
                mask = (255 << max(first - BLOCK * block, 0)) & (255 >> max(BLOCK * block + 7 - last, 0))
                cells += _BITS_IN[known[row >> 3, block, row & 7] & mask]
                hits += _BITS_IN[covered[row >> 3, block, row & 7] & mask]
        found[point] = hits / cells if cells else own


@kernel()
def _fill_visible(words: NDArray[np.int64], points: Floats, others: Floats, found: Floats) -> None:
    rows, columns = words.shape[0] * BLOCK, words.shape[1] * BLOCK
    for step in range(len(points)):
        for option in range(points.shape[1]):
            x0, y0 = points[step, option, 0], points[step, option, 1]
            seen = hidden = 0
            for animal in range(others.shape[1]):
                dx, dy = others[step, animal, 0] - x0, others[step, animal, 1] - y0
                if math.isnan(dx):
                    continue
                seen += 1
                per_x, per_y = 1 / (dx if dx else 1e-12), 1 / (dy if dy else 1e-12)
                nudge, along = 1e-7 / max(abs(dx), abs(dy), 1.0), 0.0
                while along <= 1:
                    x, y = x0 + along * dx, y0 + along * dy
                    if not (0 <= x < columns and 0 <= y < rows):
                        break
                    row, column = int(y), int(x)
                    word = words[row >> 3, column >> 3]
                    if word >> (BLOCK * (row & 7) + (column & 7)) & 1:
                        hidden += 1
                        break
                    size = 1 if word else BLOCK
                    next_x = ((column & -size) + size * (dx >= 0) - x0) * per_x
                    next_y = ((row & -size) + size * (dy >= 0) - y0) * per_y
                    along = max(min(next_x, next_y), along) + nudge
            found[step, option] = (seen - hidden) / max(seen, 1)
