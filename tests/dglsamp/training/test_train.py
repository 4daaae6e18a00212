import json
import math

import numpy as np
import pytest
import torch

import dglsamp
from dglsamp import DglsampError
from dglsamp.methods import METHODS
from dglsamp.methods.defaults import configure, presets
from dglsamp.runtime.run import Run
from dglsamp.runtime.transfer import CPU
from dglsamp.training.setup import Setup
from dglsamp.training.trainer import Trainer
from tests import graphs

VARIANTS = [(name, {}) for name in METHODS] + [
    ("sage", dict(aggregator="gcn", l2_norm=True)),
    ("sage", dict(aggregator="pool", replace=True)),
    ("sage", dict(aggregator="lstm", fanouts=[8], hidden=16)),
    ("sage", dict(weighted_sampling=True)),
    ("sage", dict(unsupervised=True, dropout=0.0, batch_size=128)),
    ("sage", dict(unsupervised=True, l2_norm=False, dropout=0.0, batch_size=128)),
    ("sage", dict(unsupervised=True, walk_loss="sigmoid", dropout=0.0, batch_size=128)),
    ("sage", dict(amp=True, fanouts="5,5,5")),
    ("fastgcn", dict(precompute=False, restricted=False, layers=3, residual=True)),
    ("vrgcn", dict(estimator="cv", precompute=False, norm="mean", layer_norm=True, layers=3)),
    ("vrgcn", dict(estimator="ns", layers=1, lr=0.05, fanouts=[6])),
    ("asgcn", dict(attention=True, skip=True, precompute=False, self_weight=1.0)),
    ("cluster", dict(layers=4, diagonal=1.0, root=True, precompute=True, layer_norm=True, residual=True)),
    ("cluster", dict(parts=6, random_parts=True, inductive=True)),
    ("labor", dict(rounds=1)),
    ("saint", dict(mode="edge")),
    ("cluster", dict(aggregator="pool")),
    ("full", dict(aggregator="lstm", hidden=16)),
    ("labor", dict(aggregator="gcn")),
    ("sage", dict(aggregator="gat", weighted_sampling=True)),
    ("sage", dict(aggregator="gat", amp=True)),
    ("labor", dict(aggregator="gat", heads=3, hidden=16)),
    ("cluster", dict(aggregator="gat", layers=3, residual=True, layer_norm=True)),
    ("full", dict(aggregator="gat", heads=1)),
    *((name, dict(unsupervised=True, dropout=0.0)) for name in METHODS if name != "sage"),
]
variants = pytest.mark.parametrize(("method", "options"), VARIANTS, ids=str)


@pytest.fixture(scope="module")
def weighted(tmp_path_factory):
    return graphs.stored(
        graphs.communities(weighted=True), tmp_path_factory.mktemp("weighted") / "g", parts=8
    )


@variants
def test_every_method_learns_from_the_edges_and_predicts_what_it_scored(weighted, tmp_path, method, options):
    result = dglsamp.train(weighted, method, tmp_path / "run", epochs=25, **options)
    assert result["test"] > 0.7  # the features alone give about 0.5
    table, test = dglsamp.predict(tmp_path / "run"), weighted.split("test").numpy()
    assert np.mean(table["prediction"].to_numpy()[test] == weighted.ids(test) % 4) == pytest.approx(
        result["test"]
    )
    metrics = Run(tmp_path / "run").metrics()
    assert len(metrics) == result["epochs"] and metrics[result["best_epoch"] - 1]["val"] == max(
        m["val"] for m in metrics
    )
    assert json.loads((tmp_path / "run/result.json").read_text()) == result


@variants
def test_a_step_runs_on_another_device_without_reading_from_it(weighted, method, options):
    """A meta tensor holds no data, so a host synchronisation or a stray CPU tensor raises."""
    if options.get("aggregator") == "lstm" or options.get("amp"):
        pytest.skip("the LSTM reads its row lengths, and autocast does not know the meta device")
    trainer = Trainer(Setup(weighted, configure(method, **options), torch.device("meta")))
    batch = next(trainer.setup.batches(0, 0, torch.zeros(8)))
    assert trainer.backward(batch).is_meta and trainer.model.layers[0].weight.grad.is_meta


