import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import dglsamp
from dglsamp import Norm, ops
from dglsamp.interop.backend import dgl
from dglsamp.interop.blocks import as_block
from dglsamp.methods import METHODS
from dglsamp.methods.defaults import configure
from dglsamp.nn import GNN
from dglsamp.nn.layers import Conv, PoolConv, Projected, SelfMeanConv
from dglsamp.nn.lstm import LSTMConv
from dglsamp.ops.table import Table
from dglsamp.runtime.transfer import CPU
from tests import graphs

CLOSE = dict(atol=2e-5, rtol=1e-4, check_dtype=False)


def dense_model(model, p, x):
    """The same network in float64 on the whole graph."""
    h = x
    for index, layer in enumerate(model.layers):
        z = (torch.cat([h, p @ h], 1) if model.root else p @ h) @ layer.weight.double() + layer.bias.double()
        if index == len(model.layers) - 1:
            return z
        if model.norms:
            z = F.layer_norm(
                z, z.shape[1:], model.norms[index].weight.double(), model.norms[index].bias.double()
            )
        h = z.relu() + (h if model.residual and index else 0)


EXACT = {
    "sage": (lambda layers: dglsamp.SAGESampler([-1] * layers), dict(root=True)),
    "full": (dglsamp.FullSampler, {}),
    "precomputed": (dglsamp.FullSampler, dict(precompute=True)),
    "vrgcn": (lambda layers: dglsamp.VRGCNSampler([99] * layers), {}),
    "labor": (lambda layers: dglsamp.LABORSampler([99] * layers), dict(root=True)),
    "ladies": (lambda layers: dglsamp.LADIESSampler([99] * layers), {}),
    "cluster": (
        lambda layers: dglsamp.ClusterSampler(layers, diagonal=1),
        dict(root=True, precompute=True, layer_norm=True, residual=True),
    ),
}


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("weights_first", [False, True])
def test_with_every_neighbour_outputs_and_gradients_equal_dense_float64(
    pair, name, weights_first, monkeypatch
):
    monkeypatch.setattr(Conv, "sends_messages", lambda *_: weights_first)
    (g, a), (make, shape) = pair, EXACT[name]
    sampler = make(3 - shape.get("precompute", 0))
    model = GNN(5, 3, hidden=8, layers=3, norm=sampler.norm, **shape)
    for layer in model.layers:
        torch.nn.init.normal_(layer.bias)
    inputs, outputs, blocks = sampler.sample(g, g.parts() if name == "cluster" else [0, 5, 9, 23])
    table = dglsamp.precompute(g, model.norm, model.root) if model.precompute else g.features
    ours = model(blocks, Table(table).rows(inputs.numpy()))
    p = torch.from_numpy(graphs.propagation(a, sampler.norm))
    expected = dense_model(model, p, torch.tensor(g.features).double())[outputs]
    assert_close(ours, expected, **CLOSE)
    gradients = [torch.autograd.grad(out.sin().sum(), list(model.parameters())) for out in (ours, expected)]
    assert_close(*gradients, **CLOSE)


def test_a_stock_graphconv_computes_p_h_w(pair):
    g, a = pair
    block = dglsamp.FullSampler(1).sample(g, np.arange(24))[2][0]
    layer, x = dgl.nn.GraphConv(5, 3, norm="none", bias=False), torch.tensor(g.features)
    expected = torch.from_numpy(graphs.propagation(a, Norm())) @ x.double() @ layer.weight.double()
    assert_close(layer(block, x, edge_weight=block.edata["weight"]), expected, **CLOSE)


def test_precompute_does_not_depend_on_the_partition(tmp_path):
    source = graphs.uneven()
    expected = graphs.propagation(graphs.adjacency(source), Norm("row")) @ source.ndata["feat"].numpy()
    assert_close(dglsamp.precompute(source, Norm("row")).numpy(), expected, **CLOSE)
    for parts in (1, 6):
        g = graphs.stored(source, tmp_path / str(parts), parts)
        assert_close(dglsamp.precompute(g, Norm("row"))[g.nodes_of(range(24))].numpy(), expected, **CLOSE)


@pytest.fixture
def star_matrix():
    """Row 0 reads nodes 2 to 4, row 1 reads nothing."""
    g = graphs.from_pairs([(2, 0), (3, 0), (4, 0)], 5, directed=True)
    return as_block(dglsamp.SAGESampler([-1]).sample(g, [0, 1])[2][0]).to(CPU)


@pytest.mark.usefixtures("path")
def test_the_gcn_and_pool_aggregators_by_hand(star_matrix):
    x = torch.randn(5, 4)
    gcn = SelfMeanConv(4, 3, bias=False)
    expected = torch.stack([x[[0, 2, 3, 4]].mean(0), x[1]]) @ gcn.weight
    assert_close(gcn(star_matrix, x).value(), expected)
    assert_close(gcn(star_matrix, x, Projected(gcn.message(x))).value(), expected)
    pool = PoolConv(4, 3, False, 6, weigh=True)
    pooled = torch.stack([(x[2:] @ pool.message_weight).relu().amax(0), torch.zeros(6)])
    assert_close(pool(star_matrix, x).value(), torch.cat([x[:2], pooled], 1) @ pool.weight)


