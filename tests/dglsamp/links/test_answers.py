"""Training on links through the API and the commands, and what `predict` then answers."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
import torch
from click.testing import CliRunner

import dglsamp
from dglsamp.cli.main import main
from dglsamp.runtime.run import BEST, Run
from tests.dglsamp.linked import USER_ITEM, random_pairs, set_up, stored

EDGES = random_pairs(60, 500, groups=6)
KINDS = {
    "undirected": ("link", {}),
    "directed": ("link", {"directed": True}),
    "users and items": ("recommend", USER_ITEM),
    "timed": ("recommend", USER_ITEM),
}


@pytest.fixture(scope="module", params=KINDS)
def trained(request, tmp_path_factory):
    folder, (task, options) = tmp_path_factory.mktemp("links"), KINDS[request.param]
    edges = {"src": [f"n{k}" for k in EDGES["src"]], "dst": [f"n{k}" for k in EDGES["dst"]]}
    g = stored(
        folder / "g",
        edges | ({"time": range(len(edges["src"]))} if request.param == "timed" else {}),
        **options,
    )
    result = dglsamp.train(g, task=task, output=folder / "run", epochs=8, top_k=5)
    return request.param, edges, result


def rows_of(table):
    return list(zip(*table.to_pydict().values()))


def test_it_learns_the_groups_and_reports_every_metric(trained):
    result = trained[2]
    assert list(result["scores"]["test"]) == ["auc", "ap", "mrr", "recall@5", "ndcg@5"]
    assert result["scores"]["test"]["auc"] > 0.75
    assert result["test"] == result["scores"]["test"][result["metric"].replace("recall", "recall@5")]


def test_lists_are_the_best_of_all_pairs_that_are_not_known(trained, monkeypatch):
    monkeypatch.setattr("dglsamp.inference.pairs._TILE_SOURCES", 25)
    monkeypatch.setattr("dglsamp.inference.pairs._TILE_TARGETS", 16)
    monkeypatch.setattr("dglsamp.prediction.links._ROWS", 1000)
    kind, edges, result = trained
    known, sources, targets = set(zip(*edges.values())), set(edges["src"]), set(edges["dst"])
    if kind.endswith("directed"):
        sources = targets = sources | targets
        known |= {(name, name) for name in sources} | {pair[::-1] for pair in known if kind == "undirected"}
    asked = [(a, b) for b in sorted(targets) for a in sorted(sources) if (a, b) not in known]
    answer = dglsamp.predict(result["run"], pairs=pa.table(dict(zip(("src", "dst"), zip(*asked)))))
    assert answer.column_names == ["src", "dst", "score"] and rows_of(answer.select([0, 1])) == asked
    scores = dict(zip(asked, answer["score"].to_pylist()))
    if kind == "undirected":
        assert [scores[b, a] for a, b in asked] == pytest.approx(list(scores.values()), abs=1e-4)
    for k in (3, 1000):
        lists = dglsamp.predict(result["run"], top_k=k)
        assert lists.column_names == ["id", "rank", "prediction", "score"]
        for source in sources:
            own = [row[1:] for row in rows_of(lists) if row[0] == source]
            best = sorted((score for (a, _), score in scores.items() if a == source), reverse=True)[:k]
            assert [row[0] for row in own] == list(range(1, len(best) + 1))
            assert [row[2] for row in own] == pytest.approx(best, abs=1e-4)
            assert [scores[source, row[1]] for row in own] == pytest.approx(best, abs=1e-4)


def test_lists_for_some_ids_and_embeddings(trained):
    kind, edges, result = trained
    ids = [edges["src"][9], edges["src"][0], edges["src"][9]]
    everyone = rows_of(dglsamp.predict(result["run"]).select([0, 1, 2]))
    some = dglsamp.predict(result["run"], examples=pa.table({"id": ids})).select([0, 1, 2])
    assert rows_of(some) == [row for name in ids for row in everyone if row[0] == name] and len(some) == 15
    z = dglsamp.predict(result["run"], embeddings=True)
    assert ("type" in z.column_names) != kind.endswith("directed")
    np.testing.assert_allclose(np.linalg.norm(z.columns[-64:], axis=0), 1, rtol=1e-4)


def test_a_relation_that_repeats_lists_known_links(tmp_path, baselines):
    rng = np.random.default_rng(0)
    src = rng.integers(30, size=1500)
    edges = {"src": src, "dst": (src + rng.integers(2, size=1500)) % 30, "time": range(1500)}
    result = dglsamp.train(
        stored(tmp_path / "g", edges, **USER_ITEM),
        task="recommend",
        output=tmp_path / "run",
        epochs=4,
        top_k=2,
    )
    assert result["test"] == result["baselines"]["repeating the past"]["test"] == 1
    assert result["baselines"]["popularity"]["test"] < 0.2 and not result["beats_baselines"]
    lists = rows_of(dglsamp.predict(tmp_path / "run").select(["id", "prediction"]))
    assert set(lists) == set(zip(edges["src"].tolist(), edges["dst"].tolist()))


def test_links_that_the_user_holds_out_stay_hidden_from_predict(tmp_path):
    count = len(EDGES["src"])
    edges = EDGES | {"split": np.repeat(["train", "test"], [count - 40, 40])}
    dglsamp.train(stored(tmp_path / "g", edges), task="link", output=tmp_path / "run", epochs=2)
    without = stored(tmp_path / "without", {name: column[:-40] for name, column in EDGES.items()})
    pairs = pa.table({name: column[-40:] for name, column in EDGES.items()})
    scores = [dglsamp.predict(tmp_path / "run", pairs=pairs, store=g)["score"] for g in (None, without)]
    np.testing.assert_allclose(*scores, atol=1e-4)


def test_a_resumed_run_equals_an_unbroken_one_with_sparse_tables(tmp_path, monkeypatch):
    monkeypatch.setattr("dglsamp.nn.typed_layers._MOST_DENSE_EMBEDDINGS", 0)
    g = stored(tmp_path / "g", EDGES, **USER_ITEM)
    assert len(set_up(g, "recommend").model.sparse_parameters()) == 2
    dglsamp.train(g, task="recommend", output=tmp_path / "whole", epochs=3)
    dglsamp.train(g, task="recommend", output=tmp_path / "broken", epochs=1)
    dglsamp.train(g, output=tmp_path / "broken", epochs=3, resume=True)
    torch.testing.assert_close(*(Run(tmp_path / name).tensors(BEST) for name in ("whole", "broken")))


def test_the_commands_with_two_ranks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pa.csv.write_csv(pa.table(EDGES), "edges.csv")

    def run(command):
        result = CliRunner().invoke(main, [*command.split(), "--json"], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    run("ingest --edges edges.csv -o g")
    result = run("train g --task link -o run --epochs 5 --procs 2 --device cpu")
    assert result["procs"] == 2 and result["metric"] == "auc" and result["test"] > 0.75
    assert run("predict run --pairs edges.csv -o pairs.csv")["pairs"] == len(EDGES["src"])
    assert (
        run("predict run --top-k 2 -o lists.csv")["lists"] == 60 and len(pa.csv.read_csv("lists.csv")) == 120
    )


def test_tune_keeps_one_split_and_publishes_its_best_trial(tmp_path):
    result = dglsamp.tune(stored(tmp_path / "g", EDGES), tmp_path / "search", task="link", trials=3, epochs=2)
    assert not any("seed" in trial["options"] for trial in result["trials"]) and len(result["trials"]) == 3
    assert result["val"] == pytest.approx(next(trial["val"] for trial in result["trials"] if trial["kept"]))
    assert len(dglsamp.predict(result["run"], top_k=1)) == 60


@pytest.mark.parametrize(
    "options, message",
    [
        ({"method": "vrgcn"}, "history would remember"),
        ({"metric": "accuracy"}, "does not score links"),
        ({"relation": "likes"}, "has no relation 'likes'"),
        ({"inductive": True}, "--inductive does not go with --task link"),
        ({"task": None, "top_k": 3}, "--top-k applies to --task link"),
    ],
)
def test_options_that_cannot_apply_are_refused(tmp_path, options, message):
    with pytest.raises(dglsamp.DglsampError, match=message):
        dglsamp.train(stored(tmp_path / "g", EDGES), output=tmp_path / "run", **{"task": "link"} | options)


def test_an_aggregator_that_no_relation_would_read_is_refused(tmp_path):
    g = stored(tmp_path / "g", EDGES | {"time": range(len(EDGES["src"]))})
    with pytest.raises(dglsamp.DglsampError, match="--aggregator gat .* a layer of their own"):
        dglsamp.train(g, task="link", aggregator="gat", output=tmp_path / "run")
