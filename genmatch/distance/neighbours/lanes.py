"""A vector of 64 float32 values for numba, one lane per metric, per query or per point.

LLVM keeps it in SIMD registers of whatever width the processor has, which loops over arrays do
not achieve.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from genmatch_core.kernels import inner_kernel

LANES = 64
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_WHOLE = ir.VectorType(ir.IntType(32), LANES)


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_LANES = LanesType()


def _operation(signature: Any, emit: Callable[..., Any]) -> tuple[Any, Callable[..., Any]]:
    return signature, lambda context, builder, _, arguments: emit(builder, *arguments)


def _row(context: Any, builder: Any, table_type: Any, table: Any, row: Any) -> Any:
    data = context.make_array(table_type)(context, builder, table).data
    start = builder.gep(data, [builder.mul(row, row.type(LANES))])
    return builder.bitcast(start, _VECTOR.as_pointer())


@intrinsic
def load(_: Any, table: Any, row: Any) -> Any:
    """A row of a C-ordered float32 table with `LANES` columns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row(context, builder, table, *arguments), align=4)

    return _LANES(table, types.int64), emit


@intrinsic
def store(_: Any, table: Any, row: Any, lanes: Any) -> Any:
    """Overwrite a row of such a table."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row(context, builder, table, *arguments[:2]), align=4)

    return types.void(table, types.int64, _LANES), emit


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """One number in every lane."""

    def emit(builder: Any, number: Any) -> Any:
        single = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
        return builder.shuffle_vector(single, single, _WHOLE(None))

    return _operation(_LANES(types.float32), emit)


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """left × right + addend."""

    def emit(builder: Any, left: Any, right: Any, addend: Any) -> Any:
        product = builder.fmul(left, right, flags=("contract",))
        return builder.fadd(product, addend, flags=("contract",))

    return _operation(_LANES(_LANES, _LANES, _LANES), emit)


@intrinsic
def minus(_: Any, left: Any, right: Any) -> Any:
    """left − right."""
    return _operation(
        _LANES(_LANES, _LANES), lambda builder, left, right: builder.fsub(left, right)
    )


@intrinsic
def multiply_add_pairs(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """Read as bits: the dot product of each lane's two int16 in left and right, plus an int32."""

    def emit(builder: Any, left: Any, right: Any, addend: Any) -> Any:
        halves, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
        factors = (builder.sext(builder.bitcast(one, halves), wide) for one in (left, right))
        products = builder.mul(*factors)
        even, odd = (
            builder.shuffle_vector(products, products, _WHOLE(list(range(first, 2 * LANES, 2))))
            for first in (0, 1)
        )
        total = builder.add(builder.add(even, odd), builder.bitcast(addend, _WHOLE))
        return builder.bitcast(total, _VECTOR)

    return _operation(_LANES(_LANES, _LANES, _LANES), emit)


@intrinsic
def whole_sum(_: Any, left: Any, right: Any) -> Any:
    """The sum, as a float, of lanes whose bits are int32."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        total = builder.add(builder.bitcast(left, _WHOLE), builder.bitcast(right, _WHOLE))
        return builder.sitofp(total, _VECTOR)

    return _operation(_LANES(_LANES, _LANES), emit)


@intrinsic
def whole_smaller(_: Any, left: Any, right: Any) -> Any:
    """The lane-wise minimum, of lanes whose bits are int32."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        left, right = builder.bitcast(left, _WHOLE), builder.bitcast(right, _WHOLE)
        least = builder.select(builder.icmp_signed("<", left, right), left, right)
        return builder.bitcast(least, _VECTOR)

    return _operation(_LANES(_LANES, _LANES), emit)


def _pick(comparison: str) -> tuple[Any, Callable[..., Any]]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, left, right), left, right)

    return _operation(_LANES(_LANES, _LANES), emit)


@intrinsic
def smaller(_: Any, left: Any, right: Any) -> Any:
    """The lane-wise minimum."""
    return _pick("<")


@intrinsic
def larger(_: Any, left: Any, right: Any) -> Any:
    """The lane-wise maximum."""
    return _pick(">")


@intrinsic
def at_most(_: Any, left: Any, right: Any) -> Any:
    """A mask with a bit set for each lane where left <= right."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered("<=", left, right), ir.IntType(LANES))

    return _operation(types.int64(_LANES, _LANES), emit)


@intrinsic
def whole_difference(_: Any, left: Any, right: Any) -> Any:
    """As the bits of int32: a float up to 2³⁰, cut to a whole number, less an int32."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        whole = builder.sub(builder.fptosi(left, _WHOLE), builder.bitcast(right, _WHOLE))
        return builder.bitcast(whole, _VECTOR)

    return _operation(_LANES(_LANES, _LANES), emit)


@intrinsic
def whole_at_most(_: Any, left: Any, right: Any) -> Any:
    """`at_most`, for lanes whose bits are int32."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        left, right = builder.bitcast(left, _WHOLE), builder.bitcast(right, _WHOLE)
        return builder.bitcast(builder.icmp_signed("<=", left, right), ir.IntType(LANES))

    return _operation(types.int64(_LANES, _LANES), emit)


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
