"""`train --init`, and runs on a store that has been appended to."""

import numpy as np
import pyarrow as pa
import pytest

import dglsamp
from tests.dglsamp import linked, shops
from tests.dglsamp.tomorrow import assert_alike, cut, ingested, members, rows_of

READING = {"label": "club", "feature_columns": ["age", "income", "city"]}
STILL = {"lr": 0.0, "epochs": 1}


def with_value(nodes, column, value):
    return nodes.set_column(nodes.column_names.index(column), column, pa.array([value] * len(nodes)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"aggregator": "pool", "plain": True},
        {"aggregator": "gat", "plain": True},
        {"method": "asgcn", "plain": True, "attention": True},
    ],
    ids=["default", "pool", "gat", "asgcn"],
)
def test_a_new_category_leaves_the_old_weights_with_their_features(tmp_path, options):
    today, (nodes, edges) = cut(*members(), 30)
    store, old, new = ingested(tmp_path / "store", today, **READING), tmp_path / "old", tmp_path / "new"
    dglsamp.train(store, output=old, epochs=3, scale="none", **options)
    nodes = with_value(with_value(nodes, "city", "Accra"), "split", "test")
    dglsamp.ingest(output=store, nodes=nodes, edges=edges, append=True)
    assert "city=Accra" in dglsamp.open(store).store.feature_names
    dglsamp.train(store, output=new, init=old, **STILL)
    expected = dglsamp.predict(old)
    assert len(expected) == 240
    # The usual nearness of the training nodes has changed a little.
    assert_alike(dglsamp.predict(new), expected, 1e-4 if options else 0.05)


def test_a_new_class_gets_a_new_output_layer(tmp_path):
    today, (nodes, edges) = cut(*members(), 30)
    store, said = ingested(tmp_path / "store", today, **READING), []
    dglsamp.train(store, output=tmp_path / "old", epochs=2)
    dglsamp.ingest(output=store, nodes=with_value(nodes, "club", "archery"), edges=edges, append=True)
    dglsamp.train(
        store,
        output=tmp_path / "new",
        init=tmp_path / "old",
        progress=lambda text, share=None: said.append(text),
        **STILL,
    )
    assert any(text.endswith("afresh: classifier.inner, classifier.outer") for text in said)
    assert "score_archery" in dglsamp.predict(tmp_path / "new").column_names


def test_embeddings_and_typed_features_follow_their_ids_and_names(tmp_path):
    tables, old, new = shops.shop_tables(), tmp_path / "old", tmp_path / "new"
    examples = shops.examples(lambda ids, times: ids % 2)
    dglsamp.train(
        shops.shop(tmp_path / "today", tables), output=old, examples=examples, epochs=2, scale="none"
    )
    tables["customer"]["city"][:5], tables["product"]["brand"][:3] = "Baku", -7
    store = shops.shop(tmp_path / "tomorrow", tables)
    dglsamp.train(store, output=new, init=old, examples=examples, **STILL)
    assert_alike(dglsamp.predict(new), rows_of(dglsamp.predict(old, store=store), dglsamp.predict(new)["id"]))


def test_it_refuses_what_would_be_scored_on_what_trained(tmp_path):
    nodes, edges = members()
    dglsamp.train(ingested(tmp_path / "store", (nodes, edges), **READING), output=tmp_path / "old", epochs=1)
    other = nodes.set_column(6, "split", pa.array(np.roll(nodes["split"].to_numpy(), 1)))
    with pytest.raises(dglsamp.DglsampError, match="has trained on .* held-out examples"):
        dglsamp.train(
            ingested(tmp_path / "other", (other, edges), **READING),
            output=tmp_path / "new",
            init=tmp_path / "old",
        )
    links = linked.stored(tmp_path / "links", linked.random_pairs(80, 400))
    dglsamp.train(links, output=tmp_path / "linked", task="link", epochs=1)
    with pytest.raises(dglsamp.DglsampError, match="may have trained on links"):
        dglsamp.train(links, output=tmp_path / "new", init=tmp_path / "linked", seed=1)
    assert not (tmp_path / "new").exists()


def test_links_go_on_where_the_held_out_ones_are_later(tmp_path):
    edges = linked.random_pairs(80, 500)
    edges = pa.table(edges | {"time": np.arange(len(edges["src"]))})
    store = linked.stored(tmp_path / "store", edges[:400].to_pydict()).store.path
    dglsamp.train(store, output=tmp_path / "old", task="link", epochs=2, plain=True)
    dglsamp.ingest(output=store, edges=edges[400:], append=True)
    assert dglsamp.train(store, output=tmp_path / "new", init=tmp_path / "old", **STILL)["metric"] == "ap"
    old, new = (dglsamp.predict(tmp_path / name, embeddings=True) for name in ("old", "new"))
    assert_alike(new, old)


def test_it_takes_the_options_but_cannot_reshape_the_model(learnable, tmp_path):
    old = dglsamp.train(learnable, "cluster", tmp_path / "old", epochs=4, hidden=24)
    new = dglsamp.train(learnable, output=tmp_path / "old", init=tmp_path / "old", overwrite=True, **STILL)
    assert (new["method"], new["val"], new["epochs"]) == ("cluster", old["val"], 1)
    for options in ({"hidden": 32}, {"method": "sage"}, {"layers": 3}):
        with pytest.raises(dglsamp.DglsampError, match="--init cannot change"):
            dglsamp.train(learnable, output=tmp_path / "new", init=tmp_path / "old", **options)


def test_it_remembers_what_trained_through_other_edges_and_earlier_runs(tmp_path):
    nodes, _ = members()

    def trained(name, splits, seed, init):
        table = nodes.set_column(6, "split", pa.array(np.repeat(splits, 80)))
        store = ingested(tmp_path / f"{name}.store", (table, members(seed=seed)[1]), **READING)
        return dglsamp.train(store, output=tmp_path / name, init=init, epochs=1)["run"]

    first = trained("first", ["train", None, "val"], 0, None)
    second = trained("second", [None, "train", "val"], 1, first)
    for name, init in (("direct", first), ("inherited", second)):
        with pytest.raises(dglsamp.DglsampError, match="has trained on 80 held-out"):
            trained(name, ["test", "train", "val"], 2, init)
    examples = pa.table(
        {"id": nodes["id"], "label": nodes["club"], "split": np.repeat(["train", "train", "val"], 80)}
    )
    assert dglsamp.train(
        tmp_path / "second.store", output=tmp_path / "given", init=second, examples=examples, epochs=1
    )["val"]
