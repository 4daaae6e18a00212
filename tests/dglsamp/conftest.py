import multiprocessing

import pytest
import torch

from tests import graphs

# Or each of DGL's workers would import these anew.
multiprocessing.set_forkserver_preload(["dglsamp.samplers.base", "dglsamp.interop.loader"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    graphs.dgl.seed(0)


@pytest.fixture(autouse=True)
def threaded(monkeypatch):
    """The tests' batches are so quick that the loader would never start a thread."""
    monkeypatch.setattr("dglsamp.runtime.prefetch._QUICK_SECONDS", 1e-9)


@pytest.fixture
def baselines():
    """Asks for them. They take longer than most tests' runs."""


@pytest.fixture(autouse=True)
def no_baselines(request, monkeypatch):
    if "baselines" not in request.fixturenames:
        monkeypatch.setattr("dglsamp.training.result._standing", lambda *_: {})


@pytest.fixture(scope="session", params=["plain", "weighted", "directed"])
def pair(request, tmp_path_factory):
    """A small store, and its dense adjacency taken from the source graph."""
    source = graphs.uneven(weighted=request.param != "plain", directed=request.param == "directed")
    g = graphs.stored(source, tmp_path_factory.mktemp("pair") / "g", directed=request.param == "directed")
    return g, graphs.adjacency(source, g)


@pytest.fixture(scope="session")
def learnable(tmp_path_factory):
    return graphs.stored(graphs.communities(), tmp_path_factory.mktemp("learnable") / "g", parts=8)


@pytest.fixture(params=["numba", "torch"])
def path(request, monkeypatch):
    """Runs a test on the CPU's kernels, and on the torch operators that a GPU uses."""
    if request.param == "torch":
        monkeypatch.setattr("dglsamp.ops.cpu.runs", lambda x: False)
