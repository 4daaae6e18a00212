"""From a SQLite file or a folder of tables, through its draft, to a store. SQL is the oracle."""

import itertools
import runpy
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
import yaml

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import ingest
from dglsamp.store.reader import Store
from tests.store.shop import edges_of
from tests.store.views import named_features_of, pairs_of

PEOPLE = """
CREATE TABLE people (id INTEGER PRIMARY KEY, code TEXT UNIQUE, boss REFERENCES People);
INSERT INTO people VALUES (1, 'c', NULL), (2, 'a', 1), (3, 'b', 1), (4, 'd', 3);
"""


def pairs(store, relation):
    return {edge[:2] for edge in edges_of(store, relation)}


def query(path, sql):
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
        return set(connection.execute(sql))


def keys_of(draft):
    nodes = draft["nodes"].items()
    return {(name, key, target) for name, one in nodes for key, target in one.get("keys", {}).items()}


@pytest.fixture
def database(tmp_path):
    def database(script, name="a #1?.data"):
        with closing(sqlite3.connect(tmp_path / name)) as connection:
            connection.executescript(script)
        return tmp_path / name

    return database


@pytest.fixture
def folder(tmp_path):
    """Each table's columns, under its file's stem."""

    def folder(**tables):
        (tmp_path / "tables").mkdir()
        for name, columns in tables.items():
            pd.DataFrame(columns).to_csv(tmp_path / "tables" / f"{name}.csv", index=False)
        return tmp_path / "tables"

    return folder


@pytest.fixture
def drafted(tmp_path):
    """The store that the unedited draft gives, with that `draft` and its `text`."""
    numbers = itertools.count()

    def drafted(source, **options):
        path = tmp_path / f"draft-{next(numbers)}" / "schema.yaml"
        ingest(source, draft=path, **options)
        ingest(path, path.with_name("store"), parts=1)
        store = Store(path.with_name("store"))
        store.text = path.read_text()
        store.draft = yaml.safe_load(store.text)
        return store

    return drafted


def test_the_tutorials_database(tmp_path, drafted):
    runpy.run_path(Path(__file__).parents[2] / "examples/shop.py")["write"](tmp_path / "shop")
    path = tmp_path / "shop/shop.sqlite"
    store = drafted(path)
    assert {name: one.get("time") for name, one in store.draft["nodes"].items()} == {
        "customers": None,
        "orders": "placed_at",
        "products": None,
    }
    assert pairs(store, "orders_customer_id") == query(path, "SELECT order_id, customer_id FROM orders")
    assert drafted(path.parent).draft == store.draft  # without the two files of examples
    with pytest.raises(DglsampError, match=r"(?s)--draft.*placed_at"):
        ingest(path, tmp_path / "guessed")
    ingest(path, tmp_path / "told", time="placed_at", parts=1)
    assert edges_of(Store(tmp_path / "told"), "orders_product_id") == edges_of(store, "orders_product_id")


def test_declared_keys_need_no_draft(database, make):
    path = database(
        PEOPLE
        + """
        CREATE TABLE "a/b ""c"";" ("x"" y" TEXT PRIMARY KEY, "order" REFERENCES people) WITHOUT ROWID;
        INSERT INTO "a/b ""c"";" VALUES ('p', 4), ('007', 2), ('q', NULL);
        CREATE TABLE follows (followee REFERENCES people, follower REFERENCES people,
            PRIMARY KEY (followee, follower)) WITHOUT ROWID;
        INSERT INTO follows VALUES (1, 2), (2, 1), (4, 3);
        CREATE TABLE unused (id INTEGER PRIMARY KEY AUTOINCREMENT, person REFERENCES people);
        CREATE VIEW bosses AS SELECT boss, id FROM people WHERE boss;
        """
    )
    before, store = path.read_bytes(), make(path)
    assert pairs(store, "people_boss") == {(2, 1), (3, 1), (4, 3)}
    assert pairs(store, 'a/b "c";_order') == {("p", 4), ("007", 2)}
    assert pairs(store, "follows") == query(path, "SELECT follower, followee FROM follows")
    assert store.summary["not_read"] == ["bosses", "unused"] and path.read_bytes() == before
    assert pairs_of(make(edges=path / "bosses", directed=True)) == query(path, "SELECT * FROM bosses")
    with pytest.raises(DglsampError, match="the database has .*'follows'"):
        make(edges=path / "absent")


