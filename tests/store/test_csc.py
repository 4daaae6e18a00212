import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from dglsamp.store.graph import Edges, EdgeType
from dglsamp.store.ingest import csc, relations
from dglsamp.store.workspace import Workspace
from tests.store.views import both_ways, edges_of, pairs_of, parts_of


def rows_of(adjacency):
    rows = np.arange(len(adjacency.indptr) - 1).repeat(np.diff(adjacency.indptr))
    return list(zip(rows.tolist(), adjacency.indices.tolist(), adjacency.weights.tolist()))


@pytest.fixture(params=["sorted", "scattered"], scope="module")
def either_way(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csc, "FEW_EDGES", csc.FEW_EDGES if request.param == "sorted" else -1)
        yield


pytestmark = pytest.mark.usefixtures("either_way")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.data(), st.sampled_from([1, 2, 5, 64, 70_000]), st.booleans(), st.sampled_from([8, 10**9]))
def test_rows_equal_a_dictionary_of_the_edges(tmp_path_factory, data, count, symmetric, memory):
    node = st.integers(0, min(count - 1, 6)) | st.integers(0, count - 1)
    edges = data.draw(st.lists(st.tuples(node, node, st.integers(0, 5)), max_size=60))
    expected = {}
    for u, v, weight in edges + [(v, u, weight) for u, v, weight in edges if symmetric]:
        if u != v:
            expected[u, v] = max(weight, expected.get((u, v), 0))
    work = Workspace(tmp_path_factory.getbasetemp(), memory)
    columns = np.array(edges, np.int64).reshape(-1, 3).T
    out, counts = csc.out_edges(Edges.from_arrays(*columns, "edges"), count, symmetric, work)
    assert rows_of(out) == sorted((u, v, weight) for (u, v), weight in expected.items())
    kept = len(expected) // (1 + symmetric)
    assert counts["edge_rows_read"] == kept + counts["self_loops_dropped"] + counts["repeats_merged"]

    order = np.random.default_rng(count).permutation(count)
    new, half = np.argsort(order), count // 2
    bounds = np.array([0, half, count])
    if symmetric:
        into, cut = csc.in_edges(out, order, bounds, work)
    else:
        one = EdgeType("a", "a", Edges.from_arrays(*columns, "edges"), directed=True)
        into, cut, _ = relations.link(one, {"a": relations.RowOrder(0, order, bounds)}, None, work)
    assert rows_of(into) == sorted((new[v], new[u], weight) for (u, v), weight in expected.items())
    assert cut == sum((new[u] < half) != (new[v] < half) for u, v in expected)


def test_many_nodes_take_wide_keys(tmp_path):
    count = 2**23 + 5
    src, dst = np.random.default_rng(0).integers(count - 3000, count, (2, 20_000))
    out, _ = csc.out_edges(Edges.from_arrays(src, dst, None, ""), count, False, Workspace(tmp_path, 10**9))
    loopless = src != dst
    expected = scipy.sparse.csr_array(
        (np.ones(loopless.sum()), (src[loopless], dst[loopless])), (count, count)
    )
    assert np.array_equal(out.indptr, expected.indptr) and np.array_equal(out.indices, expected.indices)


def test_weights_follow_their_edges_through_dropping_sorting_and_partitioning(make):
    src, dst = np.random.default_rng(1).integers(0, 50, (2, 400))
    edges = {"src": src, "dst": dst, "weight": 1000 * src + dst}
    store = make(edges=edges, nodes={"id": np.arange(40)}, missing_nodes="drop", directed=True, parts=4)
    assert edges_of(store) == {(u, v): 1000 * u + v for u, v in zip(src, dst) if u != v and max(u, v) < 40}
    assert store.summary["edge_rows_dropped"] == np.count_nonzero(np.maximum(src, dst) >= 40)


def test_no_edge_left(make):
    store = make(edges="src,dst,weight\n8,9,1\n1,1,2\n", nodes="id\n1\n2\n3\n", missing_nodes="drop", parts=2)
    assert (store.num_nodes, store.num_edges, store.info()["edge_cut"]) == (3, 0, 0)


@pytest.mark.parametrize("directed", [False, True])
def test_loops_repeats_and_one_way_edges_are_partitioned_and_keep_their_direction(make, directed):
    pairs = [(k, (k + 1) % 40) for k in range(40)] * 2 + [(3, 3)]
    store = make(edges=np.array(pairs), directed=directed, parts=4)
    assert pairs_of(store) == (set(pairs) - {(3, 3)} if directed else both_ways(pairs))
    part = parts_of(store)
    assert store.info()["edge_cut"] == np.mean([part[u] != part[v] for u, v in pairs_of(store)]) <= 0.2


@pytest.mark.parametrize("pairs", [[(k, k + 1) for k in range(11)], [(0, k) for k in range(1, 12)], []])
def test_any_number_of_parts_is_filled_or_refused(make, pairs):
    graph = {"edges": np.array(pairs, np.int64).reshape(-1, 2), "nodes": np.arange(12)}
    for parts in (1, 6, 12):
        sizes = np.diff(make(**graph, parts=parts).part_bounds)
        assert len(sizes) == parts and sizes.min() > 0
    for parts in (0, 13):
        with pytest.raises(ValueError, match="--parts"):
            make(**graph, parts=parts)
