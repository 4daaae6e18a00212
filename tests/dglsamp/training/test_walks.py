import math

import numpy as np
import pytest
import torch

from dglsamp.draw import Draw
from dglsamp.topology import topology_of
from dglsamp.training.walks import affinities, walk_loss, walk_pairs
from tests import graphs


def test_zero_embeddings_cost_21_ln_2_a_pair():
    nodes, places = walk_pairs(Draw(topology_of(graphs.uneven())), np.arange(24))
    loss = walk_loss(
        *affinities(torch.zeros(len(nodes), 3), {k: torch.from_numpy(v) for k, v in places.items()})
    )
    assert loss / len(places["starts"]) == pytest.approx(21 * math.log(2))


def test_negatives_follow_the_degree_to_three_quarters():
    g = graphs.uneven()
    draw, mass = Draw(topology_of(g)), g.in_degrees().numpy() ** 0.75
    negatives = np.concatenate(
        [nodes[p["negatives"]] for nodes, p in (walk_pairs(draw, np.arange(2)) for _ in range(500))]
    )
    graphs.assert_mean_is(negatives[:, None] == range(24), mass / mass.sum())


def test_contexts_lie_one_to_four_steps_away():
    path = graphs.from_pairs([(i, i + 1) for i in range(20)], 21)
    nodes, places = walk_pairs(Draw(topology_of(path)), np.full(4000, 10))
    distances = np.abs(nodes[places["contexts"]] - 10)
    chances = np.array([1 + 3 / 4, 1 / 2 + 1 / 2, 1 / 4, 1 / 8, 0])  # summed over the four steps
    graphs.assert_mean_is(distances[:, None] == range(1, 6), chances / chances.sum(), slack=0)
