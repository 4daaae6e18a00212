import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

from tests import graphs
from tests.dglsamp import tomorrow

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def scores_of(tmp_path, monkeypatch, capsys):
    def run(name, source=None):
        source = graphs.communities(2000, noise=1.2) if source is None else source
        store = graphs.stored(source, tmp_path / "g", parts=8).store
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr("sys.argv", [name, str(store.path)])
        torch.manual_seed(0)
        np.random.seed(0)  # DGL's loader shuffles with it
        graphs.dgl.seed(0)
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return [float(score) for score in re.findall(r"(?:accuracy|AUC) ([\d.]+)", capsys.readouterr().out)]

    return run


@pytest.mark.parametrize("name", ["sage", "fastgcn", "vrgcn", "asgcn", "cluster"])
def test_each_methods_example_learns(scores_of, name):
    (accuracy,) = scores_of(name)
    assert accuracy > 0.85


@pytest.mark.parametrize(("name", "runs", "floor"), [("drop_in", 2, 0.85), ("link_prediction", 3, 0.65)])
def test_a_dgl_program_scores_the_same_with_our_sampler(scores_of, name, runs, floor):
    scores = scores_of(name)
    assert len(scores) == runs and min(scores) > floor and max(scores) - min(scores) < 0.03


def test_the_links_of_a_random_graph_cannot_be_predicted(scores_of):
    source = graphs.from_pairs(np.random.default_rng(0).integers(2000, size=(6000, 2)), 2000)
    del source.ndata["feat"]
    scores = scores_of("link_prediction", source)
    assert len(scores) == 3 and all(abs(score - 0.5) < 0.06 for score in scores), scores


def test_the_web_server_answers_for_old_and_new_nodes(tmp_path):
    today, (nodes, edges) = tomorrow.cut(*tomorrow.members(), 2)
    store = tomorrow.ingested(tmp_path / "store", today, label="club", feature_columns=["age", "city"])
    graphs.dglsamp.train(store, output=tmp_path / "run", epochs=2, baselines=False)
    client = runpy.run_path(str(EXAMPLES / "serve.py"))["create_app"](tmp_path / "run").test_client()
    for mistake, cause in (({"ids": ["nobody"]}, "nobody"), ({"nodes": "nodes.csv"}, "list"), ([], "object")):
        response = client.post("/predict", json=mistake)
        assert response.status_code == 400 and cause in response.json["error"]
    for asked, given in (
        ({"ids": ["m3", "m1"]},) * 2,
        ({"nodes": nodes.to_pylist(), "edges": edges.to_pylist()}, {"nodes": nodes, "edges": edges}),
    ):
        assert (
            client.post("/predict", json=asked).json
            == graphs.dglsamp.predict(tmp_path / "run", **given).to_pylist()
        )
