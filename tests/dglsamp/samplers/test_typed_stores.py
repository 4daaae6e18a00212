"""Sampling typed and timed stores, held against their tables and against DGL."""

import numpy as np
import pytest
import torch

from dglsamp import DglsampError, SAGESampler, TemporalSampler
from dglsamp.interop.backend import dgl
from dglsamp.kernels.cpu import timed
from tests.dglsamp import shops
from tests.dglsamp.samplers.test_drop_in import both_loaders
from tests.dglsamp.samplers.test_typed import edges_of

TABLES = shops.shop_tables()


@pytest.fixture(scope="module")
def g(tmp_path_factory):
    return shops.shop(tmp_path_factory.mktemp("typed") / "shop", TABLES, parts=3)


def relation(g, source, target):
    (etype,) = [one for one in g.canonical_etypes if (one[0], one[2]) == (source, target)]
    return etype


@both_loaders
def test_a_stores_blocks_are_those_that_dgl_makes_of_its_copy(g, loader):
    seeds, copy = {"customer": torch.arange(5), "brand": torch.arange(2)}, g.to_dgl()
    fetched = {"prefetch_node_feats": {"order": ["feat", "time"]}, "prefetch_edge_feats": {"rates": ["feat"]}}
    ((_, _, ours),) = loader(g, seeds, SAGESampler([-1, -1], **fetched), batch_size=7)
    theirs = dgl.dataloading.NeighborSampler([-1, -1], fused=False).sample(copy, seeds)[2]
    assert list(map(edges_of, ours)) == list(map(edges_of, theirs))
    orders, rates = ours[0].srcnodes["order"].data, ours[0].edges["rates"].data
    assert np.array_equal(
        orders["time"], g.times_of(TABLES["order"]["placed"][g.ids(orders[dgl.NID], "order")])
    )
    assert len(rates["feat"]) and torch.equal(rates["feat"], copy.edges["rates"].data["feat"][rates[dgl.EID]])


def test_the_copy_has_the_tables_edges(g):
    copy, rates = g.to_dgl(), TABLES["rates"]
    src, dst = copy.edges(etype="rates")
    data = copy.edges["rates"].data
    found = zip(
        g.ids(src, "customer"), g.ids(dst, "product"), data["time"].numpy(), data["feat"][:, 0].numpy()
    )
    given = zip(rates["src"], rates["dst"], g.times_of(rates["at"]), rates["stars"].astype(np.float32))
    assert sorted(found) == sorted(given)


def test_edge_prediction_runs_on_a_typed_store(g):
    reverse = relation(g, "product", "customer")
    sampler = dgl.dataloading.as_edge_prediction_sampler(
        SAGESampler([-1]), "self", negative_sampler=dgl.dataloading.negative_sampler.Uniform(2)
    )
    _, pairs, negatives, (block,) = sampler.sample(g, {"rates": torch.arange(30)})
    assert (pairs.num_edges("rates"), negatives.num_edges("rates")) == (30, 60)
    assert block.num_edges(reverse) and block.edges["rates"].data[dgl.EID].min() >= 30


def pairs_of(g, block, etype):
    """{(destination's id, its time): the ids of its sources}. A source is seen from its destination's time."""
    src, dst = block.srcnodes[etype[0]].data, block.dstnodes[etype[2]].data
    keys = list(zip(g.ids(dst[dgl.NID], etype[2]).tolist(), dst["seen_from"].tolist()))
    found, ids = {key: [] for key in keys}, g.ids(src[dgl.NID], etype[0])
    for u, v in zip(*(ends.tolist() for ends in block.edges(etype=etype))):
        assert src["seen_from"][u] == dst["seen_from"][v]
        found[keys[v]].append(int(ids[u]))
    return found


def sampled(g, fanouts, ids, days, ntype="customer", **options):
    times = g.times_of(shops.START + np.array(days) * shops.DAY)
    sampler = TemporalSampler(fanouts, g.nodes_of(ids, ntype), times, ntype, seed=0, **options)
    return sampler.sample(g, torch.arange(len(ids)))[2]


