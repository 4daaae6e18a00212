import numpy as np
import pytest
import scipy.sparse as sp

from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.norm import Norm
from dglsamp.graph.topology import Topology
from dglsamp.graph.types import RelationEnds, Types
from tests import graphs


@pytest.mark.parametrize("count", [0, 3, 40, 900])  # few rows are listed on the way, and many in a sweep
def test_reach_and_column_sums_equal_scipy(count):
    rng = np.random.default_rng(count)
    a = sp.random(1000, 1000, 0.005, "csr", np.float32, rng)
    a = (sp.triu(a, 1) + sp.tril(a, -1)).tocsr()
    draw, rows = HostDraw(Topology(a.indptr, a.indices, a.data)), rng.choice(1000, count, replace=False)
    looped = a.toarray() + np.diag(graphs.loop_weights(a.toarray()))
    p = (looped / looped.sum(1, keepdims=True))[rows]
    for squared in (False, True):
        assert sorted(draw.neighbourhood(rows)) == list(np.flatnonzero(p.any(0)))
        nodes, mass = draw.column_sums(rows, Norm("row"), squared)
        assert len(set(nodes)) == len(nodes)
        np.testing.assert_allclose(np.bincount(nodes, mass, 1000), (p ** (1 + squared)).sum(0), rtol=1e-4)


def test_a_segment_holds_one_relations_edges_and_a_node_holds_them_all():
    rng = np.random.default_rng(0)
    by_relation = rng.random((9, 3, 9)) < 0.3  # [v, r, u]
    segments = sp.csr_array(by_relation.reshape(27, 9))
    types = Types(["node"], [9], [RelationEnds(name, 0, 0) for name in "abc"])
    graph, nodes = Topology(segments.indptr, segments.indices, types=types), np.arange(9)

    def dense(block):
        return sp.csr_array(
            (np.ones(len(block.columns)), block.columns, block.offsets), block.shape
        ).toarray()

    assert (dense(HostDraw(graph).pick_uniform(nodes, -1)) == by_relation.sum(1)).all()
    for relation in range(3):
        picked = dense(HostDraw(graph.by_segment).pick_uniform(nodes * 3 + relation, 2))
        assert (picked <= by_relation[:, relation]).all()
        assert (picked.sum(1) == by_relation[:, relation].sum(1).clip(max=2)).all()
