"""Sums over all the cells of a large map, seen from one cell: near ones singly, far ones in ever larger blocks.

So an origin costs the logarithm of the map's width, and not its area.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from herdstream.models.kernel import Floats, Floats32, Ints, kernel

NO_HABITAT = 255
# A block stands for its cells once this many of its widths lie between it and the origin.
REACH = 6
BLOCKS_TO_A_LEVEL = (4 * REACH + 2) ** 2


class Pyramid(NamedTuple):
    habitat: NDArray[np.uint8]  # [row, column]
    # Cells of each habitat [block, habitat] in the blocks of levels 1 and up, whose sides are 2 ** level.
    counts: Floats32
    # Of each level from 0: its first block, its rows and its columns.
    levels: Ints

    @classmethod
    def of(cls, habitat: NDArray[np.uint8], habitats: int) -> Self:
        counts = [np.stack([_halved(habitat == each) for each in range(habitats)], axis=2)]
        while max(counts[-1].shape[:2]) > REACH + 1:
            counts.append(_halved(counts[-1]))
        firsts = np.cumsum([0, *(each.shape[0] * each.shape[1] for each in counts)])
        levels = [
            (0, *habitat.shape),
            *((first, *each.shape[:2]) for first, each in zip(firsts, counts, strict=False)),
        ]
        flat = np.concatenate([each.reshape(-1, habitats) for each in counts])
        return cls(np.ascontiguousarray(habitat), flat, np.array(levels, np.int64))


def _halved(cells: NDArray[Any]) -> Floats32:
    blocks = np.zeros(((len(cells) + 1) // 2, (cells.shape[1] + 1) // 2, *cells.shape[2:]), np.float32)
    for row, column in np.ndindex(2, 2):
        part = cells[row::2, column::2]
        blocks[: len(part), : part.shape[1]] += part
    return blocks


@kernel()
def _list_blocks(levels: Ints, x: int, y: int, blocks: Ints, distances: Floats) -> int:
    """Fills in (level, row, column) of blocks that hold every cell once. Returns how many."""
    count = 0
    for level in range(len(levels)):
        own_row, own_column, side = y >> level, x >> level, 1 << level
        first_row, first_column = 2 * ((own_row >> 1) - REACH), 2 * ((own_column >> 1) - REACH)
        for row in range(max(first_row, 0), min(first_row + 4 * REACH + 2, levels[level, 1])):
            for column in range(max(first_column, 0), min(first_column + 4 * REACH + 2, levels[level, 2])):
                if level == 0 or abs(row - own_row) > REACH or abs(column - own_column) > REACH:
                    blocks[count, 0], blocks[count, 1], blocks[count, 2] = level, row, column
                    east, north = (column + 0.5) * side - 0.5 - x, (row + 0.5) * side - 0.5 - y
                    distances[count] = math.sqrt(east * east + north * north)
                    count += 1
    return count


@kernel()
def add_profiles(
    habitat: NDArray[np.uint8], counts: Floats32, levels: Ints, origins: Ints, nodes: Floats, found: Floats32
) -> None:
    """Share each cell between the two nodes about its distance. `nodes` are 0, 1 and on by a constant factor."""
    blocks = np.empty((len(levels) * BLOCKS_TO_A_LEVEL, 3), np.int64)
    distances, per_log = np.empty(len(blocks)), 1 / math.log(nodes[2])
    for origin in range(len(origins)):
        for index in range(_list_blocks(levels, origins[origin, 0], origins[origin, 1], blocks, distances)):
            level, row, column, distance = (
                blocks[index, 0],
                blocks[index, 1],
                blocks[index, 2],
                distances[index],
            )
            node = 1 + int(math.log(distance) * per_log) if distance > 0 else 0
            farther = (distance - nodes[node]) / (nodes[node + 1] - nodes[node])
            for kind in range(counts.shape[1]):
                if level:
                    cells = counts[levels[level, 0] + row * levels[level, 2] + column, kind]
                else:
                    cells = 1.0 if habitat[row, column] == kind else 0.0
                found[origin, kind, node] += cells * (1 - farther)
                found[origin, kind, node + 1] += cells * farther


@kernel()
def draw_cells(
    habitat: NDArray[np.uint8],
    counts: Floats32,
    levels: Ints,
    places: Ints,
    decay: Floats,
    affinity: Floats,
    uniforms: Floats,
) -> None:
    """Move each of `places` one step: choose a block, then a quarter of it, and so on down to a cell."""
    blocks = np.empty((len(levels) * BLOCKS_TO_A_LEVEL, 3), np.int64)
    distances, cumulative = np.empty(len(blocks)), np.empty(len(blocks))
    for step in range(len(places)):
        x, y = places[step, 0], places[step, 1]
        count = _list_blocks(levels, x, y, blocks, distances)
        for depth in range(len(levels)):
            total = 0.0
            for index in range(count):
                level, row, column = blocks[index, 0], blocks[index, 1], blocks[index, 2]
                weight = 0.0
                if level:
                    for kind in range(counts.shape[1]):
                        cells = counts[levels[level, 0] + row * levels[level, 2] + column, kind]
                        weight += cells * affinity[step, kind]
                elif habitat[row, column] != NO_HABITAT:
                    weight = affinity[step, habitat[row, column]]
                total += weight * math.exp(-decay[step] * distances[index])
                cumulative[index] = total
            if not total > 0:
                break
            chosen = 0
            while chosen < count - 1 and cumulative[chosen] <= uniforms[step, depth] * total:
                chosen += 1
            level, top, left = blocks[chosen, 0] - 1, blocks[chosen, 1], blocks[chosen, 2]
            if level < 0:
                places[step, 0], places[step, 1] = left, top
                break
            count, side = 0, 1 << level
            for row in range(2 * top, min(2 * top + 2, levels[level, 1])):
                for column in range(2 * left, min(2 * left + 2, levels[level, 2])):
                    blocks[count, 0], blocks[count, 1], blocks[count, 2] = level, row, column
                    east, north = (column + 0.5) * side - 0.5 - x, (row + 0.5) * side - 0.5 - y
                    distances[count] = math.sqrt(east * east + north * north)
                    count += 1
