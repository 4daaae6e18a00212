import numpy as np
import pytest
import torch
from torch.testing import assert_close

import dglsamp
from dglsamp import Norm, VRGCNSampler
from dglsamp.interop.blocks import as_block
from dglsamp.nn import VRGCN
from tests import graphs

SEEDS = [0, 3, 7, 23]


def estimate(g, estimator, history, h, mu=None, seed=None, fanout=2):
    """One sampled aggregate. The history is set after sampling, as it is when a loader runs ahead."""
    block = as_block(VRGCNSampler([fanout], seed=seed).sample(g, SEEDS)[2][0]).to(torch.device("cpu"))
    model = VRGCN(1, 1, layers=1, hidden=1, estimator=estimator)
    model.restore([history.clone()])
    return (
        model.estimate(0, block, h[block.src], None if mu is None else mu[block.src])[0],
        model.history[0],
        block,
    )


@pytest.mark.parametrize("estimator", ["cv", "cvd"])
def test_any_history_is_unbiased_and_a_true_one_is_exact(pair, estimator):
    g, a = pair
    h, stale = torch.randn(24, 3), torch.randn(24, 3)
    mu, p = (h if estimator == "cvd" else None), graphs.propagation(a, Norm())[SEEDS]
    exact = p @ h.numpy()
    graphs.assert_mean_is([estimate(g, estimator, stale, h, mu)[0].numpy() for _ in range(400)], exact)
    for _ in range(5):
        np.testing.assert_allclose(estimate(g, estimator, h, h, mu)[0], exact, atol=1e-5)
    zero = torch.zeros(24, 3)
    assert_close(estimate(g, estimator, zero, h, mu, seed=1)[0], estimate(g, "ns", zero, h, seed=1)[0])


def test_the_gradient_is_that_of_neighbour_sampling(pair):
    h = torch.randn(24, 3, requires_grad=True)
    cv, ns = (
        torch.autograd.grad(estimate(pair[0], e, h.detach(), h, seed=1)[0].sum(), h)[0] for e in ("cv", "ns")
    )
    assert cv.any() and torch.equal(cv, ns)


def test_a_step_writes_exactly_its_sources(pair):
    h, stale = torch.randn(24, 3, requires_grad=True), torch.randn(24, 3)
    _, history, block = estimate(pair[0], "cv", stale, h)
    stale[block.src] = h.detach()[block.src]
    assert torch.equal(history, stale) and not history.requires_grad and len(SEEDS) < len(block.src) < 24


def test_cvd_has_the_variance_of_exact_dropout(pair):
    g, a = pair
    mu = torch.randn(24, 1).expand(24, 400).contiguous()  # each column is another draw of the noise
    samples = [estimate(g, "cvd", mu, mu + torch.randn(24, 400), mu)[0].var(1).numpy() for _ in range(300)]
    graphs.assert_mean_is(samples, (graphs.propagation(a, Norm())[SEEDS] ** 2).sum(1))


def run(model, g, sampler, seeds):
    inputs, _, blocks = sampler.sample(g, seeds)
    return model(blocks, torch.tensor(g.features)[inputs])


@pytest.mark.parametrize("estimator", ["cv", "cvd"])
@pytest.mark.parametrize("norm", ["gcn", "mean"])
def test_with_frozen_weights_outputs_are_exact_after_a_sweep_a_layer(pair, estimator, norm):
    g, everyone = pair[0], np.arange(24)
    model = VRGCN(
        5, 3, layers=3, hidden=8, estimator=estimator, norm=Norm(norm), root=norm == "mean", residual=True
    )
    exact, sampler = (
        run(model.eval(), g, dglsamp.FullSampler(3, norm=model.norm), everyone),
        VRGCNSampler([1] * 3, norm=model.norm),
    )
    sweeps = [run(model.train(), g, sampler, everyone) for _ in range(4)]
    assert not torch.allclose(sweeps[2], exact, atol=1e-3)
    assert_close(sweeps[3], exact, atol=1e-4, rtol=1e-4)


def test_cvds_history_ignores_the_dropout_mask_and_evaluation(pair):
    g, histories = pair[0], []
    model = VRGCN(5, 3, hidden=8, dropout=0.5, input_dropout=0.5)
    for seed in (1, 2):
        torch.manual_seed(seed)
        model.restore([])
        histories.append(
            [run(model.train(), g, VRGCNSampler([2, 2], seed=0), SEEDS), *map(torch.clone, model.history)]
        )
    assert not torch.equal(histories[0][0], histories[1][0]) and histories[0][2].any()
    assert_close(histories[0][1:], histories[1][1:], atol=0, rtol=0)
    run(model.eval(), g, VRGCNSampler([2, 2]), np.arange(24))
    assert_close(model.history, histories[1][1:], atol=0, rtol=0)


def test_stopping_the_gradient_at_the_mean_shrinks_it_by_root_r():
    g, gradients = graphs.star(3), []
    x = torch.rand(4, 2)
    inputs, _, blocks = VRGCNSampler([1]).sample(g, [0])  # one of four entries: R = 4
    for stop in (False, True):
        torch.manual_seed(0)
        model = VRGCN(2, 1, hidden=16, precompute=True, stop_gradient=stop)
        gradients.append(torch.autograd.grad(model(blocks, x[inputs]).sum(), model.layers[0].weight)[0])
    assert gradients[0].any()
    assert_close(gradients[1], gradients[0] / 2)
