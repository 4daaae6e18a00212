from unittest.mock import Mock

import numpy as np
import pyarrow.csv
import pytest
from click.testing import CliRunner

from benchmarks import graphs, partition
from dglsamp.store.partition import multilevel


@pytest.mark.parametrize(("name", "scale"), [("arxiv", 0.05), ("reddit", 0.02), ("products", 0.003)])
def test_stand_ins_have_their_shape(name, scale):
    shape, graph = graphs.SHAPES[name], graphs.generate(name, scale)
    nodes = round(shape.nodes * scale)
    matrix = partition.symmetric(graph.src, graph.dst, nodes)
    assert matrix.nnz == 2 * len(graph.src) == pytest.approx(shape.edges * scale, abs=2)
    assert graph.features.shape == (nodes, shape.features) and graph.features.dtype == np.float32
    assert np.bincount(graph.split) / nodes == pytest.approx(shape.split, abs=0.03)
    degrees = np.diff(matrix.indptr)
    assert degrees.max() > 10 * np.median(degrees)
    assert 0.3 < np.mean(graph.labels[graph.src] == graph.labels[graph.dst]) < 0.8
    assert np.median(abs(graph.src - graph.dst)) > nodes / 5  # ids carry no locality


def test_the_files_hold_the_generated_graph(tmp_path):
    result = CliRunner().invoke(graphs.main, ["arxiv", str(tmp_path), "--scale", "0.01", "--seed", "3"])
    assert result.exit_code == 0
    graph = graphs.generate("arxiv", 0.01, 3)
    edges, nodes = (pyarrow.csv.read_csv(tmp_path / f"{name}.csv") for name in ("edges", "nodes"))
    assert edges.to_pydict() == {"src": graph.src.tolist(), "dst": graph.dst.tolist()}
    assert nodes["label"].to_pylist() == graph.labels.tolist()
    assert set(nodes["split"].to_pylist()) == {"train", "val", "test"}
    assert np.array_equal(np.load(tmp_path / "features.npy"), graph.features)


def test_the_multilevel_partitioner_cuts_no_more_edges_than_metis(tmp_path, monkeypatch):
    graphs.write("arxiv", tmp_path, 0.1)
    monkeypatch.setattr("dglsamp.store.partition.METIS_MAX_ENTRIES", 0)  # or METIS would meet itself
    monkeypatch.setattr(multilevel, "multilevel", spy := Mock(wraps=multilevel.multilevel))
    result = CliRunner().invoke(partition.main, [str(tmp_path / "edges.csv"), "--parts", "20"])
    rows = (line.split() for line in result.output.splitlines() if "%" in line)
    cuts = {row[0]: float(row[2].rstrip("%")) for row in rows}
    assert spy.call_args.args[1] == 20
    assert 0 < cuts["dglsamp"] <= cuts["METIS"] < 50
