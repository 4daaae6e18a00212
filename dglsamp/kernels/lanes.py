"""A run of floats held in vector registers.

Numba's own loops keep a running row sum in memory, and handle a width's last few floats one by one.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

from dglsamp.kernels.jit import CPU_FEATURES, float_from_half
from dglsamp.store.prefetch import address_of, intrinsic

WIDE = "+avx512f" in CPU_FEATURES  # whether registers hold 16 floats


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    """Equal vectors whose length is a power of two: LLVM handles any other length one float at a time."""

    def __init__(self, manager: Any, lanes: Lanes) -> None:
        length = lanes.count & -lanes.count
        vector = ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), length)
        super().__init__(manager, lanes, ir.ArrayType(vector, lanes.count // length))


def _pointers(builder: Any, start: Any, vector: Any, count: int) -> list:
    steps = (cgutils.int32_t(number * vector.count) for number in range(count))
    return [builder.bitcast(builder.gep(start, [step]), vector.as_pointer()) for step in steps]


@intrinsic(prefer_literal=True)
def zeros(typing_context: Any, like: Any, count: Any) -> Any:
    """`count`, a constant, zeros of the array's type."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    lanes = Lanes(like.dtype, count.literal_value)
    return lanes(like, count), lambda context, *_: ir.Constant(context.get_value_type(lanes), None)


@intrinsic
def add_scaled(typing_context: Any, total: Any, factor: Any, x: Any, index: Any) -> Any:
    """total + factor * x.flat[index:]. A uint16 array holds the bits of float16."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, vector, is_half = args[0], args[0].type.element, x.dtype == types.uint16
        stored = ir.VectorType(ir.IntType(16), vector.count) if is_half else vector
        first = builder.insert_element(ir.Constant(vector, None), args[1], cgutils.int32_t(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, vector.count)(None))
        start = address_of(context, builder, x, args[2], args[3])
        for number, pointer in enumerate(_pointers(builder, start, stored, sums.type.count)):
            row = builder.load(pointer, align=1)
            term = builder.fmul(spread, float_from_half(builder, row) if is_half else row, flags=["contract"])
            added = builder.fadd(builder.extract_value(sums, number), term, flags=["contract"])
            sums = builder.insert_value(sums, added, number)
        return sums

    return total(total, total.dtype, x, types.int64), generate


@intrinsic
def store(typing_context: Any, out: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start, kind = address_of(context, builder, out, args[0], args[1]), args[2].type
        for number, pointer in enumerate(_pointers(builder, start, kind.element, kind.count)):
            builder.store(builder.extract_value(args[2], number), pointer, align=1)
        return context.get_dummy_value()

    return types.void(out, types.int64, lanes), generate
