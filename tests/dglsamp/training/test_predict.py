import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from torch.testing import assert_close

import dglsamp
from dglsamp import DglsampError
from dglsamp.inference.layerwise import Inference
from dglsamp.methods import METHODS
from dglsamp.methods.defaults import configure
from dglsamp.runtime.transfer import CPU
from dglsamp.training.setup import Setup
from tests import graphs
from tests.models import Attention


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("sage", {}),
        ("sage", dict(plain=True)),
        ("fastgcn", dict(plain=True)),
        ("sage", dict(aggregator="gcn", layers=1)),
        ("sage", dict(aggregator="pool", l2_norm=True)),
        ("sage", dict(aggregator="lstm", hidden=4)),
        ("sage", dict(aggregator="gat")),
        ("full", dict(aggregator="gat", heads=2, residual=True, layer_norm=True, layers=3)),
        ("sage", dict(unsupervised=True, l2_norm=False)),
        ("vrgcn", {}),
        ("asgcn", dict(attention=True, skip=True, precompute=False, layers=3)),
        ("cluster", dict(diagonal=1.0, root=True, precompute=True, residual=True, layer_norm=True, layers=4)),
    ],
    ids=str,
)
@pytest.mark.parametrize("chunk", [1, 300, 10**6])
def test_layer_by_layer_equals_one_pass_at_any_chunk_size(pair, monkeypatch, method, options, chunk):
    monkeypatch.setattr("dglsamp.inference.layerwise.CHUNK_EDGES", chunk)
    monkeypatch.setattr("dglsamp.runtime.cache.IN_MEMORY_BYTES", 0 if chunk == 300 else 10**6)
    g = pair[0]
    setup = Setup(g, configure(method, **options), CPU)
    model = setup.model.eval()
    inputs, _, blocks = dglsamp.FullSampler(model.depth - model.blockless, norm=model.norm).sample(
        g, np.arange(24)
    )
    expected = model(blocks, setup.table.rows(inputs.numpy()), setup.whole.context_of(np.arange(24)))
    for nodes in (np.arange(24), np.array([2, 17])):
        assert_close(Inference(model, setup.whole, nodes).table(), expected[nodes], atol=1e-5, rtol=1e-4)


def tables(nodes=600, names=("=cmd|' /C calc'!A0", "<b>", "a,b", 'say "hi"')):
    source = graphs.communities(nodes)
    ids = np.array([f"{'@' * (i == 0)}{i:04}" for i in range(nodes)])
    edges = pa.table({"src": ids[source.edges()[0]], "dst": ids[source.edges()[1]]})
    columns = {f"f{j}": column for j, column in enumerate(source.ndata["feat"].numpy().T)}
    return edges, pa.table({"id": ids, "label": np.array(names)[source.ndata["label"]]} | columns)


def by_id(table):
    return table.sort_by("id")


def test_predictions_join_back_on_the_users_ids_whatever_the_partition(tmp_path):
    edges, nodes = tables()
    for parts in (1, 8):
        dglsamp.ingest(output=tmp_path / str(parts), edges=edges, nodes=nodes, parts=parts)
    dglsamp.train(tmp_path / "8", "cluster", tmp_path / "run", epochs=20)
    summary = dglsamp.predict(tmp_path / "run", tmp_path / "eight.parquet")
    eight, one = (
        by_id(pq.read_table(summary["output"])),
        by_id(dglsamp.predict(tmp_path / "run", store=tmp_path / "1")),
    )
    assert eight["id"].to_pylist() == by_id(nodes)["id"].to_pylist() and summary["nodes"] == 600
    assert np.mean(eight["prediction"].to_numpy() == by_id(nodes)["label"].to_numpy()) > 0.85
    np.testing.assert_allclose(eight.columns[2:-1], one.columns[2:-1], atol=1e-5)
    np.testing.assert_allclose(np.sum(eight.columns[2:-1], 0), 1, rtol=1e-5)

    dglsamp.predict(tmp_path / "run", tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="") as file:
        rows = {row["id"]: row["prediction"] for row in csv.DictReader(file)}
    assert {"@0000", "0007"} <= rows.keys()
    assert set(rows.values()) == {"'=cmd|' /C calc'!A0", "<b>", "a,b", 'say "hi"'}
    for name, message in (("out.csv", "exists"), ("out.xlsx", "format")):
        with pytest.raises(DglsampError, match=message):
            dglsamp.predict(tmp_path / "run", tmp_path / name)


