"""What the default model reads besides the features, on the graph that trained and on others."""

import json

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
import scipy.stats
import torch

import dglsamp
from dglsamp import DglsampError
from dglsamp.features.raw import RawFeatures
from dglsamp.features.scaling import Scaler
from dglsamp.methods.defaults import Shape, configure, model_defaults
from dglsamp.runtime.run import Run
from dglsamp.training.setup import Setup
from tests import graphs

CLASSES = np.arange(600) % 4


def stored(path, seed=0, names="abcd", label="label", noise=1.5, shift=0):
    """Communities under another `seed` have the same ids, and other edges."""
    source, moved = graphs.communities(seed=seed, noise=noise), (np.arange(600) + shift) % 600
    edges = pa.table({"src": moved[source.edges()[0]], "dst": moved[source.edges()[1]]})
    nodes = {"id": moved} | {f"f{k}": column for k, column in enumerate(source.ndata["feat"].numpy().T)}
    if label:
        nodes |= {label: np.array(list(names))[CLASSES], "split": np.resize(["train", "val", "test"], 600)}
    dglsamp.ingest(output=path, edges=edges, nodes=pa.table(nodes), label=label or "none", parts=4)
    return dglsamp.open(path)


def accuracy(run, store, shift=0):
    predicted = dglsamp.predict(run, store=store).sort_by("id")["prediction"].to_numpy()
    return np.mean(np.roll(predicted, -shift) == np.array(list("abcd"))[CLASSES])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("default")
    return dglsamp.train(stored(folder / "g"), output=folder / "run", epochs=40, baselines=False)["run"]


@pytest.mark.parametrize("inputs", [dict(label_hops=0), dict(walk_inputs=False)], ids=str)
def test_walks_and_labels_each_make_up_for_useless_features(tmp_path, inputs):
    g = stored(tmp_path / "g", noise=1000)
    plain = dglsamp.train(g, output=tmp_path / "plain", epochs=60, plain=True)
    assert dglsamp.train(g, output=tmp_path / "run", epochs=60, **inputs)["test"] > plain["test"] + 0.2


def test_it_works_on_the_same_graph_without_labels(run, tmp_path):
    assert accuracy(run, stored(tmp_path / "g", label=None)) > 0.9


def test_an_unrelated_graph_with_the_same_ids_gets_no_walks(run, tmp_path):
    first, second = (stored(tmp_path / str(shift), 1, label=None, shift=shift) for shift in (0, 1))
    assert accuracy(run, first) == accuracy(run, second, shift=1) > 0.75


def test_labels_of_another_column_are_not_read(run, tmp_path):
    stores = stored(tmp_path / "other", names="dcba", label="region"), stored(tmp_path / "none", label=None)
    assert (
        dglsamp.predict(run, store=stores[0])["score_a"] == dglsamp.predict(run, store=stores[1])["score_a"]
    )


def test_labels_are_matched_by_name(run, tmp_path):
    assert accuracy(run, stored(tmp_path / "g", names="zbcd")) > 0.85


def test_predictions_say_which_split_each_node_was_in(run):
    assert dglsamp.predict(run).sort_by("id")["split"].to_pylist() == ["train", "val", "test"] * 200


def test_defaults_follow_the_shape_of_the_data():
    def defaults(nodes, edges, examples, outputs, words=False, **options):
        return model_defaults(
            configure("sage", **options), Shape(nodes, edges, 100, examples, outputs, 1, words)
        )

    assert defaults(3000, 10_000, 140, 7, words=True)["plain"]
    assert not defaults(3000, 10_000, 1600, 7, words=True)["plain"]
    assert not defaults(3000, 10_000, 140, 7, words=True, label_hops=2)["plain"]
    sizes = [(3000, 10**4, 140, 7), (200_000, 10**8, 10**5, 41), (10**8, 10**9, 10**6, 172)]
    assert [defaults(*size)["label_hops"] for size in sizes] == [8, 1, 0]
    assert [defaults(*size)["encoder"] for size in sizes] == [True, False, False]
    assert not any(defaults(*sizes[0], inductive=True)[name] for name in ("label_hops", "walk_inputs"))


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("sage", dict(plain=True, label_hops=2), "feeds the head"),
        ("sage", dict(inductive=True, walk_inputs=True), "whole graph"),
        ("sage", dict(unsupervised=True, plain=False), "no head"),
        ("fastgcn", dict(encoder=True), "no-precompute"),
    ],
)
def test_options_that_cannot_go_together(method, options, message):
    with pytest.raises(DglsampError, match=message):
        configure(method, **options)


