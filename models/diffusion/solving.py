"""Sparse products and solves for 32 vectors at once, side by side in the processor's vector registers.

SciPy takes the vectors one by one, and plain numba keeps its sums in memory. Both take several times as long.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray
from scipy import sparse

from herdstream.models.diffusion.mesh import Sparse, factorise
from herdstream.models.kernel import Floats, kernel

LANES = 32
CACHE_LINE_BYTES = 64
NO_GAINS = np.ones(LANES)

Indices = NDArray[np.uint32]


def empty_block(nodes: int) -> Floats:
    """Zeros [node, lane], with each row starting on a cache line."""
    spare = np.zeros(nodes * LANES + CACHE_LINE_BYTES // 8)
    first = -spare.ctypes.data % CACHE_LINE_BYTES // 8
    return spare[first : first + nodes * LANES].reshape(nodes, LANES)


def _generate_row(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    vector = ir.VectorType(ir.DoubleType(), LANES)
    row, scale, start, end = arguments[5:]
    target, source, gains, columns, values = (
        context.make_array(kind)(context, builder, array).data
        for kind, array in zip(signature.args[:5], arguments[:5], strict=True)
    )

    def lanes(block: Any, index: Any) -> Any:
        return builder.gep(builder.bitcast(block, vector.as_pointer()), [index])

    def scaled(number: Any, pointer: Any) -> Any:
        first = builder.insert_element(ir.Constant(vector, None), number, cgutils.int32_t(0))
        spread = builder.shuffle_vector(
            first, first, ir.Constant(ir.VectorType(cgutils.int32_t, LANES), None)
        )
        return builder.fmul(spread, builder.load(pointer, align=8), flags=("contract",))

    total = cgutils.alloca_once_value(builder, scaled(scale, lanes(target, row)))
    with cgutils.for_range(builder, end, start=start) as loop:
        column = builder.zext(builder.load(builder.gep(columns, [loop.index])), cgutils.intp_t)
        term = scaled(builder.load(builder.gep(values, [loop.index])), lanes(source, column))
        builder.store(builder.fadd(builder.load(total), term, flags=("contract",)), total)
    gain = builder.load(lanes(gains, cgutils.intp_t(0)), align=8)
    builder.store(builder.fmul(gain, builder.load(total)), lanes(target, row), align=8)


@intrinsic  # type: ignore[untyped-decorator]
def _combine_row(
    _: Any,
    target: Any,
    source: Any,
    gains: Any,
    columns: Any,
    values: Any,
    row: Any,
    scale: Any,
    start: Any,
    end: Any,
) -> Any:
    """target[row] = gains × (scale × target[row] + values[start:end] @ source[columns[start:end]])"""
    kinds = (types.intp, types.float64, types.intp, types.intp)
    return types.void(target, source, gains, columns, values, *kinds), _generate_row


@kernel()
def _combine(
    target: Floats,
    source: Floats,
    gains: Floats,
    own: Floats,
    starts: Indices,
    columns: Indices,
    values: Floats,
    upwards: bool,
) -> None:
    for place in range(len(target)):
        row = len(target) - 1 - place if upwards else place
        _combine_row(target, source, gains, columns, values, row, own[row], starts[row], starts[row + 1])


class Update(NamedTuple):
    """target ← own × target + matrix @ source, row by row. With one block as both, it is a triangular solve."""

    own: Floats
    starts: Indices
    columns: Indices
    values: Floats
    upwards: bool

    @classmethod
    def of(cls, own: Floats | float, matrix: Sparse, *, upwards: bool = False) -> Self:
        rows = matrix.tocsr()
        starts, columns = rows.indptr.astype(np.uint32), rows.indices.astype(np.uint32)
        return cls(np.full(rows.shape[0], own, float), starts, columns, rows.data, upwards)

    def __call__(self, target: Floats, source: Floats, gains: Floats = NO_GAINS) -> None:
        """Each lane of the result is multiplied by its gain."""
        assert target.shape == source.shape == (len(self.own), LANES) == (len(self.own), len(gains))
        _combine(target, source, gains, *self)


class Solver:
    """block ← matrix⁻¹ (weights × block), for a symmetric positive definite matrix that is in a good order."""

    def __init__(self, matrix: Sparse, weights: Floats | float = 1.0) -> None:
        factors = factorise(matrix, "NATURAL")
        assert np.array_equal(factors.perm_r, np.arange(matrix.shape[0]))
        below = sparse.eye_array(matrix.shape[0], format="csc") - factors.L
        self._down = Update.of(weights, below)
        self._up = Update.of(1 / factors.U.diagonal(), below.T, upwards=True)

    def __call__(self, block: Floats) -> None:
        self._down(block, block)
        self._up(block, block)