def test_csv_changes_only_text_that_would_run_and_counts_it(tmp_path, monkeypatch):
    plain = ["-1-qtGY", "--", "-_x-é", "-1.5", "@name", "a=b", "x-1"]
    formulas = ["=1+1", "-1+2", "+A1*2", "@SUM(A1)", "-a-b(1)", "-a-b\n=1"]
    ids, classes = plain + formulas, ["-2-b", '=x("a,b")']
    edges = pa.table({"src": ids, "dst": ids[1:] + ids[:1]})
    nodes = pa.table(
        {
            "id": ids,
            "label": (classes * 7)[:13],
            "x": np.arange(13) % 2 + np.arange(13) / 100,
            "split": ["train"] * 13,
        }
    )
    dglsamp.ingest(output=tmp_path / "g", edges=edges, nodes=nodes)
    dglsamp.train(tmp_path / "g", "sage", tmp_path / "run", epochs=30)
    monkeypatch.setattr("dglsamp.inference.layerwise.CHUNK_EDGES", 200)
    summary = dglsamp.predict(tmp_path / "run", tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert sorted(header) == sorted(["id", "prediction", *(f"score_{name}" for name in classes), "split"])
    written = plain + ["'" + name for name in formulas]
    assert {row[0]: row[1] for row in rows} == dict(zip(written, [classes[0], "'" + classes[1]] * 7))
    assert summary["escaped"] == 6 + 6


def test_multi_label_predictions_are_json_lists_in_csv(tmp_path):
    g = graphs.stored(graphs.communities(multilabel=True), tmp_path / "g")
    dglsamp.train(g, "full", tmp_path / "run", epochs=10)
    dglsamp.predict(tmp_path / "run", tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="") as file:
        listed = [json.loads(row["prediction"]) for row in csv.DictReader(file)]
    assert any(listed) and listed == dglsamp.predict(tmp_path / "run")["prediction"].to_pylist()


@pytest.mark.parametrize("method", ["sage", "fastgcn", "vrgcn"])
@pytest.mark.parametrize("has_features", [True, False])
def test_new_nodes_get_predictions_and_distant_nodes_keep_theirs(tmp_path, method, has_features):
    def ring(nodes):
        g = graphs.from_pairs(
            [(i, (i + 1) % 60) for i in range(60)] + [(0, new) for new in range(60, nodes)], nodes
        )
        graphs.labelled(g, np.random.default_rng(0).normal(5, 9, (nodes, 4)), np.arange(nodes) % 3)
        if not has_features:
            del g.ndata["feat"]
        return graphs.stored(g, tmp_path / str(nodes))

    dglsamp.train(ring(60), method, tmp_path / "run", epochs=3, label_hops=0)  # the splits differ
    before, after = (by_id(dglsamp.predict(tmp_path / "run", store=store)) for store in (None, ring(63)))
    assert after["id"].to_pylist() == list(range(63))
    before, after = before["score_0"].to_numpy(), after["score_0"].to_numpy()
    np.testing.assert_allclose(after[8:53], before[8:53], atol=1e-5)
    assert abs(after[0] - before[0]) > 1e-5


def test_another_stores_features_must_match(tmp_path):
    edges, nodes = tables(40)
    dglsamp.ingest(output=tmp_path / "g", edges=edges, nodes=nodes)
    dglsamp.train(tmp_path / "g", "sage", tmp_path / "run", epochs=1)
    for other, options, message in [
        (nodes.drop_columns("f3"), {}, "lacks the feature 'f3'"),
        (nodes, dict(directed=True), "directed"),
    ]:
        dglsamp.ingest(output=tmp_path / "other", edges=edges, nodes=other, overwrite=True, **options)
        with pytest.raises(DglsampError, match=message):
            dglsamp.predict(tmp_path / "run", store=tmp_path / "other")


def test_embeddings_are_the_last_hidden_layer(pair, tmp_path):
    g, a = pair
    dglsamp.train(g, "full", tmp_path / "run", epochs=2, hidden=6, scale="none", plain=True)
    weights, p = graphs.weights_of(tmp_path / "run"), graphs.propagation(a, dglsamp.Norm())
    expected = (p @ g.features @ weights["layers.0.weight"].numpy() + weights["layers.0.bias"].numpy()).clip(
        0
    )
    table = dglsamp.predict(tmp_path / "run", embeddings=True)
    np.testing.assert_allclose(np.array(table.columns[1:]).T, expected, atol=1e-5)


def test_unsupervised_embeddings_without_l2_norm_are_the_top_layer(pair, tmp_path):
    g = pair[0]
    options = dict(unsupervised=True, l2_norm=False, hidden=6, scale="none", plain=True)
    dglsamp.train(g, "sage", tmp_path, epochs=2, **options)
    setup = Setup(g, configure("sage", **options), CPU)
    setup.model.load_state_dict(graphs.weights_of(tmp_path))
    inputs, _, blocks = dglsamp.FullSampler(2, norm=setup.model.norm).sample(g, np.arange(24))
    expected = setup.model.eval().encode(blocks, setup.table.rows(inputs.numpy())).detach()
    table = dglsamp.predict(tmp_path, embeddings=True)
    np.testing.assert_allclose(np.array(table.columns[1:]).T, expected, atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_a_model_of_stock_layers_trains_with_every_sampler(learnable, tmp_path, method):
    model = Attention(8, 16, 4, 2)
    result = dglsamp.train(learnable, method, tmp_path / "run", model=model, epochs=25, scale="none")
    assert result["test"] > 0.7
    whole = dglsamp.FullSampler(2, norm=Setup(learnable, configure(method), CPU).model.norm)
    logits = model.eval()(whole.sample(learnable, np.arange(600))[2], torch.tensor(learnable.features))
    scores = dglsamp.predict(tmp_path / "run", model=Attention(8, 16, 4, 2)).columns[2:-1]
    np.testing.assert_allclose(np.array(scores).T, logits.softmax(1).detach(), atol=1e-5)


def test_a_named_model_must_be_named_again(learnable, tmp_path):
    dglsamp.train(learnable, "sage", tmp_path / "run", model="tests.models:Attention", epochs=1)
    with pytest.raises(DglsampError, match="pass --model tests.models:Attention"):
        dglsamp.predict(tmp_path / "run")
    assert len(dglsamp.predict(tmp_path / "run", model="tests.models:Attention")) == 600