def test_plain_has_only_the_graph_layers(learnable, tmp_path):
    dglsamp.train(learnable, output=tmp_path / "run", epochs=1, plain=True)
    assert set(graphs.weights_of(tmp_path / "run")) == {
        f"layers.{k}.{part}" for k in "01" for part in ("weight", "bias")
    }
    assert json.loads((tmp_path / "run/settings.json").read_text())["scaler"]["quantiles"] is None


def test_the_kept_weights_are_the_running_average(learnable, tmp_path):
    averages = [0]
    for epoch in (1, 2, 3):  # of one step each
        result = dglsamp.train(learnable, "full", tmp_path / "run", epochs=epoch, resume=True)
        weights = Run(tmp_path / "run").tensors("checkpoint.pt")["weights"]["layers.1.weight"]
        averages.append(averages[-1] + (weights - averages[-1]) * 10 / (epoch + 9))
    assert result["best_epoch"] > 1  # after one step, the average is the weights
    torch.testing.assert_close(
        graphs.weights_of(tmp_path / "run")["layers.1.weight"], averages[result["best_epoch"]]
    )


def test_skewed_amounts_become_normal_whether_sparse_or_dense():
    rng = np.random.default_rng(0)
    table = np.c_[np.exp(5 * rng.normal(size=4000)), rng.random((4000, 40)) < 0.1].astype(np.float32)
    scaler = Scaler.fit("auto", RawFeatures.of(table), np.arange(4000), by_quantiles=True)
    scaled, ranks = scaler.apply(table), scipy.stats.rankdata(table[:, 0]) / 4001
    inner = abs(ranks - 0.5) < 0.45
    np.testing.assert_allclose(scaled[inner, 0], scipy.stats.norm.ppf(ranks[inner]), atol=0.15)
    np.testing.assert_allclose(scaler.apply(sp.csr_array(table)).toarray(), scaled, atol=1e-6)


@pytest.mark.parametrize("count", [1, 40])
def test_labels_of_one_class_alone_mislead_nothing(run, tmp_path, count):
    nodes = pa.table({"id": range(0, 4 * count, 4), "label": ["a"] * count, "split": ["train"] * count})
    source = graphs.communities()
    features = {"id": range(600)} | {f"f{k}": x for k, x in enumerate(source.ndata["feat"].numpy().T)}
    edges = pa.table(dict(zip(("src", "dst"), (ends.numpy() for ends in source.edges()))))
    dglsamp.ingest(output=tmp_path / "g", edges=edges, nodes=pa.table(features).join(nodes, "id"), like=run)
    assert accuracy(run, tmp_path / "g") > 0.9
    splits = dglsamp.predict(run, store=tmp_path / "g").sort_by("id")["split"].to_pylist()
    assert splits == ["train" if k % 3 == 0 or k in range(0, 4 * count, 4) else None for k in range(600)]


@pytest.mark.parametrize(
    ("held_out", "hops"), [(np.arange(600) % 5 == 0, 8), (CLASSES == 3, 0)], ids=["random", "apart"]
)
def test_labels_and_walks_are_inputs_only_where_the_held_out_nodes_lie_among_the_others(
    tmp_path, held_out, hops
):
    source = graphs.communities()
    source.ndata["test_mask"] = torch.tensor(held_out)
    source.ndata["train_mask"], source.ndata["val_mask"] = (
        source.ndata[name] & ~source.ndata["test_mask"] for name in ("train_mask", "val_mask")
    )
    config = Setup(graphs.stored(source, tmp_path / "g"), configure("sage"), torch.device("cpu")).config
    assert (config.label_hops, config.walk_inputs) == (hops, bool(hops))
