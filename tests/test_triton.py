"""The Triton kernels: on a GPU if there is one, and otherwise in Triton's interpreter. `make test-triton` runs this."""

import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from dglsamp.graph.device_draw import DeviceDraw
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.topology import Topology
from dglsamp.kernels.device import fused
from tests.graphs import DEVICE

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
pytestmark = pytest.mark.skipif(
    not INTERPRETED and not (DEVICE.type == "cuda" and find_spec("triton")),
    reason="needs a GPU or `make test-triton`",
)


@pytest.fixture(autouse=True)
def only_triton(monkeypatch):
    from dglsamp.kernels.device import triton_kernels

    monkeypatch.setattr(fused, "kernels_for", lambda x: triton_kernels)
    for name in ("F", "below"):  # torch's operators must not stand in
        monkeypatch.delattr(fused, name)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("width", "most"), [(1, 3), (47, 20), (130, 150)])
@pytest.mark.parametrize("with_own", [False, True])
def test_the_weighted_sum_equals_a_dense_product(dtype, width, most, with_own):
    torch.manual_seed(0)
    counts = torch.tensor([0, most, *torch.randint(most, (5,)), 0])
    offsets = torch.cat([counts[:1], counts.cumsum(0)])
    columns, weights = torch.randint(30, (offsets[-1] + 9,)), torch.randn(offsets[-1] + 9)
    weights[-9:] = torch.nan  # past the last row, as in a padded block
    x, own = torch.randn(30, width + 3).to(dtype), torch.randint(30, (8,))
    matrix = (
        torch.zeros(8, 30)
        .double()
        .index_put_((torch.repeat_interleave(counts), columns[:-9]), weights[:-9].double(), True)
    )
    expected = torch.cat([x[own, 3:].double()[:, : width * with_own], matrix @ x[:, 3:].double()], 1)
    arrays = (array.to(DEVICE) for array in (offsets, columns, weights))
    ours = fused.weighted_sum(*arrays, x.to(DEVICE)[:, 3:], own.to(DEVICE) if with_own else None)
    assert ours.dtype == (torch.bfloat16 if dtype == torch.bfloat16 else torch.float32)
    assert_close(ours.cpu().double(), expected, rtol=1e-2 if dtype == torch.bfloat16 else 1e-5, atol=1e-4)


@pytest.mark.parametrize("fanout", [1, 5, 8, 25, 64])
@pytest.mark.parametrize("replace", [False, True])
def test_the_chosen_entries_are_the_hosts(fanout, replace):
    degrees = np.random.default_rng(0).choice([0, 1, fanout, fanout + 1, fanout + 2, 5000], 75)
    indptr, rows = np.append(0, degrees.cumsum()), np.arange(75)
    graph = Topology(indptr, (np.arange(indptr[-1]) % 75).astype(np.int32))
    draw = DeviceDraw(graph, DEVICE, [1, 2])
    ours = draw.pick_uniform(draw.grouped([rows, rows[::-1]]), fanout, replace, loops=True)
    expected = [
        HostDraw(graph, key).pick_uniform(own, fanout, replace, True)
        for key, own in ((1, rows), (2, rows[::-1].copy()))
    ]
    assert ours.positions.tolist() == np.concatenate([block.positions for block in expected]).tolist()


COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from dglsamp.kernels.device import triton_kernels as kernels

ids = dict.fromkeys("offsets columns own entries keys counters places".split(), "*i64")
variants = [
    *((kernels.weighted_sum, dict(x=x, out=out), dict(WITH_OWN=True, ENTRIES=8, TILE=128))
      for x, out in (("*fp32", "*fp32"), ("*fp16", "*fp32"), ("*bf16", "*bf16"))),
    *((kernels.choose_entries, {}, dict(REPLACE=replace, ROWS=16, WIDTH=32)) for replace in (False, True)),
]
public = {name for name, value in vars(kernels).items() if isinstance(value, triton.JITFunction) and name[0] != "_"}
assert public == {kernel.__name__ for kernel, _, _ in variants}
for capability in (80, 90):
    for kernel, types, constants in variants:
        types = ids | {"weights": "*fp32"} | types | dict.fromkeys(constants, "constexpr")
        source = ASTSource(kernel, {name: types.get(name, "i32") for name in kernel.arg_names}, constants)
        assert triton.compile(source, GPUTarget("cuda", capability, 32)).asm["cubin"]
"""


def test_every_kernel_compiles_for_a100_and_h100(tmp_path):
    """In a process of its own, since the interpreter replaces the compiler."""
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", COMPILE], env=environment, check=True)
