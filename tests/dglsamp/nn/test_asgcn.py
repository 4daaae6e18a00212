import numpy as np
import pytest
import torch
from torch.testing import assert_close

import dglsamp
from dglsamp import ASGCNSampler, Norm
from dglsamp.interop.backend import dgl
from dglsamp.interop.blocks import as_block
from dglsamp.nn import ASGCN
from tests import graphs


def bound(g, **options):
    model = ASGCN(g.ndata["feat"].shape[1], 3, **{"hidden": 8} | options)
    model.bind(g.ndata["feat"])
    return model


def run(model, g, sampler, seeds):
    inputs, _, blocks = sampler.sample(g, seeds)
    return model(blocks, g.ndata["feat"][inputs])


@pytest.mark.parametrize("weight", [0.0, 0.5])
def test_only_the_variance_loss_teaches_the_sampler(weight):
    g = graphs.uneven()
    model = bound(g, variance_weight=weight)
    logits = run(model, g, ASGCNSampler([6, 6], model), np.arange(8))
    (logits.square().sum() + model.extra_loss()).backward()
    assert model.score_weight.grad.any() == (weight > 0) and (logits < 0).any()


@pytest.fixture
def three_terms():
    """Node 3 reads three nodes with p(u | v) |h(u)| = (1, 2, 3), and q = (0.7, 0.2, 0.1)."""
    g = graphs.from_pairs([(0, 3), (1, 3), (2, 3)], 4, directed=True)
    g.ndata["feat"] = torch.eye(4)[:, :3].contiguous()
    model = bound(g, layers=1, norm=Norm("mean"))
    model.score_weight.data = torch.tensor([13.0, 3, 1])  # with the floor of 1: 14, 4, 2

    def variance(sampler):
        block = as_block(sampler.sample(g, [3])[2][0]).to(torch.device("cpu"))
        return model.variance(block, torch.tensor([[3.0], [6], [9], [0]])[block.src])

    return model, variance


@pytest.mark.parametrize("stale", [False, True])
def test_the_variance_gradient_is_unbiased(three_terms, stale):
    model, variance = three_terms
    sampler = ASGCNSampler([2], model)
    sampler = sampler.frozen(torch.tensor([1.0, 2, 1])) if stale else sampler
    gradients = [torch.autograd.grad(variance(sampler), model.score_weight)[0].numpy() for _ in range(2500)]
    by_q, q = np.array([-1.0204, -50, -450]), np.array([0.7, 0.2, 0.1])
    graphs.assert_mean_is(gradients, (by_q - by_q @ q) / 20)  # the chain rule through q = score / 20


def test_the_variance_loss_alone_moves_q_to_its_optimum(three_terms):
    model, variance = three_terms
    sampler, optimiser = ASGCNSampler([32], model), torch.optim.Adam([model.score_weight], 0.1)
    for _ in range(400):
        optimiser.zero_grad()
        variance(sampler).backward()
        optimiser.step()
    scores = model.score_weight.detach().abs() + 1
    assert_close(scores / scores.sum(), torch.tensor([1, 2, 3]) / 6, atol=0.04, rtol=0)


def test_zero_features_leave_every_neighbour_a_chance():
    g = graphs.star(4)
    g.ndata["feat"] = torch.zeros(5, 2)
    rows = graphs.block_rows(ASGCNSampler([500], bound(g)).sample(g, [0])[2][0], 5)
    assert np.isfinite(rows).all() and (rows > 0).all()


@pytest.mark.parametrize(
    ("loader", "options"),
    [(dglsamp.DataLoader, {}), (dgl.dataloading.DataLoader, dict(num_workers=1, persistent_workers=True))],
)
def test_new_weights_reach_the_next_epochs_draws(loader, options):
    g = graphs.star(9)
    g.ndata["feat"] = torch.eye(10)
    model = bound(g)
    batches = loader(g, torch.zeros(5, dtype=torch.int64), ASGCNSampler([1], model), **options)
    for favourite in (4, 7):
        with torch.no_grad():
            model.score_weight.copy_(1e9 * torch.eye(10)[favourite])
        assert [inputs.tolist() for inputs, _, _ in batches] == [[0, favourite]] * 5


@pytest.mark.parametrize("attention", [False, True])
def test_with_a_bias_the_mean_sampled_output_is_the_exact_one(attention):
    g, seeds = graphs.uneven(), [0, 3, 7]
    model = bound(g, layers=1, attention=attention)
    model.score_weight.data, model.layers[0].bias.data = torch.randn(5) / 2, torch.randn(3)
    p, x = torch.tensor(graphs.propagation(graphs.adjacency(g), Norm())).float(), g.ndata["feat"]
    with torch.no_grad():
        score = x @ model.score_weight
        p = p * ((score[:, None] + score).relu() + 1 if attention else 1)
        exact = (p @ x @ model.layers[0].weight + model.layers[0].bias)[seeds]
        assert_close(run(model.eval(), g, dglsamp.FullSampler(1), seeds), exact)
        sampler = ASGCNSampler([8], model)
        graphs.assert_mean_is(
            [run(model.train(), g, sampler, seeds).numpy() for _ in range(600)], exact.numpy()
        )


def test_the_skip_connection_adds_the_two_hop_linear_path():
    g = graphs.uneven()
    model = bound(g, skip=True)
    (lower, top), x = model.layers, g.ndata["feat"]
    lower.bias.data = torch.randn(8)
    p = torch.tensor(graphs.propagation(graphs.adjacency(g), Norm())).float()
    expected = (
        p @ (p @ x @ lower.weight + lower.bias).relu() @ top.weight + p @ p @ x @ lower.weight @ top.weight
    )
    assert_close(run(model, g, dglsamp.FullSampler(2), np.arange(24)), expected)
