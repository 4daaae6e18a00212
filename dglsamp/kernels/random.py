"""A counter-based generator: a draw is a hash of a key and a counter, so no thread owns a stream."""

import hashlib

import numpy as np

from dglsamp.kernels.jit import kernel, unsigned


def derive_key(*parts: object) -> int:
    """A 63-bit key from numbers, words and index arrays."""
    digest = hashlib.blake2b(digest_size=8)
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else f"{part},".encode())
    return int.from_bytes(digest.digest(), "little") >> 1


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


@kernel
def uniforms(key: int, counters: np.ndarray) -> np.ndarray:
    out = np.empty(len(counters))
    for i in range(len(counters)):
        out[i] = uniform(key, counters[i])
    return out
