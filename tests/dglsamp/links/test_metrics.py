"""Each metric and loss on a case worked by hand."""

import math

import numpy as np
import pytest
import torch

from dglsamp.graph.links import Candidates, Pairs
from dglsamp.kernels.cpu.ranking import keep_best_of_rows
from dglsamp.tasks.contrast import softmax_loss
from dglsamp.tasks.links.metrics import HeldOut, PairScores
from tests.dglsamp.linked import USER_ITEM, set_up, stored


def test_auc_and_average_precision():
    scores = PairScores(np.array([0.9, 0.5, 0.2]), np.array([0.6, 0.5, 0.1]))
    assert scores.value("auc") == pytest.approx((3 + 1.5 + 1) / 9)
    assert scores.value("ap") == pytest.approx((1 + 2 / 4 + 3 / 5) / 3)
    assert PairScores(np.ones(4), np.ones(4)).value("auc") == 0.5


class ByItem:
    def __init__(self, scores):
        self.scores = np.array(scores, np.float32)

    def against_all(self, sources, time):
        return np.tile(self.scores, (1, len(sources), 1))


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    """Of the items 0 to 5, user 0 has item 0 and user 1 has item 5. Three links are held out."""
    edges = {"src": [0, 1, *np.repeat([2, 3, 4], 6)], "dst": [0, 5, *np.tile(range(6), 3)]}
    g = stored(tmp_path_factory.mktemp("shelf") / "g", edges, parts=1, **USER_ITEM)
    links = set_up(g, "recommend").task.links
    pairs = Pairs(
        links.source.first + np.array([0, 0, 1]), links.target.first + np.array([1, 4, 2]), np.zeros(3, int)
    )
    return HeldOut(links, pairs, Candidates(links, np.ones(len(links), bool)), 2)


def test_ranks_among_all_candidates_but_the_known(shelf):
    (outcome,) = shelf.outcomes("mrr", ByItem([9, 8, 7, 7, 1, 0]))
    assert outcome.ranks.tolist() == [1, 4, 3.5]
    assert outcome.value("mrr") == pytest.approx((1 + 1 / 4 + 1 / 3.5) / 3)
    assert outcome.value("recall") == pytest.approx((1 / 2 + 0) / 2)
    assert outcome.value("ndcg") == pytest.approx((1 / (1 + 1 / math.log2(3)) + 0) / 2)


def test_a_constant_gets_the_middle_rank(shelf):
    (outcome,) = shelf.outcomes("mrr", ByItem([1] * 6))
    assert outcome.ranks.tolist() == [3, 3, 3] and outcome.value("recall") == 0


@pytest.mark.parametrize("k", [1, 2, 7, 300])
def test_the_best_columns_are_those_of_a_stable_sort(k):
    scores = np.random.default_rng(k).integers(-1, 60, (20, 300)).astype(np.float32)
    scores[scores < 0] = -np.inf
    best, columns = np.full((20, k), -np.inf, np.float32), np.full((20, k), -1)
    for first in (0, 200):
        keep_best_of_rows(scores[:, first : first + 200].copy(), first, best, columns)
    for row, found, expected in zip(scores, columns, np.argsort(-scores, axis=1, kind="stable")[:, :k]):
        assert sorted(found[found >= 0]) == sorted(expected[row[expected] >= 0])


def test_the_softmax_is_a_cross_entropy_and_survives_a_row_without_negatives():
    positive = torch.tensor([1.0, 0.0, 2.0], requires_grad=True)
    negative = torch.tensor([[0.0, -math.inf, 1.0], [-math.inf] * 3], requires_grad=True)
    loss = softmax_loss(positive, negative, torch.tensor([0, 0, 1]))
    assert loss.item() == pytest.approx(math.log((2 * math.e + 1) / math.e) + math.log(2 + math.e))
    assert all(grad.isfinite().all() for grad in torch.autograd.grad(loss, [positive, negative]))
