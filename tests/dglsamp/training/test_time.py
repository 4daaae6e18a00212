"""An example at time t sees only what came before t."""

import json

import numpy as np
import pyarrow as pa
import pytest
import torch

import dglsamp
from dglsamp import DglsampError
from tests.dglsamp import shops
from tests.dglsamp.shops import DAY, START

TABLES = shops.shop_tables()
NOW = START + 60 * DAY
SMALL = {"hidden": 32, "fanouts": [5, 30]}


def orders_within(low, high):
    """How many orders each customer places from `low` days after an example's time until just before `high`."""

    def count(ids, times):
        days = (TABLES["order"]["placed"] - times[:, None]) / DAY
        return ((TABLES["order"]["customer"] == ids[:, None]) & (days >= low) & (days < high)).sum(1)

    return count


def any_order(low, high, days=range(20, 100, 2)):
    return shops.examples(lambda ids, times: orders_within(low, high)(ids, times) > 0, days=days)


@pytest.fixture(scope="module")
def g(tmp_path_factory):
    return shops.shop(tmp_path_factory.mktemp("timed") / "shop", TABLES, parts=3)


def with_another_future(seed):
    """From NOW on, rows come and go, keys and values change, and categories are new."""
    other, tables = shops.shop_tables(seed, orders=1500, days=130), dict(TABLES)
    other["order"] |= {
        "paid_by": np.resize(["coin", "barter", "card"], 1500),
        "total": other["order"]["total"] * 99,
    }
    other["order"]["id"], other["line"]["id"] = other["order"]["id"] + 5000, other["line"]["id"] + 5000
    placed = {"order": [part["order"]["placed"] for part in (TABLES, other)]}
    placed["line"] = [times[part["line"]["order"]] for times, part in zip(placed["order"], (TABLES, other))]
    placed["rates"] = [part["rates"]["at"] for part in (TABLES, other)]
    other["line"]["order"] = other["line"]["order"] + 5000
    for name, (old, new) in placed.items():
        tables[name] = {
            key: np.append(TABLES[name][key][old < NOW], other[name][key][new >= NOW]) for key in TABLES[name]
        }
    upgraded = TABLES["customer"]["upgraded"]
    return tables | {
        "customer": TABLES["customer"] | {"upgraded": np.where(upgraded < NOW, upgraded, NOW + 9 * DAY)}
    }


@pytest.mark.parametrize(
    "options", [{"layers": 3}, {"neighbours": "uniform", "aggregator": "gat"}, {"plain": True}], ids=str
)
def test_changing_the_future_leaves_the_outputs_identical(g, tmp_path, options):
    dglsamp.train(
        g,
        output=tmp_path / "run",
        examples=any_order(0, 5),
        node_type="customer",
        epochs=1,
        fanouts=[3],
        **options,
    )
    other = shops.shop(tmp_path / "other", with_another_future(1), parts=5)

    def outputs(day, store):
        asked = shops.examples(lambda ids, _: ids, days=[day]).drop_columns("label")
        return dglsamp.predict(tmp_path / "run", examples=asked, store=store)

    assert outputs(60, other).equals(outputs(60, None)) and outputs(41, other).equals(outputs(41, None))
    assert not outputs(61, other).equals(outputs(61, None))


@pytest.mark.parametrize(
    ("window", "low", "high"), [((0, 1), 0.4, 0.6), ((0, 5), 0.4, 0.6), ((-5, 0), 0.97, 1)]
)
def test_the_past_is_learnt_and_the_present_and_future_are_at_chance(
    g, tmp_path, baselines, window, low, high
):
    given = any_order(*window, days=range(20, 95))
    result = dglsamp.train(
        g, output=tmp_path, examples=given, node_type="customer", epochs=6, metric="auc", **SMALL
    )
    assert low < result["test"] <= high and low < result["baselines"]["boosting"]["test"] <= high


