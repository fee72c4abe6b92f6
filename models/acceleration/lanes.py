"""Turn plain Python arithmetic into SIMD code in which each lane holds one window.

A function over `Lanes` runs once, while numba compiles its caller, and each operation that it performs
emits one vector instruction. Its loops and recursion are thereby unrolled, its values stay in registers,
and what no result depends on is dropped. Lanes never mix, so a window cannot affect its neighbours.

numba's cache does not watch this file: after editing it, touch `acceleration_features.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from herdstream.models.kernel import Floats32


def _register_width() -> int:
    """How many float32 values fit in a vector register of the processor that numba compiles for."""
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    enabled = features.split(",")
    return 16 if "+avx512f" in enabled else 8 if "+avx" in enabled else 4


LANES = _register_width()
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


@dataclass(frozen=True)
class Lanes:
    """One float32 for each of `LANES` windows."""

    builder: Any
    value: Any

    def __add__(self, other: Lanes | float) -> Lanes:
        return self._arithmetic("fadd", other)

    def __sub__(self, other: Lanes | float) -> Lanes:
        return self._arithmetic("fsub", other)

    def __mul__(self, other: Lanes | float) -> Lanes:
        return self._arithmetic("fmul", other)

    def __truediv__(self, other: Lanes | float) -> Lanes:
        return self._arithmetic("fdiv", other)

    def __neg__(self) -> Lanes:
        return self * -1.0

    def __abs__(self) -> Lanes:
        return self._call("fabs")

    def sqrt(self) -> Lanes:
        return self._call("sqrt")

    def if_below(self, limit: Lanes | float, then: Lanes | float, otherwise: Lanes | float) -> Lanes:
        """`then` in the lanes where this is below `limit`, and `otherwise` in the rest."""
        below = self.builder.fcmp_ordered("<", self.value, _operand(limit))
        return Lanes(self.builder, self.builder.select(below, _operand(then), _operand(otherwise)))

    def minimum(self, other: Lanes | float) -> Lanes:
        return self.if_below(other, self, other)

    def maximum(self, other: Lanes | float) -> Lanes:
        above = self.builder.fcmp_ordered(">", self.value, _operand(other))
        return Lanes(self.builder, self.builder.select(above, self.value, _operand(other)))

    def _arithmetic(self, instruction: str, other: Lanes | float) -> Lanes:
        emit = getattr(self.builder, instruction)
        return Lanes(self.builder, emit(self.value, _operand(other), flags=("contract",)))

    def _call(self, name: str) -> Lanes:
        function = cgutils.get_or_insert_function(
            self.builder.module, ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.{name}.v{LANES}f32"
        )
        return Lanes(self.builder, self.builder.call(function, [self.value]))


def _operand(value: Lanes | float) -> Any:
    return value.value if isinstance(value, Lanes) else ir.Constant(_VECTOR, [float(value)] * LANES)


def across_lanes(
    function: Callable[[list[Lanes]], Sequence[Lanes]], inputs: int
) -> Callable[[Floats32, Floats32], None]:
    """Make `function` callable from a kernel as `step(source, target)`.

    Both are float32[rows, LANES] with contiguous rows. The first `inputs` rows of `source` are the
    function's argument, and its results go to the rows of `target`. Bounds are not checked.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def row(argument: int, index: int) -> Any:
            kind = signature.args[argument]
            array = context.make_array(kind)(context, builder, arguments[argument])
            offset = builder.mul(builder.extract_value(array.strides, 0), cgutils.intp_t(index))
            start = builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])
            return builder.bitcast(start, _VECTOR.as_pointer())

        values = [Lanes(builder, builder.load(row(0, index), align=4)) for index in range(inputs)]
        for index, result in enumerate(function(values)):
            builder.store(result.value, row(1, index), align=4)

    def step(typing_context: Any, source: Any, target: Any) -> Any:
        return types.void(source, target), generate

    return cast(Callable[[Floats32, Floats32], None], intrinsic(step))
