import numpy as np
import pytest
import scipy.sparse

from benchmarks.partition import symmetric
from dglsamp.store.partition.coarsen import cluster, contract
from dglsamp.store.partition.graph import make_graph, make_labelling
from dglsamp.store.partition.kernels import ALL_NEIGHBOURS, move_nodes, scratch
from dglsamp.store.partition.refine import refine


def random_graph(rng, nodes, pairs):
    """A matrix, and the same as a WeightedGraph."""
    matrix = symmetric(*rng.integers(nodes, size=(2, pairs)), nodes).astype(np.int64)
    return matrix, make_graph(matrix.indptr, matrix.indices.astype(np.int32))


def dense(graph):
    return scipy.sparse.csr_array(
        (graph.edge_weights, graph.indices, graph.indptr), (graph.nodes,) * 2
    ).toarray()


def contracted(matrix, labels):
    members = np.eye(labels.max() + 1, dtype=np.int64)[labels]
    links = members.T @ (matrix @ members)
    np.fill_diagonal(links, 0)
    return links


@pytest.mark.parametrize("seed", range(5))
def test_contracting_twice_equals_the_matrix_product(seed):
    rng = np.random.default_rng(seed)
    matrix, graph = random_graph(rng, 300, 900)
    first, second = rng.permutation(300).astype(np.int32) % 30, rng.permutation(30).astype(np.int32) % 7
    coarse = contract(contract(graph, first, 10**6, rng), second, 10**6, rng)
    assert np.array_equal(dense(coarse), contracted(matrix, second[first]))
    assert np.array_equal(coarse.node_weights, np.bincount(second[first]))


@pytest.mark.parametrize("each", [2, 3, 8])
def test_thinning_keeps_each_clusters_heaviest_links(each):
    rng = np.random.default_rng(each)
    matrix, graph = random_graph(rng, 900, 4000)
    labels = rng.permutation(900).astype(np.int32) % 30
    full, thin = contracted(matrix, labels), dense(contract(graph, labels, 30 * each, rng))
    assert np.array_equal(thin, thin.T) and np.count_nonzero(thin) <= 2 * 30 * each
    assert np.array_equal(thin[thin > 0], full[thin > 0])
    assert np.array_equal(np.sort(thin)[:, -each:], np.sort(full)[:, -each:])


@pytest.mark.parametrize("cap", [2, 3, 7, 50])
@pytest.mark.parametrize("pairs", [10, 500, 5000])
def test_clusters_respect_the_cap_on_every_level(cap, pairs):
    rng = np.random.default_rng(0)
    _, graph = random_graph(rng, 1000, pairs)
    for _ in range(3):
        graph = contract(graph, cluster(graph, cap, rng), 10**6, rng)
        assert 1 <= graph.node_weights.min() <= graph.node_weights.max() <= cap
        assert graph.node_weights.sum() == 1000


@pytest.mark.parametrize("seed", range(20))
def test_refining_balances_any_assignment(seed):
    rng = np.random.default_rng(seed)
    _, graph = random_graph(rng, 600, int(rng.integers(3000)))
    parts = int(rng.choice([2, 6, 30, 60]))
    labels = (rng.random(600) ** rng.uniform(1, 200) * parts).astype(np.int32)
    refine(graph, labels, parts)
    sizes = np.bincount(labels, minlength=parts)
    assert sizes.min() >= 300 // parts and sizes.max() <= 660 // parts


def test_edges_past_two_to_the_31_are_read(tmp_path):
    start = 2**31 + 5
    indices = np.memmap(tmp_path / "sparse", np.int32, "w+", shape=start + 2)
    indices[start:] = [1, 0]
    graph = make_graph(start + np.arange(3), indices)
    nodes = np.arange(2, dtype=np.int32)
    state = make_labelling(graph, nodes.copy(), 2)
    move_nodes(graph, nodes, state, 0, 2, False, ALL_NEIGHBOURS, 0, *scratch(2))
    assert state.labels.tolist() == [1, 1]
