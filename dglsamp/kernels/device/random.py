"""The generator of kernels/cpu/random.py on int64 tensors, equal to it bit for bit."""

from torch import Tensor

_GAMMA, _FIRST, _SECOND = (
    word - 2**64 for word in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def _high_bits(z: Tensor, shift: int) -> Tensor:
    """An unsigned right shift. Torch has only the signed one."""
    return (z >> shift).bitwise_and_((1 << (64 - shift)) - 1)


def bits(keys: Tensor, counters: Tensor) -> Tensor:
    z = keys + counters * _GAMMA
    z = z.bitwise_xor_(_high_bits(z, 30)).mul_(_FIRST)
    z = z.bitwise_xor_(_high_bits(z, 27)).mul_(_SECOND)
    return z.bitwise_xor_(_high_bits(z, 31))


def uniform(keys: Tensor, counters: Tensor) -> Tensor:
    """float64 in [0, 1)."""
    return _high_bits(bits(keys, counters), 11).double() * 2.0**-53


def below(keys: Tensor, counters: Tensor, limits: Tensor) -> Tensor:
    """Whole numbers in [0, limit), for limits up to 2^31: the high half of the 128-bit product of bits and limit."""
    z = bits(keys, counters)
    return (_high_bits(z, 32) * limits + ((z & 0xFFFFFFFF) * limits >> 32)) >> 32
