"""The benchmarks treat both sides alike, say what ran, and keep their results. No time is compared."""

import json
import subprocess
import sys
from collections import Counter
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from math import comb

import dgl
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from click.testing import CliRunner
from scipy.stats import chisquare

import dglsamp
from benchmarks import conditions, graphs, ingest, saved
from benchmarks.gpu import __main__ as gpu
from benchmarks.speed import __main__ as speed
from benchmarks.speed import checks, environments, inputs
from benchmarks.speed.contest import Contest
from benchmarks.speed.processes import Failure
from benchmarks.speed.report import print_table
from benchmarks.speed.rows import ROWS, Entry, Row, Schedule
from benchmarks.speed.sides import dgl_peer, our_loaders, our_models, plain_peer, torch_peer
from benchmarks.speed.sides.data import Data, initial_typed_weights, score_weight

SCALE, TYPED_SCALE = 0.02, 0.003
KEEP_FREED = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "2147483647"}
DGL = Entry("dgl_peer", {"bits": 64, "fused": False, "workers": 0})


@pytest.fixture(scope="module", autouse=True)
def build(tmp_path_factory):
    """A build folder of its own, with DGL's side in this environment."""
    folder = tmp_path_factory.mktemp("build")
    with pytest.MonkeyPatch.context() as patch:
        for module in (conditions, inputs, saved):
            patch.setattr(module, "BUILD", folder)
        patch.setattr(environments, "_ENVIRONMENT_OF", {})
        patch.setenv("MALLOC_ARENA_MAX", "1")  # the caller's own must reach neither side
        yield folder


@pytest.fixture(scope="module")
def graph(build):
    return inputs.prepared("arxiv", SCALE)


@pytest.mark.parametrize(("name", "allocator"), [("sage-epoch", KEEP_FREED), ("memory", {})])
def test_the_sides_run_with_equal_settings_and_report_their_versions(
    graph, name, allocator, monkeypatch, capsys
):
    monkeypatch.setattr(Row, "schedule", lambda *_: Schedule((0, 1), [(0, graph.epoch_steps)]))
    monkeypatch.setattr(checks, "same_accuracy", lambda *_: None)
    with closing(Contest(graph, {})) as contest:
        result = contest.measure(replace(ROWS[name], peers=[DGL]))
    assert "failure" not in result
    expected = result["ours"]["account"]["settings"] | {"allocator": allocator}
    assert result["ours"]["account"]["settings"] == result["peer"]["account"]["settings"] == expected
    print_table({graph.title: {name: result}})
    report = capsys.readouterr().out
    for side in ("dglsamp", "DGL"):
        assert f"| {side} | torch {torch.__version__}, DGL {dgl.__version__}" in report

    result["peer"]["account"]["settings"]["allocator"] = {"MALLOC_MMAP_MAX_": "1"}
    with pytest.raises(Failure, match="unequal settings"):
        checks.same_settings(result["ours"]["account"], result["peer"]["account"])


def test_both_sides_of_ingest_get_the_allocator_and_report_their_versions(tmp_path, capsys):
    graphs.write("arxiv", tmp_path, SCALE)
    result = ingest.compare(tmp_path, 4, tmp_path, "keep-freed")
    ours, theirs = (result[side]["account"]["settings"] for side in ("ours", "peer"))
    assert ours == theirs and ours["allocator"] == KEEP_FREED
    ingest.print_table({"arxiv": {"keep-freed": result}})
    assert f"pandas {pd.__version__}" in capsys.readouterr().out


@pytest.mark.parametrize("order", ["partition", "input"])
def test_the_peers_get_the_generated_graph_in_the_stores_order(order):
    folder, source = inputs.prepared("arxiv", SCALE, order).folder, graphs.generate("arxiv", SCALE)
    data, nodes = Data(folder), dglsamp.open(folder / "graph.store").store.ids.to_numpy()
    assert (np.diff(nodes) > 0).all() == (order == "input")
    assert np.array_equal(data["features"], source.features[nodes])
    assert np.array_equal(data["labels"], source.labels[nodes])
    pairs = {*zip(source.src, source.dst), *zip(source.dst, source.src)}
    assert set(zip(*nodes[data["edges"].numpy()])) == pairs


