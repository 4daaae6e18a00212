"""Metrics, baselines and the report, held against the predictions that a user gets."""

import json
from html.parser import HTMLParser

import numpy as np
import pyarrow as pa
import pytest
import torch
from sklearn import metrics
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dglsamp
from dglsamp import DglsampError
from dglsamp.features.raw import RawFeatures
from dglsamp.features.scaling import Scaler
from dglsamp.methods.defaults import configure
from dglsamp.runtime.run import Run
from dglsamp.tasks.baselines import Baselines
from dglsamp.tasks.standing import verdict
from dglsamp.tasks.supervised import Supervised
from dglsamp.tasks.targets.numbers import has_heavy_tail
from dglsamp.tasks.trend import Trend
from tests import graphs

CLASSES = np.arange(600) % 4


def stored(path, labels, noise=1.5, **options):
    source = graphs.communities(noise=noise)
    edges = pa.table(dict(zip(("src", "dst"), (ends.numpy() for ends in source.edges()))))
    nodes = {"id": range(600), "label": labels} | {
        f"f{k}": x for k, x in enumerate(source.ndata["feat"].numpy().T)
    }
    dglsamp.ingest(output=path, edges=edges, nodes=pa.table(nodes), parts=4, **options)
    return dglsamp.open(path)


def predicted(result, labels, split="test"):
    table = dglsamp.predict(result["run"]).to_pandas().query("split == @split")
    return labels[table["id"]], table


def noisy(classes, share=0.15):
    rng = np.random.default_rng(3)
    return np.where(rng.random(600) < share, rng.permutation(classes), classes)


def test_uneven_classes_are_scored_by_auc_with_a_threshold_from_validation(tmp_path):
    labels = np.where(noisy(CLASSES) == 0, "fraud", "ok")
    result = dglsamp.train(stored(tmp_path / "g", labels, 3), output=tmp_path / "run", epochs=10)
    (true, table), scores = predicted(result, labels), result["scores"]["test"]
    assert result["metric"] == "auc" and scores["positive"] == "fraud"
    assert result["test"] == pytest.approx(metrics.roc_auc_score(true == "fraud", table["score_fraud"]))
    assert scores["ap"] == pytest.approx(
        metrics.average_precision_score(true == "fraud", table["score_fraud"])
    )
    assert scores["confusion"] == metrics.confusion_matrix(true, table["prediction"]).tolist()
    assert scores["classes"][0]["recall"] == np.mean(table["prediction"][true == "fraud"] == "fraud")
    assert ((table["prediction"] == "fraud") == (table["score_fraud"] > scores["threshold"])).all()
    true, table = predicted(result, labels, "val")
    tried = [table["score_fraud"] > cut for cut in 1 / (1 + np.exp(np.arange(-4, 4, 0.25)))]
    best = max(metrics.f1_score(true == "fraud", chosen, average="macro") for chosen in tried)
    assert metrics.f1_score(true, table["prediction"], average="macro") >= best


@pytest.mark.parametrize(
    ("labels", "metric"),
    [(CLASSES % 2, "accuracy"), (CLASSES, "accuracy"), (np.where(np.arange(600) % 8 < 6, 0, CLASSES), "f1")],
)
def test_the_default_metric_follows_the_balance_of_the_classes(tmp_path, labels, metric):
    assert (
        dglsamp.train(stored(tmp_path / "g", labels), output=tmp_path / "run", epochs=1)["metric"] == metric
    )