def test_a_date_column_is_read_once_it_is_past(g, tmp_path):
    def score(name, low, high):
        def label_of(ids, times):
            days = (TABLES["customer"]["upgraded"][ids] - times) / DAY
            return (days >= low) & (days < high)

        given = shops.examples(label_of, days=range(10, 90))
        if low >= 0:  # among those whose date is still to come
            given = given.filter(
                TABLES["customer"]["upgraded"][given["id"].to_numpy()] >= given["time"].to_numpy()
            )
        splits = np.array(["train", "train", "val", "test"])[given["id"].to_numpy() % 4]
        given = given.append_column("split", [splits])
        return dglsamp.train(
            g, output=tmp_path / name, examples=given, node_type="customer", epochs=8, metric="auc", layers=1
        )["test"]

    assert score("past", -10, 0) > 0.97 and score("future", 0, 10) < 0.8


def test_the_model_counts_more_neighbours_than_it_samples(tmp_path):
    """All orders are alike and of one day, so no sample of them says how many there are."""
    counts = np.random.default_rng(0).integers(1, 30, 300)
    order = {"id": np.arange(counts.sum()), "customer": np.repeat(np.arange(300), counts)}
    tables = {"customer": {"id": np.arange(300)}, "order": order | {"placed": np.full(counts.sum(), START)}}
    nodes = {
        "customer": {"id": "id"},
        "order": {"id": "id", "time": "placed", "keys": {"customer": "customer"}},
    }
    tables["customer"] |= {"label": counts + 0.5}
    g = shops.stored(tmp_path / "g", tables, nodes)
    assert (
        dglsamp.train(g, output=tmp_path / "run", epochs=60, fanouts=[1], layers=1, dropout=0.0)["test"] > 0.9
    )


def test_ages_stop_growing_once_the_records_have_ended(g, tmp_path):
    dglsamp.train(g, output=tmp_path, examples=any_order(-5, 0), node_type="customer", epochs=1, fanouts=[3])

    def outputs(day):
        asked = shops.examples(lambda ids, _: ids, days=[day]).drop_columns("label")
        return dglsamp.predict(tmp_path, examples=asked).drop_columns("time")

    assert outputs(100).equals(outputs(5000)) and not outputs(100).equals(outputs(99))


def test_examples_long_after_the_records_teach_what_old_records_are_worth(g, tmp_path):
    """The last five days tell the label, but not the label of a month later."""
    given = any_order(-5, 0, days=[*range(20, 100), 140])
    given = given.append_column(
        "split", [np.where(given["time"].to_numpy() < START + 90 * DAY, "train", "val")]
    )
    dglsamp.train(g, output=tmp_path, examples=given, node_type="customer", epochs=25, layers=1, metric="auc")
    asked = (shops.examples(lambda ids, _: ids, days=[day]).drop_columns("label") for day in (100, 130))
    fresh, stale = (np.std(dglsamp.predict(tmp_path, examples=table).columns[3]) for table in asked)
    assert stale < fresh / 3


def test_a_future_order_does_not_end_a_lull(tmp_path):
    """Its edge to a customer who joins in the lull has that customer's time."""
    nodes = {"customer": {"id": "id", "time": "joined"}}
    nodes["order"] = {"id": "id", "time": "placed", "keys": {"customer": "customer"}}
    customer = {"id": np.arange(61), "joined": START + np.append(np.full(60, -1), 139) * DAY}
    order = {name: TABLES["order"][name] for name in ("id", "customer", "placed")}
    later = {name: np.append(order[name], new) for name, new in zip(order, (900, 60, START + 200 * DAY))}
    g, other = (
        shops.stored(tmp_path / name, {"customer": customer, "order": rows}, nodes)
        for name, rows in (("own", order), ("other", later))
    )
    run, asked = tmp_path / "run", pa.table({"id": [1, 2], "time": np.full(2, START + 140 * DAY)})
    dglsamp.train(g, output=run, examples=any_order(-5, 0), node_type="customer", epochs=1, fanouts=[3])
    assert dglsamp.predict(run, examples=asked).equals(dglsamp.predict(run, examples=asked, store=other))


def test_later_examples_take_the_level_of_the_latest_labels(g, tmp_path):
    """The level is 0, then 10 at the end of training, and 12 from validation on."""
    given = shops.examples(
        lambda _, times: np.interp((times - START) / DAY, [45, 50, 65, 70], [0, 10, 10, 12])
    )
    result = dglsamp.train(
        g,
        output=tmp_path,
        examples=given,
        node_type="customer",
        task="regress",
        metric="mae",
        epochs=15,
        layers=1,
    )
    assert result["test"] < 1


