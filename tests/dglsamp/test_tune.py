import json
import shlex

import pytest
import torch
from click.testing import CliRunner

import dglsamp
from dglsamp import DglsampError
from dglsamp.cli.main import main
from tests import graphs

SHORT = dict(trials=5, epochs=3, seconds=250)


def test_it_ends_with_the_best_trial_as_a_run_that_its_command_repeats(learnable, tmp_path):
    result = dglsamp.tune(learnable, tmp_path / "search", **SHORT)
    best = max(result["trials"], key=lambda trial: trial["merit"])
    assert len(result["trials"]) == 5 and (result["options"], result["val"]) == (best["options"], best["val"])
    assert json.loads((tmp_path / "search/tune.json").read_text()) == result
    assert result["default_val"] == dglsamp.train(learnable, output=tmp_path / "default", epochs=3)["val"]
    assert (
        CliRunner().invoke(main, [*shlex.split(result["command"])[1:], "-o", tmp_path / "again"]).exit_code
        == 0
    )
    assert dglsamp.predict(result["run"]) == dglsamp.predict(tmp_path / "again")
    with pytest.raises(DglsampError, match="holds a search"):
        dglsamp.tune(learnable, tmp_path / "search", **SHORT)
    assert dglsamp.tune(learnable, tmp_path / "search", trials=1, epochs=1, overwrite=True)["epochs"] == 1


def test_test_labels_do_not_steer_it(tmp_path):
    source, searches = graphs.communities(), []
    for name in ("true", "changed"):
        result = dglsamp.tune(graphs.stored(source, tmp_path / name), tmp_path / f"{name}-search", **SHORT)
        searches.append([(trial["options"], trial["val"]) for trial in result["trials"]])
        source.ndata["label"][source.ndata["test_mask"]] = 0
    assert searches[0] == searches[1]


def test_errors_are_minimised_and_a_failed_trial_ends_nothing(tmp_path, monkeypatch):
    source = graphs.communities()
    source.ndata["label"] = source.ndata["label"] + torch.rand(600)
    changes = iter([dict(lr=1e6, layers=12, plain=True), dict(lr=0.0), dict(hidden=128)])
    monkeypatch.setattr("dglsamp.comparison.space.Space.near", lambda self, best, trial: best | next(changes))
    result = dglsamp.tune(
        graphs.stored(source, tmp_path / "g"), tmp_path / "search", trials=4, epochs=4, metric="mae"
    )
    assert "diverged" in result["trials"][1]["error"] and result["val"] < result["trials"][2]["val"]
    assert result["val"] in (result["default_val"], result["trials"][3]["val"])


def test_a_budget_too_small_for_one_trial_still_gives_a_run(learnable, tmp_path):
    result = dglsamp.tune(learnable, tmp_path / "search", seconds=0.001)
    assert len(result["trials"]) == 1 and len(dglsamp.predict(result["run"])) == 600


def test_it_needs_validation_nodes(tmp_path):
    with pytest.raises(DglsampError, match="val split"):
        dglsamp.tune(graphs.stored(graphs.communities(val=0), tmp_path / "g"), tmp_path / "search")
