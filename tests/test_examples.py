import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

from tests import graphs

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
