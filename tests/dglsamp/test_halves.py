import os
import subprocess
import sys

import pytest

EVERY_VALUE = """
import numba, numpy as np
from dglsamp.kernels.cpu.jit import widen
from dglsamp.kernels.cpu.lanes import add_scaled, store, zeros

@numba.njit
def convert(bits, singly, in_lanes):
    for i in range(len(bits)):
        singly[i] = widen(bits[i])
    for i in range(0, len(bits), 16):
        store(in_lanes, i, add_scaled(zeros(in_lanes, 16), np.float32(1), bits, i))

bits, out = np.arange(1 << 16).astype(np.uint16), np.zeros((2, 1 << 16), np.float32)
convert(bits, *out)
expected = bits.view(np.float16).astype(np.float32)
np.testing.assert_array_equal(out, [expected, expected])
np.testing.assert_array_equal(np.signbit(out[0]), bits >> 15)
"""


@pytest.mark.parametrize("cpu", [{}, {"NUMBA_CPU_NAME": "generic"}, {"NUMBA_ENABLE_AVX": "0"}], ids=str)
def test_kernels_read_every_float16_with_or_without_f16c(cpu):
    subprocess.run([sys.executable, "-c", EVERY_VALUE], env=os.environ | cpu, check=True)
