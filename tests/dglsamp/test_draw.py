import numpy as np
import pytest
import scipy.sparse as sp

from dglsamp.draw import Draw
from dglsamp.norm import Norm
from dglsamp.topology import Topology
from tests import graphs


@pytest.mark.parametrize("count", [0, 3, 40, 900])  # few rows are listed on the way, and many in a sweep
def test_reach_and_column_mass_equal_scipy(count):
    rng = np.random.default_rng(count)
    a = sp.random(1000, 1000, 0.005, "csr", np.float32, rng)
    a = (sp.triu(a, 1) + sp.tril(a, -1)).tocsr()
    draw, rows = Draw(Topology(a.indptr, a.indices, a.data)), rng.choice(1000, count, replace=False)
    looped = a.toarray() + np.diag(graphs.loop_weights(a.toarray()))
    p = (looped / looped.sum(1, keepdims=True))[rows]
    for squared in (False, True):
        assert sorted(draw.reach(rows)) == list(np.flatnonzero(p.any(0)))
        nodes, mass = draw.column_mass(rows, Norm("row"), squared)
        assert len(set(nodes)) == len(nodes)
        np.testing.assert_allclose(np.bincount(nodes, mass, 1000), (p ** (1 + squared)).sum(0), rtol=1e-4)
