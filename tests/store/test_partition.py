import math
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymetis
import pytest

from benchmarks import graphs
from benchmarks.partition import edge_cut, load, symmetric
from dglsamp.store.errors import DglsampError
from dglsamp.store.partition import partition

# METIS alone never fits in one byte, so that budget sends a small graph down the path of large ones.
both_paths = pytest.mark.parametrize("memory", [None, 1], ids=["metis", "multilevel"])


def split(graph, parts, **options):
    return partition(graph.indptr, graph.indices.astype(np.int32), parts, **options)


def assert_balanced(labels, nodes, parts):
    assert labels.dtype == np.int32 and labels.shape == (nodes,)
    sizes = np.bincount(labels, minlength=parts)
    assert len(sizes) == parts and sizes.min() >= 1
    assert sizes.max() <= math.ceil(nodes / parts) or 10 * parts * sizes.max() <= 11 * nodes


def assert_near_metis(graph, parts):
    labels = split(graph, parts, memory=1)
    assert_balanced(labels, graph.shape[0], parts)
    adjacency = pymetis.CSRAdjacency(graph.indptr.astype(np.int64), graph.indices.astype(np.int64))
    reference = pymetis.part_graph(parts, adjacency, recursive=False)
    assert edge_cut(graph, labels) <= 2 * reference.edge_cuts / graph.nnz + 0.02


def path(nodes):
    return symmetric(np.arange(nodes - 1), np.arange(1, nodes), nodes)


def star(nodes):
    return symmetric(np.zeros(nodes - 1, int), np.arange(1, nodes), nodes)


def edgeless(nodes):
    return symmetric(np.zeros(0, int), np.zeros(0, int), nodes)


def mostly_isolated(nodes):
    return symmetric(np.array([0, 1]), np.array([1, nodes - 1]), nodes)


def stand_in(name, scale):
    graph = graphs.generate(name, scale)
    return symmetric(graph.src, graph.dst, len(graph.labels))


@both_paths
@pytest.mark.parametrize("shape", [path, star, edgeless, mostly_isolated])
@pytest.mark.parametrize("nodes", [4, 41, 600])
def test_degenerate_graphs_split_evenly(shape, nodes, memory):
    for parts in (1, 2, 3, nodes // 10 + 1, nodes // 2, nodes - 1, nodes):
        assert_balanced(split(shape(nodes), parts, memory=memory), nodes, parts)


@pytest.mark.parametrize("parts", [-1, 0, 11])
def test_impossible_part_counts_are_refused(parts):
    with pytest.raises(DglsampError, match="Choose 1 to 10 parts"):
        split(path(10), parts)


@both_paths
def test_random_graphs_split_evenly(memory):
    rng = np.random.default_rng(0)
    for seed in range(120):
        nodes = int(rng.integers(2, 400))
        ends = (rng.random((2, rng.integers(8 * nodes))) ** rng.uniform(1, 6) * nodes).astype(int)
        parts = round(nodes ** rng.random())
        assert_balanced(split(symmetric(*ends, nodes), parts, seed=seed, memory=memory), nodes, parts)


def test_many_components_stay_whole():
    graph = symmetric(*np.random.default_rng(0).integers(300_000, size=(2, 30_000)), 300_000)
    labels = split(graph, 100)
    assert_balanced(labels, 300_000, 100)
    assert edge_cut(graph, labels) < 0.001


def test_a_hub_of_a_million_edges():
    assert_balanced(split(star(1_000_001), 100), 1_000_001, 100)


@both_paths
def test_shuffled_cliques_are_recovered(memory):
    cliques = np.random.default_rng(0).permutation(6000).reshape(300, 20)
    graph = symmetric(np.repeat(cliques, 20, axis=1).ravel(), np.tile(cliques, 20).ravel(), 6000)
    assert edge_cut(graph, split(graph, 10, memory=memory)) == 0


def test_tiny_parts_keep_pairs_together():
    graph = symmetric(*np.random.default_rng(0).permutation(6000).reshape(2, -1), 6000)
    assert edge_cut(graph, split(graph, 3000)) == 0


def test_a_long_path_is_cut_in_few_places():
    ids = np.random.default_rng(0).permutation(200_000)
    graph = symmetric(ids[1:], ids[:-1], len(ids))
    assert edge_cut(graph, split(graph, 20, memory=1)) < 0.001


@both_paths
def test_the_seed_alone_fixes_the_result(memory):
    graph = stand_in("demo", 1)
    with ThreadPoolExecutor(3) as pool:
        first, again, other = pool.map(lambda seed: split(graph, 20, seed=seed, memory=memory), [5, 5, -6])
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@both_paths
def test_read_only_maps_of_64_bit_indices_give_the_same_result(tmp_path, memory):
    graph = stand_in("demo", 1)
    np.save(tmp_path / "indptr.npy", graph.indptr.astype(np.int64))
    np.save(tmp_path / "indices.npy", graph.indices.astype(np.int64))
    maps = (np.load(tmp_path / f"{name}.npy", mmap_mode="r") for name in ("indptr", "indices"))
    assert np.array_equal(partition(*maps, 20, memory=memory), split(graph, 20, memory=memory))


def test_a_large_graph_is_never_copied():
    graph = stand_in("reddit", 0.25)
    split(path(100), 2, memory=1)  # load the kernels
    tracemalloc.start()
    try:
        partition(graph.indptr, graph.indices, 20, memory=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < graph.indices.nbytes / 2


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_small_graphs_do_not_load_numba():
    code = """
import sys, numpy as np
from dglsamp.store.partition import partition
ring = (np.arange(1000)[:, None] + [-1, 1]) % 1000
partition(np.arange(1001) * 2, ring.ravel(), 4)
print("numba" in sys.modules)
"""
    assert run_python(code) == "False\n"


def test_metis_cannot_write_to_stdout():
    code = """
import numpy as np, pymetis
from dglsamp.store.partition.graph import make_graph
from dglsamp.store.partition.metis import metis
indptr, indices = np.array([0, 1, 2]), np.array([1, 0])
print("before")
{call}
print("after")
"""
    bare = "pymetis.part_graph(16, pymetis.CSRAdjacency(indptr, indices), recursive=True)"
    assert "bisect" in run_python(code.format(call=bare))
    assert (
        run_python(code.format(call="metis(make_graph(indptr, indices), 16, 0, True)")) == "before\nafter\n"
    )


@pytest.mark.parametrize(("name", "scale", "parts"), [("arxiv", 0.2, 80), ("products", 0.008, 40)])
def test_the_cut_is_near_metis_on_stand_ins(name, scale, parts):
    assert_near_metis(stand_in(name, scale), parts)


@pytest.mark.parametrize(
    ("file", "parts"),
    [("musae-facebook/facebook_edges.csv", 50), ("musae-chameleon/chameleon_edges.csv", 10)],
)
def test_the_cut_is_near_metis_on_real_graphs(data, file, parts):
    assert_near_metis(load(str(data / file)), parts)


def test_the_cut_is_near_metis_around_a_dense_core(data):
    edges = np.load(data / "npz/tolokers.npz")["edges"]
    assert_near_metis(symmetric(*edges.T, edges.max() + 1), 25)
