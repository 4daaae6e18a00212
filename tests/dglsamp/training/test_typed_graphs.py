"""Training and predicting on graphs with several types."""

import json

import numpy as np
import pyarrow as pa
import pytest
import torch

import dglsamp
from dglsamp import DglsampError
from dglsamp.graph.typed_draw import TypedDraw
from dglsamp.interop.backend import dgl
from dglsamp.methods.defaults import configure
from dglsamp.runtime.transfer import CPU
from dglsamp.training.adam import Adam
from dglsamp.training.setup import Setup
from tests.dglsamp import shops

TABLES = shops.library_tables()
ALONE = {"label_hops": 0, "walk_inputs": False, "dropout": 0.0}


@pytest.fixture(scope="module")
def g(tmp_path_factory):
    return shops.library(tmp_path_factory.mktemp("typed") / "library", TABLES, parts=4)


@pytest.fixture(scope="module")
def run(g, tmp_path_factory):
    folder = tmp_path_factory.mktemp("typed") / "run"
    dglsamp.train(g, output=folder, epochs=25, baselines=False, **ALONE)
    return folder


def by_id(table, column="score_a"):
    return dict(zip(table["id"].to_pylist(), table[column].to_pylist()))


@pytest.mark.parametrize(
    "options",
    [
        {"method": "cluster", "parts_per_batch": 4},
        {"method": "full", "plain": True},
        {"aggregator": "gat"},
        {"aggregator": "pool"},
    ],
    ids=str,
)
def test_a_class_that_only_a_featureless_type_shows_is_learnt(g, tmp_path, options):
    assert dglsamp.train(g, output=tmp_path, epochs=30, **ALONE | options)["test"] > 0.9


def test_predictions_are_of_the_labelled_type_and_give_the_runs_score(run):
    table, labels = dglsamp.predict(run), TABLES["author"]["label"]
    assert sorted(table["id"].to_pylist()) == list(range(400))
    rows = [row for row in table.to_pylist() if row["split"] == "test"]
    score = np.mean([row["prediction"] == labels[row["id"]] for row in rows])
    assert score == pytest.approx(json.loads((run / "result.json").read_text())["test"]) and score > 0.9
    asked = dglsamp.predict(run, examples=pa.table({"id": [9, 3, 9]}))
    assert asked["id"].to_pylist() == [9, 3, 9]
    assert asked["score_a"].to_pylist() == pytest.approx([by_id(table)[i] for i in (9, 3, 9)], abs=1e-5)
    assert dglsamp.predict(run, embeddings=True).shape == (400, 65)