@pytest.mark.parametrize("metric", ["accuracy", "f1", "auc", "ap"])
def test_the_metric_chooses_the_epoch(tmp_path, metric):
    labels = noisy(CLASSES)
    result = dglsamp.train(
        stored(tmp_path / "g", labels, 3), output=tmp_path / "run", epochs=12, metric=metric
    )
    true, table = predicted(result, labels, "val")
    scores, cells = table.filter(like="score_").to_numpy(), np.eye(4)[true]
    expected = {
        "accuracy": metrics.accuracy_score(true, table["prediction"]),
        "f1": metrics.f1_score(true, table["prediction"], average="macro"),
        "auc": metrics.roc_auc_score(cells, scores),
        "ap": metrics.average_precision_score(cells, scores),
    }
    assert {name: result["scores"]["val"][name] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert (
        result["val"]
        == max(row["val"] for row in Run(result["run"]).metrics())
        == result["scores"]["val"][metric]
    )


def test_multi_label_scores(tmp_path):
    source = graphs.communities(multilabel=True, noise=3)
    result = dglsamp.train(
        graphs.stored(source, tmp_path / "g"), output=tmp_path / "run", epochs=3, metric="f1"
    )
    true, table = predicted(result, source.ndata["label"].numpy())
    chosen, scores = (
        np.array([np.isin(range(3), names) for names in table["prediction"]]),
        result["scores"]["test"],
    )
    assert result["test"] == pytest.approx(metrics.f1_score(true, chosen, average="macro"))
    assert scores["micro_f1"] == pytest.approx(metrics.f1_score(true, chosen, average="micro"))
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(true, table.filter(like="score_")), abs=1e-4)
    precision = metrics.precision_score(true, chosen, average=None)
    assert [row["precision"] for row in scores["classes"]] == pytest.approx(precision)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (1.7e12, 1e3), (0, -1e-9)])
def test_a_regression_predicts_in_the_users_unit(tmp_path, origin, unit):
    labels = origin + unit * (CLASSES + np.random.default_rng(0).normal(0, 0.2, 600))
    result = dglsamp.train(
        stored(tmp_path / "g", labels, label_kind="number"), output=tmp_path / "run", epochs=25
    )
    true, table = predicted(result, labels)
    assert list(table) == ["id", "prediction", "split"] and result["metric"] == "r2"
    assert (
        result["test"] == pytest.approx(metrics.r2_score(true, table["prediction"]), rel=1e-4)
        and result["test"] > 0.8
    )
    assert result["scores"]["test"]["mae"] == pytest.approx(
        np.abs(true - table["prediction"]).mean(), rel=1e-4
    )


def test_residuals_of_nearby_training_nodes_correct_a_regression(tmp_path):
    labels = CLASSES + np.random.default_rng(0).normal(0, 0.2, 600)
    result = dglsamp.train(stored(tmp_path / "g", labels), "full", tmp_path / "run", epochs=1)
    true, table = predicted(result, labels, "val")
    assert result["val"] == pytest.approx(metrics.r2_score(true, table["prediction"]), rel=1e-4)
    assert result["val"] > Run(result["run"]).metrics()[0]["val"] + 0.2


@pytest.mark.parametrize("wild", ["tail", "typo"])
def test_wild_labels_do_not_spoil_the_others(tmp_path, wild):
    labels = np.exp(CLASSES + np.random.default_rng(0).normal(0, 0.1, 600))
    labels[::30] *= 3.0 ** np.arange(20) if wild == "typo" else np.arange(1, 21) ** 2
    result = dglsamp.train(stored(tmp_path / "g", labels), output=tmp_path / "run", epochs=40)
    true, table = predicted(result, labels)
    assert result["metric"] == "mae" and np.median(abs(table["prediction"] / true - 1)) < 0.3
    assert result["val"] <= min(row["val"] for row in Run(result["run"]).metrics())


