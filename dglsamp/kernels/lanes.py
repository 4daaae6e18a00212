"""A run of floats held in vector registers.

Numba's own loops keep a running row sum in memory, and handle a width's last few floats one by one.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

from dglsamp.store.prefetch import address_of, intrinsic


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(
            manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count)
        )


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any, vector: Any) -> Any:
    return builder.bitcast(address_of(context, builder, array_type, array, index), vector.as_pointer())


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
        vector, is_half = args[0].type, x.dtype == types.uint16
        stored = ir.VectorType(ir.HalfType(), total.count) if is_half else vector
        row = builder.load(_pointer(context, builder, x, args[2], args[3], stored), align=1, typ=stored)
        row = builder.fpext(row, vector) if is_half else row
        first = builder.insert_element(ir.Constant(vector, None), args[1], cgutils.int32_t(0))
        spread = builder.shuffle_vector(
            first, first, ir.Constant(ir.VectorType(cgutils.int32_t, total.count), None)
        )
        return builder.fadd(args[0], builder.fmul(spread, row, flags=["contract"]), flags=["contract"])

    return total(total, total.dtype, x, types.int64), generate


@intrinsic
def store(typing_context: Any, out: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, out, args[0], args[1], args[2].type), align=1)
        return context.get_dummy_value()

    return types.void(out, types.int64, lanes), generate