def test_loose_types_keep_their_values_and_their_rows(database, make):
    path = database(
        """
        CREATE TABLE rows (id BLOB PRIMARY KEY, gappy REAL, mixed, photo BLOB);
        CREATE INDEX reversed ON rows (mixed DESC);
        INSERT INTO rows VALUES (x'0b', 1.125, 1, x'ff00'), (x'0a', '', '2.5', NULL), (x'0c', 3, 4.25, 'text');
        CREATE TABLE links (src REFERENCES rows, dst REFERENCES rows);
        INSERT INTO links VALUES (x'0a', x'0b');
        """
    )
    store = make(nodes=path / "rows", edges=path / "links", fill_missing=-1)
    assert named_features_of(store) == {
        "0b": {"gappy": 1.125, "mixed": 1},
        "0a": {"gappy": -1, "mixed": 2.5},
        "0c": {"gappy": 3, "mixed": 4.25},
    }
    assert pairs_of(store) == {("0a", "0b"), ("0b", "0a")}


def test_a_unique_column_that_all_keys_name_is_the_id(database, drafted):
    store = drafted(
        database(
            """
            CREATE TABLE lands (position INTEGER PRIMARY KEY, dial INTEGER UNIQUE);
            INSERT INTO lands VALUES (1, 2), (2, 1);
            CREATE TABLE towns (id INTEGER PRIMARY KEY, dial REFERENCES lands (DIAL));
            INSERT INTO towns VALUES (7, 1), (8, 2);
            """
        )
    )
    assert store.draft["nodes"]["lands"]["id"] == "dial" and pairs(store, "towns_dial") == {(7, 1), (8, 2)}
    assert store.draft["nodes"]["lands"]["columns"]["position"]["kind"] == "ignore"


@pytest.mark.parametrize(
    ("key", "why"),
    [
        ("(a, b) REFERENCES people (id, code)", "a key is one column"),
        ("(a) REFERENCES people (code)", "it names 'code'"),
        ("(a) REFERENCES people (boss)", "it names no column that tells"),
        ("(a) REFERENCES gone", "that table is absent"),
    ],
)
def test_a_foreign_key_that_can_be_no_relation_is_named_and_is_no_feature(database, drafted, make, key, why):
    rows = "INSERT INTO pets VALUES (1, 1, 2), (2, 2, 1);"
    path = database(f"{PEOPLE} CREATE TABLE pets (id INTEGER PRIMARY KEY, a, b, FOREIGN KEY {key}); {rows}")
    with pytest.raises(DglsampError, match=f"(?s)--draft.*{why}"):
        make(path)
    store = drafted(path)
    assert why in store.text and store.draft["nodes"]["pets"]["columns"]["a"]["kind"] == "ignore"


def test_a_dangling_key_is_dropped_only_in_the_open(database, drafted, make):
    path = database(f"{PEOPLE} INSERT INTO people VALUES (5, 'e', 99);")
    with pytest.raises(DglsampError, match="'boss' names 1 row.* such as 99"):
        make(path)
    assert pairs(drafted(path), "people_boss") == {(2, 1), (3, 1), (4, 3)}


def test_a_draft_that_the_data_refutes_is_left_to_edit(database, tmp_path):
    path = database(f"{PEOPLE} ALTER TABLE people ADD created DEFAULT '01/02/2024';")
    with pytest.raises(DglsampError, match=r"(?s)--date-order.*for you to edit"):
        ingest(path, draft=tmp_path / "schema.yaml")
    ingest(tmp_path / "schema.yaml", tmp_path / "store", date_order="dmy")
    assert Store(tmp_path / "store").time_scale == "dates"