def test_ordinary_numbers_have_no_heavy_tail():
    rng = np.random.default_rng(0)
    ordinary = rng.normal(size=2000), rng.exponential(size=2000), rng.random(2000) < 0.01, np.zeros(2000)
    assert not any(has_heavy_tail(labels * 1.0) for labels in ordinary) and has_heavy_tail(
        rng.lognormal(0, 2, 2000)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(metric="mae"), "must be one of accuracy"),
        (dict(task="regress"), "label-kind number"),
        (dict(threshold=0.3), "two classes"),
    ],
)
def test_options_that_do_not_suit_the_labels(learnable, tmp_path, options, message):
    with pytest.raises(DglsampError, match=message):
        dglsamp.train(learnable, output=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_one_class_among_the_validation_nodes_leaves_the_choice_to_the_loss(tmp_path, baselines):
    source = graphs.communities()
    source.ndata["label"] = torch.tensor(CLASSES == 0).long() * ~source.ndata["val_mask"]
    result = dglsamp.train(graphs.stored(source, tmp_path / "g"), output=tmp_path / "run", epochs=4)
    assert result["val"] is None and result["beats_baselines"] is None and result["test"] > 0.6
    assert result["best_epoch"] == min(Run(result["run"]).metrics(), key=lambda row: row["val_loss"])["epoch"]


def test_each_baseline_wins_where_it_should(tmp_path, baselines):
    def scores(name, labels, noise):
        result = dglsamp.train(
            stored(tmp_path / name, labels, noise), "full", tmp_path / f"{name}-run", epochs=1
        )
        assert not result["beats_baselines"] and "does not beat" in result["verdict"]
        return {name: both["test"] for name, both in result["baselines"].items()}

    by_edges = scores("edges", CLASSES, 1000)
    assert by_edges["label propagation"] > 0.9 and max(by_edges["no graph"], by_edges["constant"]) < 0.4
    source = graphs.communities(noise=1000)
    own, mean = (
        source.ndata["feat"][:, 0].numpy(),
        graphs.propagation(graphs.adjacency(source), dglsamp.Norm("mean")),
    )
    by_features, by_means = scores("own", own > 0, 1000), scores("means", mean @ own > 0, 1000)
    assert by_features["no graph"] > 0.95 and by_features["label propagation"] < 0.65
    assert by_means["boosting"] > 0.95 and by_means["no graph"] < 0.65


def test_baselines_on_a_sample_of_the_graph_score_alike(learnable, tmp_path, baselines, monkeypatch):
    whole = dglsamp.train(learnable, "full", tmp_path / "whole", epochs=1)["baselines"]
    for name, value in (
        ("_MOST_NODES", 120),
        ("_MOST_NEIGHBOURS", 900),
        ("_PROPAGATION_WORK", 1),
        ("_COLUMNS", 4),
    ):
        monkeypatch.setattr(f"dglsamp.tasks.baselines.{name}", value)
    for name, both in dglsamp.train(learnable, "full", tmp_path / "part", epochs=1)["baselines"].items():
        assert both["test"] == pytest.approx(whole[name]["test"], abs=0.2), name
        assert both != whole[name]


def test_the_verdict_knows_errors_from_scores_and_noise_from_a_lead():
    assert verdict("mae", 1.0, "constant", 2.0, 0.1)["beats_baselines"]
    assert "does not beat" in verdict("r2", 0.1, "constant", 0.2, 0.01)["verdict"]
    assert "within the noise" in verdict("auc", 0.81, "boosting", 0.8, 0.01)["verdict"]


def test_the_report_keeps_names_as_text(tmp_path, baselines):
    names = np.array(["<script>a", "b&c", "<img src=x>", "d"])
    result = dglsamp.train(stored(tmp_path / "<b>.store", names[CLASSES]), output=tmp_path / "run", epochs=8)
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed((tmp_path / "run/report.html").read_text())
    assert "svg" in tags and not tags & {"script", "img", "b"}
    assert {*names, "label propagation", result["verdict"], f"{result['test']:.4f}"} <= set(texts)
    assert json.loads((tmp_path / "run/result.json").read_text()) == result


def test_the_callback_and_tensorboard_get_every_epoch_once(learnable, tmp_path):
    rows = []
    for epochs in (2, 4):
        options = dict(epochs=epochs, resume=True, callback=rows.append, tensorboard=tmp_path / "logs")
        dglsamp.train(learnable, output=tmp_path / "run", **options)
    assert rows == Run(tmp_path / "run").metrics() and len(rows) == 4
    events = EventAccumulator(str(tmp_path / "logs")).Reload().Scalars("val")
    assert [(event.step, event.value) for event in events] == [
        (row["epoch"], pytest.approx(row["val"])) for row in rows
    ]


@pytest.mark.parametrize("inductive", [False, True])
def test_a_linear_trend_is_followed_past_the_training_range(tmp_path, baselines, inductive):
    rng, day = np.random.default_rng(0), np.arange(600.0)
    source = graphs.communities()
    edges = pa.table(dict(zip(("src", "dst"), (ends.numpy() for ends in source.edges()))))
    labels, split = 3 * day + rng.normal(0, 5, 600), np.repeat(["train", "val", "test"], [400, 100, 100])
    nodes = pa.table({"id": range(600), "age": day + rng.random(600), "label": labels, "split": split})
    dglsamp.ingest(output=tmp_path / "g", edges=edges, nodes=nodes)
    result = dglsamp.train(tmp_path / "g", output=tmp_path / "run", epochs=5, inductive=inductive)
    true, table = predicted(result, labels)
    assert result["test"] == pytest.approx(metrics.r2_score(true, table["prediction"]), rel=1e-5)
    assert (
        min(result["test"], result["baselines"]["no graph"]["test"]) > 0.99 and not result["beats_baselines"]
    )


def test_mostly_zero_labels_get_their_mean_and_not_their_median(tmp_path):
    rng = np.random.default_rng(0)
    labels = (rng.random(600) < 0.1 * CLASSES) * rng.lognormal(3, 1, 600)
    result = dglsamp.train(stored(tmp_path / "g", labels), output=tmp_path / "run", epochs=10)
    assert result["metric"] == "r2"
    assert predicted(result, labels)[1]["prediction"].mean() == pytest.approx(labels.mean(), rel=0.5)


def test_a_trend_goes_on_only_where_the_training_rows_do():
    rng, day = np.random.default_rng(0), np.arange(600.0)
    table = np.c_[day, rng.normal(size=(600, 4))].astype(np.float32)
    table[599, 4] = 9999
    raw, train, later = RawFeatures.of(table), np.arange(400), np.arange(400, 600)
    rest = table[:, 1:] @ [3, 3, 3, 1] + rng.normal(size=600)
    rising, levelling = (
        Trend.fit(raw, train, (part + rest)[train])[0].at(raw, later) for part in (day, day.clip(max=300))
    )
    np.testing.assert_allclose(rising[:-1], (day + rest)[400:-1], atol=6)
    assert rising[-1] < 650 and levelling.max() < 400


def test_labels_that_are_never_negative_get_no_negative_prediction(tmp_path):
    labels = (10 * graphs.communities().ndata["feat"][:, 0].numpy().astype(float)).clip(0)
    result = dglsamp.train(stored(tmp_path / "g", labels), output=tmp_path / "run", epochs=2)
    assert predicted(result, labels)[1]["prediction"].min() == 0


def test_baselines_do_not_take_unknown_cells_for_a_no(tmp_path):
    source = graphs.communities(multilabel=True)
    edges = pa.table(dict(zip(("src", "dst"), (ends.numpy() for ends in source.edges()))))
    unknown = np.random.default_rng(0).random(600) < 0.7
    nodes = pa.table(
        {"id": range(600), "p": (CLASSES == 0) * 1, "q": pa.array((CLASSES < 3) * 1, mask=unknown)}
    )
    dglsamp.ingest(output=tmp_path / "g", edges=edges, nodes=nodes, label=["p", "q"])
    g = dglsamp.open(tmp_path / "g")
    prior = Baselines(Supervised(g, g, configure("sage")), Scaler()).prior
    np.testing.assert_allclose(prior, [0.25, 0.75], atol=0.1)