def test_edge_features_reach_the_model(g, tmp_path):
    def stars_are_high(ids, times):
        rates = TABLES["rates"]
        earlier = (rates["src"] == ids[:, None]) & (rates["at"] < times[:, None])
        return earlier @ rates["stars"] > 0

    given = shops.examples(stars_are_high, days=range(20, 100, 2))
    given = given.append_column(
        "split", [np.array(["train", "train", "val", "test"])[given["id"].to_numpy() % 4]]
    )
    result = dglsamp.train(
        g, output=tmp_path, examples=given, node_type="customer", epochs=15, metric="auc", layers=1
    )
    assert result["test"] > 0.9


def test_scaling_is_fitted_before_the_last_training_time(g, tmp_path):
    given = any_order(0, 5, days=range(20, 100, 10))
    given = given.append_column("split", [np.where(given["time"].to_numpy() <= NOW, "train", "val")])
    readings = []
    for name, store in (
        ("own", g),
        ("other", shops.shop(tmp_path / "other", with_another_future(1), like=g.store.path)),
    ):
        dglsamp.train(store, output=tmp_path / f"{name}-run", examples=given, node_type="customer", epochs=1)
        readings.append(json.loads((tmp_path / f"{name}-run/settings.json").read_text())["reading"])
    assert readings[0] == readings[1]


def test_a_tables_own_labels_are_asked_about_at_each_rows_time(tmp_path):
    """An order's class shows in its customer, and also in the reviews that follow it."""
    order = TABLES["order"]
    nodes = {
        "customer": {"id": "id"},
        "order": {"id": "id", "time": "placed", "keys": {"customer": "customer"}},
        "review": {"id": "id", "time": "written", "keys": {"order": "order"}},
    }

    def score(name, labels):
        review = {"id": order["id"], "order": order["id"], "written": order["placed"], "angry": labels * 1.0}
        tables = {"customer": TABLES["customer"], "order": order | {"label": labels}, "review": review}
        g = shops.stored(tmp_path / name, tables, nodes)
        times = g.store.node_type("order").times
        assert times[g.split("train")].max() < times[g.split("val")].min() < times[g.split("test")].min()
        return dglsamp.train(g, output=tmp_path / name / "run", epochs=12, metric="auc")["test"]

    assert score("city", TABLES["customer"]["city"][order["customer"]] == "Oslo") > 0.97
    assert score("noise", np.random.default_rng(1).random(900) < 0.5) < 0.62
    unborn = pa.table({"id": np.arange(20), "time": np.full(20, START - DAY)})
    assert np.ptp(dglsamp.predict(tmp_path / "city/run", examples=unborn).columns[3]) < 1e-6


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    path = tmp_path_factory.mktemp("examples") / "churn.csv"
    pa.csv.write_csv(any_order(-5, 0, days=range(20, 100, 5)), path)
    return {"examples": path, "node_type": "customer", "hidden": 16, "fanouts": [3]}


def test_answers_come_in_the_order_asked_and_default_to_the_stores_end(g, churn, tmp_path):
    dglsamp.train(g, output=tmp_path, epochs=1, **churn)
    asked = pa.table({"id": [5, 2, 5, 5], "time": ["2024-03-01", "2024-03-01", "2024-02-01", "2024-03-01"]})
    table = dglsamp.predict(tmp_path, examples=asked)
    assert table.column_names[:3] == ["id", "time", "prediction"] and table["id"].to_pylist() == [5, 2, 5, 5]
    scores = table.columns[3].to_pylist()
    assert scores[0] == pytest.approx(scores[3]) != scores[2]
    alone = dglsamp.predict(tmp_path, examples=asked.slice(1, 1))
    assert alone.columns[3][0].as_py() == pytest.approx(scores[1], abs=1e-6)
    latest = dglsamp.predict(tmp_path)
    end = pa.table({"id": latest["id"], "time": np.full(60, START + 99 * DAY + np.timedelta64(1, "us"))})
    assert latest.equals(dglsamp.predict(tmp_path, examples=end).drop_columns("time"))