def test_the_plain_model_is_dgls_rgcn(g, path):
    setup = Setup(g, configure("full", plain=True, hidden=8), CPU)
    model, table, copy = setup.model.eval(), setup.table, g.to_dgl()
    for parameter in model.parameters():
        parameter.data.normal_()
    rows = table.rows(np.arange(g.num_nodes()))
    h = dict(zip(g.types.names, map(dglsamp.ops.dense, model._encoded(rows))))
    for layer in model.layers:
        convs = {}
        for number, own in layer.relations.items():
            conv = convs[g.types.triple(int(number))] = dgl.nn.GraphConv(
                *own.weight.shape, "right", bias=False
            )
            conv.weight = own.weight
        sums = dgl.nn.HeteroGraphConv(convs)(copy.edge_type_subgraph(list(convs)), h)
        roots = {g.types.names[int(number)]: root for number, root in layer.roots.items()}
        h = {name: h[name] @ root.weight + root.bias + sums[name] for name, root in roots.items()}
        h = h if layer is model.layers[-1] else {name: rows.relu() for name, rows in h.items()}
    torch.testing.assert_close(setup.evaluator.on(g.examples.all).table(), h["author"], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("aggregator", ["mean", "gat", "pool", "lstm"])
def test_inference_by_layer_equals_one_pass_over_all_neighbours(g, monkeypatch, aggregator):
    monkeypatch.setattr("dglsamp.inference.typed._CHUNK", dglsamp.inference.budget.ChunkSize(900, 1))
    setup, nodes = Setup(g, configure("full", layers=3, aggregator=aggregator), CPU), g.examples.all[::7]
    found = setup.evaluator.on(nodes).table()
    blocks = setup.sampler.sample_layers(g, TypedDraw(g.topology), nodes)
    expected = setup.model(blocks, setup.table.rows(blocks[0].inputs), setup.inputs.context_of(nodes))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_embeddings_follow_ids_into_another_store_and_a_new_node_has_none(run, tmp_path):
    """The new venue comes first, so every old one has another row."""
    paper = {
        name: np.append(values, new) for (name, values), new in zip(TABLES["paper"].items(), (1200, 0.0, -1))
    }
    other = shops.library(tmp_path / "other", TABLES | {"paper": paper}, parts=2, seed=1)
    assert by_id(dglsamp.predict(run, store=other)) == pytest.approx(by_id(dglsamp.predict(run)), abs=1e-5)
    renamed = TABLES | {"paper": TABLES["paper"] | {"venue": TABLES["paper"]["venue"] + 100}}
    guesses = by_id(dglsamp.predict(run, store=shops.library(tmp_path / "new", renamed)), "prediction")
    assert np.mean([TABLES["author"]["label"][i] == guess for i, guess in guesses.items()]) < 0.5


def test_a_store_of_other_types_is_refused(run, tmp_path, learnable):
    with pytest.raises(DglsampError, match="only one of .* has types"):
        dglsamp.predict(run, store=learnable)
    nodes = {"author": {"id": "id"}, "paper": {"id": "id"}}
    writes = {"writes": {"src": "src", "src_type": "author", "dst": "dst", "dst_type": "paper"}}
    with pytest.raises(DglsampError, match="differs from the training store in its node type 'venue'"):
        dglsamp.predict(run, store=shops.stored(tmp_path / "other", TABLES, nodes, writes))


def test_labels_from_a_file_serve_as_the_stores_own_do(g, tmp_path):
    splits = by_id(
        pa.table({"id": g.store.node_type("author").ids, "s": g.examples.source.split_codes()}), "s"
    )
    given = {"id": np.arange(400), "label": TABLES["author"]["label"]}
    given["split"] = [("train", "val", "test")[splits[i] - 1] for i in range(400)]
    dglsamp.train(g, output=tmp_path / "own", epochs=2)
    dglsamp.train(g, output=tmp_path / "given", epochs=2, examples=pa.table(given), node_type="author")
    assert dglsamp.predict(tmp_path / "given").equals(dglsamp.predict(tmp_path / "own"))
    with pytest.raises(DglsampError, match="lists the id 0 twice"):
        dglsamp.train(
            g, output=tmp_path / "twice", examples=pa.table(given).take([0, 0, 1]), node_type="author"
        )


def test_a_label_that_is_noise_is_not_learnt_from_the_labels_around(tmp_path):
    noise = np.random.default_rng(1).choice(list("abc"), 400)
    g = shops.library(tmp_path / "g", TABLES | {"author": TABLES["author"] | {"label": noise}})
    result = dglsamp.train(g, output=tmp_path / "run", epochs=15)
    assert json.loads((tmp_path / "run/settings.json").read_text())["settings"]["label_hops"] == 8
    assert result["val"] < 0.55 and result["test"] < 0.55


def test_a_sparse_table_moves_as_under_torchs_sparse_adam():
    tables = [
        torch.nn.Embedding.from_pretrained(torch.ones(9, 4), freeze=False, sparse=True) for _ in range(2)
    ]
    optimisers = (
        Adam(tables[0].parameters(), [], 0.1, 0.0),
        torch.optim.SparseAdam(tables[1].parameters(), 0.1),
    )
    for rows in torch.randint(7, (6, 5)):
        for table, optimiser in zip(tables, optimisers):
            (table(rows) * rows[:, None].add(1)).square().sum().backward()
            optimiser.step()
            optimiser.zero_grad()
    torch.testing.assert_close(tables[0].weight, tables[1].weight)


def test_relations_take_their_own_fanouts(g):
    setup = Setup(g, configure("sage", fanouts=[1], relation_fanouts="rev_writes=3"), CPU)
    lower, upper = next(setup.batches(0, 0, None)).blocks
    assert upper.relations[g.types.relation_number("rev_writes")].counts().max() == 3
    assert lower.relations[g.types.relation_number("writes")].counts().max() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "vrgcn"}, "since its history .*: use sage or cluster or full"),
        ({"method": "saint"}, "since its corrections"),
        ({"unsupervised": True}, "--unsupervised does not go with"),
        ({"inductive": True}, "--inductive does not go with"),
        ({"sample_on": "device"}, "--sample-on device does not go with"),
        ({"neighbours": "latest"}, "needs times"),
        ({"node_type": "paper"}, "no labelled node"),
        ({"node_type": "shop"}, "shop"),
        ({"relation_fanouts": "cites=3"}, "names 'cites', but the relations are"),
        ({"relation_fanouts": "writes=0"}, "must read like"),
    ],
)
def test_what_does_not_apply_is_refused(g, tmp_path, options, message):
    with pytest.raises(DglsampError, match=message):
        dglsamp.train(g, output=tmp_path / "run", **options)


def test_compare_and_tune_take_the_methods_that_can(g, tmp_path, baselines):
    result = dglsamp.compare(g, "cluster", seeds=1, epochs=2)
    assert result["methods"][0]["aggregation"]["bias"] > 0
    assert set(result["baselines"]) == {"constant", "no graph", "boosting", "label propagation"}
    assert dglsamp.comparison.compare._method_names(None, g) == ["sage", "cluster", "full"]
    tuned = dglsamp.tune(g, tmp_path, trials=4, epochs=3, baselines=False)
    assert (
        not any("error" in trial for trial in tuned["trials"]) and len(dglsamp.predict(tuned["run"])) == 400
    )
