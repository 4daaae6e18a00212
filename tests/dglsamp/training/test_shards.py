"""Features sharded over real processes. Each rank's store has NaN for the other ranks' rows."""

import subprocess

import numpy as np
import pyarrow as pa
import pytest
import torch

import dglsamp
from dglsamp.methods import METHODS
from tests import graphs
from tests.dglsamp.training.shard_probe import CASES
from tests.dglsamp.training.test_ranks import LOOPBACK, ROOT, free_port, torchrun
from tests.dglsamp.training.test_wide import bag

NODES = 300


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("shards"), graphs.communities(NODES, weighted=True)
    assert len(graphs.stored(source, folder / "dense", parts=6).split("train")) == 150
    source.ndata["feat"] = source.ndata["feat"].half()
    assert graphs.stored(source, folder / "half", parts=1).features.dtype == np.float16
    src, dst = (ends.numpy() for ends in source.edges())
    nodes = np.arange(NODES)
    table = {
        "id": nodes,
        "label": nodes % 4,
        "split": np.resize(["train", "val", "train", "test", "val", "train"], NODES),
    }
    dglsamp.ingest(
        output=folder / "sparse",
        edges=pa.table({"src": src, "dst": dst}),
        nodes=pa.table(table),
        features=bag(NODES, 4100),
        parts=6,
    )
    assert dglsamp.open(folder / "sparse").unscaled.stays_sparse
    return folder


@pytest.fixture(scope="module")
def seen(folder):
    size = 3
    probe = torchrun(
        free_port(), f"--nproc-per-node={size}", "-m", "tests.dglsamp.training.shard_probe", folder
    )
    subprocess.run(probe, env=LOOPBACK, cwd=ROOT, check=True, timeout=280)
    return [torch.load(folder / f"seen-{size}-{rank}.pt", weights_only=False) for rank in range(size)]


def assert_same(ours, expected):
    np.testing.assert_allclose(ours[0], expected[0], rtol=1e-5, equal_nan=False)
    np.testing.assert_allclose(ours[1], expected[1], atol=1e-5, equal_nan=False)


@pytest.mark.parametrize("number", range(len(CASES)), ids=lambda number: str(CASES[number]))
def test_shards_give_the_losses_and_predictions_of_whole_features(seen, number):
    assert_same(*seen[0]["cases"][number])


def test_the_scaler_is_fitted_shard_by_shard(seen):
    for ours, expected in (pair for rank in seen for pair in rank["scalers"]):
        for name in ("mean", "deviation"):
            np.testing.assert_allclose(ours[name] or [], expected[name] or [], atol=1e-12, equal_nan=False)
        assert (ours["kind"], ours["columns"]) == (expected["kind"], expected["columns"])


def test_rows_arrive_and_only_a_windows_first_step_reads_sizes(seen):
    for right, reads in (form for rank in seen for form in rank["rows"]):
        assert right and reads[1:] == [0, 0]


def test_ranks_with_different_free_memory_choose_alike(seen):
    expected = [("Table", False), ("ShardedTable", False), ("HotTable", True)]
    assert all([choice[:2] for choice in rank["memory"]] == expected for rank in seen)
    for *_, learnt in seen[0]["memory"]:
        assert_same(learnt, seen[0]["cases"][list(METHODS).index("sage")][0])


def test_no_step_waits_on_the_host_for_other_ranks(seen):
    assert all(steps == 50 and 0 < waits <= 6 for rank in seen for waits, steps in rank["waits"])
