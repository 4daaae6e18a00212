import numpy as np
import pytest

from dglsamp import Norm
from dglsamp.features.raw import RawFeatures
from dglsamp.features.scaled import Features
from dglsamp.features.scaling import Scaler
from dglsamp.interop.in_memory import topology_of
from tests import graphs

RNG = np.random.default_rng(0)
WORDS = (RNG.random((24, 400)) < 0.03).astype(np.float32)


@pytest.mark.parametrize("kind", ["none", "row", "unit"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_sparse_and_dense_features_agree_with_the_definition(kind, dtype):
    g = graphs.uneven()
    features = Features(topology_of(g), RawFeatures.of(WORDS.astype(dtype)), kind, Scaler(kind))
    x = (
        WORDS
        / {"none": 1, "row": WORDS.sum(1, keepdims=True), "unit": WORDS.sum(1, keepdims=True) ** 0.5}[kind]
    )
    both = np.c_[x, graphs.propagation(graphs.adjacency(g), Norm()) @ x]
    for table, expected in [
        (features.plain(True).toarray(), x),
        (features.plain(False), x),
        (features.propagated(Norm(), True, True).toarray(), both),
        (features.propagated(Norm(), True, False), both),
    ]:
        np.testing.assert_allclose(table, expected, atol=1e-6)


def test_another_graph_of_the_same_size_never_reuses_a_cached_table(tmp_path, monkeypatch):
    monkeypatch.setattr("dglsamp.runtime.cache.IN_MEMORY_BYTES", 0)
    for seed in (1, 2):
        source = graphs.uneven(seed=seed)
        for g in (source, graphs.stored(source, tmp_path / str(seed))):
            order = np.arange(24) if g is source else g.nodes_of(range(24))
            expected = graphs.propagation(graphs.adjacency(source), Norm()) @ source.ndata["feat"].numpy()
            np.testing.assert_allclose(graphs.dglsamp.precompute(g)[order], expected, atol=1e-5)
