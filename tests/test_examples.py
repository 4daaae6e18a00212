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
    def run(name):
        store = graphs.stored(graphs.communities(2000, noise=1.2), tmp_path / "g", parts=8).store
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
