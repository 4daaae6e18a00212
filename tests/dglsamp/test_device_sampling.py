"""The device back end, on CPU tensors unless there is a GPU."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import dglsamp
from dglsamp import DglsampError, ops
from dglsamp.graph.block import Block
from dglsamp.graph.device_draw import DeviceDraw
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.topology import Topology
from dglsamp.kernels.cpu import random as host_random
from dglsamp.kernels.device import random, segments
from dglsamp.methods.defaults import configure
from dglsamp.runtime.run import Run
from dglsamp.runtime.transfer import CPU
from dglsamp.training import first_run
from dglsamp.training.replay import Padded, Replay
from dglsamp.training.setup import Setup
from dglsamp.training.trainer import Trainer
from tests import graphs
from tests.dglsamp.training.rank_probe import REPEATABLE
from tests.dglsamp.training.test_wide import bag
from tests.graphs import DEVICE, sampled_on_device

FIVE = ["sage", "fastgcn", "vrgcn", "asgcn", "cluster"]
SAME_EDGES = {
    "sage": lambda: dglsamp.SAGESampler([2, 5, 3]),
    "sage-wide": lambda: dglsamp.SAGESampler([70, -1]),
    "sage-replace": lambda: dglsamp.SAGESampler([4, 9], replace=True),
    "vrgcn": lambda: dglsamp.VRGCNSampler([1, 7]),
    "full": lambda: dglsamp.FullSampler(2),
    "cluster": lambda: dglsamp.ClusterSampler(2, diagonal=0.5),
    "cluster-random": lambda: dglsamp.ClusterSampler(1, parts=5, random_parts=True),
}


def test_the_generator_equals_the_hosts():
    keys, counters, limits = (
        torch.randint(2**63 - 1, (300,)),
        torch.randint(2**40, (300,)),
        torch.randint(1, 2**31, (300,)),
    )
    limits[:3] = torch.tensor([1, 2**31 - 1, 2**31])
    numbers = list(zip(keys.tolist(), counters.tolist(), limits.tolist()))
    assert random.below(keys, counters, limits).tolist() == [host_random.below(*n) for n in numbers]
    assert random.uniform(keys, counters).tolist() == [host_random.uniform(*n[:2]) for n in numbers]


@pytest.mark.parametrize("fanout", [1, 2, 3, 8, 9, 33, 64, 65, 150])
def test_rows_that_barely_exceed_the_fan_out_get_the_hosts_neighbours(fanout):
    """There, Floyd's algorithm replaces long chains of choices."""
    degrees = np.random.default_rng(0).integers(0, 4, 400) + fanout - 1
    indptr, rows = np.append(0, degrees.cumsum()), np.arange(400)
    graph = Topology(indptr, (np.arange(indptr[-1]) % 400).astype(np.int32))
    ours = DeviceDraw(graph, DEVICE, [5]).pick_uniform(torch.from_numpy(rows).to(DEVICE), fanout)
    assert ours.positions.tolist() == HostDraw(graph, 5).pick_uniform(rows, fanout).positions.tolist()


def assert_same_block(ours, expected):
    expected = expected.to(DEVICE)
    assert ours.shape == expected.shape and ours.lists_destinations == expected.lists_destinations
    for name in ("offsets", "columns", "weights", "dst", "src", "ratio"):
        assert_close(getattr(ours, name), getattr(expected, name), msg=name)


@pytest.mark.parametrize("name", SAME_EDGES)
def test_each_group_is_the_hosts_batch_for_its_key(pair, name):
    g, sampler = pair[0], SAME_EDGES[name]()
    items = [np.array(own, np.int64) for own in ([], [2, 0], [1], [], [0, 1, 2], [])]
    for key, (own, batch) in enumerate(zip(items, sampled_on_device(sampler, g, items))):
        for ours, expected in zip(
            batch, sampler.sample_layers(g, HostDraw(g.topology, key), own), strict=True
        ):
            assert_same_block(ours, expected)
            assert_close(ops.dense(ours.transpose), ops.dense(ours).T)
            if expected.exact is not None:
                assert_same_block(ours.exact, expected.exact.block)


def test_sampling_by_weight_estimates_the_weighted_mean(tmp_path):
    source = graphs.uneven(weighted=True)
    source.edata["weight"] *= (source.edges()[0] + source.edges()[1]) % 3 > 0
    g, sampler = graphs.stored(source, tmp_path / "g"), dglsamp.SAGESampler([3], prob="weight", replace=True)
    batches = sampled_on_device(sampler, g, [np.arange(24)] * 500)
    rows, p = (
        [graphs.dense_rows(batch[0], 24) for batch in batches],
        graphs.propagation(graphs.adjacency(source, g), sampler.norm),
    )
    graphs.assert_mean_is(rows, p)
    assert not np.sum(rows, 0)[p == 0].any()