def test_a_damaged_database_is_named(database, make):
    path = database(PEOPLE)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(DglsampError, match="cannot be read: .*malformed"):
        make(path)


def test_a_match_needs_a_name_and_all_the_values(folder, drafted):
    ten = list(range(1, 11))
    store = drafted(
        folder(
            staff={"id": ten, "manager_id": [None, *ten[:-1]], "ratings": [9] * 10},
            shops={"id": ten, "manager_id": ten[::-1], "floors": ten},
            products={"sku": list("abcdefghij"), "rating": [1, 2] * 5, "shop": ten},
            ratings={
                "rating_id": ten,
                "sku": ["a"] * 10,
                "home_shop_id": [2] * 10,
                "staff_id": [*ten[1:], 11],
            },
            shop_details={"shop_id": ten, "area": ten},
        )
    )
    assert keys_of(store.draft) == {
        ("staff", "manager_id", "staff"),
        ("products", "shop", "shops"),
        ("ratings", "sku", "products"),
        ("ratings", "home_shop_id", "shops"),
        ("shop_details", "shop_id", "shops"),
    }
    assert "'staff_id' is no key, as staff lacks 1 of its 10 values" in store.text
    assert pairs(store, "staff_manager_id") == set(zip(ten[1:], ten))


@pytest.mark.parametrize(
    ("columns", "time"),
    [
        (["shipped_at", "OrderDate", "created"], "OrderDate"),
        (["updated_at", "created_at"], "created_at"),
        (["date_of_birth"], None),
        (["last_order_date"], None),
        (["paid_at", "due"], None),
    ],
)
def test_only_a_plain_name_is_proposed_as_the_time(folder, tmp_path, columns, time):
    dates = dict.fromkeys(columns, ["2024-01-01", "2024-01-02"])
    source = folder(users={"id": [1, 2]}, orders={"id": [1, 2], "user_id": [1, 1], **dates})
    ingest(source, draft=tmp_path / "schema.yaml")
    assert yaml.safe_load((tmp_path / "schema.yaml").read_text())["nodes"]["orders"].get("time") == time


def test_a_time_that_is_empty_or_no_date_is_a_doubt(folder, drafted):
    users = {"id": [1, 2], "joined": ["2024-01-01", None]}
    store = drafted(folder(users=users, orders={"user_id": [1, 1], "placed_at": [45306.4, 45342.5]}))
    assert "'joined' is empty in 1 row" in store.text and "'placed_at' is named like its `time`" in store.text
    assert store.time_scale is None


def test_link_tables_and_examples_among_files_of_several_kinds(folder, drafted, make):
    days = ["2024-01-01", "2024-01-02", "2024-01-03"]
    source = folder(
        users={"user_id": [1, 2, 3]},
        views={"user_id": [1, 1, 2], "item_id": [3, 3, 1], "timestamp": days},
        carts={"user_id": [1, 2, 3], "item_id": [1, None, 1]},
        churn={"user_id": [1, 2, 3], "time": days, "label": [0, 1, 0]},
    )
    (source / "items").mkdir()
    pd.DataFrame({"id": [1, 2, 3]}).to_parquet(source / "items/part-0.parquet")
    store = drafted(shutil.make_archive(source, "zip", source.parent, source.name))
    assert list(store.draft["nodes"]) == ["carts", "items", "users"] and "churn: left out" in store.text
    assert sorted(edge[:2] for edge in edges_of(store, "views").elements()) == [(1, 3), (1, 3), (2, 1)]
    with pytest.raises(DglsampError, match="--draft"):
        make(source)


