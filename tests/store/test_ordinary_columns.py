"""A table with gaps, dates, many categories and text: what becomes a feature, and that every route agrees."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import dglsamp
from dglsamp.store.errors import DglsampError
from dglsamp.store.export import export
from dglsamp.store.ingest import ingest
from dglsamp.store.reader import Store
from tests.store.views import by_id, table_of

COUNT = 400
K = np.arange(COUNT)
LABEL = np.random.default_rng(1).choice(["spam", "ham"], COUNT)


def customers(seed):
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, COUNT), "D")
    columns = {
        "age": rng.integers(18, 90, COUNT) + 0.5,
        "seen": 1.7e9 + rng.integers(0, 10**6, COUNT),
        "joined": days.strftime("%d/%m/%Y"),
        "town": [f"Town {k}" for k in rng.integers(0, 150, COUNT)],
        "part": [
            " ".join(f"w{k}" for k in rng.integers(0, 200, 6)) for _ in K
        ],  # a name that the store has too
    }
    return pd.DataFrame(columns).mask(rng.random((COUNT, 5)) < 0.1).assign(id=K, label=LABEL)


def options(frame):
    return {"edges": "0,1\n", "nodes": frame.to_csv(index=False), "parts": 1}


@pytest.fixture
def today(make):
    return make(**options(customers(0)))


def test_every_column_is_used_and_accounted_for(today):
    assert today.summary["inputs"][1]["columns"] == {
        **{"id": "id", "label": "label", "age": "features", "seen": "features"},
        **{"joined": "time features", "town": "one-hot features", "part": "text features"},
    }


def test_neither_the_order_of_rows_nor_the_labels_matter(make, today):
    assert make(**options(customers(0).sample(frac=1, random_state=0))).fingerprint == today.fingerprint
    other = make(**options(customers(0).assign(label=LABEL[::-1])))
    assert other.encoding == today.encoding and np.array_equal(by_id(other), by_id(today))


def test_a_draft_a_copy_an_export_and_like_give_the_same_store(make, today, tmp_path):
    folder = today.path.parent
    ingest(edges=folder / "edges.csv", nodes=folder / "nodes.csv", parts=1, draft=tmp_path / "s.yaml")
    export(today.path, tmp_path / "export")
    for source in (tmp_path / "s.yaml", today.path, tmp_path / "export"):
        assert make(source).fingerprint == today.fingerprint
    assert make(**options(customers(0)), like=today).fingerprint == today.fingerprint
    dense = pq.read_table(tmp_path / "export/nodes")["features"][0]
    assert len(dense) == sum(block["width"] for block in today.encoding if block["kind"] == "dense")


def test_a_node_s_features_do_not_depend_on_tomorrow_s_other_rows(make, today):
    tomorrow = options(pd.concat([customers(0)[:50], customers(2)[50:]]).iloc[:, ::-1])
    like = by_id(make(**tomorrow, like=today))
    np.testing.assert_array_equal(like[:50], by_id(today)[:50])
    np.testing.assert_array_equal(by_id(make(**tomorrow), today), like)


def test_a_run_predicts_alike_with_and_without_like(make, today, tmp_path):
    dglsamp.train(today.path, "sage", tmp_path / "run", epochs=1)
    stores = (make(**options(customers(2)), like=like) for like in (tmp_path / "run", None))
    like, alone = (dglsamp.predict(tmp_path / "run", store=store.path) for store in stores)
    np.testing.assert_allclose(like.columns[2:-1], alone.columns[2:-1], atol=1e-6)


@pytest.mark.parametrize("name", ["joined", "town", "part"])
def test_an_absent_column_is_refused(make, today, name):
    tomorrow = options(customers(2).drop(columns=name))
    with pytest.raises(DglsampError, match=f"lacks the .* '{name}"):
        make(**tomorrow, like=today)
    with pytest.raises(DglsampError, match=f"lacks the .* '{name}"):
        by_id(make(**tomorrow), today)


def test_float16_keeps_the_days(make, today):
    half, place = make(**options(customers(0).drop(columns="seen")), float16=True), "joined:days"
    assert half.feature_type == "float16"
    assert np.array_equal(*(by_id(one)[:, one.feature_names.index(place)] for one in (half, today)))


def test_of_many_values_the_commonest_get_a_feature(make):
    codes = [f"z{k}" for k in np.random.default_rng(0).integers(0, 7000, 20_000)]
    store = make(**table_of(zip=codes))
    counts, (block,) = Counter(codes), store.feature_blocks
    kept = set(sorted(counts, key=lambda code: (-counts[code], code))[:4096])
    assert block.categories == sorted(kept) and block.values.shape == (20_000,)
    assert [[*block.categories, None][k] for k in block.values] == [
        one if one in kept else None for one in codes
    ]


@pytest.mark.parametrize(
    ("cells", "why"),
    [
        ([f"user{k}@example.com" for k in K], "distinct values, like ids"),
        ([f"C-{k % 390}" for k in K], "distinct values, like ids"),
        (np.where(K % 7, 4_790_000_000 + 17 * K, np.nan), "distinct long integers, like ids"),
        ([f"+47 ({k % 9}) 555-{k:04}" for k in K], "distinct values, like ids"),
        ([f"Customer number {k}" for k in K], "no word tells its rows apart"),
        ([f"{one}-{k % 90}" for k, one in enumerate(LABEL)], "the label in other words"),
        ([f"marked as {one} by rule {k}" for k, one in enumerate(LABEL)], "the label in other words"),
        (np.where(LABEL == "spam", K / 8, np.nan), "the label in other words"),
        (np.where(LABEL == "spam", (K.astype("M8[D]")).astype(str), ""), "the label in other words"),
        (
            np.where(LABEL == "spam", [f"for reason {k % 9} and {k}" for k in K], ""),
            "the label in other words",
        ),
        (K.astype("m8[s]"), "of type duration[s]"),
    ],
)
def test_ids_and_leaks_are_no_features(make, cells, why):
    store = make(**table_of(x=K / 4, other=cells, label=LABEL))
    assert store.feature_names == ["x"]
    assert store.summary["inputs"][1]["columns"]["other"] == f"left out ({why})"


KEPT = Path(__file__).parents[1] / "formats/2/encoders"
KEPT_COLUMNS = {
    "age": [None if k % 9 == 0 else k / 2 for k in range(140)],
    "joined": [f"{1 + k % 28}/{1 + k % 12}/2024 {k % 24}:30" for k in range(140)],
    "town": [f"t{k % 70}" for k in range(140)],
    "note": [f"Café no. {k % 5}, 北京 {k}" for k in range(140)],
}


def test_encoders_mean_what_they_did_when_a_store_and_its_export_were_written(make):
    """Or a run would be given other features than it learnt from."""
    kept = Store(KEPT / "store")
    assert make(KEPT / "export").fingerprint == kept.fingerprint
    np.testing.assert_allclose(by_id(make(**table_of(**KEPT_COLUMNS), like=kept)), by_id(kept), atol=1e-6)
