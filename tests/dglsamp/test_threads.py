import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
import torch

from dglsamp.graph.host_draw import HostDraw
from dglsamp.interop import seeding
from dglsamp.runtime import process
from dglsamp.samplers import base
from dglsamp.store import machine
from tests import graphs

TWO_THREADS = os.environ | {"OMP_NUM_THREADS": "2", "NUMBA_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}


def output_of(script, *arguments):
    """On two threads, in a session that is ended with all its workers."""
    command = [sys.executable, "-c", script, *arguments]
    child = subprocess.Popen(command, env=TWO_THREADS, stdout=subprocess.PIPE, start_new_session=True)
    try:
        return json.loads(child.communicate(timeout=280)[0])
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)


def test_a_kernel_leaves_torchs_thread_count_alone():
    script = """
import torch
from dglsamp import ops
torch.set_num_threads(1)
ops.dropout(torch.ones(999, 999), 0.5)
print(torch.get_num_threads())
"""
    assert output_of(script) == 1


def test_a_pool_forked_after_a_training_trains_as_its_parent_did(tmp_path):
    script = """
import json, multiprocessing, sys, torch, dglsamp

def work(name):
    dglsamp.train(sys.argv[1], "sage", f"{sys.argv[2]}/{name}", epochs=2, device="cpu")
    losses = [json.loads(line)["loss"] for line in open(f"{sys.argv[2]}/{name}/metrics.jsonl")]
    return [*losses, torch.ones(10**6).sum().item()]

first = work("parent")
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(json.dumps([first, pool.map(work, "ab"), torch.get_num_threads()]))
"""
    store = graphs.stored(graphs.communities(3000), tmp_path / "g").store.path
    parent, children, threads = output_of(script, store, tmp_path)
    assert children == [pytest.approx(parent, rel=1e-3)] * 2 and threads == 2


def test_a_fork_before_any_work_keeps_its_threads():
    script = """
import multiprocessing, torch
from dglsamp import train
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(eval, ["__import__('torch').get_num_threads()"]))
"""
    assert output_of(script) == 2


@pytest.mark.parametrize(("cores", "asked", "expected"), [(3, None, 3), (8, None, 4), (3, "4", 4)])
def test_torch_keeps_to_the_cpu_quota_unless_told(monkeypatch, request, cores, asked, expected):
    before = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(before))
    torch.set_num_threads(4)
    monkeypatch.setattr(machine, "cores", lambda: cores)
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": asked} if asked else {})
    with process.allowed_threads():
        assert torch.get_num_threads() == expected
    assert torch.get_num_threads() == 4


def test_loaders_and_samplers_keep_within_the_cpu_quota(monkeypatch, request):
    asked, threads = [], []
    monkeypatch.setattr(machine, "cores", lambda: asked.append(1) or 3)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(base, "HostDraw", lambda *given: threads.append(given[-1]) or HostDraw(*given))
    seeding._cores.cache_clear()
    request.addfinalizer(seeding._cores.cache_clear)
    g, sampler = graphs.uneven(), graphs.dglsamp.SAGESampler([2])
    for _ in range(2):
        sampler.sample(g, torch.arange(4))
    assert graphs.dglsamp.DataLoader(g, torch.arange(4), sampler).threads == 3
    assert threads == [3, 3] and len(asked) == 1
