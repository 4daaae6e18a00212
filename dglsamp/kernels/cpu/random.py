"""A counter-based generator: a draw is a hash of a key and a counter, so no thread owns a stream."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types

from dglsamp.kernels.cpu.jit import kernel, unsigned
from dglsamp.store.prefetch import intrinsic


@kernel
def bits(key: int, counter: int) -> np.uint64:
    """Output number `counter` of SplitMix64 seeded with `key`."""
    z = unsigned(key) + unsigned(counter) * unsigned(0x9E3779B97F4A7C15)
    z = (z ^ (z >> unsigned(30))) * unsigned(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> unsigned(27))) * unsigned(0x94D049BB133111EB)
    return z ^ (z >> unsigned(31))


@kernel
def uniform(key: int, counter: int) -> float:
    """A number in [0, 1)."""
    return float(np.int64(bits(key, counter) >> unsigned(11))) * 2.0**-53


@intrinsic
def _high_product(typing_context: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in args))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.int64(types.uint64, types.int64), generate


@kernel
def below(key: int, counter: int, limit: int) -> int:
    """A whole number in [0, limit)."""
    return _high_product(bits(key, counter), limit)


@kernel
def uniforms(key: int, counters: np.ndarray) -> np.ndarray:
    out = np.empty(len(counters))
    for i in range(len(counters)):
        out[i] = uniform(key, counters[i])
    return out


@kernel
def choose(cumulative: np.ndarray, count: int, key: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` independent draws, each index in proportion to its step in `cumulative`.

    Returns the distinct indices in order, and how often each was drawn.
    """
    count = count if len(cumulative) and cumulative[-1] > 0 else 0
    # Partial sums of exponentials, over their total, are sorted uniform numbers.
    points, total = np.empty(count + 1), 0.0
    for k in range(count + 1):
        total -= np.log(1 - uniform(key, k))
        points[k] = total
    targets = points[:count] * (cumulative[-1:].sum() / total)
    places, size = np.zeros(count, np.int64), len(cumulative)
    while size > 1:  # all binary searches take each step together, so that none waits for memory alone
        half = size >> 1
        for k in range(count):
            places[k] += half * (cumulative[unsigned(places[k] + half - 1)] <= targets[k])
        size -= half
    times, distinct = np.zeros(count, np.int64), 0
    for k in range(count):
        distinct += distinct == 0 or places[distinct - 1] != places[k]
        places[distinct - 1] = places[k]
        times[distinct - 1] += 1
    return places[:distinct], times[:distinct]


@kernel
def choose_among(
    nodes: np.ndarray, factors: np.ndarray, table: np.ndarray, count: int, key: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`choose` by factors[k] * table[nodes[k]], and each drawn k's chance. An empty array stands for ones."""
    sums, total = np.empty(len(nodes)), 0.0
    for k in range(len(nodes)):
        total += (factors[k] if len(factors) else 1) * (table[unsigned(nodes[k])] if len(table) else 1)
        sums[k] = total
    drawn, times = choose(sums, count, key)
    chances = np.empty(len(drawn))
    for place, k in enumerate(drawn):
        chances[place] = (sums[k] - (sums[k - 1] if k else 0)) / total
    return drawn, times, chances