def test_asgcns_variance_loss_has_the_hosts_mean(pair):
    g, seeds = pair[0], np.array([0, 3, 7])
    model = dglsamp.nn.ASGCN(5, 3, layers=1).to(DEVICE)
    model.score_weight.data = torch.tensor([1.0, -1, 0.5, 0, 0.3], device=DEVICE)
    model.bind(g.features)
    sampler, x = (
        dglsamp.ASGCNSampler([6], model, keep_destinations=False),
        torch.tensor(g.features, device=DEVICE),
    )
    losses = [
        model.variance(block, x[block.src]).item()
        for (block,) in sampled_on_device(sampler, g, [seeds] * 600)
    ]
    p = graphs.propagation(pair[1], sampler.norm)[seeds]
    p /= p.sum(1, keepdims=True)
    q = p.sum(0) * (abs(g.features @ model.score_weight.detach().cpu().numpy()) + 1)
    terms = (p**2).sum(0) * (g.features**2).sum(1)
    graphs.assert_mean_is(
        np.array(losses)[:, None], [(terms[q > 0] / q[q > 0]).sum() * q.sum() / 6 / len(seeds)]
    )


def losses(g, folder, method, **options):
    dglsamp.train(g, method, folder, device=DEVICE.type, procs=1, overwrite=True, **options)
    return [(row["loss"], row["val_loss"], row["edges_per_batch"]) for row in Run(folder).metrics()]


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("sage", {}),
        ("sage", dict(unsupervised=True)),
        ("vrgcn", {}),
        ("cluster", {}),
        ("full", {}),
        ("cluster", dict(inductive=True)),
    ],
    ids=str,
)
def test_training_gives_the_same_losses_wherever_it_samples(tmp_path, method, options, multilabel):
    g = graphs.stored(graphs.communities(weighted=True, multilabel=multilabel), tmp_path / "g", parts=8)
    host, device = (
        losses(g, tmp_path / "run", method, sample_on=place, epochs=3, **REPEATABLE, **options)
        for place in ("host", "device")
    )
    np.testing.assert_allclose(device, host, rtol=2e-3)


@pytest.mark.parametrize("method", FIVE)
def test_every_method_learns_and_resumes(learnable, tmp_path, method):
    options = dict(sample_on="device", device=DEVICE.type, procs=1)
    assert dglsamp.train(learnable, method, tmp_path / "whole", epochs=20, **options)["test"] > 0.7
    dglsamp.train(learnable, method, tmp_path / "parts", epochs=2, **options)
    assert (
        dglsamp.train(learnable, method, tmp_path / "parts", epochs=20, resume=True, **options)["test"] > 0.7
    )
    if DEVICE == CPU:
        assert graphs.same_weights(*(graphs.weights_of(tmp_path / name) for name in ("whole", "parts")))


@pytest.mark.parametrize("options", [dict(method="labor"), dict(model="tests.models:Attention")], ids=str)
def test_what_cannot_sample_on_a_device_says_so(learnable, tmp_path, options):
    with pytest.raises(DglsampError, match="samples on the host only"):
        dglsamp.train(learnable, output=tmp_path / "run", sample_on="device", **options)


class Reads(TorchDispatchMode):
    """Counts operations. Those in NAMES would make the host wait for a GPU."""

    VIEWS = ("select", "slice", "view", "detach", "alias", "lift_fresh", "split_with_sizes")
    NAMES = ("_local_scalar_dense", "nonzero", "_unique2", "bincount", "masked_select")

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.counts[func._overloadpacket.__name__] += 1
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("method", FIVE)
def test_steps_share_the_operations_and_reads_of_their_sampling(learnable, method, monkeypatch):
    small = (
        dict(parts=150, random_parts=True, parts_per_batch=1) if method == "cluster" else dict(batch_size=2)
    )
    setup = Setup(learnable, configure(method, sample_on="device", **small), DEVICE)
    list(setup.batches(0, 0, setup.sampler.snapshot()))
    with Reads() as reads:
        as_list = torch.Tensor.tolist
        monkeypatch.setattr(
            torch.Tensor, "tolist", lambda tensor: reads.counts.update(["nonzero"]) or as_list(tensor)
        )
        steps = len(list(setup.batches(1, 0, setup.sampler.snapshot())))
    assert 0 < sum(reads.counts[name] for name in Reads.NAMES) < steps / 8
    launched = sum(reads.counts.values()) - sum(reads.counts[name] for name in Reads.VIEWS)
    assert launched < 10 * steps  # one batch alone takes over a hundred


def test_short_epochs_are_sampled_together_and_keep_their_batches(learnable, monkeypatch):
    def sources(place):
        setup = Setup(learnable, configure("sage", sample_on=place, batch_size=100, epochs=50), DEVICE)
        return [
            batch.blocks[0].src.tolist() for epoch in range(50) for batch in setup.batches(epoch, 0, None)
        ]

    calls, grouped = [], DeviceDraw.grouped
    monkeypatch.setattr(
        DeviceDraw, "grouped", lambda draw, items: calls.append(len(items)) or grouped(draw, items)
    )
    assert sources("device") == sources("host") and len(calls) == 2 and sum(calls) > 128


