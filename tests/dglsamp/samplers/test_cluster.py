import itertools

import numpy as np
import pytest
import torch

import dglsamp
from dglsamp import ClusterSampler, DglsampError, ops
from dglsamp.graph.host_draw import HostDraw
from dglsamp.runtime.transfer import CPU
from tests import graphs


@pytest.mark.parametrize("diagonal", [0, 1.5])
def test_a_batch_is_the_induced_subgraph_normalised_by_its_own_degrees(pair, diagonal):
    g, a = pair
    sampler, bounds = ClusterSampler(2, diagonal=diagonal), g.store.part_bounds
    for parts in [*itertools.combinations(range(4), 2), (0, 1, 2, 3), (2, 2)]:
        _, nodes, blocks = sampler.sample(g, parts)
        assert nodes.tolist() == [v for p in sorted(set(parts)) for v in range(bounds[p], bounds[p + 1])]
        inside, loops = a[np.ix_(nodes, nodes)], graphs.loop_weights(a)[nodes]
        for block in blocks:
            rows = graphs.block_rows(block, len(a))
            np.testing.assert_allclose(
                rows[:, nodes], graphs.propagation(inside, sampler.norm, loops), rtol=1e-5
            )
            np.testing.assert_allclose(rows.sum(1), 1 + diagonal * loops / (inside.sum(1) + loops), rtol=1e-5)


def test_diagonal_enhancement_by_hand():
    block = ClusterSampler(1, diagonal=1, parts=[0, 0, 0, 1]).sample(graphs.star(3), [0])[2][0]
    np.testing.assert_allclose(graphs.block_rows(block, 4)[0], [2 / 3, 1 / 3, 1 / 3, 0], rtol=1e-6)


def test_one_sampler_partitions_each_graph_for_itself():
    sampler = ClusterSampler(1, parts=2)
    for groups in ([[0, 1, 2], [3, 4, 5]], [[0, 2, 4], [1, 3, 5]]):
        g = graphs.from_pairs([pair for group in groups for pair in itertools.combinations(group, 2)], 6)
        assert sorted(sampler.sample(g, [part])[1].tolist() for part in (0, 1)) == groups


@pytest.mark.parametrize("random_parts", [False, True])
def test_every_node_appears_once_an_epoch_in_changing_groups(learnable, random_parts):
    sampler = ClusterSampler(1, random_parts=random_parts)
    loader = dglsamp.DataLoader(learnable, learnable.parts(), sampler, batch_size=3, shuffle=True)
    epochs = [[nodes.tolist() for _, nodes, _ in loader] for _ in range(2)]
    assert all(sorted(sum(epoch, [])) == list(range(600)) for epoch in epochs)
    assert sorted(epochs[0]) != sorted(epochs[1])


def test_random_parts_keep_fewer_edges(learnable):
    metis, random = (
        ClusterSampler(1, random_parts=r).sample(learnable, [0])[2][0].num_edges() for r in (False, True)
    )
    assert metis > 1.5 * random


def test_misuse_is_named():
    with pytest.raises(DglsampError, match="no partitions"):
        ClusterSampler(1).sample(graphs.star(3), [0])
    with pytest.raises(DglsampError, match="cannot fill"):
        ClusterSampler(1, parts=9).sample(graphs.star(3), [0])
    with pytest.raises(DglsampError, match="lists 2 nodes"):
        ClusterSampler(1, parts=torch.tensor([0, 1])).sample(graphs.star(3), [0])
    with pytest.raises(TypeError, match="link prediction"):
        graphs.dgl.dataloading.as_edge_prediction_sampler(ClusterSampler(1))


def test_the_backward_pass_gets_the_transposed_matrix(pair):
    g, sampler = pair[0], ClusterSampler(1, diagonal=1)
    matrix = sampler.subgraph(g, HostDraw(g.topology), np.array([0, 2])).to(CPU, with_transpose=True)
    torch.testing.assert_close(ops.dense(matrix.transposed()), ops.dense(matrix).T)


@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize("kind", ["cluster", "saint"])
def test_dgls_workers_prepare_once_between_them(tmp_path, monkeypatch, in_memory, kind):
    log, source = tmp_path / "log", graphs.communities(200)
    g = source if in_memory else graphs.stored(source, tmp_path / "g")

    def note(text):
        with log.open("a") as file:
            print(text, file=file)

    def epochs(workers):
        sampler = ClusterSampler(1, parts=6) if kind == "cluster" else dglsamp.SAINTSampler(1, 30, seed=0)
        forked = {"multiprocessing_context": "fork"} if workers else {}  # so that they inherit `note`
        loader = graphs.dgl.dataloading.DataLoader(g, torch.arange(6), sampler, num_workers=workers, **forked)
        return [sorted(map(graphs.fingerprint, loader)) for _ in range(2)]

    monkeypatch.setenv("DGLSAMP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(f"dglsamp.samplers.{kind}.announce", note)
    by_workers = epochs(2)
    assert len(log.read_text().splitlines()) == 1 and by_workers == epochs(0)


def test_new_weights_keep_the_partitions(monkeypatch):
    g, sampler = graphs.uneven(weighted=True), ClusterSampler(1, parts=3)
    before = sampler.sample(g, [0])[1]
    monkeypatch.delattr("dglsamp.samplers.cluster._metis")
    g.edata["weight"] = g.edata["weight"] + 1
    assert torch.equal(sampler.sample(g, [0])[1], before)
