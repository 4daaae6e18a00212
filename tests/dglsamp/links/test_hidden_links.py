"""No link is seen by the model that is to predict it."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import torch
import yaml

import dglsamp
from dglsamp.graph.links import TEST, TRAIN, VAL
from dglsamp.runtime.run import BEST, Run
from tests.dglsamp.linked import USER_ITEM, edges_of, random_pairs, set_up, stored


def as_set(pairs):
    return set(zip(pairs.sources.tolist(), pairs.targets.tolist()))


@pytest.mark.parametrize("kind", ["bare", "features", "timed", "users and items", "listed both ways"])
def test_a_random_graph_scores_at_chance(tmp_path, kind):
    rng, edges, options = np.random.default_rng(1), random_pairs(500, 6000), {}
    if kind == "features":
        options = {"nodes": pa.table({"id": range(500)}), "features": rng.normal(size=(500, 8))}
    if kind == "listed both ways":
        options, (src, dst) = {"directed": True}, edges.values()
        edges = {"src": np.append(src, dst)[1:], "dst": np.append(dst, src)[1:]}
    edges |= {"time": rng.permutation(len(edges["src"]))} if kind == "timed" else {}
    g = stored(tmp_path / "g", edges, **USER_ITEM if kind == "users and items" else options)
    task = "recommend" if kind == "users and items" else "link"
    result = dglsamp.train(g, task=task, output=tmp_path / "run", epochs=5, metric="auc")
    assert result["test"] == pytest.approx(0.5, abs=0.05)  # three standard errors


@pytest.mark.parametrize("options", [{}, {"directed": True}, USER_ITEM])
def test_a_step_sees_neither_its_own_links_nor_the_held_out_ones(tmp_path, options):
    setup = set_up(stored(tmp_path / "g", random_pairs(40, 200), **options), batch_size=8)
    links, trained = setup.task.links, []
    held_out = as_set(links.all.take(setup.task.codes != TRAIN))
    for (step, _), batch in zip(setup.plan.steps(0), setup.batches(0, 0, None), strict=True):
        hidden = as_set(step.pairs) | held_out
        hidden |= {pair[::-1] for pair in hidden}
        seen = {edge[:2] for edge in edges_of(step.paths.graph)}
        assert len(seen) > len(links) / 2 and not seen & hidden
        for part in (part for block in batch.blocks for part in block.relations if part is not None):
            assert set(zip(part.src[part.columns].tolist(), part.dst[part.rows()].tolist())) <= seen
        trained += map(sorted, as_set(step.pairs))
    assert sorted(trained) == sorted(map(sorted, as_set(links.all.take(setup.task.codes == TRAIN))))


@pytest.mark.parametrize("task", ["link", "recommend"])
def test_the_test_links_have_no_say_in_the_model(tmp_path, task):
    """Neither in its inputs, nor in its negatives, nor in what validation chooses."""
    edges, weights = random_pairs(60, 700, groups=4), []
    count = len(edges["src"])
    edges["split"] = np.repeat(["train", "val", "test"], [count - 160, 60, 100])
    for name, rows in (
        ("one", np.arange(count - 50)),
        ("other", np.delete(np.arange(count), range(-100, -50))),
    ):
        g = stored(tmp_path / name, {key: column[rows] for key, column in edges.items()}, parts=1)
        dglsamp.train(g, task=task, output=tmp_path / f"{name}-run", epochs=2)
        weights.append(Run(tmp_path / f"{name}-run").tensors(BEST))
    torch.testing.assert_close(*weights)


def test_made_splits_follow_time_and_keep_an_instant_whole(tmp_path):
    edges = random_pairs(60, 400)
    task = set_up(stored(tmp_path / "g", edges | {"time": np.arange(len(edges["src"])) // 7})).task
    train, val, test = (task.links.all.times[task.codes == code] for code in (TRAIN, VAL, TEST))
    assert train.max() < val.min() and val.max() < test.min()
    assert len(test) / len(task.codes) == pytest.approx(0.15, abs=0.02)


def test_the_future_does_not_change_a_score(tmp_path):
    rng = np.random.default_rng(0)
    edges = {
        "src": rng.integers(30, size=900),
        "dst": rng.integers(200, size=900) // 4,
        "time": np.arange(900),
    }
    dglsamp.train(
        stored(tmp_path / "g", edges, **USER_ITEM), task="recommend", output=tmp_path / "run", epochs=2
    )
    edges["dst"][800:] = rng.integers(70, size=100)
    other = stored(tmp_path / "other", edges, **USER_ITEM)

    def scores(time):
        pairs = pa.table({"src": edges["src"][760:801], "dst": edges["dst"][:41], "time": [time] * 41})
        return [dglsamp.predict(tmp_path / "run", pairs=pairs, store=g)["score"] for g in (None, other)]

    np.testing.assert_allclose(*scores(800), atol=1e-5)
    assert not np.allclose(*scores(850), atol=1e-3)


def shop(folder, items, **edges):
    pa.parquet.write_table(pa.table(items), folder / "items.parquet")
    for name, (table, _) in edges.items():
        pa.parquet.write_table(pa.table(table), folder / f"{name}.parquet")
    schema = {
        "nodes": {"user": {}, "item": {"file": "items.parquet", "id": "id", "time": "added"}},
        "edges": {name: {"file": f"{name}.parquet"} | entry for name, (_, entry) in edges.items()},
    }
    (folder / "schema.yaml").write_text(yaml.safe_dump(schema))
    dglsamp.ingest(folder / "schema.yaml", folder / "g")
    return folder / "g"


@pytest.mark.parametrize("timed", [False, True])
def test_an_items_own_time_does_not_point_at_it(tmp_path, timed):
    rng, links = np.random.default_rng(0), random_pairs(200, 4000)
    links |= {"time": rng.integers(1000, size=len(links["src"]))} if timed else {}
    entry = USER_ITEM | ({"time": "time"} if timed else {})
    g = shop(tmp_path, {"id": range(200), "added": rng.integers(1000, size=200)}, buys=(links, entry))
    assert dglsamp.train(g, task="link", output=tmp_path / "run", epochs=4, metric="auc")["test"] < 0.57


def test_an_item_that_is_newer_than_every_link_is_a_candidate(tmp_path):
    links = random_pairs(20, 100)
    buys = links | {"time": range(10, 10 + len(links["src"]))}, USER_ITEM | {"time": "time"}
    g = shop(tmp_path, {"id": range(21), "added": [0] * 20 + [500]}, buys=buys)
    dglsamp.train(g, task="recommend", output=tmp_path / "run", epochs=1)
    lists = dglsamp.predict(tmp_path / "run", top_k=99)
    assert lists["prediction"].to_pylist().count(20) == len(set(links["src"]))


def test_a_relation_that_mirrors_the_predicted_one_is_refused(tmp_path):
    links = random_pairs(20, 100)
    mirror = {"src": links["dst"], "dst": links["src"]}, {"src_type": "item", "dst_type": "user"}
    g = shop(tmp_path, {"id": range(20), "added": range(20)}, buys=(links, USER_ITEM), bought_by=mirror)
    with pytest.raises(dglsamp.DglsampError, match="bought_by .* has nearly the same pairs as buys"):
        dglsamp.train(g, task="link", relation="buys", output=tmp_path / "run")


def test_a_training_link_whose_opposite_is_held_out_is_hidden_but_known(tmp_path):
    src, dst = random_pairs(30, 150).values()
    split = ["train"] * len(src) + ["test"] * 20
    edges = {"src": np.append(src, dst[:20]), "dst": np.append(dst, src[:20]), "split": split}
    g = stored(tmp_path / "g", edges, directed=True)
    trained = {tuple(g.ids(edge[:2])) for edge in edges_of(set_up(g).task.graph.topology)}
    assert len(trained) > 80 and not trained & set(zip(src[:20], dst[:20]))
    dglsamp.train(g, task="link", output=tmp_path / "run", epochs=1)
    listed = set(zip(*dglsamp.predict(tmp_path / "run", top_k=99).select([0, 2]).to_pydict().values()))
    assert not listed & set(zip(src, dst)) and listed >= set(zip(dst[:20], src[:20]))


def test_a_rank_without_links_still_makes_its_step(tmp_path):
    setup = set_up(stored(tmp_path / "g", random_pairs(20, 60)))
    step, key = next(setup.plan.steps(0))
    (batch,) = setup.source.of(setup.sampler, [(step._replace(pairs=step.pairs.take(slice(0))), key)])
    loss = setup.task.loss(setup.model, batch)
    assert batch.count == 0 and loss == 0 and loss.requires_grad


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    """Each order names a random product, which exists from its own time on."""
    folder, rng = tmp_path_factory.mktemp("orders"), np.random.default_rng(0)
    times = 100 + np.arange(3000)
    added = np.r_[np.zeros(20, int), 100 * np.arange(20, 40)]
    products = [rng.choice(np.flatnonzero(added <= time)) for time in times]
    pa.parquet.write_table(pa.table({"id": range(40), "added": added}), folder / "products.parquet")
    pa.parquet.write_table(
        pa.table({"id": range(3000), "at": times, "sku": products}), folder / "orders.parquet"
    )
    nodes = {
        "product": {"file": "products.parquet", "id": "id", "time": "added"},
        "order": {"file": "orders.parquet", "id": "id", "time": "at", "keys": {"sku": "product"}},
    }
    (folder / "schema.yaml").write_text(yaml.safe_dump({"nodes": nodes}))
    dglsamp.ingest(folder / "schema.yaml", folder / "g")
    return dglsamp.open(folder / "g")


def test_a_key_does_not_show_itself_at_its_rows_own_time(orders, tmp_path):
    result = dglsamp.train(orders, task="link", output=tmp_path / "run", epochs=3, metric="auc")
    assert result["test"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("task", ["link", "recommend"])
def test_negatives_have_the_right_type_and_exist(orders, task):
    setup = set_up(orders, task)
    kind, (step, _) = setup.task.links.target, next(setup.plan.steps(0))
    pairs, targets = setup.task.negatives.beside(step.pairs, np.random.default_rng(0))
    drawn = pairs.take(
        targets["places"][len(step.pairs.times) :][np.isfinite(targets["corrections"]).ravel()]
    )
    for negatives in (drawn, setup.task.split("val").held_out.contrasted[1]):
        rows = negatives.targets - kind.first
        assert len(rows) > 100 and rows.min() >= 0 and rows.max() < kind.num_nodes
        assert (kind.times[rows] <= negatives.times).all() and not as_set(negatives) & as_set(step.pairs)