def test_the_lstm_aggregator_equals_torchs_lstm(pair):
    g, a = pair
    block = dglsamp.SAGESampler([-1]).sample(g, np.arange(24))[2][0]
    ours, x = LSTMConv(5, 3, False, 4, weigh=True).eval(), torch.tensor(g.features)
    lstm = torch.nn.LSTM(5, 4, bias=False)
    lstm.weight_ih_l0.data, lstm.weight_hh_l0.data = ours.message_weight.data.T, ours.state_weight.data.T
    states = torch.zeros(24, 4)
    for v, row in enumerate(a):
        if row.any():
            scale = torch.tensor(row[row > 0] / row[row > 0].mean()).float()
            states[v] = lstm(x[row > 0] * scale[:, None])[0][-1]
    expected, matrix = torch.cat([x, states], 1) @ ours.weight, as_block(block).to(CPU)
    assert_close(ours(matrix, x).value(), expected, **CLOSE)
    with torch.no_grad():
        assert_close(ours(matrix, x).value(), expected, **CLOSE)
    gradient = torch.autograd.grad(ours(matrix, x).value().sum(), ours.state_weight)[0]
    assert_close(gradient, torch.autograd.grad(expected.sum(), lstm.weight_hh_l0)[0].T, **CLOSE)


def test_the_lstm_reads_each_neighbour_first_equally_often(star_matrix):
    layer = LSTMConv(1, 1, False, 1, False)
    firsts = np.array([layer.reading_order(star_matrix)[0][0] for _ in range(900)])
    graphs.assert_mean_is(firsts[:, None] == range(3), 1 / 3)


@pytest.mark.parametrize(
    ("aggregator", "count"),
    [("mean", 2 * 5 * 8), ("gcn", 5 * 8), ("pool", 5 * 6 + 6 + 11 * 8), ("lstm", (5 + 6 + 1) * 24 + 11 * 8)],
)
def test_sage_has_the_papers_parameters_and_unit_embeddings(aggregator, count):
    shape = dict(hidden=8, layers=1, root=True, bias=False, aggregator_width=6, l2_norm=True)
    model, g = GNN(5, 3, aggregator=aggregator, **shape), graphs.uneven()
    assert sum(parameter.numel() for parameter in model.layers.parameters()) == count
    inputs, _, blocks = dglsamp.SAGESampler([3]).sample(g, np.arange(24))
    assert_close(model.encode(blocks, g.ndata["feat"][inputs]).norm(dim=1), torch.ones(24))


def test_logits_are_not_normalised_so_the_loss_can_reach_zero():
    model, g = GNN(5, 3, hidden=32, root=True, l2_norm=True), graphs.uneven()
    inputs, outputs, blocks = dglsamp.SAGESampler([-1, -1]).sample(g, np.arange(20))
    optimiser = torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(100):
        loss = F.cross_entropy(model(blocks, g.ndata["feat"][inputs]), g.ndata["label"][outputs])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    assert loss < 0.01


def test_input_dropout_keeps_the_callers_features():
    x = torch.ones(4, 3)
    ops.dropout(x, 0.5), ops.dropout(Table(x).rows(np.arange(4)), 0.5)
    assert (x == 1).all()


@pytest.mark.parametrize(
    "shape", [dict(root=True), dict(aggregator="gcn"), dict(aggregator="pool"), dict(residual=True)], ids=str
)
@pytest.mark.parametrize("kind", [GNN, dglsamp.nn.VRGCN])
def test_a_model_that_reads_own_rows_refuses_blocks_without_them(shape, kind):
    g = graphs.uneven()
    inputs, _, blocks = dglsamp.FastGCNSampler([20] * 3, keep_destinations=False).sample(g, [9, 4])
    with pytest.raises(dglsamp.DglsampError, match="keep_destinations=True"):
        kind(5, 3, layers=3, **shape)(blocks, g.ndata["feat"][inputs])
    assert GNN(5, 3, layers=3)(blocks, g.ndata["feat"][inputs]).shape == (2, 3)


def test_a_mapped_precompute_can_be_changed_and_the_cache_stays(learnable, monkeypatch):
    expected = dglsamp.precompute(learnable)
    monkeypatch.setattr("dglsamp.runtime.cache.IN_MEMORY_BYTES", 0)
    x = dglsamp.precompute(learnable)
    x -= 1
    assert torch.equal(x, expected - 1) and torch.equal(dglsamp.precompute(learnable), expected)


@pytest.mark.parametrize("classes", [0, 3])
def test_an_unsupervised_model_embeds_without_l2_norm(classes):
    s = configure("sage", **dict(unsupervised=True, l2_norm=False, hidden=8, dropout=0, input_dropout=0))
    model, g = METHODS["sage"].model(s, 5, classes), graphs.uneven()
    inputs, _, blocks = dglsamp.SAGESampler([2, 2]).sample(g, np.arange(24))
    z = model.encode(blocks, g.ndata["feat"][inputs])
    assert z.shape == (24, 8) and z.norm(dim=1).std() > 0.1 and model.head(z).shape == (24, classes or 8)
