"""Graphs without features, where the graph that trains is not the one that is served."""

import numpy as np
import pyarrow as pa
import pytest
import torch

import dglsamp
from dglsamp.features.spreading import Spreader
from dglsamp.features.structure import structure_features
from dglsamp.runtime.run import Run
from tests import graphs


def featureless(source, path):
    source.ndata.pop("feat", None)
    return graphs.stored(source, path)


def made(source, ids, known=None):
    graph = dglsamp.interop.in_memory.topology_of(source)
    return structure_features(Spreader(graph), pa.array(ids), None, known)


def ring(nodes):
    """Each node links to the next five, and the classes are arcs."""
    pairs = [(node, (node + step) % nodes) for node in range(nodes) for step in range(1, 6)]
    return graphs.labelled(graphs.from_pairs(pairs, nodes), np.zeros((nodes, 1)), np.arange(nodes) // 25 % 4)


def test_known_nodes_keep_the_features_that_they_trained_with():
    source, ids = graphs.communities(200), np.arange(200)
    known = source.ndata["train_mask"].numpy()
    trained = made(source.subgraph(ids[known]), ids[known])
    np.testing.assert_allclose(made(source, ids, known)[known], trained, atol=1e-3)


def test_a_new_nodes_id_does_not_shape_its_features():
    source, ids = ring(200), np.arange(200)
    known = source.ndata["train_mask"].numpy()
    renamed = made(source, np.where(known, ids, ids + 1000), known)
    np.testing.assert_allclose(renamed, made(source, ids, known), atol=1e-3)


def test_nodes_out_of_reach_of_known_ones_have_the_features_of_a_graph_of_their_own():
    source, ids = graphs.from_pairs([(0, 1), (2, 3), (3, 4), (3, 5)], 6), np.arange(6)
    np.testing.assert_allclose(made(source, ids, ids < 2), made(source, ids), atol=1e-4)


@pytest.mark.parametrize("method", ["sage", "fastgcn"])
@pytest.mark.parametrize("cached", [False, True])
def test_inductive_training_scores_near_transductive_and_predicts_what_it_scored(
    tmp_path, monkeypatch, method, cached
):
    monkeypatch.setattr("dglsamp.runtime.cache.IN_MEMORY_BYTES", 0 if cached else 10**8)
    g = featureless(ring(400), tmp_path / "g")
    whole, inductive = (
        dglsamp.train(g, method, tmp_path / str(flag), inductive=flag, epochs=40)["test"]
        for flag in (False, True)
    )
    assert inductive > max(0.8, whole - 0.08)
    test, predicted = g.split("test").numpy(), dglsamp.predict(tmp_path / "True")["prediction"].to_numpy()
    assert np.mean(predicted[test] == g.ids(test) // 25 % 4) == pytest.approx(inductive)


def test_held_out_nodes_and_edges_do_not_reach_training(tmp_path):
    source, changed, weights = ring(200), ring(200), []
    held_out = (~source.ndata["train_mask"]).nonzero()[:, 0]
    changed.add_edges(held_out.repeat(5), torch.randint(200, (5 * len(held_out),)))
    for name, graph in (("source", source), ("changed", changed)):
        dglsamp.train(
            featureless(graph, tmp_path / name), "sage", tmp_path / f"{name}-run", epochs=2, inductive=True
        )
        weights.append(Run(tmp_path / f"{name}-run").tensors("checkpoint.pt")["weights"])
    assert graphs.same_weights(*weights)


@pytest.mark.parametrize("new_name", [int, "new {}".format], ids=["numbers", "text"])
def test_a_graph_that_has_doubled_since_training_is_predicted_well(tmp_path, new_name):
    source = ring(400)
    old, edges, labels = (
        source.ndata["train_mask"].numpy(),
        torch.stack(source.edges()).numpy(),
        source.ndata["label"].numpy(),
    )
    ids = np.array([node if old[node] else new_name(node) for node in range(400)])
    src, dst = edges[:, old[edges].all(0)]
    nodes = pa.table({"id": np.flatnonzero(old), "label": labels[old], "split": ["train"] * old.sum()})
    dglsamp.ingest(output=tmp_path / "old", edges=pa.table({"src": src, "dst": dst}), nodes=nodes)
    dglsamp.ingest(output=tmp_path / "new", edges=pa.table({"src": ids[edges[0]], "dst": ids[edges[1]]}))
    dglsamp.train(tmp_path / "old", "sage", tmp_path / "run", epochs=40)
    predicted = dglsamp.predict(tmp_path / "run", store=tmp_path / "new")["prediction"].to_numpy()
    rows = dglsamp.open(tmp_path / "new").nodes_of(ids[~old]).numpy()
    assert np.mean(predicted[rows] == labels[~old]) > 0.85
