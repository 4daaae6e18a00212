import math

import numpy as np
import pyarrow as pa
import pytest
import torch

import dglsamp
from dglsamp.graph.host_draw import HostDraw
from dglsamp.interop.in_memory import topology_of
from dglsamp.tasks.walks import walk_loss, walk_pairs
from tests import graphs


def test_zero_embeddings_cost_21_ln_2_a_pair():
    nodes, places = walk_pairs(HostDraw(topology_of(graphs.uneven())), np.arange(24))
    loss = walk_loss(torch.zeros(len(nodes), 3), {k: torch.from_numpy(v) for k, v in places.items()}, None)
    assert loss / len(places["starts"]) == pytest.approx(21 * math.log(2))


def test_negatives_follow_the_degree_to_three_quarters():
    g = graphs.uneven()
    draw, mass = HostDraw(topology_of(g)), g.in_degrees().numpy() ** 0.75
    negatives = np.concatenate(
        [nodes[p["negatives"]] for nodes, p in (walk_pairs(draw, np.arange(2)) for _ in range(500))]
    )
    graphs.assert_mean_is(negatives[:, None] == range(24), mass / mass.sum())


def test_contexts_lie_one_to_four_steps_away():
    path = graphs.from_pairs([(i, i + 1) for i in range(20)], 21)
    nodes, places = walk_pairs(HostDraw(topology_of(path)), np.full(4000, 10))
    distances = np.abs(nodes[places["contexts"]] - 10)
    chances = np.array([1 + 3 / 4, 1 / 2 + 1 / 2, 1 / 4, 1 / 8, 0])  # summed over the four steps
    graphs.assert_mean_is(distances[:, None] == range(1, 6), chances / chances.sum(), slack=0)


def test_the_softmax_leaves_a_pairs_own_nodes_out_of_its_negatives():
    z = torch.randn(4, 3)
    places = {"starts": [0, 1], "contexts": [1, 2], "negatives": [0, 2, 3]}
    mass = np.exp((z @ z.T).double().numpy() / 0.5)
    expected = -np.log(mass[0, 1] / mass[0, [1, 2, 3]].sum()) - np.log(mass[1, 2] / mass[1, [2, 0, 3]].sum())
    loss = walk_loss(z, {name: torch.tensor(index) for name, index in places.items()}, 0.5)
    assert float(loss) == pytest.approx(expected, rel=1e-4)


def held_out_gain(pairs, folder, epochs, **shared):
    """The AUC of links that were never ingested, before and after training, and the epoch that was kept."""
    rng = np.random.default_rng(0)
    pairs = rng.permutation(np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0))
    held, kept = np.split(pairs, [len(pairs) // 10])
    dglsamp.ingest(output=folder / "g", edges=pa.table({"src": kept[:, 0], "dst": kept[:, 1]}))
    g = dglsamp.open(folder / "g")
    starts, ends = (g.nodes_of(ids).numpy() for ids in held[np.isin(held, kept).all(1)].T)
    others = g.nodes_of(rng.choice(np.unique(kept[:, 1]), len(starts))).numpy()
    aucs = []
    for name, options in (("before", dict(lr=0.0, epochs=1)), ("after", dict(epochs=epochs))):
        result = dglsamp.train(g, "sage", folder / name, unsupervised=True, **options, **shared)
        z = np.array(dglsamp.predict(folder / name).columns[1:]).T
        aucs.append(np.mean((z[starts] * z[ends]).sum(1) > (z[starts] * z[others]).sum(1)))
    return *aucs, result["best_epoch"]


@pytest.mark.parametrize("l2_norm", [True, False])
def test_training_improves_held_out_links_where_degrees_are_uneven(tmp_path, l2_norm):
    rng = np.random.default_rng(0)
    users, rank = rng.integers(200, size=12_000), (500 * rng.random(12_000) ** 6).astype(int)
    taste = np.where(rng.random(12_000) < 0.8, users % 4, rng.integers(4, size=12_000))
    before, after, epoch = held_out_gain(np.c_[users, 1000 + 4 * rank + taste], tmp_path, 15, l2_norm=l2_norm)
    assert after > before + 0.04 and epoch > 5


@pytest.mark.parametrize("name", ["ml-latest-small/ratings.csv.gz", "snap-ca-astroph/ca-AstroPh.txt"])
def test_training_improves_held_out_links_on_public_graphs(data, tmp_path, name):
    if "ratings" in name:
        pairs = np.loadtxt(data / name, int, delimiter=",", skiprows=1, usecols=(0, 1)) + [0, 1000]
    else:
        pairs = np.loadtxt(data / name, int)
    before, after, epoch = held_out_gain(pairs, tmp_path, 8)
    assert after > before + 0.02 and epoch > 4
