"""A Predictor against `predict` on a store that holds all the rows."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import torch
from click.testing import CliRunner

import dglsamp
from dglsamp.cli.main import main
from dglsamp.graph.patch import Patch
from tests import models
from tests.dglsamp.tomorrow import assert_alike, cut, ingested, joined, members, numbers, rows_of

FEATURES = ["age", "income", "city"]
NEAR = {"label_hops": 2}  # as far as a patch reaches
CASES = {
    "default": ({}, NEAR),
    "directed": ({"directed": True}, NEAR),
    "unweighted": ({"weight": "none"}, NEAR | {"layers": 3, "encoder": False}),
    "no features": ({"feature_columns": "none", "weight": "none"}, NEAR),
    "regression": ({"label": "spend"}, {"label_hops": 0}),
    "gcn norm": ({}, {"method": "fastgcn", "plain": True}),
    "directed gcn norm": ({"directed": True}, {"method": "vrgcn", "plain": True}),
    "cluster": ({}, NEAR | {"method": "cluster", "diagonal": 1.0}),
    "attention by score": ({}, {"method": "asgcn", "plain": True, "attention": True, "skip": True}),
    "gat": ({}, NEAR | {"aggregator": "gat"}),
    "pool": ({}, {"aggregator": "pool", "plain": True}),
    "own model": ({}, {"model": models.Attention}),
    "embeddings": ({"label": "none"}, {"unsupervised": True}),
}


def trained(folder, reading=None, options=None, new=6, tables=None):
    """A run on today's rows, tomorrow's rows without labels, and `predict` on a store of all."""
    today, (nodes, edges) = cut(*(tables or members()), new)
    reading = {"label": "club", "feature_columns": FEATURES} | (reading or {})
    tomorrow, options = (nodes.select(["id", *FEATURES]), edges), options or {}
    dglsamp.train(ingested(folder / "today", today, **reading), output=folder / "run", epochs=3, **options)
    whole = ingested(folder / "all", joined(today, tomorrow), like=folder / "run")
    return folder / "run", tomorrow, dglsamp.predict(folder / "run", store=whole, model=options.get("model"))


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    run, tomorrow, expected = trained(tmp_path_factory.mktemp("default"), None, NEAR | {"baselines": False})
    return dglsamp.Predictor(run), run, tomorrow, expected


@pytest.mark.parametrize("case", CASES)
def test_old_nodes_get_predicts_rows_and_new_ones_those_of_a_whole_ingest(tmp_path, case):
    run, (nodes, edges), expected = trained(tmp_path, *CASES[case])
    model, ids = CASES[case][1].get("model"), ["m7", "m0", "m7", "m100"]
    predictor = dglsamp.Predictor(run, model=model)
    assert predictor.predict(ids).equals(rows_of(dglsamp.predict(run, model=model), ids))
    # Walks of three steps see a little past the patch.
    assert_alike(predictor.predict(nodes=nodes, edges=edges), rows_of(expected, nodes["id"]), 2e-3)
    assert predictor.predict(ids).equals(rows_of(dglsamp.predict(run, model=model), ids))


def test_sparse_features_stay_sparse_under_a_precomputed_layer(tmp_path):
    nodes, edges = members()
    words = np.random.default_rng(0).integers(300, size=(len(nodes), 5))
    nodes = nodes.set_column(3, "city", pa.array([" ".join(f"w{word}" for word in row) for row in words]))
    run, (nodes, edges), expected = trained(
        tmp_path, {"feature_columns": ["city"]}, {"method": "cluster", "plain": True}, tables=(nodes, edges)
    )
    assert_alike(dglsamp.Predictor(run).predict(nodes=nodes, edges=edges), rows_of(expected, nodes["id"]))


@pytest.mark.parametrize("label", ["club", "spend"])
def test_labels_and_residuals_from_far_away_are_nearly_exact(tmp_path, label):
    run, (nodes, edges), _ = trained(tmp_path, {"label": label})
    weights = torch.load(run / "best.pt")
    if label == "spend":  # validation may have chosen none
        torch.save(weights | {"correction": torch.tensor(1.0)}, run / "best.pt")
    expected = rows_of(dglsamp.predict(run, store=tmp_path / "all"), nodes["id"])
    assert_alike(dglsamp.Predictor(run).predict(nodes=nodes, edges=edges), expected, 0.01)


def test_an_old_node_is_answered_with_its_new_edges(default):
    predictor, _, (nodes, edges), expected = default
    before = predictor.predict(ids := sorted({*edges["src"].to_pylist()} - {*nodes["id"].to_pylist()}))
    found, trains = predictor.predict(ids, nodes=nodes, edges=edges), before["split"].to_numpy() == "train"
    assert_alike(found.filter(~trains), rows_of(expected, ids).filter(~trains), 5e-3)
    assert abs(numbers(found) - numbers(before)).max() > 0.01 and found["split"].equals(before["split"])


def test_an_edge_that_the_store_has_keeps_its_largest_weight(tmp_path):
    today, _ = cut(*members(), 6)
    again = today[1][:4].set_column(2, "weight", pa.array([0.1, 9.0, 0.1, 7.0]))
    store = ingested(tmp_path / "today", today, label="club", feature_columns=FEATURES)
    dglsamp.train(store, "fastgcn", tmp_path / "run", epochs=2, plain=True)
    whole = ingested(tmp_path / "all", [today[0], pa.concat_tables([today[1], again])], like=store)
    expected = dglsamp.predict(tmp_path / "run", store=whole)
    assert_alike(dglsamp.Predictor(tmp_path / "run").predict(expected["id"], edges=again), expected)


def test_a_hub_keeps_its_rows_so_that_the_work_follows_the_request(tmp_path, monkeypatch):
    nodes, edges = members()
    spokes = pa.table({"src": ["m0"] * 239, "dst": nodes["id"][1:], "weight": np.ones(239)})
    run, (nodes, edges), expected = trained(
        tmp_path, new=1, tables=(nodes, pa.concat_tables([edges, spokes]))
    )
    patches, make = [], Patch.__init__
    monkeypatch.setattr(
        Patch, "__init__", lambda patch, *given: (make(patch, *given), patches.append(patch))[0]
    )
    assert_alike(
        dglsamp.Predictor(run).predict(nodes=nodes, edges=edges), rows_of(expected, nodes["id"]), 0.01
    )
    assert dglsamp.open(tmp_path / "today").nodes_of("m0").item() in patches[-1].border


def test_a_second_opening_reads_the_cache_and_new_weights_replace_it(tmp_path, monkeypatch):
    monkeypatch.setenv("DGLSAMP_CACHE", str(tmp_path / "cache"))
    run, (nodes, edges), _ = trained(tmp_path)
    said, first = [], dglsamp.Predictor(run)
    answer = first.predict(nodes=nodes, edges=edges)
    assert dglsamp.Predictor(run, progress=said.append).predict(nodes=nodes, edges=edges).equals(answer)
    assert not said
    dglsamp.train(tmp_path / "today", output=run, overwrite=True, epochs=1, seed=1)
    assert dglsamp.Predictor(run).predict(["m1"]).equals(rows_of(dglsamp.predict(run), ["m1"]))
    assert len(list((tmp_path / "cache").glob("*.arrays"))) == 1
    assert first.predict(nodes=nodes, edges=edges).equals(answer)


def test_it_works_without_a_cache(default, tmp_path, monkeypatch):
    predictor, run, (nodes, edges), _ = default
    (tmp_path / "file").touch()
    monkeypatch.setenv("DGLSAMP_CACHE", str(tmp_path / "file" / "cache"))
    assert (
        dglsamp.Predictor(run)
        .predict(nodes=nodes, edges=edges)
        .equals(predictor.predict(nodes=nodes, edges=edges))
    )


def test_bad_requests_are_named_and_do_no_harm(default):
    predictor, _, (nodes, edges), _ = default
    answer, row = predictor.predict(nodes=nodes, edges=edges), nodes.to_pylist()[0]
    for request, cause in [
        ({"ids": ["m1", "nobody"]}, "nobody"),
        ({"ids": [None]}, "empty"),
        ({"ids": object()}, "list of integers"),
        ({"nodes": nodes.drop_columns("age"), "edges": edges}, "age"),
        ({"nodes": [row | {"age": "old"}]}, "old"),
        ({"nodes": [row | {"id": "m1"}]}, "m1"),
        ({"nodes": [row], "edges": [{"src": row["id"], "dst": "nobody", "weight": 1}]}, "nobody"),
        ({"edges": [{"src": "m1", "dst": "m2", "weight": 1}]}, "say which"),
        ({"nodes": [row, {"id": "other", "aeg": 1, "income": 1, "city": None}]}, "row 2 lacks 'age'"),
        ({"nodes": [[1], [1, 2]]}, "list of rows"),
        ({"ids": ["m1"], "top_k": 3}, "--task link"),
        ({}, "say what"),
    ]:
        with pytest.raises(dglsamp.DglsampError, match=cause):
            predictor.predict(**request)
    assert predictor.predict(nodes=nodes, edges=edges).equals(answer)
    assert predictor.predict([]).equals(predictor.predict(["m1"])[:0])
    assert predictor.predict(nodes=[row | {"split": "new"}]).equals(predictor.predict(nodes=[row]))
    unseen, absent = (predictor.predict(nodes=[row | {"city": city}]) for city in ("Quito", None))
    assert unseen.equals(absent) and not unseen.equals(predictor.predict(nodes=[row]))


def test_threads_get_their_own_answers(default):
    predictor, _, (nodes, edges), _ = default
    requests = [{"nodes": nodes, "edges": edges[:count]} for count in range(1, 17)] + [{"ids": ["m3"]}]
    alone = [predictor.predict(**request) for request in requests]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda request: predictor.predict(**request), requests * 3)) == alone * 3


def test_the_module_is_the_trained_one_and_a_copy(default):
    predictor, run, (nodes, edges), _ = default
    answer, saved = predictor.predict(nodes=nodes, edges=edges), torch.load(run / "best.pt")
    assert all(torch.equal(saved[name], tensor) for name, tensor in predictor.model.state_dict().items())
    for parameter in predictor.model.train().parameters():
        parameter.data.zero_()
    assert predictor.predict(nodes=nodes, edges=edges).equals(answer)


def test_the_command_line_gives_the_same(default, tmp_path):
    predictor, run, (nodes, edges), _ = default
    for name, table in (("nodes", nodes), ("edges", edges)):
        pyarrow.csv.write_csv(table, tmp_path / f"{name}.csv")
    (tmp_path / "ids.csv").write_text("m9\nm2\n")
    for names, expected in [
        (["ids"], predictor.predict(["m9", "m2"])),
        (["nodes", "edges"], predictor.predict(nodes=nodes, edges=edges)),
    ]:
        words = [word for name in names for word in (f"--{name}", tmp_path / f"{name}.csv")]
        result = CliRunner().invoke(
            main, [*map(str, ["predict", run, *words, "-o", tmp_path / "out.parquet", "--overwrite"])]
        )
        assert result.exit_code == 0, result.output
        assert pq.read_table(tmp_path / "out.parquet").equals(expected)


def test_a_new_file_keeps_its_own_decimal_mark_and_needs_every_label_column(tmp_path):
    (tmp_path / "old.csv").write_text(
        "id;a;b;u;v\n" + "".join(f"{n};{n},5;0,{n};{n % 2};{n // 2 % 2}\n" for n in range(9))
    )
    store = ingested(tmp_path / "store", (tmp_path / "old.csv", [(0, 1)]), label="u,v")
    for text in ("id,a,b\n10,1.234,0\n", "id;a;b\n11;1.234;0.5\n", "id;a;b\n12;1,234;0\n"):
        (tmp_path / "new.csv").write_text(text)
        dglsamp.ingest(output=store, nodes=tmp_path / "new.csv", append=True)
    g = dglsamp.open(store)
    assert g.features[g.nodes_of([10, 11, 12]), 0] == pytest.approx(1.234)
    with pytest.raises(dglsamp.DglsampError, match="lacks the column 'u'"):
        dglsamp.ingest(output=store, nodes=[{"id": 13, "a": 1, "b": 1, "v": 1}], append=True)


def test_features_that_an_append_left_in_pieces_are_served(tmp_path, monkeypatch):
    monkeypatch.setattr("dglsamp.store.format.writer.LEAST_SHARED_BYTES", 0)
    today, (nodes, edges) = cut(*members(), 1)
    yesterday, more = cut(*today, 9)
    store = ingested(tmp_path / "store", yesterday, label="club", feature_columns=["age", "income"])
    dglsamp.train(store, output=tmp_path / "run", epochs=2, plain=True, scale="none")
    assert not isinstance(
        dglsamp.open(ingested(store, more, append=True)).store.feature_blocks[0].values, np.ndarray
    )
    found = dglsamp.Predictor(tmp_path / "run").predict(nodes=nodes, edges=edges)
    ingested(store, (nodes, edges), append=True)
    assert_alike(found, rows_of(dglsamp.predict(tmp_path / "run"), nodes["id"]))
