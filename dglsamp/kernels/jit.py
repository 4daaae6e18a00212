"""How kernels are compiled, and how they read float16."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import types

from dglsamp.store.compiled import compiled
from dglsamp.store.prefetch import intrinsic

# Serial and free of the GIL: safe on the loader's threads and in forked workers.
kernel = compiled(error_model="numpy", fastmath={"contract"})
# For sums that the compiler may reorder in order to vectorise them.
reduction_kernel = compiled(error_model="numpy", fastmath={"contract", "reassoc", "nsz"})
# Only the thread that runs the model may call these.
parallel_kernel = compiled(parallel=True)

# For the innermost functions, which allocate nothing: counting references would cost as much as their work.
inner_kernel: Any = numba.njit(error_model="numpy", fastmath={"contract"}, forceinline=True, _nrt=False)  # type: ignore[call-overload]

unsigned = np.uint64  # an unsigned index skips Numba's test for negative ones
AHEAD = 16  # loop turns between a prefetch and its use


@intrinsic
def widen(typing_context: Any, value: Any) -> Any:
    """A float as it is; a uint16 as the float16 that its bits spell, since Numba has no such type."""
    is_half = value == types.uint16

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fpext(builder.bitcast(args[0], ir.HalfType()), ir.FloatType()) if is_half else args[0]

    return (types.float32 if is_half else value)(value), generate


@intrinsic
def select(typing_context: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no` for a condition that is a coin toss, where a branch would be mispredicted."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), generate


@inner_kernel
def share(count: int, part: int, parts: int) -> tuple[np.int64, np.int64]:
    """The bounds of one of `parts` equal stretches."""
    return count * np.int64(part) // parts, count * (np.int64(part) + 1) // parts


def halves_as_bits(array: np.ndarray) -> np.ndarray:
    """The view of a float array that `widen` reads."""
    return array.view(np.uint16) if array.dtype == np.float16 else array


@kernel
def clear(scratch: np.ndarray, nodes: np.ndarray) -> None:
    """Zero what was written at `nodes`. Where they are many, one sweep is quicker than as many jumps."""
    if len(nodes) * 16 > len(scratch):
        scratch[:] = 0
    else:
        for node in nodes:
            scratch[unsigned(node)] = 0