@pytest.mark.parametrize("method", METHODS)
def test_the_gpu_operators_with_features_on_the_host_train_alike(weighted, tmp_path, monkeypatch, method):
    def losses(name):
        dglsamp.train(weighted, method, tmp_path / name, epochs=3, dropout=0.0)
        return [(row["loss"], row["val_loss"]) for row in Run(tmp_path / name).metrics()]

    expected, construct = losses("kernels"), dglsamp.ops.table.Table.__init__

    def on_host(table, *arguments):
        construct(table, *arguments)
        table.in_place = False

    monkeypatch.setattr("dglsamp.ops.cpu.runs", lambda x: False)
    monkeypatch.setattr("dglsamp.ops.table.Table.__init__", on_host)
    np.testing.assert_allclose(losses("torch"), expected, rtol=2e-3)


@pytest.mark.parametrize("method", ["sage", "cluster", "full"])
def test_multi_label_micro_f1_is_counted_over_all_nodes(tmp_path, monkeypatch, method):
    source = graphs.communities(multilabel=True)
    g = graphs.stored(source, tmp_path / "g")
    monkeypatch.setattr("dglsamp.inference.layerwise.CHUNK_EDGES", 500)
    result = dglsamp.train(g, method, tmp_path / "run", epochs=20)
    test, table = g.split("test").numpy(), dglsamp.predict(tmp_path / "run")
    predicted = np.array([[name in row for name in g.classes] for row in table["prediction"].to_pylist()])[
        test
    ]
    true = source.ndata["label"].numpy()[g.ids(test)] > 0
    assert result["metric"] == "micro_f1" and result["test"] > 0.8
    assert result["test"] == pytest.approx(2 * (predicted & true).sum() / (predicted.sum() + true.sum()))


@pytest.mark.parametrize(
    ("method", "options"), [v for v in VARIANTS if "weighted_sampling" not in v[1]], ids=str
)
def test_isolated_nodes_give_finite_outputs_and_gradients(tmp_path, method, options):
    source = graphs.labelled(graphs.from_pairs([(0, 1)], 40), np.eye(40)[:, :6], np.arange(40) % 2)
    g = graphs.stored(source, tmp_path / "g")
    dglsamp.train(g, method, tmp_path / "run", epochs=2, **options)
    assert all(tensor.isfinite().all() for tensor in graphs.weights_of(tmp_path / "run").values())
    assert np.isfinite(dglsamp.predict(tmp_path / "run")["score_0"].to_numpy()).all()


def test_a_cluster_batch_without_labels_does_no_harm(tmp_path):
    g = graphs.stored(graphs.communities(train=0.01), tmp_path / "g", parts=30)
    dglsamp.train(g, "cluster", tmp_path / "run", epochs=2, parts_per_batch=1)
    assert all(math.isfinite(row["loss"]) for row in Run(tmp_path / "run").metrics())


@pytest.mark.parametrize(
    ("method", "options"), VARIANTS[: len(METHODS)] + [("sage", dict(unsupervised=True))], ids=str
)
def test_inductive_training_sees_nothing_of_held_out_nodes(tmp_path, method, options):
    source, changed = graphs.communities(), graphs.communities()
    held_out = (~source.ndata["train_mask"]).nonzero()[:, 0]
    changed.ndata["feat"][held_out] = 1000 * torch.randn(len(held_out), 8)
    others = torch.randint(600, (3000,))
    changed.add_edges(held_out[torch.randint(len(held_out), (3000,))], others)
    weights = []
    for name, graph in (("source", source), ("changed", changed)):
        g = graphs.stored(graph, tmp_path / name)
        dglsamp.train(g, method, tmp_path / f"{name}-run", epochs=2, inductive=True, **options)
        weights.append(Run(tmp_path / f"{name}-run").tensors("checkpoint.pt")["weights"])
    assert graphs.same_weights(*weights)
    training = Setup(g, configure(method, **options | {"inductive": True}), CPU).graph
    assert (
        sorted(training.ids(np.arange(training.num_nodes())))
        == source.ndata["train_mask"].nonzero()[:, 0].tolist()
    )


@pytest.mark.parametrize("method", ["asgcn", "cluster"])
def test_test_labels_do_not_choose_the_epoch(tmp_path, method):
    source, results = graphs.communities(), []
    for name in ("true", "permuted"):
        results.append(
            dglsamp.train(graphs.stored(source, tmp_path / name), method, tmp_path / f"{name}-run", epochs=15)
        )
        test = source.ndata["test_mask"]
        source.ndata["label"][test] = source.ndata["label"][test][torch.randperm(int(test.sum()))]
    assert (
        results[0]["best_epoch"] == results[1]["best_epoch"] and results[0]["test"] > results[1]["test"] + 0.3
    )
    assert graphs.same_weights(*(graphs.weights_of(result["run"]) for result in results))