def test_examples_are_left_out_whatever_their_label_is_called(folder, drafted):
    ids, days = list(range(20)), [f"2024-01-{day:02}" for day in range(1, 21)]
    amounts = [k / 4 for k in ids]
    source = folder(
        customers={"customer_id": ids},
        churn={"customer_id": ids, "time": days, "churned": [0, 1] * 10},
        spending={"customer_id": ids * 2, "time": sorted(days[:2] * 20), "spend": amounts * 2},
        payments={"customer_id": ids[:10] * 2, "time": days, "amount": amounts},
    )
    store = drafted(source)
    assert list(store.draft["nodes"]) == ["customers", "payments"]
    assert "churn: left out. It may be examples, whose 'churned'" in store.text
    assert "spending: left out" in store.text and "If 'amount' is what you will predict" in store.text


def test_ids_without_a_table_are_a_type(folder, drafted):
    store = drafted(folder(films={"filmId": [1, 2]}, views={"userId": [1, 1, 2], "filmId": [1, 2, 2]}))
    assert store.draft["nodes"]["user"] == {} and pairs(store, "views") == {(1, 1), (1, 2), (2, 2)}


def test_a_later_database_follows_the_earlier_store_and_needs_no_draft(database, drafted, make):
    script = f"""{PEOPLE}
        CREATE TABLE posts (id INTEGER PRIMARY KEY, people_id, created, mood);
        INSERT INTO posts VALUES (1, 2, '2024-01-01', 'sad'), (2, 3, '2024-01-02', 'glad');
        CREATE TABLE likes (post REFERENCES posts, who REFERENCES people);
        INSERT INTO likes VALUES (1, 4);"""
    first = drafted(database(script))
    more = "INSERT INTO posts VALUES (3, 1, '2024-02-01', 'mad'); INSERT INTO likes VALUES (3, 2);"
    path = database(f"{script} {more} CREATE TABLE new (a);", "later.db")
    later = make(path, like=first)
    assert pairs(later, "posts_people_id") == query(path, "SELECT id, people_id FROM posts")
    assert pairs(later, "likes") == {(1, 4), (3, 2)} and later.summary["not_read"] == ["new"]
    assert later.node_type("posts").encoding == first.node_type("posts").encoding and later.time_scale
    with pytest.raises(DglsampError, match="likes, and .* has no such table"):
        make(database(PEOPLE, "less.db"), like=first)


def test_an_edge_list_among_other_files_stays_one(folder, drafted):
    source = folder(edges={"src": [1], "dst": [2]}, notes={"a": [1]}, more={"b": [2]})
    store = drafted(source)
    assert pairs_of(store) == {(1, 2), (2, 1)} and "#" not in store.text


def test_chinook_has_a_relation_for_every_foreign_key(data, drafted):
    path = data / "chinook/Chinook_Sqlite.sqlite"
    store = drafted(path)
    keys = query(path, 'SELECT name, "from", "table", "to" FROM sqlite_master, pragma_foreign_key_list(name)')
    assert len(keys) == 11 and store.draft["nodes"]["Invoice"]["time"] == "InvoiceDate"
    for table, column, parent, target in (key for key in keys if key[0] != "PlaylistTrack"):
        sql = f"SELECT a.{table}Id, b.{target} FROM {table} a JOIN {parent} b ON a.{column} = b.{target}"
        assert pairs(store, f"{table}_{column}") == query(path, sql)
    assert pairs(store, "PlaylistTrack") == query(path, "SELECT PlaylistId, TrackId FROM PlaylistTrack")


def test_ergast_has_its_keys_and_its_date_and_no_examples(data, tmp_path):
    summary = ingest(data / "ergast-f1", draft=tmp_path / "schema.yaml")
    draft = yaml.safe_load((tmp_path / "schema.yaml").read_text())
    assert len(keys_of(draft)) == 13 and all(key[:-2] == target[:-1] for _, key, target in keys_of(draft))
    assert {name: one["time"] for name, one in draft["nodes"].items() if "time" in one} == {"races": "date"}
    assert len(draft["nodes"]) == 9 and summary["not_read"] == ["driver-position"]
