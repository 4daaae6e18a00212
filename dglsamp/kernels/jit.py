"""How kernels are compiled, and the machine instructions that Numba does not offer."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

# Serial and free of the GIL: safe on the loader's threads and in forked workers.
kernel: Any = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
# For sums that the compiler may reorder in order to vectorise them.
reduction_kernel: Any = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"}
)
# Only the thread that runs the model may call these.
parallel_kernel: Any = numba.njit(cache=True, nogil=True, parallel=True)

# For the innermost functions, which allocate nothing: counting references would cost as much as their work.
inner_kernel: Any = numba.njit(error_model="numpy", fastmath={"contract"}, forceinline=True, _nrt=False)  # type: ignore[call-overload]
intrinsic: Any = numba.extending.intrinsic

unsigned = np.uint64  # an unsigned index skips Numba's test for negative ones
AHEAD = 16  # loop turns between a prefetch and its use


def address_of(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array.flat[index]` into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(address_of(context, builder, array, *args), cgutils.voidptr_t)
        int32 = cgutils.int32_t
        function = builder.module.declare_intrinsic(
            "llvm.prefetch", [pointer.type], ir.FunctionType(ir.VoidType(), [pointer.type] + [int32] * 3)
        )
        builder.call(function, [pointer, int32(0), int32(3), int32(1)])
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


@intrinsic
def widen(typing_context: Any, value: Any) -> Any:
    """A float as it is; a uint16 as the float16 that its bits spell, since Numba has no such type."""
    is_half = value == types.uint16

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fpext(builder.bitcast(args[0], ir.HalfType()), ir.FloatType()) if is_half else args[0]

    return (types.float32 if is_half else value)(value), generate


def halves_as_bits(array: np.ndarray) -> np.ndarray:
    """The view of a float array that `widen` reads."""
    return array.view(np.uint16) if array.dtype == np.float16 else array
