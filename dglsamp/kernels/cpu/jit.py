"""How kernels are compiled, and how they read float16."""

import functools
import platform
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import codegen, config, types
from numba.core.base import BaseContext
from numpy.typing import NDArray

from dglsamp.runtime.forks import OpenMPThreads
from dglsamp.store.compiled import compiled
from dglsamp.store.prefetch import intrinsic

Ints = NDArray[np.integer]
Floats = NDArray[np.floating | np.uint16]  # uint16 holds the bits of float16: see `widen`

# Serial and free of the GIL: safe on the loader's threads and in forked workers.
kernel = compiled(error_model="numpy", fastmath={"contract"})
# For sums that the compiler may reorder in order to vectorise them.
reduction_kernel = compiled(error_model="numpy", fastmath={"contract", "reassoc", "nsz"})

# For one that allocates nothing, and reads its arrays from tuples: each such read would count a reference.
leaf_kernel = compiled(error_model="numpy", fastmath={"contract"}, _nrt=False)

# For the innermost functions, which allocate nothing: counting references would cost as much as their work.
_ONLY_FOR_KERNELS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
inner_kernel: Any = numba.njit(
    error_model="numpy", fastmath={"contract"}, forceinline=True, **_ONLY_FOR_KERNELS
)

unsigned = np.uint64  # an unsigned index skips Numba's test for negative ones
AHEAD = 16  # iterations between a prefetch and its use

# What Numba compiles for. It keeps a cache for each set of processor features.
_CHOSEN_FEATURES = vars(config)["CPU_FEATURES"]
CPU_FEATURES = (codegen.get_host_cpu_features() if _CHOSEN_FEATURES is None else _CHOSEN_FEATURES).split(",")
_HAS_FLOAT16_INSTRUCTIONS = {"+avx", "+f16c"} <= set(CPU_FEATURES) or platform.machine() in (
    "aarch64",
    "arm64",
)


def parallel_kernel(function: Any) -> Callable[..., Any]:
    """Only the thread that runs the model may call these. After a fork, `prange` may have to be a plain loop."""
    copy = FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    copy.__qualname__ += "_serial"  # the cache tells functions apart by name, and ignores their options
    parallel = compiled(parallel=True)(function)
    serial = functools.cache(lambda: compiled(error_model="numpy")(copy))

    @functools.wraps(function)
    def run(*args: Any) -> Any:
        return serial()(*args) if OpenMPThreads.lost_in_fork else parallel(*args)

    return run


def float_from_half(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    """Emit the conversion of a float16, given as 16 `bits`, to float32. `bits` may be a vector."""

    def shaped(kind: ir.Type) -> ir.Type:
        return ir.VectorType(kind, bits.type.count) if isinstance(bits.type, ir.VectorType) else kind

    word, single = shaped(ir.IntType(32)), shaped(ir.FloatType())
    if _HAS_FLOAT16_INSTRUCTIONS:
        return builder.fpext(builder.bitcast(bits, shaped(ir.HalfType())), single)
    # Without the instruction, LLVM would call a library function that Numba does not link.
    bits = builder.zext(bits, word)
    size, sign = builder.and_(bits, word(0x7FFF)), builder.and_(bits, word(0x8000))
    is_finite, is_subnormal = (builder.icmp_signed("<", size, word(bound)) for bound in (0x7C00, 0x400))
    rebias = builder.select(is_finite, word((127 - 15) << 23), word((255 - 31) << 23))
    normal = builder.add(builder.shl(size, word(13)), rebias)
    subnormal = builder.bitcast(builder.fmul(builder.sitofp(size, single), single(2.0**-24)), word)
    magnitude = builder.select(is_subnormal, subnormal, normal)
    return builder.bitcast(builder.or_(magnitude, builder.shl(sign, word(16))), single)


@intrinsic
def widen(typing_context: object, value: types.Type) -> Any:
    """Read a uint16 as the bits of a float16, a type that Numba lacks, and give float32. Floats pass unchanged."""
    is_half = value == types.uint16

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: object, args: list) -> ir.Value:
        return float_from_half(builder, args[0]) if is_half else args[0]

    return (types.float32 if is_half else value)(value), generate


@intrinsic
def select(typing_context: object, condition: types.Type, yes: types.Type, no: types.Type) -> Any:
    """`yes if condition else no` without a branch, for a condition that the processor cannot predict."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: object, args: list) -> ir.Value:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), generate


@inner_kernel
def share(count: int, part: int, parts: int) -> tuple[np.int64, np.int64]:
    """The start and stop of range `part`, when `count` items are split into `parts` equal ranges."""
    return count * np.int64(part) // parts, count * (np.int64(part) + 1) // parts


def halves_as_bits(array: np.ndarray) -> np.ndarray:
    """The view of a float array that `widen` reads."""
    return array.view(np.uint16) if array.dtype == np.float16 else array


@kernel
def clear(scratch: np.ndarray, nodes: np.ndarray, part: np.ndarray | None = None) -> None:
    """Zero what was written at `nodes`, which all lie in the view `part`, if there is one."""
    swept = scratch if part is None else part
    if len(nodes) * 16 > len(swept):  # one sweep is quicker than as many jumps
        swept[:] = 0
    else:
        for node in nodes:
            scratch[unsigned(node)] = 0