@pytest.mark.parametrize("dense_embeddings", [1 << 19, 0])
def test_a_resumed_run_ends_as_an_unbroken_one(g, churn, tmp_path, monkeypatch, dense_embeddings):
    monkeypatch.setattr("dglsamp.nn.typed_layers._MOST_DENSE_EMBEDDINGS", dense_embeddings)
    dglsamp.train(g, output=tmp_path / "whole", epochs=3, layers=3, **churn)
    dglsamp.train(g, output=tmp_path / "parts", epochs=1, layers=3, **churn)
    dglsamp.train(g, output=tmp_path / "parts", epochs=3, resume=True)
    whole, parts = (torch.load(tmp_path / name / "checkpoint.pt")["weights"] for name in ("whole", "parts"))
    torch.testing.assert_close(whole, parts, atol=0, rtol=0)
    assert any(name.endswith("embeddings.weight") and rows.any() for name, rows in whole.items())
    with pytest.raises(DglsampError, match="began on other examples"):
        dglsamp.train(g, output=tmp_path / "parts", examples=any_order(0, 5), resume=True)


def test_two_ranks_learn_and_predict_as_one_does(tmp_path):
    """The customers have no features, and are so many that their table is sparse."""
    tables = shops.shop_tables(customers=9000)
    tables |= {"customer": {"id": np.arange(9000)}, "order": TABLES["order"], "rates": TABLES["rates"]}
    g = shops.shop(tmp_path / "shop", tables)
    given = shops.examples(lambda ids, _: np.random.default_rng(0).random(60)[ids] < 0.5)
    options = {
        "examples": given,
        "node_type": "customer",
        "batch_size": 167,
        "fanouts": [2],
    }  # a rank is left without
    assert (
        dglsamp.train(g, output=tmp_path / "run", procs=2, epochs=8, baselines=False, **options)["test"]
        > 0.95
    )
    assert dglsamp.predict(tmp_path / "run", procs=2).equals(dglsamp.predict(tmp_path / "run"))


def test_compare_and_tune_work_on_examples(g, churn, tmp_path, baselines):
    options = {key: churn[key] for key in ("examples", "node_type", "hidden")} | {"epochs": 1}
    result = dglsamp.compare(g, seeds=1, output=tmp_path / "report", **options)
    assert result["recommended"] == "sage" and set(result["baselines"]) == {
        "constant",
        "no graph",
        "boosting",
        "own history",
    }
    tuned = dglsamp.tune(g, tmp_path / "search", trials=3, layers=1, baselines=False, **options)
    assert not any("error" in trial for trial in tuned["trials"]) and len(dglsamp.predict(tuned["run"])) == 60


def test_own_history_reads_only_a_nodes_earlier_training_labels(g, churn):
    from dglsamp.methods.defaults import configure
    from dglsamp.tasks.typed_baselines import own_history

    graph = g.asked(configure("sage", examples=str(churn["examples"]), node_type="customer"))
    examples, train = graph.examples, graph.examples.split("train")
    soft = np.random.default_rng(0).random((len(train), 1))
    found = own_history(graph, train, soft, np.array([7.0]), 3)(examples.all)
    for number in examples.all[::11]:
        is_earlier = (examples.rows[train] == examples.rows[number]) & (
            examples.times[train] < examples.times[number]
        )
        last = soft[is_earlier][np.argsort(examples.times[train][is_earlier])][-3:]
        assert found[number] == pytest.approx(last.mean() if len(last) else 7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "cluster"}, "different times cannot share a subgraph: use sage$"),
        ({"label_hops": 2}, "future and all"),
        ({"degree_inputs": True}, "future and all"),
        ({"examples": None, "node_type": None}, "pass --examples"),
    ],
)
def test_what_would_see_the_future_is_refused(g, churn, tmp_path, options, message):
    with pytest.raises(DglsampError, match=message):
        dglsamp.train(g, output=tmp_path, **{key: churn[key] for key in ("examples", "node_type")} | options)