@pytest.mark.parametrize("name", ["typed-sampling", "timed-sampling"])
def test_the_peers_get_the_typed_graph_that_dglsamp_samples(name):
    graph = inputs.prepared(*ROWS[name].graphs, TYPED_SCALE)
    data, job, g = Data(graph.folder), ROWS[name].job(graph), dglsamp.open(graph.folder / "graph.store")
    assert len(job.etypes) == 7
    for etype in job.etypes:
        indptr, theirs = data.csc(etype)
        sources, targets = g.find_edges(torch.arange(g.num_edges(etype)), etype)
        assert torch.equal(targets, torch.repeat_interleave(indptr.diff()))
        if job.timed and etype[0] == job.target:  # PyG relies on the order of time
            assert torch.equal(data["times"][sources], data["times"][theirs])
        assert sorted((targets << 32 | sources).tolist()) == sorted((targets << 32 | theirs).tolist())
    assert next(our_loaders.sample(data, job)).edges > 50 * job.batch


def test_the_peers_rgcn_is_dglsamps_from_the_same_initial_weights():
    graph = inputs.prepared("mag", TYPED_SCALE)
    data, job = Data(graph.folder), ROWS["rgcn-epoch"].job(graph)
    setup, seeds = our_models._setup(data, job), data["held_out"].sort().values
    torch.testing.assert_close(dict(setup.model.state_dict()), initial_typed_weights(job))
    sampler = dglsamp.SAGESampler([-1, -1])
    blocks = sampler.sample(dgl_peer._typed_graph(data, job, 64), job.by_type(seeds))[2]
    theirs = dgl_peer.DGLRGCN(job).eval()(blocks, blocks[0].srcdata["feat"])
    checks.same_logits(our_models._logits(setup, seeds.numpy()), theirs.detach())
    next(our_models.floor(data, job))


def test_a_prepared_graph_is_made_again_only_when_its_code_changes(monkeypatch):
    store = inputs.prepared("arxiv", 0.01).folder / "graph.store"
    (store / "stale").touch()
    inputs.prepared("arxiv", 0.01)
    assert (store / "stale").exists()
    monkeypatch.setattr(inputs, "_recipe", lambda: "another")
    inputs.prepared("arxiv", 0.01)
    assert store.exists() and not (store / "stale").exists()


def test_both_sides_of_asgcn_sampling_draw_by_the_scores(graph, monkeypatch):
    """With a steep w, the few nodes that score highest take most of the draws."""
    data, job = Data(graph.folder), ROWS["asgcn-sampling"].job(graph)
    drawn = []
    for steepness in (0, 1000):
        for module, sample in ((our_loaders, our_loaders.sample), (plain_peer, plain_peer.sample)):
            monkeypatch.setattr(module, "score_weight", lambda job, by=steepness: by * score_weight(job))
            steps = sample(data, job, workers=0)
            drawn.append(np.mean([next(steps).nodes for _ in range(10)]))
    ours_flat, theirs_flat, ours, theirs = drawn
    assert ours == pytest.approx(theirs, rel=0.03) and ours_flat == pytest.approx(theirs_flat, rel=0.03)
    assert ours < 0.9 * ours_flat


@pytest.mark.parametrize("way", ["bags", "csr"])
def test_a_peer_gets_the_same_outputs_from_sparse_features(graph, way):
    data, job = Data(graph.folder), ROWS["inference"].job(graph)
    data["features"][data["features"] < 1] = 0
    data.sparse_features = lambda: sp.csr_matrix(data["features"].numpy())
    dense, sparse = (next(dgl_peer.infer(data, job, 64, kind)).outcome()["logits"] for kind in (None, way))
    torch.testing.assert_close(sparse, dense, atol=1e-4, rtol=1e-4)
    offered = ROWS["sage-epoch"].peers_on(replace(graph, nonzero_share=0.1))
    assert {entry.setting.get("sparse") for entry in offered} >= {None, way}


