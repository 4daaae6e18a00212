"""A Predictor on graphs with types and times, and for links, against `predict` on a store of all the rows."""

import numpy as np
import pyarrow as pa
import pytest

import dglsamp
from tests.dglsamp import linked, shops
from tests.dglsamp.tomorrow import assert_alike, rows_of


def parted(tables, is_new):
    """Today's tables and tomorrow's, by a mask for some of them."""
    today = {
        name: pa.table(table).filter(~is_new[name]) if name in is_new else table
        for name, table in tables.items()
    }
    return today, {name: pa.table(tables[name]).filter(mask) for name, mask in is_new.items()}


@pytest.mark.parametrize("options", [{"label_hops": 2}, {"plain": True}], ids=["default", "plain"])
def test_new_rows_of_several_types(tmp_path, monkeypatch, options):
    monkeypatch.setattr("dglsamp.graph.patch.EDGES_PER_NEW_EDGE", 1000)  # a venue is a hub
    tables = shops.library_tables(authors=90, papers=200)
    author, writes = tables["author"], tables["writes"]
    author["split"] = np.where(
        author["id"] >= 86, "test", np.array(["train", "val", "train"])[author["id"] % 3]
    )
    is_new = {"author": author["id"] >= 86, "paper": tables["paper"]["id"] >= 190}
    today, tomorrow = parted(tables, is_new | {"writes": (writes["src"] >= 86) | (writes["dst"] >= 190)})
    dglsamp.train(
        shops.library(tmp_path / "today", today), output=(run := tmp_path / "run"), epochs=3, **options
    )
    expected = dglsamp.predict(run, store=shops.library(tmp_path / "all", tables, like=run))
    predictor, edges = dglsamp.Predictor(run), {"writes": tomorrow.pop("writes")}
    assert_alike(predictor.predict([5, 3]), rows_of(dglsamp.predict(run), [5, 3]), 1e-6)
    assert_alike(predictor.predict(nodes=tomorrow, edges=edges), rows_of(expected, range(86, 90)), 2e-3)


@pytest.mark.parametrize("neighbours", ["latest", "uniform"])
def test_new_rows_in_time_are_exact(tmp_path, neighbours):
    tables, rng = shops.shop_tables(), np.random.default_rng(0)
    # Among equal times, a store orders edges by id, and a request puts its own last.
    for name, column in (("order", "placed"), ("rates", "at")):
        tables[name][column] = tables[name][column] + rng.permutation(
            len(tables[name][column])
        ) * np.timedelta64(1, "s")
    late, order, rates = shops.START + 90 * shops.DAY, tables["order"], tables["rates"]
    is_new = {"customer": tables["customer"]["id"] >= 57}
    is_new["order"] = (order["placed"] >= late) | (order["customer"] >= 57)
    is_new |= {
        "line": is_new["order"][tables["line"]["order"]],
        "rates": (rates["at"] >= late) | (rates["src"] >= 57),
    }
    today, tomorrow = parted(tables, is_new)
    examples, run = shops.examples(lambda ids, times: ids % 2, 57, range(20, 90, 10)), tmp_path / "run"
    dglsamp.train(
        shops.shop(tmp_path / "today", today),
        output=run,
        examples=examples,
        epochs=2,
        neighbours=neighbours,
        fanouts=[3, 4],
    )
    whole, predictor = shops.shop(tmp_path / "all", tables, like=run), dglsamp.Predictor(run)
    new, expected = (
        {"edges": {"rates": tomorrow.pop("rates")}, "nodes": tomorrow},
        dglsamp.predict(run, store=whole),
    )
    assert_alike(predictor.predict([9, 4]), rows_of(dglsamp.predict(run), [9, 4]), 1e-6)
    assert_alike(predictor.predict(**new), rows_of(expected, [57, 58, 59]))
    assert_alike(predictor.predict(range(60), **new), rows_of(expected, range(60)))
    asked = shops.examples(lambda ids, times: ids, 60, [50, 95]).drop_columns("label")
    assert_alike(predictor.predict(examples=asked, **new), dglsamp.predict(run, store=whole, examples=asked))


LINKS = {
    "symmetric": ({}, {"task": "link"}, False),
    "directed": ({"directed": True}, {"task": "link"}, False),
    "timed": ({"directed": True}, {"task": "link"}, True),
    "purchases": (linked.USER_ITEM, {"task": "recommend"}, False),
    "timed purchases": (linked.USER_ITEM, {"task": "recommend"}, True),
}


@pytest.mark.parametrize("case", LINKS)
def test_pairs_and_lists_of_old_and_new_nodes(tmp_path, monkeypatch, case):
    monkeypatch.setattr("dglsamp.features.paths._TIMED_BEAM", 1000)  # ties would go by the order of the rows
    reading, options, is_timed = LINKS[case]
    edges = linked.random_pairs(80, 500, groups=4)
    if is_timed:
        edges["time"] = np.random.default_rng(0).permutation(len(edges["src"]))
        edges["src"][last := edges["time"].argmax()], edges["dst"][last] = 0, 41  # today is the later of both
    is_new = np.maximum(edges["src"], edges["dst"]) >= 77
    today, tomorrow = parted({"links": edges}, {"links": is_new})
    run, store = tmp_path / "run", linked.stored(tmp_path / "today", today["links"].to_pydict(), **reading)
    dglsamp.train(store, output=run, epochs=2, **options)
    whole, predictor, ids = (
        linked.stored(tmp_path / "all", edges, **reading),
        dglsamp.Predictor(run),
        {"id": [77, 78, 79]},
    )
    new = {"nodes": {"user": ids, "item": ids} if "src_type" in reading else ids, "edges": tomorrow["links"]}

    def assert_same(found, expected):
        assert found.drop_columns("score").equals(expected.drop_columns("score"))
        np.testing.assert_allclose(found["score"], expected["score"], atol=1e-4)

    old, pairs = (
        pa.table({"src": [3, 1], "dst": [9, 2]}),
        pa.table({"src": [77, 3, 78, 5], "dst": [4, 79, 77, 6]}),
    )
    assert_same(predictor.predict(pairs=old), dglsamp.predict(run, pairs=old))
    assert_same(
        predictor.predict([4, 2], top_k=5), dglsamp.predict(run, examples=pa.table({"id": [4, 2]}), top_k=5)
    )
    assert_same(predictor.predict(pairs=pairs, **new), dglsamp.predict(run, store=whole, pairs=pairs))
    assert_same(predictor.predict(pairs=pairs, edges=new["edges"]), predictor.predict(pairs=pairs, **new))

    # In a list, an old target far from the new rows keeps its embedding.
    found, expected = (
        table.sort_by([("id", "ascending"), ("prediction", "ascending")])
        for table in (
            predictor.predict(top_k=100, **new),
            dglsamp.predict(run, store=whole, examples=pa.table(ids), top_k=100),
        )
    )
    assert found["prediction"].equals(expected["prediction"]) and 78 in found["prediction"].to_pylist()
    assert np.corrcoef(found["score"], expected["score"])[0, 1] > 0.99
    assert_same(predictor.predict(pairs=old), dglsamp.predict(run, pairs=old))
