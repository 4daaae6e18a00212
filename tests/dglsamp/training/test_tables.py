"""From tables of several kinds of column to predictions, today and tomorrow."""

import json

import numpy as np
import pyarrow as pa
import pytest
import torch

import dglsamp
from dglsamp.methods.defaults import configure
from dglsamp.runtime.transfer import CPU
from dglsamp.training.setup import Setup
from tests import graphs


def stored(path, nodes, **options):
    """On a ring, whose edges say nothing of the labels."""
    ids = np.asarray(nodes["id"])
    edges = pa.table({"src": ids, "dst": np.roll(ids, 1)})
    dglsamp.ingest(output=path, edges=edges, nodes=pa.table(nodes), parts=2, **options)
    return dglsamp.open(path)


def scores(run, store=None):
    return np.array(dglsamp.predict(run, store=store).sort_by("id").columns[2:-1]).T


@pytest.mark.parametrize("as_matrix", [False, True])
def test_amounts_beside_a_category_of_50_values_reach_the_model(tmp_path, as_matrix):
    rng = np.random.default_rng(0)
    amounts, country = rng.normal(5000, 1000, (2000, 6)), rng.integers(50, size=2000)
    nodes, options = {"id": np.arange(2000), "label": amounts.sum(1) + 4000 * (country % 2) > 32000}, {}
    if as_matrix:
        np.save(features := tmp_path / "x.npy", np.c_[amounts, np.eye(50)[country]])
        options = {"features": features}
    else:
        nodes |= {f"spend{k}": amounts[:, k] for k in range(6)} | {"country": [f"c{k}" for k in country]}
    assert (
        dglsamp.train(stored(tmp_path / "g", nodes, **options), output=tmp_path / "run", epochs=30)["test"]
        > 0.88
    )
    assert json.loads((tmp_path / "run/settings.json").read_text())["settings"]["input_dropout"] == 0


def test_only_a_bag_of_words_gets_the_higher_input_dropout(tmp_path):
    rng = np.random.default_rng(0)
    tables = {0.5: rng.random((600, 200)) < 0.05, 0.3: np.eye(50)[rng.integers(50, size=600)]}
    for rate, table in tables.items():
        g = graphs.stored(
            graphs.labelled(graphs.communities(), table, np.arange(600) % 4), tmp_path / str(rate)
        )
        assert Setup(g, configure("sage", plain=True), CPU).config.input_dropout == rate


def test_timestamps_that_differ_by_seconds_reach_the_model_in_any_store(tmp_path):
    seconds = np.random.default_rng(0).integers(60, size=1000)
    nodes = {"id": np.arange(1000), "seen": 1_700_000_000 + seconds, "label": seconds // 20}
    result = dglsamp.train(stored(tmp_path / "g", nodes), output=tmp_path / "run", epochs=40, inductive=True)
    assert result["test"] > 0.9
    nodes["seen"][0] -= 100  # so that the next store has another offset
    later = scores(tmp_path / "run", stored(tmp_path / "later", nodes))
    np.testing.assert_allclose(later[3:-3], scores(tmp_path / "run")[3:-3], atol=1e-5)


def customers(cities, count=120):
    rng = np.random.default_rng(0)
    spend, label = rng.normal(50, 9, count), rng.integers(2, size=count)
    return {"id": np.arange(count), "spend": spend, "city": np.resize(cities, count), "label": label}


def by_hand(run, g, nodes, cities):
    """The scores of a one-layer GCN on spend and one-hot cities."""
    scaler, weights = json.loads((run / "settings.json").read_text())["scaler"], graphs.weights_of(run)
    spend = (nodes["spend"] - scaler["mean"][0]) / scaler["deviation"][0]
    x = np.c_[spend, nodes["city"][:, None] == np.array(cities)]
    mean = (x + np.roll(x, 1, 0) + np.roll(x, -1, 0)) / 3
    logits = mean @ weights["layers.0.weight"].numpy() + weights["layers.0.bias"].numpy()
    return torch.from_numpy(logits).softmax(1)


@pytest.mark.parametrize("like", [False, True])
def test_another_store_is_read_in_the_runs_encoding(tmp_path, monkeypatch, like):
    monkeypatch.setattr("dglsamp.runtime.cache.IN_MEMORY_BYTES", 0)
    runs = {tmp_path / "first": ["Bern", "Lima", "Oslo"], tmp_path / "second": ["Graz", "Oslo", "Pune"]}
    for run, cities in runs.items():  # with the same scaler, so only the encoding tells their tables apart
        dglsamp.train(
            stored(run.with_suffix(".store"), customers(cities)), "full", run, layers=1, epochs=3, plain=True
        )
    for place, cities in enumerate([["Aden", "Lima", "Oslo", "Pune"], ["Oslo"], ["Lima"]]):
        nodes = dict(reversed(customers(cities).items()))
        for run, known in runs.items():
            g = stored(tmp_path / f"{place}{run.name}", nodes, like=run if like else None)
            np.testing.assert_allclose(scores(run, g), by_hand(run, g, nodes, known), atol=1e-5)
            assert not like or g.store.feature_names == ["spend", *(f"city={city}" for city in known)]


def test_unknown_label_cells_count_in_no_loss_threshold_or_score(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 3))
    truth, unknown = x + rng.normal(size=x.shape) > 0, rng.random(x.shape) < [0, 0.5, 0.5]
    nodes = {"id": np.arange(600)} | {f"x{k}": x[:, k] for k in range(3)}
    nodes |= {name: pa.array(truth[:, k] * 1, mask=unknown[:, k]) for k, name in enumerate("abc")}
    g = stored(tmp_path / "g", nodes, label=list("abc"))
    result = dglsamp.train(g, output=tmp_path / "run", epochs=15)
    chances = scores(tmp_path / "run")

    def known_cells(split):
        rows = g.ids(g.split(split))
        return chances[rows][~unknown[rows]], truth[rows][~unknown[rows]], len(rows)

    def f1(split, threshold):
        chance, true, _ = known_cells(split)
        return 2 * (true & (chance > threshold)).sum() / (true.sum() + (chance > threshold).sum())

    threshold = float(graphs.weights_of(tmp_path / "run")["threshold"].sigmoid())
    assert [result["val"], result["test"]] == pytest.approx([f1("val", threshold), f1("test", threshold)])
    assert result["val"] >= max(f1("val", 1 / (1 + np.exp(-cut))) for cut in np.arange(-3, 3, 0.25))
    chance, true, count = known_cells("val")
    best = (tmp_path / "run/metrics.jsonl").read_text().splitlines()[result["best_epoch"] - 1]
    expected = -np.log(np.where(true, chance, 1 - chance)).sum() / (3 * count)
    assert json.loads(best)["val_loss"] == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(chances.mean(0), truth.mean(0), atol=0.1)  # as zeros, they would halve two


def test_numeric_targets_give_embeddings_without_supervision(tmp_path):
    nodes = customers(["Bern", "Oslo"])
    nodes["label"] = np.random.default_rng(1).normal(size=120)
    g = stored(tmp_path / "g", nodes, label_kind="number")
    result = dglsamp.train(g, output=tmp_path / "run", unsupervised=True, inductive=True, epochs=1, hidden=4)
    assert result["metric"] == "mrr"
    assert dglsamp.predict(tmp_path / "run").column_names == ["id", *(f"embedding_{k}" for k in range(4))]
    labels = g.to_dgl().ndata["label"][g.nodes_of(nodes["id"])]
    torch.testing.assert_close(labels, torch.tensor(nodes["label"], dtype=torch.float32))