def test_a_run_in_pieces_keeps_its_rows_through_a_failure(build, monkeypatch):
    broken, measured = {"FastGCN sampling"}, []

    def measure(self, row, only_ours):
        measured.append(row.title)
        if row.title in broken:
            raise ValueError("it broke")
        side = {"entry": "DGL", "name": "DGL", "account": conditions.account()}
        return {"ours": side | {"values": [1]}, "peer": side | {"values": [3]}}

    def run(*words):
        rows = ["--row=fastgcn-sampling", "--row=sage-sampling"]
        return CliRunner().invoke(speed.main, ["--graph=arxiv", f"--scale={SCALE}", *rows, *words])

    monkeypatch.setattr(Contest, "measure", measure)
    assert run().exit_code == 1
    broken = {"Neighbour sampling"}
    assert run("--missing").exit_code == 0
    assert measured == ["FastGCN sampling", "Neighbour sampling", "FastGCN sampling"]
    assert run().exit_code == 1
    table = run("--show").output
    assert table.count("**3.0x**") == 2 and "The last one failed: it broke" in table
    assert len(json.loads((build / f"speed-x{SCALE}.json").read_text())["results"]) == 1
    assert run("--chart", build / "speed.png").exit_code == 0 and (build / "speed.png").exists()


@pytest.mark.parametrize(("degree", "count"), [(2, 4), (6, 5), (7, 3), (11, 9)])
def test_the_torch_peer_draws_every_set_of_neighbours_equally_often(degree, count):
    torch.manual_seed(0)
    picks = torch_peer.distinct_picks(torch.full((20_000,), degree), count).sort().values[:, :degree]
    assert (picks.diff() > 0).all() and (picks < degree).all()
    sets = Counter(map(tuple, picks.tolist()))
    assert len(sets) == comb(degree, min(degree, count))
    assert len(sets) == 1 or chisquare(list(sets.values())).pvalue > 1e-3


def test_the_torch_peer_is_exact_where_it_takes_every_neighbour(graph):
    data, job = Data(graph.folder), ROWS["inference"].job(graph)
    indptr = torch.nn.functional.pad((data["indptr"].diff() % 7).cumsum(0), (1, 0))  # some rows are empty
    indices, seeds = data["indices"][: indptr[-1]], data["held_out"][:100]
    whole = dgl.graph(("csc", (indptr, indices.long(), indptr[:0])), num_nodes=len(indptr) - 1)
    expected = dgl_peer.DGLSAGE(job, None).eval()([whole] * 3, data["features"])[seeds]
    hops = torch_peer.Sampler(indptr, indices, [6, 6, 6], [seeds])(seeds)
    logits = torch_peer.network(job).eval()(hops, torch.nn.functional.pad(data["features"], (0, 0, 0, 1)))
    torch.testing.assert_close(logits, expected, atol=1e-4, rtol=1e-4)


def test_the_gpu_command_rehearses_on_the_cpu(tmp_path):
    words = [
        "--device=cpu",
        f"--scale={SCALE}",
        "--no-checks",
        "--graph=arxiv",
        "--method=sage",
        "--epochs=2",
    ]
    words += [
        "--side=dglsamp-host",
        "--side=torch",
        "--side=pyg",
        "--folder",
        tmp_path,
        "--json",
        tmp_path / "out",
    ]
    output = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.gpu", *words], cwd=conditions.ROOT, text=True
    )
    ours, theirs, pyg = json.loads((tmp_path / "out").read_text())["results"]
    assert theirs["edges"] == pytest.approx(ours["edges"], rel=0.02)
    assert theirs["loss"] == pytest.approx(ours["loss"], rel=0.05)
    assert {"validation", "predict"} < ours.keys() and f"| {ours['seconds']:.3f} |" in output
    assert find_spec("torch_geometric") or "torch_geometric" in pyg["skipped"]


def test_a_gpu_side_that_fails_or_does_other_work_stops_no_other(graph):
    class Fixed(gpu.Player):
        def __init__(self, side, answer):
            self.side, self.answer, self.conditions = gpu.SIDES[side], answer, {}

        def measure(self, *_):
            if self.answer is None:
                raise Failure("it broke")
            return {"edges": 100, "loss": 1} | self.answer

        def close(self):
            pass

    answers = {
        "dglsamp-host": {},
        "dgl": None,
        "torch": {"edges": 90},
        "graphbolt": {"loss": 1.2},
        "pyg": {"edges": 90},
    }
    players = {side: Fixed(side, answer) for side, answer in answers.items()}
    results = gpu._results([("sage", side) for side in answers], players, [graph], 2)
    causes = [result.get("failed", "").partition(":")[0] for result in results]
    assert causes == ["", "it broke", "unequal work", "unequal training loss", ""]
