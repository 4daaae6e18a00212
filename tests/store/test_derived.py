"""Stores made from stores: exports, new partitions and subgraphs."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from dglsamp.store import export as exporting
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.node_table import file_spans
from dglsamp.store.reader import Store
from dglsamp.store.subgraph import write_subgraph
from tests.store.views import edges_of, features_of, ids_of, labels_of, splits_of


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"directed": True, "float16": True},
        {"labels": np.random.default_rng(0).integers(0, 2, (60, 4)) * [1, 1, 0, 1]},
        {"labels": np.where(np.eye(60, 4) > 0, np.nan, np.random.default_rng(0).integers(0, 2, (60, 4)))},
        {"labels": np.append(np.linspace(0, 1, 59), np.nan)},
        {"features": np.eye(60), "feature_columns": "size,colour"},
        {"label": "none", "feature_columns": "none", "weight": "none"},
    ],
)
def test_an_export_comes_back_as_the_same_store(make, tables, tmp_path, monkeypatch, options):
    monkeypatch.setattr(exporting, "_ROWS_PER_FILE", 20)
    store = make(**tables, **options, parts=5)
    exporting.export(store.path, tmp_path / "export")
    rows = pq.read_table(tmp_path / "export/edges").to_pylist()
    assert {(row["src"], row["dst"]): row.get("weight") for row in rows} == edges_of(store)
    again = make(tmp_path / "export")
    assert again.fingerprint == store.fingerprint
    assert again.other_columns()["note"].to_pylist() == store.other_columns()["note"].to_pylist()
    with pytest.raises(DglsampError, match="already exists"):
        exporting.export(store.path, tmp_path / "export")
    (tmp_path / "export/edges/part-00001.parquet").unlink()
    with pytest.raises(DglsampError, match="Copy all of its files"):
        make(tmp_path / "export")


@pytest.mark.parametrize("ids", [["1.0", "2.0", "x"], ["1", "2", "x"]])
def test_an_export_keeps_text_ids_that_look_like_numbers(make, tmp_path, ids):
    store = make(edges={"src": [ids[0], "x"], "dst": [ids[1], "x"]})
    exporting.export(store.path, tmp_path / "export")
    assert set(edges_of(make(tmp_path / "export"))) == {(ids[0], ids[1]), (ids[1], ids[0])}


def test_a_store_is_partitioned_again_as_its_tables_would_be(make, tables):
    store = make(**tables, parts=2, directed=True)
    assert make(store.path, parts=6).fingerprint == make(**tables, parts=6, directed=True).fingerprint
    assert make(store).fingerprint == store.fingerprint


def test_new_features_for_a_store_go_by_id_not_by_its_rows(make, tables):
    store = make(edges=np.random.default_rng(0).integers(0, 30, (200, 2)), parts=4)
    assert features_of(make(store, features=np.arange(30))) == {id: [id] for id in range(30)}
    with pytest.raises(DglsampError, match="Give it a column of ids"):
        make(make(**tables), features=np.arange(60))


def test_many_partitions_make_few_files():
    spans = [span for _, span in file_spans(np.arange(0, 10**9 + 1, 10**5))]
    assert len(spans) <= 256 and all(span.start % 10**5 == 0 for span in spans)
    assert [0, *(span.stop for span in spans)] == [*(span.start for span in spans), 10**9]


def test_a_subgraph_depends_on_its_own_nodes_alone(make, tables, tmp_path):
    chosen = {f"n{k}" for k in range(0, 60, 2)}
    parent = make(**tables, parts=4)
    tables["nodes"]["size"][[id not in chosen for id in tables["nodes"]["id"]]] = -1
    for name, store in (("first", parent), ("second", make(**tables, parts=7, seed=5))):
        write_subgraph(store, np.flatnonzero([id in chosen for id in ids_of(store)]), tmp_path / name, 3)
    subgraph = Store(tmp_path / "first")
    assert subgraph.manifest["files"] == Store(tmp_path / "second").manifest["files"]
    assert edges_of(subgraph) == {
        ends: weight for ends, weight in edges_of(parent).items() if {*ends} <= chosen
    }
    assert features_of(subgraph) == {id: row for id, row in features_of(parent).items() if id in chosen}
    assert labels_of(subgraph) == {id: label for id, label in labels_of(parent).items() if id in chosen}
    assert splits_of(subgraph) == dict.fromkeys(labels_of(subgraph), "train")
