"""FastGCN and LADIES."""

import numpy as np
import pytest

import dglsamp
from dglsamp import FastGCNSampler, LADIESSampler
from dglsamp.interop.backend import dgl
from tests import graphs


def draws(sampler, g, seeds, count):
    return np.array([graphs.block_rows(sampler.sample(g, seeds)[2][0], g.num_nodes()) for _ in range(count)])


def test_repeated_draws_keep_their_counts():
    """Three terms of 1 under q = (0.7, 0.2, 0.1), two draws: 3, where the two known faults give 4.19 and 2.5."""
    q = np.array([0.7, 0.2, 0.1])
    g = graphs.from_pairs([(0, 3), (1, 3), (2, 3)], 4, q**0.5, directed=True)
    rows = draws(FastGCNSampler([2], norm=dglsamp.Norm("mean")), g, [3], 2000)[:, 0, :3]
    terms = rows / (q**0.5 / (q**0.5).sum())
    np.testing.assert_allclose((terms * 2 * q).sum(1), 2, rtol=1e-5)  # the counts
    graphs.assert_mean_is(terms.sum(1), 3)


@pytest.mark.parametrize("restricted", [True, False])
def test_q_follows_the_squared_column_norm(restricted):
    weights = draws(FastGCNSampler([1], restricted=restricted), graphs.star(4), [0], 400)[:, 0, 0]
    np.testing.assert_allclose((1 / 5) / weights[weights > 0], 11 / 46, rtol=1e-5)
    graphs.assert_mean_is(weights > 0, 11 / 46)


def test_another_component_leaves_the_restricted_estimate_as_it_is():
    larger = graphs.from_pairs([(0, leaf) for leaf in range(1, 5)] + [(5, 6), (6, 7)], 8)
    alone, beside = (draws(FastGCNSampler([2], seed=0), g, [0, 1], 20) for g in (graphs.star(4), larger))
    np.testing.assert_allclose(alone, beside[:, :, :5])


@pytest.mark.parametrize("keep", [True, False])
def test_only_drawn_nodes_have_out_edges(pair, keep):
    g, sampler = pair[0], FastGCNSampler([2], keep_destinations=keep)
    for _ in range(20):
        block = sampler.sample(g, np.arange(24))[2][0]
        assert len(block.edges()[0].unique()) <= 2 and block.num_src_nodes() <= (24 if keep else 2)
        total = dgl.ops.u_mul_e_sum(block, block.srcdata[dgl.NID].float() + 1, block.edata["weight"])
        assert (block.in_degrees() == 0).any() and not total[block.in_degrees() == 0].any()


def test_without_destinations_the_estimate_stays_unbiased(pair):
    g, a = pair
    rows = draws(FastGCNSampler([6], keep_destinations=False), g, [0, 5, 9], 800)
    graphs.assert_mean_is(rows, graphs.propagation(a, dglsamp.Norm())[[0, 5, 9]])


def test_ladies_keeps_nodes_by_capped_squared_mass():
    g, seeds, size = graphs.uneven(), [0, 3, 4], 7
    p = graphs.propagation(graphs.adjacency(g), dglsamp.Norm("row"))[seeds]
    q, (low, high) = (p**2).sum(0), (0, 1e9)
    for _ in range(100):
        middle = (low + high) / 2
        low, high = (middle, high) if np.minimum(1, middle * q).sum() < size else (low, middle)
    inclusion = np.minimum(1, low * q)
    assert 0 < (inclusion == 1).sum() < size
    inclusion[seeds] = 1
    graphs.assert_mean_is(draws(LADIESSampler([size]), g, seeds, 800).any(1), inclusion)


def test_the_papers_ladies_draws_a_fixed_number_and_rescales_rows():
    for rows in draws(LADIESSampler([5], normalise=True), graphs.uneven(), [0, 3], 30):
        np.testing.assert_allclose(rows.sum(1), 1, rtol=1e-5)
        assert 5 <= rows.any(0).sum() <= 7 and rows[0, 0] > 0 and rows[1, 3] > 0
