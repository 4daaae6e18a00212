"""Labels are inputs of the default model, so each way in which one could leak is a test."""

import numpy as np
import pytest
import torch

import dglsamp
from dglsamp.features.known_labels import label_inputs
from dglsamp.features.spreading import Spreader
from dglsamp.graph.norm import Norm
from dglsamp.runtime.run import Run
from tests import graphs

KINDS = ["binary", "classes", "multi-label", "number", "heavy"]


def labels_of_kind(kind, classes, rng):
    return {
        "binary": classes == 0,
        "classes": classes,
        "multi-label": np.c_[classes % 2, classes // 2, classes == 3],
        "number": classes + rng.normal(size=len(classes)),
        "heavy": np.exp(2 * classes + 2 * rng.normal(size=len(classes))),
    }[kind] * 1


def relabelled(kind, changed, path):
    """The communities, with the labels of the `changed` splits drawn anew."""
    source, rng = graphs.communities(), np.random.default_rng(1)
    labels = labels_of_kind(kind, np.arange(600) % 4, rng)
    others = labels_of_kind(kind, rng.choice(4, 600, p=[0.7, 0.1, 0.1, 0.1]), rng)
    for split in changed:
        mask = source.ndata[f"{split}_mask"].numpy()
        labels[mask] = others[mask]
    source.ndata["label"] = torch.tensor(labels)
    return graphs.stored(source, path)


@pytest.mark.parametrize("method", ["sage", "cluster"])
@pytest.mark.parametrize("kind", KINDS)
def test_held_out_labels_change_no_gradient(tmp_path, kind, method):
    states = []
    for name, changed in (("true", []), ("changed", ["val", "test"])):
        dglsamp.train(relabelled(kind, changed, tmp_path / name), method, tmp_path / f"{name}-run", epochs=3)
        states.append(Run(tmp_path / f"{name}-run").tensors("checkpoint.pt")["optimiser"])
    assert all(torch.equal(ours, theirs) for pair in zip(*states) for ours, theirs in zip(*pair))


def without_test_scores(value):
    ignored = "test", "run", "report", "seconds_per_epoch"
    if not isinstance(value, dict):
        return value
    return {name: without_test_scores(item) for name, item in value.items() if name not in ignored}


@pytest.mark.parametrize("kind", KINDS)
def test_test_labels_change_nothing_but_the_test_scores(tmp_path, baselines, kind):
    true, changed = (
        dglsamp.train(relabelled(kind, changed, tmp_path / name), "full", tmp_path / f"{name}-run", epochs=8)
        for name, changed in (("true", []), ("changed", ["test"]))
    )
    assert without_test_scores(true) == without_test_scores(changed) and true["test"] != changed["test"]
    assert dglsamp.predict(true["run"]) == dglsamp.predict(changed["run"])


@pytest.mark.parametrize("method", ["sage", "cluster"])
def test_coin_tosses_score_at_chance(tmp_path, baselines, method):
    source = graphs.communities(3000, val=0.1)
    source.ndata["label"] = torch.randint(2, (3000,))
    result = dglsamp.train(
        graphs.stored(source, tmp_path / "g"), method, tmp_path / "run", epochs=12, metric="auc"
    )
    for scores in (result, *result["baselines"].values()):
        assert scores["test"] == pytest.approx(0.5, abs=0.05)  # three standard errors
    # A leak into the training rows would show there first.
    assert Run(tmp_path / "run").metrics()[2]["loss"] > 0.65 and not result["beats_baselines"]


def test_no_label_reaches_its_own_row_and_all_others_are_as_the_dense_products(pair):
    (g, a), rng = pair, np.random.default_rng(0)
    nodes, soft = np.arange(0, 24, 2), rng.random((12, 2), np.float32)

    def inputs(labels):
        return np.column_stack(list(label_inputs(Spreader(g.topology), g.store.ids, nodes, labels, 3, 0.5)))

    before = inputs(soft)
    for place, node in enumerate(nodes):
        np.testing.assert_array_equal(
            inputs(soft + 9 * (np.arange(12) == place)[:, None])[node], before[node]
        )
    sums, expected = np.zeros((24, 3)), []
    sums[nodes] = np.c_[soft, np.ones(12)]
    for norm in ("mean", "row", "row"):
        sums = graphs.propagation(a, Norm(norm)) @ sums
        expected += [sums * [2, 2, 1] / (sums[:, 2:] + 0.1)]
    np.testing.assert_allclose(before[1::2], np.column_stack(expected)[1::2], atol=1e-5)
