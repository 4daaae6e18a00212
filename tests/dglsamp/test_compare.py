import json
import shlex

import numpy as np
import pyarrow as pa
import pytest

import dglsamp
from dglsamp import DglsampError
from dglsamp.comparison import compare
from dglsamp.comparison.estimators import bias_and_variance
from dglsamp.comparison.trial import trial
from dglsamp.comparison.verdict import judge
from tests import graphs


def test_a_known_bias_and_variance_are_recovered():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(4000), 3)
    for bias in (0.0, 0.3):
        errors = 2 * (bias + 0.5 * rng.normal(size=(len(groups), 16)))  # on exact entries of 2
        measured = bias_and_variance(groups, errors, np.full(len(groups), 4 * 16))
        assert measured["bias"] == pytest.approx(bias, abs=0.05) and measured["variance"] == pytest.approx(
            0.25, rel=0.03
        )


def test_measured_errors_tell_the_estimators_apart(learnable):
    def errors(method, **options):
        return trial(str(learnable.store.path), method, 1, "cpu", dict(seconds=60, epochs=20, **options))

    exact, cluster = errors("full"), errors("cluster", parts_per_batch=2)
    ns, cv = (errors("vrgcn", estimator=name, dropout=0.0) for name in ("ns", "cv"))
    assert max(*exact["aggregation"].values(), *exact["gradient"].values()) < 1e-4
    assert ns["aggregation"]["bias"] < 0.03 < cluster["aggregation"]["bias"]
    assert 0 < cv["aggregation"]["variance"] < ns["aggregation"]["variance"] / 10


def judged(trials, val_nodes):
    error = (0.9 * 0.1 / val_nodes) ** 0.5
    for one in trials:
        one["val_error"] = error
    return judge(trials, "accuracy", {})


def made_up(method, vals, seconds, test):
    runs = [dict(val=val, test=test, seconds_per_epoch=1, curve=[[seconds, val]]) for val in vals]
    return {"method": method, "runs": runs}


def test_the_quickest_within_the_noise_of_the_best_validation_score_is_recommended():
    trials = [
        made_up("best", [0.90, 0.91, 0.92], 9, test=0.5),
        made_up("tied", [0.895, 0.905, 0.915], 2, test=0.5),
        made_up("worse", [0.80, 0.81, 0.82], 1, test=1.0),
    ]
    verdict = judged(trials, 10_000)
    assert (verdict["best"], verdict["recommended"]) == ("best", "tied") and "within the noise" in verdict[
        "reason"
    ]
    assert [trial["seconds_to_target"] for trial in trials] == [9, 2, None]
    assert "more than the noise" in judged(trials[::2], 10_000)["reason"]


@pytest.mark.parametrize("vals", [[0.70, 0.85], [0.80, 0.99], [0.83, 0.99], [0.75, 0.80, 0.95]], ids=str)
def test_noise_earns_no_mark_and_no_recommendation(vals):
    trials = [made_up("steady", [0.90, 0.902, 0.901][: len(vals)], 9, 0), made_up("noisy", vals, 1, 0)]
    assert judged(trials, 1000)["recommended"] == "steady"
    assert [trial["within_noise"] for trial in trials] == [True, False]


def test_a_noisy_best_method_does_not_tie_with_far_worse_ones():
    trials = [made_up("best", [0.80, 0.95], 9, 0), made_up("worse", [0.75, 0.75], 1, 0)]
    judged(trials, 1000)
    assert [trial["within_noise"] for trial in trials] == [True, False]


def test_one_lucky_seed_of_two_does_not_make_a_method_the_quickest():
    trials = [made_up("steady", [0.9, 0.9], 5, 0), made_up("lucky", [0.9, 0.9], 60, 0)]
    trials[1]["runs"][0]["curve"] = [[1, 0.9]]
    assert judged(trials, 1000)["recommended"] == "steady"


def test_a_comparison_in_which_all_fail_leaves_the_earlier_one(learnable, tmp_path, monkeypatch):
    (tmp_path / "compare.json").write_text("earlier")
    monkeypatch.setattr(compare, "_trial", lambda job: {"error": "the loss diverged"})
    with pytest.raises(DglsampError, match="every method failed"):
        dglsamp.compare(learnable, "sage", tmp_path, overwrite=True)
    assert (tmp_path / "compare.json").read_text() == "earlier"


def test_a_failure_loses_nothing_and_names_stay_text(tmp_path, monkeypatch):
    source, store = graphs.communities(), tmp_path / "<img src=x> 's.store"
    edges = pa.table(dict(zip(("src", "dst"), (ends.numpy() for ends in source.edges()))))
    nodes = pa.table({"id": range(600), "label": ["<script>a", "b", "c", "d"] * 150})
    dglsamp.ingest(output=store, edges=edges, nodes=nodes)
    run = compare._trial
    monkeypatch.setattr(
        compare, "_trial", lambda job: run(job | {"device": "<b>"} if job["method"] == "full" else job)
    )
    result = dglsamp.compare(store, "full,cluster", tmp_path / "out", seeds=2, epochs=3, hidden=8)
    assert "unknown device" in result["methods"][0]["error"] and len(result["methods"][1]["runs"]) == 2
    assert shlex.split(result["command"]) == [
        "dglsamp",
        "train",
        str(store),
        *["--method", "cluster", "--epochs", "3", "--hidden", "8"],
    ]
    assert json.loads((tmp_path / "out/compare.json").read_text()) == result
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;script&gt;a" in page and not any(
        text in page for text in ("<script", "<img src=x", "<b>", "http")
    )
    with pytest.raises(DglsampError, match="holds a comparison"):
        dglsamp.compare(store, "sage", tmp_path / "out")


def test_a_store_replaced_between_methods_ends_the_comparison(tmp_path, monkeypatch):
    def replace_store(job):
        graphs.stored(graphs.communities(seed=1), tmp_path / "g", overwrite=True)
        return {"error": "none"}

    monkeypatch.setattr(compare, "_trial", replace_store)
    with pytest.raises(DglsampError, match="was replaced"):
        dglsamp.compare(graphs.stored(graphs.communities(), tmp_path / "g"))
