"""A store and a run in format version 1, kept as they were written. Every later version must open them."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import dglsamp
from dglsamp.store.verify import verify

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


def test_the_run_predicts_as_it_did_and_resumes(tmp_path):
    shutil.copytree(KEPT / "run", tmp_path / "run")
    now, then = (
        dglsamp.predict(tmp_path / "run", store=KEPT / "store"),
        pq.read_table(KEPT / "predictions.parquet"),
    )
    assert now.select([0, 1]) == then.select([0, 1])
    np.testing.assert_allclose(now.columns[2:], then.columns[2:], atol=1e-5)
    assert dglsamp.train(KEPT / "store", output=tmp_path / "run", resume=True, epochs=4)["epochs"] == 4
