"""Vectors of float32 values for numba, one lane per metric, per query or per point.

LLVM keeps one in SIMD registers of whatever width the processor has, which loops over arrays do
not achieve.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, register_model

from genmatch_core.kernels import inner_kernel

LANES = 64
# A sweep adds up four vectors at once, and those must fit in the registers.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
TILE_LANES = LANES if "+avx512bw" in _FEATURES else 16

Emitter = Callable[..., Any]


class LanesType(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(name=f"Lanes{width}")
        self.width = width


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: LanesType) -> None:
        super().__init__(manager, numba_type, _floats(numba_type.width))


def _floats(width: int) -> ir.VectorType:
    return ir.VectorType(ir.FloatType(), width)


def _integers(width: int, bits: int = 32) -> ir.VectorType:
    return ir.VectorType(ir.IntType(bits), width)


def _bits(builder: Any, vector: Any) -> Any:
    return builder.bitcast(vector, _integers(vector.type.count))


def _mask(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), ir.IntType(64))


def _operation(signature: Any, emit: Emitter) -> tuple[Any, Emitter]:
    return signature, lambda context, builder, _, arguments: emit(builder, *arguments)


def _row(context: Any, builder: Any, table_type: Any, arguments: Any, width: int) -> Any:
    table, row, *_ = arguments
    data = context.make_array(table_type)(context, builder, table).data
    start = builder.gep(data, [builder.mul(row, row.type(width))])
    return builder.bitcast(start, _floats(width).as_pointer())


def makers(width: int) -> tuple[Any, Any]:
    """`load` and `spread` for vectors of one width. All else works at its arguments' width."""

    @intrinsic
    def load(_: Any, table: Any, row: Any) -> Any:
        """A row of a C-ordered float32 table with a column for each lane."""

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(_row(context, builder, table, arguments, width), align=4)

        return LanesType(width)(table, types.int64), emit

    @intrinsic
    def spread(_: Any, number: Any) -> Any:
        """One number in every lane."""

        def emit(builder: Any, number: Any) -> Any:
            single = builder.insert_element(_floats(width)(None), number, ir.IntType(32)(0))
            return builder.shuffle_vector(single, single, _integers(width)(None))

        return _operation(LanesType(width)(types.float32), emit)

    return load, spread


load, spread = makers(LANES)


@intrinsic
def store(_: Any, table: Any, row: Any, lanes: Any) -> Any:
    """Overwrite a row of such a table."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = _row(context, builder, table, arguments, lanes.width)
        builder.store(arguments[2], place, align=4)

    return types.void(table, types.int64, lanes), emit


def _lanewise(emit: Emitter, gives_mask: bool = False) -> Any:
    """The intrinsic that an emitter defines, on two or three vectors of one width."""

    def of_two(_: Any, left: Any, right: Any) -> Any:
        return _operation((types.int64 if gives_mask else left)(left, left), emit)

    def of_three(_: Any, left: Any, right: Any, addend: Any) -> Any:
        return _operation(left(left, left, left), emit)

    return intrinsic(of_three if "addend" in inspect.signature(emit).parameters else of_two)


@_lanewise
def multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    product = builder.fmul(left, right, flags=("contract",))
    return builder.fadd(product, addend, flags=("contract",))


@_lanewise
def minus(builder: Any, left: Any, right: Any) -> Any:
    return builder.fsub(left, right)


@_lanewise
def smaller(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


@_lanewise
def larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@partial(_lanewise, gives_mask=True)
def at_most(builder: Any, left: Any, right: Any) -> Any:
    """A mask with a bit set for each lane where left <= right."""
    return _mask(builder, builder.fcmp_ordered("<=", left, right))


@_lanewise
def multiply_add_pairs(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """Read as bits: the dot product of each lane's two int16 in left and right, plus an int32."""
    width = left.type.count
    halves, wide = _integers(2 * width, 16), _integers(2 * width)
    factors = (builder.sext(builder.bitcast(one, halves), wide) for one in (left, right))
    products = builder.mul(*factors)
    places = (_integers(width)(list(range(first, 2 * width, 2))) for first in (0, 1))
    even, odd = (builder.shuffle_vector(products, products, own) for own in places)
    return builder.bitcast(builder.add(builder.add(even, odd), _bits(builder, addend)), left.type)


@_lanewise
def whole_sum(builder: Any, left: Any, right: Any) -> Any:
    """The sum, as a float, of lanes whose bits are int32. All `whole_` operations read lanes so."""
    return builder.sitofp(builder.add(_bits(builder, left), _bits(builder, right)), left.type)


@_lanewise
def whole_smaller(builder: Any, left: Any, right: Any) -> Any:
    one, other = _bits(builder, left), _bits(builder, right)
    least = builder.select(builder.icmp_signed("<", one, other), one, other)
    return builder.bitcast(least, left.type)


@_lanewise
def whole_difference(builder: Any, left: Any, right: Any) -> Any:
    """As the bits of int32: a float up to 2³⁰, cut to a whole number, less an int32."""
    whole = builder.fptosi(left, _integers(left.type.count))
    return builder.bitcast(builder.sub(whole, _bits(builder, right)), left.type)


@partial(_lanewise, gives_mask=True)
def whole_at_most(builder: Any, left: Any, right: Any) -> Any:
    return _mask(builder, builder.icmp_signed("<=", _bits(builder, left), _bits(builder, right)))


@inner_kernel
def first_lanes(count: int) -> int:
    """A mask of this many lanes, or of as near to that as there are."""
    return -1 if count >= LANES else (1 << max(count, 0)) - 1


@intrinsic
def lowest_lane(_: Any, mask: Any) -> Any:
    """The position of a mask's lowest set bit."""
    return _operation(
        types.int64(types.int64), lambda builder, mask: builder.cttz(mask, cgutils.true_bit)
    )
