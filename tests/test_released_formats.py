"""Stores and runs of each released format, kept as they were written. Every later version must open them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dglsamp
from dglsamp.runtime.run import Run
from dglsamp.store.reader import Store
from dglsamp.store.verify import verify
from tests.store.views import labels_of, named_features_of

KEPT = Path(__file__).parent / "formats" / "1"


def test_the_store_opens_whole():
    verify(KEPT / "store")
    g = dglsamp.open(KEPT / "store")
    copy, ring = g.to_dgl(), [f"n{k}" for k in range(12)]
    edges = dict(zip(zip(*map(g.ids, copy.edges())), copy.edata["weight"].tolist()))
    pairs = {(ring[k - 1], ring[k]): k + 1 for k in range(12)}
    assert edges == pairs | {(b, a): weight for (a, b), weight in pairs.items()}
    nodes = g.nodes_of(ring)
    assert copy.ndata["feat"][nodes].tolist() == [[k, k % 2] for k in range(12)]
    assert [g.classes[label] for label in copy.ndata["label"][nodes]] == ["even", "odd"] * 6
    assert sorted(g.ids(g.split("val"))) == ["n8", "n9"]


def assert_same_predictions(run, store, path):
    now, then = dglsamp.predict(run, store=store), pq.read_table(path)
    assert now.column_names == [*then.column_names, "split"] and now.select([0, 1]) == then.select([0, 1])
    np.testing.assert_allclose(now.columns[2:-1], then.columns[2:], atol=1e-5)


@pytest.mark.parametrize("name", ["transductive", "inductive", "unsupervised"])
def test_runs_on_a_weighted_graph_without_features_predict_and_resume_as_they_did(tmp_path, name):
    """Each trained for 2 epochs. The version that wrote it also resumed a copy to 4."""
    kept, run = KEPT / "featureless", tmp_path / "run"
    shutil.copytree(kept / name, run)
    assert_same_predictions(run, kept / "store", kept / f"{name}.parquet")
    for epochs in (3, 4):  # the second time, from the description that the first wrote
        dglsamp.train(kept / "store", output=run, resume=True, epochs=epochs)
    assert json.loads((run / "settings.json").read_text())["version"] == 5
    losses = [[row["loss"], row["val_loss"]] for row in Run(run).metrics()]
    np.testing.assert_allclose(
        losses, json.loads((kept / "resumed-losses.json").read_text())[name], rtol=1e-4
    )
    assert_same_predictions(run, kept / "store", kept / f"{name}-resumed.parquet")


def test_the_run_predicts_as_it_did_and_resumes(tmp_path):
    shutil.copytree(KEPT / "run", tmp_path / "run")
    assert_same_predictions(tmp_path / "run", KEPT / "store", KEPT / "predictions.parquet")
    assert dglsamp.train(KEPT / "store", output=tmp_path / "run", resume=True, epochs=4)["epochs"] == 4


def test_new_tables_are_ingested_like_the_run(tmp_path):
    ring = [f"n{k}" for k in range(12)]
    edges = pa.table({"src": ring[-1:] + ring[:-1], "dst": ring, "weight": np.arange(1.0, 13)})
    nodes = pa.table(
        {"id": ring, "extra": np.arange(12) ** 2, "parity": np.arange(12) % 2, "place": range(12)}
    )
    then = pq.read_table(KEPT / "predictions.parquet").sort_by("id")
    for name, options in (("like", {"like": KEPT / "run"}), ("alone", {"label": "none"})):
        dglsamp.ingest(output=tmp_path / name, edges=edges, nodes=nodes, **options)
        now = dglsamp.predict(KEPT / "run", store=tmp_path / name).sort_by("id")
        np.testing.assert_allclose(now.columns[2:-1], then.columns[2:], atol=1e-5)
    assert dglsamp.open(tmp_path / "like").store.feature_names == ["place", "parity"]


def test_a_resumed_run_keeps_its_scaler_and_gains_an_encoding(tmp_path):
    shutil.copytree(KEPT / "run", tmp_path / "run")
    dglsamp.train(KEPT / "store", output=tmp_path / "run", resume=True, epochs=3)
    now, then = (json.loads((run / "settings.json").read_text()) for run in (tmp_path / "run", KEPT / "run"))
    assert then["scaler"].items() <= now["scaler"].items()
    assert [block["names"] for block in now["store"]["encoding"]] == [["place", "parity"]]


@pytest.mark.parametrize("name", ["labelled", "unlabelled"])
def test_unsupervised_runs_without_l2_norm_embed_as_they_did(tmp_path, name):
    """Their top layer had a unit for each class, if any. With classes, training failed before its result."""
    kept = KEPT / "unnormalised"
    store = KEPT / "store" if name == "labelled" else kept / "store"
    now = dglsamp.predict(kept / name, store=store, embeddings=True, unfinished=True)
    np.testing.assert_allclose(
        now.columns[1:], pq.read_table(kept / f"{name}.parquet").columns[1:], atol=1e-5
    )
    shutil.copytree(kept / name, tmp_path / "run")
    with pytest.raises(dglsamp.DglsampError, match="cannot resume: train it again with --overwrite"):
        dglsamp.train(store, output=tmp_path / "run", resume=True, epochs=4)


@pytest.mark.parametrize("name", ["store", "export"])
def test_a_multi_label_store_and_its_export_are_ingested_whole(tmp_path, name):
    dglsamp.ingest(KEPT / "multilabel" / name, tmp_path / "again")
    for store in (Store(KEPT / "multilabel/store"), Store(tmp_path / "again")):
        assert labels_of(store) == {1: ["a", "b"], 2: ["b"], 4: ["a"]} and store.num_edges == 6
        assert named_features_of(store)[3] == {"x": 2.5, "city=Lima": 0, "city=Oslo": 1}


def test_a_store_and_a_run_of_format_2(tmp_path):
    kept = KEPT.parent / "2"
    verify(kept / "store")
    store = Store(kept / "store")
    assert [block["kind"] for block in store.encoding] == ["dense", "sparse", "category"]
    given = {name: value for name, value in named_features_of(store)["n4"].items() if value}
    assert given == {"seen": 4, "words[4]": 1, "city=Oslo": 1} and labels_of(store)["n4"] == "even"
    shutil.copytree(kept / "run", tmp_path / "run")
    assert_same_predictions(tmp_path / "run", kept / "store", kept / "predictions.parquet")
    assert dglsamp.train(kept / "store", output=tmp_path / "run", resume=True, epochs=4)["epochs"] == 4


def test_a_run_of_format_3(tmp_path):
    """A regression with a trend, walks, labels as inputs and a correction."""
    kept, run = KEPT.parent / "3", tmp_path / "run"
    shutil.copytree(kept / "run", run)
    g = dglsamp.open(kept / "store")
    edges = pa.table(dict(zip(("src", "dst"), map(g.ids, g.to_dgl().edges()))))
    nodes = pa.table({"id": g.store.ids, "size": g.features[:, 0]})
    dglsamp.ingest(output=tmp_path / "unlabelled", edges=edges, nodes=nodes, label="none")
    for store, name in ((kept / "store", "predictions"), (tmp_path / "unlabelled", "unlabelled")):
        now, then = (
            dglsamp.predict(run, store=store).sort_by("id"),
            pq.read_table(kept / f"{name}.parquet").sort_by("id"),
        )
        np.testing.assert_allclose(now["prediction"], then["prediction"], atol=1e-4)
    assert dglsamp.train(kept / "store", output=run, resume=True, epochs=6)["epochs"] == 6


def test_a_timed_store_and_a_run_of_format_4():
    kept = KEPT.parent / "4"
    verify(kept / "store")
    expected = pq.read_table(kept / "predictions.parquet")
    found = dglsamp.predict(kept / "run", store=kept / "store", examples=expected.select(["id", "time"]))
    assert found["prediction"].to_pylist() == pytest.approx(expected["prediction"].to_pylist(), abs=1e-4)


def test_a_run_of_format_3_that_averages_two_models():
    kept = KEPT.parent / "3"
    now, then = dglsamp.predict(kept / "tuned", store=kept / "store"), pq.read_table(kept / "tuned.parquet")
    np.testing.assert_allclose(now["prediction"], then["prediction"], atol=1e-4)


def test_a_run_of_format_5_that_recommends():
    kept = KEPT.parent / "5"
    verify(kept / "store")
    now, then = (
        dglsamp.predict(kept / "run", store=kept / "store"),
        pq.read_table(kept / "predictions.parquet"),
    )
    assert now.drop("score") == then.drop("score")
    np.testing.assert_allclose(now["score"], then["score"], atol=1e-4)