def test_control_variates_reach_the_exact_training_loss_and_plain_sampling_does_not(tmp_path):
    g = graphs.stored(graphs.communities(noise=3), tmp_path / "g")

    def final_loss(name, **options):
        dglsamp.train(
            g, "vrgcn", tmp_path / name, epochs=120, patience=0, dropout=0.0, hidden=16, plain=True, **options
        )
        return np.mean([row["loss"] for row in Run(tmp_path / name).metrics()[-10:]])

    exact = final_loss("exact", fanouts=[-1], estimator="ns")
    cv, ns = (final_loss(name, fanouts=[1], estimator=name) for name in ("cv", "ns"))
    assert abs(cv - exact) < 0.25 * (ns - exact) and ns > exact + 0.3


def test_training_stops_early_and_on_time(learnable, tmp_path):
    assert dglsamp.train(learnable, "full", tmp_path / "a", epochs=50, patience=3, lr=0.0)["epochs"] == 4
    dglsamp.train(learnable, "sage", tmp_path / "b", batch_size=1, seconds=0.001)
    (row,) = Run(tmp_path / "b").metrics()
    assert row["share"] < 1


def test_a_graph_without_features_or_labels_gives_embeddings(tmp_path):
    source = graphs.communities()
    source.ndata.clear()
    g = graphs.stored(source, tmp_path / "g")
    with pytest.raises(DglsampError, match="train split: ingest it with --label"):
        dglsamp.train(g, "sage", tmp_path / "run")
    result = dglsamp.train(g, "sage", tmp_path / "run", unsupervised=True, epochs=10)
    z = np.array(dglsamp.predict(tmp_path / "run").drop_columns("id").columns).T[g.nodes_of(range(600))]
    nearest = (z @ z.T - 2 * np.eye(600)).argmax(1)
    assert result["metric"] == "mrr" and np.mean(nearest % 4 == np.arange(600) % 4) > 0.8
    np.testing.assert_allclose(np.linalg.norm(z, axis=1), 1, rtol=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("nodes", [1, 12])
def test_no_edges_one_class_and_no_validation_nodes_still_train(tmp_path, method, nodes):
    source = graphs.labelled(
        graphs.from_pairs([], nodes), np.ones((nodes, 2)), np.zeros(nodes, int), train=1, val=0
    )
    result = dglsamp.train(graphs.stored(source, tmp_path / "g"), method, tmp_path / "run", epochs=2)
    assert (result["val"], result["test"], result["best_epoch"]) == (None, None, 2)
    assert dglsamp.predict(tmp_path / "run")["prediction"].to_pylist() == [0] * nodes


@pytest.mark.parametrize("method", ["sage", "asgcn"])
def test_a_diverging_loss_is_an_error(tmp_path, method):
    source = graphs.communities()
    source.ndata["feat"] *= 1e36
    with pytest.raises(DglsampError, match="diverged"):
        dglsamp.train(graphs.stored(source, tmp_path / "g"), method, tmp_path / "run", lr=1e6, scale="none")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(method="gat"), "unknown method"),
        (dict(method="cluster", fanouts=[5]), "--fanouts does not apply to --method cluster"),
        (dict(colour=1), "unknown option"),
        (dict(epochs=0), "--epochs must be"),
        (dict(epochs=1.5), "--epochs must be"),
        (dict(dropout=1), "--dropout must be"),
        (dict(lr=float("nan")), "--lr must be"),
        (dict(hidden=10**9), "--hidden must be"),
        (dict(fanouts="ten"), "--fanouts must be"),
        (dict(fanouts=[5, 5, 5], layers=2), "3 numbers for 2 layers"),
        (dict(method="fastgcn", layers=1, precompute=True), "nothing to sample"),
        (dict(method="fastgcn", aggregator="pool"), "correct only a sum"),
        (dict(method="labor", aggregator="pool", rounds=1), "correct only a sum"),
        (dict(method="cluster", aggregator="pool", precompute=True), "takes a sum"),
        (dict(method="cluster", aggregator="gcn"), "with its neighbours already"),
        (dict(walk_loss="sigmoid"), "applies to --unsupervised"),
        (dict(preset="mars"), "no preset"),
        (dict(split="other"), "no split scheme"),
        (dict(weighted_sampling=True), "needs edge weights"),
        (dict(model="torch.nn:Linear", aggregator="pool"), "cannot go with --model"),
        (dict(model="no.such:Model"), "cannot load"),
        (dict(model="os:sep"), "must take"),
        (dict(model="builtins:max"), "must take"),
        (dict(model="pprint:PrettyPrinter"), "must make a torch.nn.Module"),
        (dict(model="torch.nn:Identity"), "no parameters"),
        (dict(fanouts=[2] * 65), "--layers must be"),
        (dict(method="cluster", parts=2**31 - 1), "cannot fill"),
        (dict(device="tpu"), "unknown device"),
        (dict(procs=0), "--procs must be"),
    ],
    ids=str,
)
def test_mistakes_are_named_and_leave_nothing(learnable, tmp_path, options, message):
    with pytest.raises(DglsampError, match=message):
        dglsamp.train(learnable, output=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_a_clear_error(learnable):
    with pytest.raises(DglsampError, match="needs a GPU"):
        dglsamp.train(learnable, device="cuda")


PRESETS = [(method, name) for method, named in presets().items() for name in named]


@pytest.mark.parametrize(("method", "preset"), PRESETS)
def test_every_preset_learns(tmp_path, method, preset):
    """On a small stand-in, so with its split, and fewer units and partitions."""
    g = graphs.stored(graphs.communities(multilabel=preset == "ppi", noise=0.5), tmp_path / "g")
    smaller = dict(split=g.store.schemes[0], hidden=32, epochs=40)
    if "parts" in presets()[method][preset]:
        smaller |= dict(parts=4, parts_per_batch=2)
    result = dglsamp.train(g, method, tmp_path / "run", preset=preset, **smaller)
    assert result["test"] > 0.7  # a constant answer scores 0.25, or 0.6 with several labels


@pytest.mark.parametrize(("method", "preset"), [pair for pair in PRESETS if pair[1] == "cora"])
def test_the_cora_presets_reach_the_published_accuracy(data, tmp_path, method, preset):
    dglsamp.ingest(data / "planetoid-cora", tmp_path / "g")
    published = {"fastgcn": 0.85, "asgcn": 0.874, "sage": 0.822}.get(method, 0.815)
    assert dglsamp.train(tmp_path / "g", method, tmp_path / "run", preset=preset)["test"] > published - 0.02


def test_training_leaves_the_callers_generator_alone(learnable, tmp_path):
    before = torch.get_rng_state()
    dglsamp.train(learnable, "sage", tmp_path / "run", epochs=1)
    assert torch.equal(before, torch.get_rng_state())


def test_a_store_replaced_during_training_goes_on_serving(tmp_path):
    g = graphs.stored(graphs.communities(), tmp_path / "g")
    dglsamp.train(g, "sage", tmp_path / "calm", epochs=3)

    def replace_store(text, share=None):
        if share is None:
            dglsamp.ingest(graphs.uneven(), tmp_path / "g", overwrite=True)

    dglsamp.train(tmp_path / "g", "sage", tmp_path / "run", epochs=3, progress=replace_store)
    assert graphs.same_weights(graphs.weights_of(tmp_path / "calm"), graphs.weights_of(tmp_path / "run"))
    with pytest.raises(DglsampError, match="changed since training"):
        dglsamp.predict(tmp_path / "run")


@pytest.mark.parametrize("method", ["cluster", "sage"])
@pytest.mark.parametrize(
    ("folder", "floor"), [("planetoid-cora", 0.78), ("planetoid-pubmed", 0.75), ("linqs-cora-crlf", 0.84)]
)
def test_the_defaults_on_public_graphs(data, tmp_path, method, folder, floor):
    dglsamp.ingest(data / folder, tmp_path / "g")
    assert dglsamp.train(tmp_path / "g", method, tmp_path / "run")["test"] >= floor


def test_the_multi_label_threshold_is_the_best_on_validation_unless_given(tmp_path):
    source = graphs.communities(multilabel=True)
    source.ndata["label"] *= torch.rand(600, 3) < 0.3  # no label is ever likelier than not
    g = graphs.stored(source, tmp_path / "g")
    val = g.split("val").numpy()
    true = source.ndata["label"].numpy()[g.ids(val)] > 0

    def f1_by_threshold(name, **options):
        result = dglsamp.train(g, "sage", tmp_path / name, epochs=15, **options)
        scores = np.array(dglsamp.predict(tmp_path / name).columns[2:-1]).T[val]
        return result[
            "val"
        ], lambda cut: 2 * (true & (scores > cut)).sum() / (true.sum() + (scores > cut).sum())

    reported, f1 = f1_by_threshold("chosen")
    assert (
        reported == pytest.approx(max(map(f1, np.linspace(0.01, 0.99, 500))), abs=0.01)
        and reported > f1(0.5) + 0.1
    )
    reported, f1 = f1_by_threshold("given", threshold=0.4)
    assert reported == pytest.approx(f1(0.4))


@pytest.mark.parametrize(
    ("method", "options", "wait"),
    [
        ("saint", {}, "Counting how often"),
        ("cluster", dict(parts=5), "into 5 partitions"),
        ("fastgcn", {}, "MB of features"),
        ("sage", dict(inductive=True), "training subgraph"),
    ],
)
def test_a_long_wait_is_announced_once(learnable, tmp_path, monkeypatch, method, options, wait):
    monkeypatch.setenv("DGLSAMP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("dglsamp.runtime.cache.IN_MEMORY_BYTES", 0)
    said = []
    options = dict(
        epochs=2, scale="none", plain=True, progress=lambda text, share=None: said.append(text), **options
    )
    dglsamp.train(learnable.store.path, method, tmp_path / "run", **options)
    assert sum(wait in text for text in said) == 1


def test_a_model_that_cannot_fit_is_refused_before_it_is_built(learnable, tmp_path, monkeypatch):
    monkeypatch.setattr("dglsamp.training.setup.memory_limit", lambda device: 10**7)
    with pytest.raises(DglsampError, match="lower --hidden or --layers"):
        dglsamp.train(learnable, output=tmp_path / "run", layers=3, hidden=1024)


def test_divergence_at_the_last_step_gives_no_score_and_no_predictions(tmp_path):
    g = graphs.stored(graphs.communities(val=0), tmp_path / "g")
    with pytest.raises(DglsampError, match="diverged on the test nodes"):
        dglsamp.train(g, "full", tmp_path / "run", lr=1e6, layers=12, epochs=1, plain=True)
    with pytest.raises(DglsampError, match="not finite"):
        dglsamp.predict(tmp_path / "run", unfinished=True)


@pytest.mark.parametrize("method", ["sage", "labor", "saint"])
def test_vanishing_edge_weights_train_as_well_as_ordinary_ones(weighted, tmp_path, method):
    source = graphs.communities(weighted=True)
    source.edata["weight"] *= 1e-42
    tiny, ordinary = (
        dglsamp.train(g, method, tmp_path / name, epochs=15)["test"]
        for name, g in (("tiny", graphs.stored(source, tmp_path / "g", parts=8)), ("ordinary", weighted))
    )
    assert tiny > 0.7 and tiny == pytest.approx(ordinary, abs=0.05)  # the features alone give about 0.5


def test_an_empty_training_split_is_not_blamed_on_labels(tmp_path):
    g = graphs.stored(graphs.communities(train=0), tmp_path / "g")
    for work in (dglsamp.train, dglsamp.compare):
        with pytest.raises(DglsampError, match="train split: ingest it with another --split"):
            work(g, output=tmp_path / "out")
    with pytest.raises(DglsampError, match="--inductive needs training nodes"):
        dglsamp.train(g, output=tmp_path / "out", unsupervised=True, inductive=True)


def test_a_run_folder_that_cannot_be_removed_does_not_hide_the_mistake(learnable, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    with pytest.raises(DglsampError, match="no split scheme"):
        dglsamp.train(learnable, output=".", split="other")


def test_training_and_predicting_keep_to_the_cpu_quota(learnable, tmp_path, monkeypatch, request):
    before, seen = torch.get_num_threads(), set()
    request.addfinalizer(lambda: torch.set_num_threads(before))
    torch.set_num_threads(2)
    monkeypatch.setattr("dglsamp.store.machine.cores", lambda: 1)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def note(text, share=None):
        seen.add(torch.get_num_threads())

    dglsamp.train(learnable, output=tmp_path, epochs=1, progress=note)
    dglsamp.predict(tmp_path, progress=note)
    assert seen == {1} and torch.get_num_threads() == 2