def test_a_full_device_samples_fewer_batches_at_once_and_then_leaves_it_to_the_host(learnable, monkeypatch):
    def sources(room):
        def limited(draw, items):
            if len(items) > room:
                raise torch.cuda.OutOfMemoryError
            return grouped(draw, items)

        monkeypatch.setattr(DeviceDraw, "grouped", limited)
        setup = Setup(learnable, configure("sage", sample_on="device", batch_size=20), DEVICE)
        return [batch.blocks[0].src.tolist() for batch in setup.batches(0, 0, None)]

    grouped = DeviceDraw.grouped
    assert sources(1000) == sources(3) == sources(0)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("sage", dict(batch_size=70, fanouts=[2, 2, 3], residual=True, layer_norm=True)),
        ("sage", dict(batch_size=70, aggregator="gcn", hidden=2)),
        ("fastgcn", dict(batch_size=70, layers=3)),
        ("cluster", dict(parts_per_batch=3, root=True, hidden=2)),
    ],
    ids=str,
)
def test_padding_a_batch_changes_no_gradient(learnable, method, options):
    trainer = Trainer(Setup(learnable, configure(method, sample_on="device", **REPEATABLE, **options), CPU))

    def outcome(loss):
        gradients = [parameter.grad for parameter in trainer.model.parameters()]
        trainer.optimiser.zero_grad()
        return loss, gradients

    padded, made = None, 0
    for epoch in range(3):
        for batch in trainer.setup.batches(epoch, 0, None):
            if padded is None or not padded.holds(batch):
                padded, made = Padded(batch, padded), made + 1
            padded.fill(batch)
            assert_close(
                outcome(padded.run(trainer.backward)), outcome(trainer.backward(batch)), rtol=1e-4, atol=1e-6
            )
    assert made < 3 * len(trainer.setup.plan) - 2


def test_transposing_ignores_the_entries_past_the_last_row():
    offsets, columns = torch.tensor([0, 2, 3, 3]), torch.tensor([2, 0, 2, 1, 0])
    new_offsets, rows, order = segments.transpose(offsets, columns, 3)
    assert (new_offsets.tolist(), rows[:3].tolist(), order[:3].tolist()) == (
        [0, 1, 1, 3],
        [0, 0, 1],
        [1, 0, 2],
    )


@pytest.mark.parametrize("method", FIVE)
def test_the_first_run_check_passes_and_catches_wrong_edges(learnable, method, monkeypatch):
    setup = Setup(learnable, configure(method, sample_on="device"), DEVICE)
    before = {name: tensor.clone() for name, tensor in setup.model.state_dict().items()}
    assert first_run.first_difference(setup) is None
    assert graphs.same_weights(before, setup.model.state_dict()) and not setup.model.memory()
    block = DeviceDraw._block

    def one_off(draw, rows, offsets, row_of, positions, loops):
        return block(draw, rows, offsets, row_of, torch.where(positions > 0, positions - 1, positions), loops)

    monkeypatch.setattr(DeviceDraw, "_block", one_off)
    assert first_run.first_difference(setup).endswith("pass --sample-on host")


def test_the_first_run_check_catches_a_wrong_gradient_and_runs_until_it_passes(learnable, monkeypatch):
    setup, transposed, checks = (
        Setup(learnable, configure("sage", sample_on="device"), DEVICE),
        Block.transposed,
        [],
    )

    def tripled_when_sampled(block):
        result = transposed(block)
        return result.with_weights(result.weights * 3) if len(block.positions) else result

    with monkeypatch.context() as patch:
        patch.setattr(Block, "transposed", tripled_when_sampled)
        difference = first_run.first_difference(setup)
    assert "gradient" in difference and difference.endswith("--device cpu")
    setup.device = torch.device("cuda", 0)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "a card of this test")
    monkeypatch.setattr(
        first_run, "first_difference", lambda _: checks.append(1) or (difference if len(checks) < 2 else None)
    )
    with pytest.raises(DglsampError, match="differs from the CPU's"):
        first_run.check_once(setup)
    for _ in range(2):
        first_run.check_once(setup)
    assert len(checks) == 2


@pytest.mark.parametrize(
    ("method", "options"),
    [("vrgcn", dict(precompute=False)), ("sage", {}), ("asgcn", dict(precompute=False, attention=True))],
    ids=str,
)
def test_the_first_run_check_passes_on_wide_features_and_leaves_no_trace(tmp_path, method, options):
    source = graphs.communities(300)
    edges = pa.table(dict(zip(("src", "dst"), (ends.numpy() for ends in source.edges()))))
    nodes = pa.table({"id": np.arange(300), "label": np.arange(300) % 4})
    dglsamp.ingest(output=tmp_path / "g", edges=edges, nodes=nodes, features=bag(300, 4100))
    setup = Setup(dglsamp.open(tmp_path / "g"), configure(method, sample_on="device", **options), DEVICE)
    assert (
        setup.table.stays_sparse and first_run.first_difference(setup) is None and setup.source.groups is None
    )


def test_a_batch_from_the_host_is_not_replayed(learnable):
    setup = Setup(learnable, configure("cluster", sample_on="device"), DEVICE)
    (batch,) = setup.source.from_host(setup.sampler, [(np.arange(2), 0)])
    assert "rows" in batch.targets and Replay(lambda given: given, [])(batch) is batch
    assert next(setup.batches(0, 0, None)).takes_padding
