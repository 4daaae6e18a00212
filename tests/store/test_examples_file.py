"""Files of examples, and users' times."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import ingest
from dglsamp.store.ingest.examples import read_examples
from dglsamp.store.ingest.times import store_times
from dglsamp.store.reader import Store
from tests.store import shop


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    ingest(shop.write(folder, shop.tables()), folder / "store")
    return Store(folder / "store")


def examples(**columns):
    times = [shop.day(40 + k // 2) for k in range(20)]
    return pd.DataFrame(
        {"id": [30 + k % 7 for k in range(20)], "time": times, "label": [0, 1] * 10} | columns
    )


def test_examples_keep_the_files_order_and_split_by_time(store, tmp_path):
    given = examples().sample(frac=1, random_state=0)
    given.to_csv(tmp_path / "e.csv", index=False)
    for source in (given, tmp_path / "e.csv"):
        found = read_examples(source, store, "customer")
        assert (
            found.node_type.ids.take(found.rows).to_pylist()
            == list(given.id)
            == found.given["id"].to_pylist()
        )
        assert found.times.tolist() == list(map(shop.microseconds, given.time))
        assert found.labels.classes == [0, 1] and found.labels.values.tolist() == list(given.label)
        assert found.splits.tolist() == [1 if k < 12 else 2 if k < 16 else 3 for k in given.index]
    assert read_examples(given, store, "customer", "number").labels.kind == "number"


def test_the_type_is_proved_or_asked_for(store):
    assert read_examples(examples().rename(columns={"id": "order_id"}), store).node_type.name == "order"
    assert read_examples(examples(id=range(50, 70)), store).node_type.name == "order"
    with pytest.raises(DglsampError, match="could be 'customer', 'order'. Choose with --node-type"):
        read_examples(examples(), store)
    joined = shop.tables()["customers"].joined
    assert read_examples(examples(id=range(20), time=joined[:20]), store).node_type.name == "customer"


def test_a_split_without_times_keeps_each_node_on_one_side(make):
    store = make(edges=np.array([[k, k + 1] for k in range(40)]))
    given = examples().drop(columns="time")
    codes = read_examples(given, store).splits
    assert set(codes) == {1, 2, 3} and len(set(zip(given.id, codes))) == 7
    assert read_examples(given[::-1], store).splits.tolist() == codes[::-1].tolist()
    with pytest.raises(DglsampError, match="has no times"):
        read_examples(examples(), store)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (examples(id=range(30, 50)), "data row 11, column 'id': the store has no customer 40"),
        (examples(time=["soon"] * 20), "'soon' is no date"),
        (examples(time=["01/02/2024"] * 20), "Write it like 2024-01-31"),
        (examples(time=[2024] * 20), "are dates or Unix times, and 2024 is not"),
        (examples(time=[None, *examples().time[1:]]), "the time is empty"),
        (examples().drop(columns="time"), "no column called time"),
        (examples().drop(columns="label"), "no column called label"),
        (examples(split=["later"] * 20), "'later' is not a split"),
        (examples(label=["#REF!", *map(str, np.arange(19) / 4)]), "has '#REF!' among numbers"),
        (examples(label=["a,b", "c,d", "a,c", "b,d"] * 5), "several classes. Use a list column"),
        (examples(label=[-1, 0, 1, 1] * 5), "no label. Leave a cell empty"),
        (examples()[:0], "no examples"),
    ],
)
def test_faulty_examples_get_their_message(store, given, message):
    with pytest.raises(DglsampError, match=message):
        read_examples(given, store, "customer")


def test_full_width_digits_are_numbers(store):
    labels = read_examples(
        examples(label=["\uff11\uff0e\uff15", "\uff0d\uff12"] * 10), store, "customer"
    ).labels
    assert labels.values.tolist() == [1.5, -2] * 10


@pytest.mark.parametrize(
    "moment",
    [
        *(
            datetime(2024, 1, 2),
            datetime(2024, 1, 2, tzinfo=UTC),
            date(2024, 1, 2),
            pd.Timestamp("2024-01-02"),
        ),
        *(np.datetime64("2024-01-02"), np.datetime64("2024-01-02T00:00:00.000000000")),
        *("2024-01-02", "2 Jan 2024", 1704153600, np.int64(1704153600000)),
    ],
)
def test_users_times_reach_the_stores_scale(store, moment):
    assert (
        store_times(moment, store).tolist() == store_times([moment], store).tolist() == [1704153600 * 10**6]
    )


def test_a_time_under_another_name_is_never_passed_over(store):
    with pytest.raises(DglsampError, match="has 'as_of'. Call one of them time, or remove them"):
        read_examples(examples().rename(columns={"time": "as_of"}), store, "customer", with_labels=False)
    untimed = examples(split="test").drop(columns="time")
    assert read_examples(untimed, store, "customer", with_labels=False).times is None


def test_a_bar_that_may_be_part_of_a_class_is_refused(store):
    with pytest.raises(DglsampError, match="several classes. Use a list column"):
        read_examples(examples(label=["a|b", "c"] * 10), store, "customer")


@pytest.mark.parametrize("pair", [(["a", "b"], ["c"]), ("['a', 'b']", "['c']"), ("a|b", "b|c")])
def test_an_example_may_have_several_classes(store, pair):
    labels = read_examples(examples(label=[*pair] * 10), store, "customer").labels
    assert (labels.kind, labels.classes) == ("classes", ["a", "b", "c"])