def test_every_hop_sees_all_that_is_strictly_earlier_and_nothing_else(g):
    placed, lines, rates = g.times_of(TABLES["order"]["placed"]), TABLES["line"], TABLES["rates"]
    rated = g.times_of(rates["at"])
    expected = {
        ("order", "customer"): lambda v, t: np.flatnonzero((TABLES["order"]["customer"] == v) & (placed < t)),
        ("product", "customer"): lambda v, t: rates["dst"][(rates["src"] == v) & (rated < t)],
        # A line has no time of its own, and takes its order's.
        ("line", "product"): lambda v, t: np.flatnonzero(
            (lines["product"] == v) & (placed[lines["order"]] < t)
        ),
    }
    blocks = sampled(g, [-1] * 3, [0, 1, 1, 2, 3], [50, 50, 20, 99, 0])
    assert blocks[0].num_edges(relation(g, "line", "product")) > 100
    for block in blocks:
        for ends, sources_of in expected.items():
            for key, sources in pairs_of(g, block, relation(g, *ends)).items():
                assert sorted(sources) == sorted(sources_of(*key))


def test_examples_share_a_node_only_at_one_time(g):
    (block, _) = sampled(g, [-1, -1], list(range(40)), [60, 61] * 20)
    data = block.srcnodes["product"].data
    pairs = list(zip(data[dgl.NID].tolist(), data["seen_from"].tolist()))
    assert len(pairs) == len(set(pairs)) == 2 * 20


def test_the_latest_neighbours_are_the_last_before_the_time(g):
    placed = g.times_of(TABLES["order"]["placed"])
    (block,) = sampled(g, [3], list(range(60)), [70] * 60, latest=True)
    for (customer, time), orders in pairs_of(g, block, relation(g, "order", "customer")).items():
        earlier = placed[(TABLES["order"]["customer"] == customer) & (placed < time)]
        assert sorted(placed[orders]) == sorted(earlier)[-3:]


def test_uniform_neighbours_come_from_the_whole_past_alike(g):
    (block,) = sampled(g, [2], [7] * 2000, [70] * 2000)
    (orders,) = pairs_of(g, block, relation(g, "order", "customer")).values()
    earlier = (TABLES["order"]["customer"] == 7) & (TABLES["order"]["placed"] < shops.START + 70 * shops.DAY)
    counts = np.bincount(orders, minlength=len(earlier))
    assert not counts[~earlier].any() and abs(counts[earlier] / counts[earlier].mean() - 1).max() < 0.2


def test_a_row_sees_its_keys_from_its_own_time_on_but_not_itself(g):
    day = int((TABLES["order"]["placed"][0] - shops.START) / shops.DAY)
    lower, upper = sampled(g, [-1, -1], [0, 0], [day, day - 1], "order")
    assert list(pairs_of(g, upper, relation(g, "customer", "order")).values()) == [
        [TABLES["order"]["customer"][0]],
        [],
    ]
    (others,) = pairs_of(g, lower, relation(g, "order", "customer")).values()
    assert 0 not in others


def test_times_are_needed(g, tmp_path):
    untimed = shops.library(tmp_path / "library", shops.library_tables(authors=20, papers=60))
    with pytest.raises(DglsampError, match="needs a store with times"):
        TemporalSampler([2], [0], np.array([5]), "author").sample(untimed, [0])
    with pytest.raises(DglsampError, match="one int64 per node"):
        TemporalSampler([2], [0], [shops.START], "customer")


@pytest.mark.parametrize("size", [0, 1, 5, 3000])
def test_pairs_are_numbered_in_order_of_appearance(size):
    rng = np.random.default_rng(size)
    first, rest = rng.integers(9, size=(2, size // 3)), rng.integers(40, size=(2, size))
    columns = rest[0].copy()
    found = list(zip(*timed.renumber_pairs(*first, columns, rest[1])))
    known = list(zip(*first))
    assert found == known + [pair for pair in dict.fromkeys(zip(*rest)) if pair not in known]
    assert [found[column] for column in columns] == list(zip(*rest))
