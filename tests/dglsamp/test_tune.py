import json
import shlex

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from sklearn import metrics

import dglsamp
from dglsamp import DglsampError
from dglsamp.cli.main import main
from tests import graphs
from tests.dglsamp.training.test_leaks import KINDS, relabelled

SHORT = dict(trials=5, epochs=3, seconds=250)


def test_one_model_is_the_best_trial_which_its_command_repeats(learnable, tmp_path):
    result = dglsamp.tune(learnable, tmp_path / "search", models=1, **SHORT)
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
        graphs.stored(source, tmp_path / "g"), tmp_path / "search", trials=4, models=1, epochs=4, metric="mae"
    )
    assert "diverged" in result["trials"][1]["error"] and result["val"] < result["trials"][2]["val"]
    assert result["val"] == pytest.approx(max(result["trials"], key=lambda one: one.get("merit", -9))["val"])


def test_a_budget_too_small_for_one_trial_still_gives_a_run(learnable, tmp_path):
    result = dglsamp.tune(learnable, tmp_path / "search", seconds=0.001)
    assert len(result["trials"]) == 1 and len(dglsamp.predict(result["run"])) == 600


def test_it_needs_validation_nodes(tmp_path):
    with pytest.raises(DglsampError, match="val split"):
        dglsamp.tune(graphs.stored(graphs.communities(val=0), tmp_path / "g"), tmp_path / "search")


def tried(monkeypatch, *changes):
    """Makes these the trials after the default, and keeps them all."""
    changes = iter(changes)
    monkeypatch.setattr(
        "dglsamp.comparison.space.Space.near", lambda self, best, trial: self.default | next(changes)
    )
    monkeypatch.setattr("dglsamp.comparison.search.validation_error", lambda *_: np.inf)


@pytest.mark.parametrize("kind", KINDS)
def test_the_run_predicts_the_mean_of_its_trials_and_is_scored_on_that(tmp_path, monkeypatch, kind):
    g = relabelled(kind, [], tmp_path / "g")
    tried(monkeypatch, dict(plain=True), dict(method="cluster", seed=5))
    result = dglsamp.tune(g, tmp_path / "search", trials=3, epochs=4)
    runs = [
        dglsamp.train(g, output=tmp_path / str(k), **one["options"])["run"]
        for k, one in enumerate(result["trials"])
    ]
    table, *alone = (dglsamp.predict(run).to_pandas() for run in (result["run"], *runs))
    assert result["models"] == 3 and [path.name for path in (tmp_path / "search").glob(".*")] == []
    if kind == "heavy":  # on the scale that it was learnt on
        knee = json.loads((tmp_path / "0/settings.json").read_text())["target"]["knee"]
        expected = knee * np.sinh(np.mean([np.arcsinh(one["prediction"] / knee) for one in alone], 0))
        np.testing.assert_allclose(table["prediction"], expected, rtol=1e-4)
    else:
        like = "prediction" if kind == "number" else "score_"
        expected = np.mean([one.filter(like=like) for one in alone], 0)
        np.testing.assert_allclose(table.filter(like=like), expected, atol=1e-5)
    test = (table["split"] == "test").to_numpy()
    true, predicted = g.store.labels[test], table["prediction"][test]
    if kind == "multi-label":
        chosen = [np.isin(range(3), names) for names in predicted]
        assert result["test"] == pytest.approx(metrics.f1_score(true, chosen, average="micro"))
    else:
        name, score = (
            ("accuracy", metrics.accuracy_score) if g.classes else ("mae", metrics.mean_absolute_error)
        )
        assert result["scores"]["test"][name] == pytest.approx(score(true, predicted), rel=1e-5)


def test_a_clearly_worse_trial_stays_out_of_the_mean(learnable, tmp_path, monkeypatch):
    changes = iter([dict(lr=0.0), dict(seed=1)])
    monkeypatch.setattr(
        "dglsamp.comparison.space.Space.near", lambda self, best, trial: self.default | next(changes)
    )
    result = dglsamp.tune(learnable, tmp_path / "search", trials=3, epochs=12)
    assert not result["trials"][1]["kept"] and result["models"] == sum(
        one["kept"] for one in result["trials"]
    )


def test_a_run_of_several_models_embeds_moves_and_is_replaced_whole_but_does_not_resume(
    learnable, tmp_path, monkeypatch
):
    tried(monkeypatch, dict(seed=1))
    before = dglsamp.predict(dglsamp.tune(learnable, tmp_path / "search", trials=2, epochs=1)["run"])
    run = (tmp_path / "search/run").rename(tmp_path / "moved")
    with pytest.raises(DglsampError, match="averages several models"):
        dglsamp.train(learnable, output=run, resume=True, epochs=2)
    assert dglsamp.predict(run) == before and dglsamp.predict(run, embeddings=True).num_columns == 65
    dglsamp.train(learnable, output=run, overwrite=True, epochs=1)
    assert not (run / "partners").exists() and dglsamp.predict(run) != before
