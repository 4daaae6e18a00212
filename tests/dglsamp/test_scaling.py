import numpy as np
import pytest
import scipy.sparse as sp

import dglsamp
from dglsamp.features.raw import RawFeatures
from dglsamp.features.scaling import Scaler
from dglsamp.store.format.features import FeatureBlock

COUNT = 900
TRAIN = np.arange(0, COUNT, 2)


def columns(seed=0):
    """For each kind of column, some values and what `auto` must make of them."""
    rng = np.random.default_rng(seed)
    amounts = np.c_[
        rng.lognormal(8, 1, COUNT),
        rng.random(COUNT),
        rng.normal(0, 3, COUNT),
        rng.lognormal(7, 1, COUNT) * (rng.random(COUNT) < 0.08),
    ].astype(np.float32)
    standard = (amounts - amounts[TRAIN].mean(0, np.float64)) / amounts[TRAIN].std(0, np.float64)
    rates = 2 / np.arange(2, 402) ** 0.9
    bags = {"words": rng.random((COUNT, 400)) < rates / 2, "counts": rng.poisson(rates * 2, (COUNT, 400))}
    bags["weighted"] = bags["words"] * rng.uniform(0.02, 0.1, (COUNT, 400))
    country, plan = np.eye(50)[rng.integers(50, size=COUNT)], np.eye(4)[rng.integers(4, size=COUNT), :3]
    return {"amounts": (amounts, standard), "country": (country, country), "plan": (plan, plan)} | {
        name: (bag, bag / np.linalg.norm(bag, axis=1, keepdims=True).clip(1e-9)) for name, bag in bags.items()
    }


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        ("amounts", "standard"),
        ("country plan", "none"),
        ("words", "unit"),
        ("counts", "unit"),
        ("weighted", "unit"),
        ("amounts country", "mixed"),
        ("words amounts", "mixed"),
        ("amounts counts", "mixed"),
        ("words country plan", "mixed"),
        ("country amounts words plan", "mixed"),
    ],
)
@pytest.mark.parametrize("form", ["one array", "one CSR", "blocks"])
def test_auto_scales_each_column_by_its_own_kind_however_it_is_stored(names, kind, form):
    parts, expected = zip(*map(columns().get, names.split()))
    parts = [part.astype(np.float32) for part in (parts if form == "blocks" else [np.hstack(parts)])]
    raw = RawFeatures([FeatureBlock(sp.csr_array(p) if form == "one CSR" else p) for p in parts], COUNT)
    scaler, nodes = Scaler.fit("auto", raw, TRAIN), np.arange(COUNT)
    assert scaler.kind == kind
    for scaled in (scaler.apply(raw.dense(nodes)), scaler.apply(raw.sparse(nodes)).toarray()):
        assert scaled.dtype == np.float32
        np.testing.assert_allclose(scaled, np.hstack(expected), atol=1e-5)


def test_a_frequent_flag_is_standardised_and_a_rare_one_is_not():
    table = (np.random.default_rng(0).random((COUNT, 2)) < [0.9, 0.02]).astype(np.float32)
    scaled = Scaler.fit("auto", RawFeatures.of(table), TRAIN).apply(table)[TRAIN]
    np.testing.assert_allclose([scaled[:, 0].mean(), scaled[:, 0].std()], [0, 1], atol=1e-5)
    np.testing.assert_array_equal(scaled[:, 1], table[TRAIN, 1])


def test_a_small_tables_one_hot_columns_are_known_by_their_names():
    table = np.eye(48, dtype=np.float32).reshape(4, 12, 48).sum(0)
    named = FeatureBlock(table, names=[f"column{k // 12}={k}" for k in range(48)])
    assert Scaler.fit("auto", RawFeatures([named], 12), np.arange(12)).kind == "none"


def test_columns_that_are_about_standard_are_left_alone():
    table = np.random.default_rng(0).normal(size=(COUNT, 5)).astype(np.float32)
    kinds = [Scaler.fit("auto", RawFeatures.of(x), TRAIN).kind for x in (table, 30 * table, table + 1)]
    assert kinds == ["none", "standard", "standard"]


def test_standardising_uses_the_training_rows_alone():
    table = np.random.default_rng(0).normal([1e6, 0, 0], [10, 1e-3, 0], (24, 3)).astype(np.float32)
    scaled = Scaler.fit("standard", RawFeatures.of(table), np.arange(12)).apply(table)[:12]
    np.testing.assert_allclose(scaled.mean(0), 0, atol=0.01)
    np.testing.assert_allclose(scaled.std(0), [1, 1, 0], atol=1e-3)


def test_standardising_a_wide_table_centres_only_its_frequent_columns():
    rng = np.random.default_rng(0)
    table = np.c_[rng.normal(1e4, 3, 200), rng.random((200, 5000)) < 0.002].astype(np.float32)
    raw, nodes = RawFeatures([FeatureBlock(sp.csr_array(table))], 200), np.arange(200)
    expected, deviation = table.astype(np.float64), table.std(0, np.float64)
    expected[:, 0] -= expected[:, 0].mean()
    scaled = Scaler.fit("standard", raw, nodes).apply(raw.sparse(nodes))
    np.testing.assert_allclose(scaled.toarray(), expected / np.where(deviation, deviation, 1), atol=1e-3)


@pytest.mark.parametrize("name", ["cora", "citeseer", "pubmed"])
def test_the_citation_graphs_are_bags_of_words(data, tmp_path, name):
    dglsamp.ingest(data / f"planetoid-{name}", tmp_path / "g", parts=1)
    g = dglsamp.open(tmp_path / "g")
    for nodes in (*(g.store.split("train", scheme) for scheme in g.store.schemes), np.arange(g.num_nodes())):
        assert Scaler.fit("auto", g.raw_features, nodes) == Scaler("unit")
