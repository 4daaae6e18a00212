import os
import platform
import subprocess
import sys

import pytest
import torch

from dglsamp.runtime.process import memory_limit
from dglsamp.store import machine

needs_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="looks at glibc's heap")

PROBE = """
import ctypes, psutil
from dglsamp.runtime.process import reused_memory

libc = ctypes.CDLL(None)
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]

def resident():
    return psutil.Process().memory_info().rss

def given_back(size):
    block = libc.malloc(size)
    ctypes.memset(block, 1, size)
    held = resident()
    libc.free(block)
    return held - resident() > size / 2
"""


def holds(script, **environment):
    own = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    subprocess.run([sys.executable, "-c", PROBE + script], env=own | environment, check=True)


@needs_glibc
def test_freed_memory_is_kept_only_while_training():
    holds("""
before = resident()
with reused_memory():
    assert resident() < before + 20e6
    assert not given_back(100 << 20)
assert resident() < before + 20e6 and given_back(100 << 20)
""")


@needs_glibc
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"MALLOC_MMAP_THRESHOLD_": "131072"}, True),
        ({"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "2147483647"}, False),
    ],
)
def test_the_programs_own_allocator_settings_survive(settings, expected):
    script = f"""
with reused_memory():
    pass
assert [given_back(8 << 20), given_back(100 << 20)] == [{expected}] * 2
"""
    holds(script, **settings)


@needs_glibc
@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_a_limit_on_addresses_is_not_spent_on_the_heap(limit):
    holds(f"""
own = psutil.Process()
before = own.memory_info().vms
own.rlimit(psutil.{limit}, (before + 2**31,) * 2)
with reused_memory():
    assert own.memory_info().vms < before + 20e6
""")


def test_a_model_must_fit_the_container(monkeypatch):
    monkeypatch.setattr(machine, "total_memory", lambda swap: 10**8 + swap)
    assert memory_limit(torch.device("cpu")) == 10**8 + 1
