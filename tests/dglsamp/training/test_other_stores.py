"""Which labels of another store the default model reads, and what it says of that store's nodes."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

import dglsamp
from tests import graphs

CLASSES, SOURCE = np.arange(600) % 4, graphs.communities(noise=2.5)
SPLIT = {"split": np.resize(["train", "train", "train", "val", "test"], 600)}
FEATURES = {f"f{k}": x for k, x in enumerate(SOURCE.ndata["feat"].numpy().T)}


def stored(path, columns, **options):
    edges = pa.table(dict(zip(("src", "dst"), (ends.numpy() for ends in SOURCE.edges()))))
    nodes = pa.table({"id": range(600)} | FEATURES | columns)
    return dglsamp.ingest(output=path, edges=edges, nodes=nodes, parts=4, **options)["store"]


def trained(tmp_path, columns, epochs=4, **options):
    return dglsamp.train(stored(tmp_path / "g", columns, **options), output=tmp_path / "run", epochs=epochs)[
        "run"
    ]


def labels_read(run, store):
    said = []
    dglsamp.predict(run, store=store, progress=lambda text, share=None: said.append(text))
    (text,) = (text for text in said if " reads " in text)
    return 0 if "unlike" in text else int(text.split()[3])


def test_the_name_of_the_label_column_does_not_matter_in_the_store_that_trained(tmp_path):
    before = dglsamp.predict(run := trained(tmp_path, {"label": CLASSES} | SPLIT))
    stored(tmp_path / "g", {"target": CLASSES} | SPLIT, overwrite=True)
    assert dglsamp.predict(run) == before


def test_rows_with_unknown_cells_are_not_read_and_the_order_of_columns_does_not_matter(tmp_path):
    cells, unknown = {"p": CLASSES % 2, "q": CLASSES // 2, "r": (CLASSES == 3) * 1}, np.arange(600) % 3 == 0
    run = trained(tmp_path, cells | SPLIT, label=list("pqr"))
    other = stored(
        tmp_path / "other", cells | SPLIT | {"r": pa.array(cells["r"], mask=unknown)}, label=list("rqp")
    )
    assert labels_read(run, other) == np.count_nonzero(~unknown & (SPLIT["split"] == "train"))


@pytest.mark.parametrize(
    ("given", "read"), [(CLASSES != 0, False), (np.arange(600) < 300, True)], ids=["one class", "half"]
)
def test_labels_are_not_read_where_a_rare_class_is_missing(tmp_path, given, read):
    labels = np.where(CLASSES == 0, "yes", "no")
    run = trained(tmp_path, {"label": labels} | SPLIT)
    other = stored(tmp_path / "other", {"label": pa.array(labels, mask=~given)} | SPLIT, like=run)
    assert bool(labels_read(run, other)) == read


def test_labels_that_follow_the_trend_are_read(tmp_path):
    labels = 10.0 * FEATURES["f0"] + CLASSES + np.random.default_rng(0).normal(0, 0.1, 600)
    run = trained(tmp_path, {"label": labels} | SPLIT)
    other = stored(tmp_path / "other", {"label": pa.array(labels, mask=FEATURES["f0"] < 0)} | SPLIT, like=run)
    assert labels_read(run, other) == np.count_nonzero((FEATURES["f0"] >= 0) & (SPLIT["split"] == "train"))


@pytest.mark.parametrize("options", [{}, dict(plain=True), dict(inductive=True)], ids=str)
def test_no_node_that_trained_is_called_held_out(tmp_path, options):
    run = dglsamp.train(
        stored(tmp_path / "g", {"label": CLASSES}), output=tmp_path / "run", epochs=1, **options
    )["run"]
    other = stored(tmp_path / "other", {"label": CLASSES}, like=run, seed=1)
    before, after = (
        dglsamp.predict(run, store=store).sort_by("id")["split"].to_numpy() for store in (None, other)
    )
    assert set(after[before == "train"]) == {"train"} and set(after) == {"train", "val", "test"}


def test_a_tuned_run_has_a_threshold_for_a_store_without_labels(tmp_path, monkeypatch):
    labels = (CLASSES == 0) & (np.arange(600) % 3 > 0)
    monkeypatch.setattr(
        "dglsamp.comparison.space.Space.near", lambda self, best, trial: self.default | {"seed": 1}
    )
    monkeypatch.setattr("dglsamp.comparison.search.validation_error", lambda *_: np.inf)
    g = stored(tmp_path / "g", {"label": labels} | SPLIT)
    run = dglsamp.tune(g, tmp_path / "search", trials=2, epochs=12, metric="f1")["run"]
    # Under other ids it has no walks either.
    edges = pa.table(dict(zip(("src", "dst"), (1000 + ends.numpy() for ends in SOURCE.edges()))))
    dglsamp.ingest(
        output=tmp_path / "other",
        edges=edges,
        nodes=pa.table({"id": range(1000, 1600)} | FEATURES),
        label="none",
    )
    val = SPLIT["split"] == "val"
    table = dglsamp.predict(run, store=tmp_path / "other").sort_by("id").filter(val)
    scores, flagged = (
        table.column(3).to_numpy(),
        table["prediction"].to_numpy() == table["prediction"].unique().sort()[1].as_py(),
    )
    best = max(
        metrics.f1_score(labels[val], scores > cut) for cut in 1 / (1 + np.exp(np.arange(-4, 4, 0.25)))
    )
    assert metrics.f1_score(labels[val], flagged) >= best
