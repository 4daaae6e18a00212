"""SIMD vectors for Numba: a fixed number of floats held in registers.

Numba's own loops keep a running row sum in memory, and handle a width's last few floats one by one.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.extending import models, register_model

from dglsamp.kernels.cpu.jit import CPU_FEATURES, Floats, float_from_half, inner_kernel
from dglsamp.store.prefetch import address_of, intrinsic

WIDE = "+avx512f" in CPU_FEATURES  # whether registers hold 16 floats


class Lanes(types.Type):
    def __init__(self, dtype: types.Type, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    """Equal vectors whose length is a power of two: LLVM handles any other length one float at a time."""

    def __init__(self, manager: Any, lanes: Lanes) -> None:
        length = lanes.count & -lanes.count
        vector = ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), length)
        super().__init__(manager, lanes, ir.ArrayType(vector, lanes.count // length))


def _pointers(builder: ir.IRBuilder, start: ir.Value, vector: ir.VectorType, count: int) -> list:
    steps = (cgutils.int32_t(number * vector.count) for number in range(count))
    return [builder.bitcast(builder.gep(start, [step]), vector.as_pointer()) for step in steps]


def constant(count: int) -> tuple[int, ...]:
    """`count` as a kernel's argument that `zeros` takes. It is part of the type, so only counts in use are compiled."""
    return (0,) * count


@intrinsic(prefer_literal=True)
def zeros(typing_context: object, like: types.Array, count: types.Type) -> Any:
    """`count` zeros with the dtype of the array `like`. `count` is a literal, or comes from `constant`."""
    if not isinstance(count, types.IntegerLiteral | types.UniTuple):
        return None
    lanes = Lanes(like.dtype, count.count if isinstance(count, types.UniTuple) else count.literal_value)
    return lanes(like, count), lambda context, *_: ir.Constant(context.get_value_type(lanes), None)


@intrinsic
def add_scaled(typing_context: object, total: Lanes, factor: object, x: types.Array, index: object) -> Any:
    """total + factor * x.flat[index:], for one factor or lanes of them. A uint16 array holds the bits of float16."""
    per_lane = isinstance(factor, Lanes)

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: object, args: list) -> ir.Value:
        sums, vector, is_half = args[0], args[0].type.element, x.dtype == types.uint16
        stored = ir.VectorType(ir.IntType(16), vector.count) if is_half else vector
        if per_lane:
            factors = cgutils.unpack_tuple(builder, args[1])
        else:
            first = builder.insert_element(ir.Constant(vector, None), args[1], cgutils.int32_t(0))
            everywhere = ir.VectorType(cgutils.int32_t, vector.count)(None)
            factors = [builder.shuffle_vector(first, first, everywhere)] * sums.type.count
        start = address_of(context, builder, x, args[2], args[3])
        for number, pointer in enumerate(_pointers(builder, start, stored, sums.type.count)):
            row = builder.load(pointer, align=1)
            term = builder.fmul(
                factors[number], float_from_half(builder, row) if is_half else row, flags=["contract"]
            )
            added = builder.fadd(builder.extract_value(sums, number), term, flags=["contract"])
            sums = builder.insert_value(sums, added, number)
        return sums

    return total(total, total if per_lane else total.dtype, x, types.int64), generate


@inner_kernel
def load(zero: Lanes, x: Floats, index: int) -> Lanes:
    """x.flat[index:], in as many lanes as `zero` has."""
    return add_scaled(zero, 1, x, index)


def _by_vector(emit: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
    """The code of an operation on lanes of one type, from `emit(builder, *vectors)`."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: object, args: list) -> ir.Value:
        parts = zip(*(cgutils.unpack_tuple(builder, lanes) for lanes in args))
        return cgutils.pack_array(builder, [emit(builder, *vectors) for vectors in parts])

    return generate


@intrinsic
def minus(typing_context: object, a: Lanes, b: Lanes) -> Any:
    return a(a, a), _by_vector(ir.IRBuilder.fsub)


@intrinsic
def times(typing_context: object, a: Lanes, b: Lanes) -> Any:
    return a(a, a), _by_vector(ir.IRBuilder.fmul)


@intrinsic
def over(typing_context: object, a: Lanes, b: Lanes) -> Any:
    return a(a, a), _by_vector(ir.IRBuilder.fdiv)


@intrinsic
def where_above(typing_context: object, a: Lanes, b: Lanes, yes: Lanes, no: Lanes) -> Any:
    """In each lane, `yes if a > b else no`."""

    def emit(builder: ir.IRBuilder, *vectors: ir.Value) -> ir.Value:
        return builder.select(builder.fcmp_ordered(">", *vectors[:2]), *vectors[2:])

    return a(a, a, a, a), _by_vector(emit)


@intrinsic
def lane_sum(typing_context: object, lanes: Lanes) -> Any:
    """The sum of all the lanes."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: object, args: list) -> ir.Value:
        vector = reduce(builder.fadd, cgutils.unpack_tuple(builder, args[0]))
        while half := vector.type.count // 2:
            places = (ir.VectorType(cgutils.int32_t, half)([*range(at, at + half)]) for at in (0, half))
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, part) for part in places))
        return builder.extract_element(vector, cgutils.int32_t(0))

    return lanes.dtype(lanes), generate


@intrinsic
def store(typing_context: object, out: types.Array, index: object, lanes: Lanes) -> Any:
    """out.flat[index:] = lanes."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: object, args: list) -> ir.Value:
        start, kind = address_of(context, builder, out, args[0], args[1]), args[2].type
        for number, pointer in enumerate(_pointers(builder, start, kind.element, kind.count)):
            builder.store(builder.extract_value(args[2], number), pointer, align=1)
        return context.get_dummy_value()

    return types.void(out, types.int64, lanes), generate
