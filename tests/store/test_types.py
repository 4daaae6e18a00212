"""Stores of several node types and relations, with times, against plain Python."""

import pickle
import shutil
from collections import Counter
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from click.testing import CliRunner

from dglsamp.cli.main import main
from dglsamp.store import partition
from dglsamp.store.errors import DglsampError
from dglsamp.store.export import export
from dglsamp.store.format import manifest as fmt
from dglsamp.store.format.features import as_matrix
from dglsamp.store.format.manifest import ALWAYS, NEVER
from dglsamp.store.ingest import ingest
from dglsamp.store.reader import Store
from dglsamp.store.verify import verify
from dglsamp.store.workspace import Workspace
from tests.store import shop
from tests.store.shop import edges_of, microseconds, segments_of, times_of
from tests.store.test_reader import rewrite


@pytest.fixture(scope="module")
def frames():
    return shop.tables()


@pytest.fixture(scope="module")
def store(frames, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    summary = ingest(shop.write(folder, frames), folder / "store")
    verify(folder / "store")
    store = Store(folder / "store")
    store.summary = summary
    return store


@pytest.fixture
def database(tmp_path):
    """Ingest a schema's text, with each table's text under its file's stem."""

    def database(schema, options=(), **tables):
        for name, text in tables.items():
            (tmp_path / f"{name}.csv").write_text(text)
        (tmp_path / "schema.yaml").write_text(schema)
        ingest(tmp_path / "schema.yaml", tmp_path / "store", overwrite=True, **dict(options))
        verify(tmp_path / "store")
        return Store(tmp_path / "store")

    return database


def column(frame, key, name):
    return dict(zip(frame[key], map(microseconds, frame[name])))


def test_keys_are_relations_whose_edges_have_their_sources_times(store, frames):
    joined, placed = (
        column(frames["customers"], "customer_id", "joined"),
        column(frames["orders"], "order_id", "placed"),
    )
    pairs = list(zip(frames["orders"].order_id, frames["orders"].customer_id))
    assert edges_of(store, "order_customer_id") == Counter((u, v, placed[u]) for u, v in pairs)
    assert edges_of(store, "rev_order_customer_id") == Counter((v, u, joined[v]) for u, v in pairs)
    referred = frames["customers"].dropna(subset="referrer")
    pairs = list(zip(referred.customer_id, referred.referrer))
    assert edges_of(store, "customer_referrer") == Counter((u, v, joined[u]) for u, v in pairs)
    assert edges_of(store, "rev_customer_referrer") == Counter((v, u, joined[v]) for u, v in pairs)


def test_timed_repeats_are_kept_with_their_features(store, frames):
    joined, found = column(frames["customers"], "customer_id", "joined"), segments_of(store)
    views = [
        (u, v, microseconds(at), (n, how == "desk", how == "phone"))
        for u, v, at, n, how in frames["views"].values
    ]
    assert len({view[:3] for view in views}) < len(views)
    forward = Counter((u, v, time, row) for v, edges in found["viewed"].items() for u, time, _, row in edges)
    backward = Counter(
        (u, v, time, row) for u, edges in found["rev_viewed"].items() for v, time, _, row in edges
    )
    assert forward == Counter((u, v, max(at, joined[u]), row) for u, v, at, row in views)
    assert backward == Counter(views)


def test_untimed_repeats_merge_and_an_edge_table_within_a_type_is_symmetric(store, frames):
    heaviest = frames["tags"].groupby(["sku", "tag"]).weight.max().to_dict()
    found, joined = segments_of(store), column(frames["customers"], "customer_id", "joined")
    assert {(u, v): weight for v, edges in found["tagged"].items() for u, _, weight, _ in edges} == heaviest
    assert edges_of(store, "rev_tagged") == Counter((v, u, ALWAYS) for u, v in heaviest)
    pairs = {pair for u, v in frames["friends"].values if u != v for pair in ((u, v), (v, u))}
    assert edges_of(store, "knows") == Counter((u, v, joined[u]) for u, v in pairs)
    assert {edge[2] for edges in found["knows"].values() for edge in edges} == {1}


def test_every_relation_has_its_reverse(store):
    for one in store.relations:
        reverse = store.relations[one.reverse]
        assert (reverse.source, reverse.target, reverse.reverse) == (one.target, one.source, one.index)
        assert (reverse is one) == (one.name == "knows")
    assert {one.target for one in store.relations} == set(range(len(store.node_types)))
    assert not store.directed and not store.is_homogeneous


def test_a_segment_is_in_the_order_of_time_and_then_of_ids(store):
    for segments in segments_of(store).values():
        for edges in segments.values():
            assert (order := [(time, len(str(u)), str(u)) for u, time, _, _ in edges]) == sorted(order)
    degrees, found = Counter(), segments_of(store)
    for one in store.relations:
        for row, edges in enumerate(found[one.name].values()):
            degrees[store.node_types[one.target].first + row] += len(edges)
    assert np.diff(store.indptr).tolist() == [degrees[row] for row in range(store.num_nodes)]


def test_keys_times_and_dates_are_no_features(store, frames):
    assert store.node_type("line").feature_names == ["quantity"]
    orders, tags = store.node_type("order"), store.node_type("tag")
    assert {name.split(":")[0] for name in orders.feature_names} == {"total", "note"}
    shipped = [NEVER if pd.isna(at) else microseconds(at) for at in frames["orders"].shipped]
    assert orders.date_names == ["shipped"] and orders.dates[:, 0].tolist() == [
        shipped[k] for k in orders.ids.to_pylist()
    ]
    assert tags.features is tags.labels is tags.times is None and sorted(tags.ids.to_pylist()) == [
        0,
        1,
        2,
        3,
        4,
    ]


def test_a_row_without_a_time_takes_its_keys(store, frames):
    placed = column(frames["orders"], "order_id", "placed")
    lines = times_of(store, "line")
    assert len(lines) == len(frames["lines"])
    assert edges_of(store, "line_order_id") == Counter(
        (u, v, placed[v]) for u, v, _ in edges_of(store, "line_order_id")
    )
    assert Counter(lines.values()) == Counter(placed[order] for order in frames["lines"].order_id)


def test_a_made_split_goes_by_time(store):
    customers = store.node_type("customer")
    train, val, test = (customers.times[customers.split(name)] for name in ("train", "val", "test"))
    assert train.max() < val.min() and val.max() < test.min()
    assert len(train) + len(val) + len(test) == 40 and 20 <= len(train) <= 28


def test_per_node_attributes_need_a_type(store):
    with pytest.raises(DglsampError, match="several node types"):
        store.labels  # noqa: B018
    with pytest.raises(DglsampError, match="no node type 'client'. It has: customer"):
        store.node_type("client")
    assert pickle.loads(pickle.dumps(store.node_type("order"))).ids == store.node_type("order").ids


def test_the_order_of_rows_and_a_small_memory_leave_no_trace(store, frames, tmp_path, monkeypatch):
    shuffled = {name: frame.sample(frac=1, random_state=0) for name, frame in frames.items()}
    for module in ("graph", "ingest.edges", "ingest.ordered", "ingest.relations"):
        monkeypatch.setattr(f"dglsamp.store.{module}.CHUNK_EDGES", 7)
    monkeypatch.setattr(
        import_module("dglsamp.store.ingest.build"), "Workspace", lambda folder, *_: Workspace(folder, 64)
    )
    monkeypatch.setattr(partition, "_suits_metis", lambda *_: True)  # or so little memory would cut otherwise
    assert ingest(shop.write(tmp_path, shuffled), tmp_path / "store")["fingerprint"] == store.fingerprint


def test_a_draft_an_export_and_the_store_itself_give_the_same_store(store, frames, tmp_path):
    ingest(shop.write(tmp_path, frames), draft=tmp_path / "draft.yaml")
    assert ingest(tmp_path / "draft.yaml", tmp_path / "drafted")["fingerprint"] == store.fingerprint
    assert ingest(store.path, tmp_path / "copy")["fingerprint"] == store.fingerprint
    export(store.path, tmp_path / "export")
    assert ingest(tmp_path / "export", tmp_path / "exported")["fingerprint"] == store.fingerprint


def past_of(store, like, cutoff):
    """All that a model reads of the rows and edges before `cutoff`, by the users' ids."""
    found = {}
    for one, earlier in zip(store.node_types, like.node_types):
        blocks, dates = one.features_like(earlier.encoding), one.dates_like(earlier.date_names)
        features = as_matrix(blocks, one.num_nodes) if blocks else np.zeros((one.num_nodes, 0))
        for row, id in enumerate(one.ids.to_pylist()):
            if one.times is None or one.times[row] < cutoff:
                past = [] if dates is None else np.minimum(dates[row], cutoff).tolist()
                found[one.name, id] = features[row].tobytes(), past
    for one, (name, segments) in zip(store.relations, segments_of(store, like).items()):
        for id, edges in segments.items():
            if (store.node_types[one.target].name, id) in found:
                found[name, id] = [edge for edge in edges if edge[1] < cutoff]
    return found


@pytest.mark.parametrize("is_like", [False, True])
def test_an_edited_future_leaves_the_past_as_it_was(store, frames, tmp_path, is_like):
    cutoff, edited = shop.day(26), {name: frame.copy() for name, frame in frames.items()}
    customers, orders, views = (edited[name] for name in ("customers", "orders", "views"))
    customers.loc[customers.joined >= cutoff, ["age", "city"]] = 500, "Bern"
    orders.loc[orders.shipped >= cutoff, "shipped"] = None
    orders.loc[orders.placed >= cutoff, ["total", "note", "customer_id"]] = (
        np.nan,
        "quite other words here",
        1,
    )
    later = shop.tables(5, size=400)["views"].assign(customer_id=3, sku="p1", seen=shop.day(90), seconds=None)
    later["device"] = [f"a new device of kind {k % 900}" for k in range(len(later))]
    edited["views"] = pd.concat([later.astype({"seen": views.seen.dtype}), views[views.seen < cutoff]])
    ingest(shop.write(tmp_path, edited), tmp_path / "store", parts=5, like=store.path if is_like else None)
    changed = Store(tmp_path / "store")
    assert (
        changed.node_type("customer").feature_names == store.node_type("customer").feature_names
    ) == is_like
    assert past_of(changed, store, microseconds(cutoff)) == past_of(store, store, microseconds(cutoff))


def test_like_supplies_keys_and_times_and_needs_every_relation(store, frames, tmp_path):
    files = {"customer": "customers", "product": "products", "order": "orders", "line": "lines"}
    schema = {
        "nodes": {name: {"file": f"{stem}.csv"} for name, stem in files.items()} | {"tag": {}},
        "parts": 3,
    }
    files = {"viewed": "views", "tagged": "tags", "knows": "friends"}
    schema["edges"] = {name: {"file": f"{stem}.csv"} for name, stem in files.items()}
    ingest(shop.write(tmp_path, frames, schema), tmp_path / "store", like=store.path)
    assert segments_of(Store(tmp_path / "store")) == segments_of(store)
    del schema["edges"]["knows"]
    with pytest.raises(DglsampError, match="has the relation 'knows', and the input lacks it"):
        ingest(shop.write(tmp_path, frames, schema), tmp_path / "other", like=store.path)


def test_the_summary_accounts_for_every_table(store, frames):
    entries = {entry["type"]: entry for entry in store.summary["inputs"]}
    assert {name: entry["rows"] for name, entry in entries.items()} == dict(
        zip(["customer", "product", "order", "line", "viewed", "tagged", "knows"], map(len, frames.values()))
    )
    assert list(entries["order"]["columns"].values()) == [
        "id",
        "key to customer",
        "time",
        "dates",
        "features",
        "text features",
    ]
    tagged = store.summary["edge_rows"]["tagged"]
    assert (
        tagged["edge_rows_kept"]
        == 40 - tagged["repeats_merged"]
        == len(frames["tags"].groupby(["sku", "tag"]))
    )
    shown = " ".join(CliRunner().invoke(main, ["info", str(store.path)]).output.split())
    assert "viewed customer -> product 320 times, 3 features" in shown


def in_relation(store, name):
    """The places of the relation's longest segment."""
    (one,) = (one for one in store.relations if one.name == name)
    starts, lengths = store.segments.extents(store.segment_offsets, one.index)
    return starts[lengths.argmax()] + np.arange(lengths.max())


@pytest.mark.parametrize(
    ("name", "relation", "change", "fault"),
    [
        ("indices", "tagged", lambda values: values * 0, "a source that is no product"),
        ("times", "rev_viewed", lambda values: values[::-1], "unsorted"),
        ("times", "order_customer_id", lambda values: values - 1, "its source rules out"),
        ("times", "viewed", lambda values: values + 1, "lacks its reverse"),
        ("weights", "knows", lambda values: values * 2, "should have none"),
    ],
)
def test_verify_checks_types_and_times(store, tmp_path, name, relation, change, fault):
    copy = Store(shutil.copytree(store.path, tmp_path / "copy"))
    array, places = getattr(copy, name).copy(), in_relation(copy, relation)
    array[places] = change(array[places])
    rewrite(copy, f"edges/{name}.arrow", array)
    with pytest.raises(DglsampError, match=fault):
        verify(copy.path)


def test_one_edge_table_joins_two_types(make):
    ratings = "item_id,user_id,stars,at,returned\n1,1,5,3,2024-01-01\n1,1,4,3,\n2,1,3,1.5,\n"
    store = make(edges=ratings, src_type="user", dst_type="item", time="at")
    assert sorted(segments_of(store)["rev_edge"][1]) == [
        (1, 3_000_000, None, (4,)),
        (1, 3_000_000, None, (5,)),
        (2, 1_500_000, None, (3,)),
    ]
    assert store.summary["inputs"][0]["columns"]["returned"] == "left out (a date of an edge)"
    matrix = make(scipy.sparse.eye(2, 3, 1), src_type="user", dst_type="item")
    assert edges_of(matrix, "edge") == {(0, 1, None): 1, (1, 2, None): 1}


def test_times_are_never_guessed_and_need_no_header(make):
    messages = "a b 20\nb a 10\na b 20\nc c 5\n"
    assert make(edges="src dst time\n" + messages).is_homogeneous
    store = make(edges=messages, time=2, directed=True, header=False)
    assert edges_of(store, "edge") == {("a", "b", 20 * 10**6): 2, ("b", "a", 10 * 10**6): 1}
    assert store.relations[0].reverse is None and store.manifest["requires"] == [fmt.TIMES]
    with pytest.raises(DglsampError, match="No table has the column 'when'"):
        make(edges="src,dst\n1,2\n", time="when")


def test_the_space_in_a_time_is_no_separator(make):
    store = make(edges="who,what,seen\n1,2,2024-01-02 00:00:01\n2,3,2024-01-02 00:00:00\n", time="seen")
    assert edges_of(store, "edge")[1, 2, 1704153601 * 10**6] == 1


def test_declared_edge_features_keep_repeats_that_differ(database):
    rows = "src,dst,km,other\n1,2,5,0\n2,1,5,1\n1,2,7,2\n"
    assert database("edges: {road: {file: e.csv}}", e=rows).is_homogeneous
    store = database("edges: {road: {file: e.csv, columns: {km: number}}}", e=rows)
    assert sorted(segments_of(store)["road"][2]) == [(1, None, None, (5,)), (1, None, None, (7,))]


def test_empty_types_and_relations_are_ordinary(database, tmp_path):
    store = database(TWO_TABLES, a="id,x\n1,5\n2,6\n", b="id,a_id,y\n")
    assert store.node_type("b").num_nodes == store.num_edges == 0
    export(store.path, tmp_path / "export")
    assert ingest(tmp_path / "export", tmp_path / "again")["fingerprint"] == store.fingerprint


TWO_TABLES = "nodes:\n  a: {file: a.csv}\n  b: {file: b.csv, keys: {a_id: a}}\n"


@pytest.mark.parametrize("empty", ["", "NULL", "\\N"])
@pytest.mark.parametrize("written", ["{}", "{}.0"])
def test_an_empty_key_makes_no_edge(database, empty, written):
    rows = f"id,a_id\n1,{written.format(2)}\n2,{empty}\n3,{written.format(1)}\n"
    store = database(TWO_TABLES, a="id,x\n1,5\n2,6\n", b=rows)
    assert edges_of(store, "b_a_id") == Counter([(1, 2, None), (3, 1, None)])


def test_a_word_among_a_databases_numbers_is_a_gap(database, tmp_path):
    tables = {"a": "id,place\n1,3\n2,DNF\n3,1\n4,7\n", "b": "id,a_id\n1,1\n"}
    store = database(TWO_TABLES, **tables)
    assert store.node_type("a").features.tolist() == [[3, 0], [3, 1], [1, 0], [7, 0]]
    ingest(tmp_path / "schema.yaml", draft=tmp_path / "draft.yaml")
    assert ingest(tmp_path / "draft.yaml", tmp_path / "drafted")["fingerprint"] == store.fingerprint
    ingest(tmp_path / "schema.yaml", tmp_path / "like", like=store)
    assert Store(tmp_path / "like").node_type("a").features[1].tolist() == [3, 1]
    with pytest.raises(DglsampError, match="'DNF' is not a plain number"):
        database(TWO_TABLES.replace("a.csv", "a.csv, columns: {place: number}"))


def test_a_key_may_name_the_id_na(database):
    store = database(TWO_TABLES, a="id\nNA\nNO\n", b="id,a_id\n1,NA\n2,NULL\n")
    assert edges_of(store, "b_a_id") == Counter([(1, "NA", None)])


def test_a_dangling_key_follows_missing_nodes(database):
    tables = {"a": "id,x\n1,5\n2,6\n", "b": "id,a_id\n1,2\n9,9\n"}
    with pytest.raises(
        DglsampError, match=r"key 'a_id', names 1 node\(s\) that are not in .*a.csv, such as 9"
    ):
        database(TWO_TABLES, **tables)
    assert edges_of(database(TWO_TABLES, {"missing_nodes": "drop"}, **tables), "b_a_id") == {(1, 2, None): 1}
    added = database(TWO_TABLES, {"missing_nodes": "add"}, **tables)
    assert (
        edges_of(added, "b_a_id") == {(1, 2, None): 1, (9, 9, None): 1}
        and added.node_type("a").num_nodes == 3
    )


def test_times_pass_along_chains_and_cycles_of_keys(database):
    schema = """nodes:
      like: {file: likes.csv, keys: {post: post, user: user}}
      post: {file: posts.csv, time: at, keys: {parent: post, user: user}}
      user: {file: users.csv, time: at}"""
    posts = "id,parent,user,at\n1,,1,2005\n2,1,1,\n3,2,2,\n4,5,1,\n5,4,2,\n6,3,2,2001\n7,6,1,\n"
    tables = {
        "posts": posts,
        "users": "id,at\n1,2000\n2,2007\n",
        "likes": "id,post,user\n1,2,1\n2,6,2\n3,,\n",
    }
    store = database(schema, **tables)
    years = {1: 2005, 2: 2005, 3: 2007, 4: 2007, 5: 2007, 6: 2001, 7: 2001}
    assert times_of(store, "post") == {id: year * 10**6 for id, year in years.items()}
    assert times_of(store, "like") == {1: 2005 * 10**6, 2: 2007 * 10**6, 3: ALWAYS}
    with pytest.raises(DglsampError, match="time of the post 8 is empty"):
        database(schema, **tables | {"posts": posts + "8,,,\n"})


@pytest.mark.parametrize(
    "moment", ["2024-01-02", "2024-01-02T01:00:00+01:00", "1704153600", "1704153600000", "20240102"]
)
def test_times_are_read_on_one_scale(database, moment):
    schema = "nodes: {n: {file: n.csv, time: at}}\nedges: {e: {file: e.csv, time: at}}"
    store = database(schema, n="id,at\n1,2023-05-01\n2,2023-05-01\n", e=f"src,dst,at\n1,2,{moment}\n")
    assert store.times.tolist() == [1704153600 * 10**6] * 2 and store.time_scale == "dates"
    with pytest.raises(DglsampError, match="holds plain numbers, and .*e.csv, column 'at', holds dates"):
        database(schema, n="id,at\n1,2023\n2,2023\n")


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ("nodes: {a: {file: a.csv}, b: {file: b.csv, keys: {a_id: c}}}", "names the node type 'c'"),
        ("nodes: {a: {file: a.csv}, b: {file: b.csv, keys: {c_id: a}}}", "no column 'c_id' for its keys"),
        (
            "nodes: {a: {file: a.csv}, b: {file: b.csv, keys: {a_id: a}, columns: {a_id: number}}}",
            "cannot be a feature",
        ),
        (
            "nodes: {a: {file: a.csv}, b: {file: b.csv, keys: {a_id: a}}, c: {}}",
            "'c' has no table, and no edge",
        ),
        ("nodes: {a: {file: a.csv}, b: {file: b.csv}}", "has no file"),
        ("nodes: {a: {file: a.csv, time: clock}, b: {file: b.csv, keys: {a_id: a}}}", "times of day"),
        ("nodes: {a: {file: a.csv, time: word}, b: {file: b.csv, keys: {a_id: a}}}", "'x' is no date"),
    ],
)
def test_a_faulty_database_gets_its_message(database, schema, message):
    with pytest.raises(DglsampError, match=message):
        database(schema, a="id,clock,word\n1,10:30,x\n", b="id,a_id\n1,1\n")


@pytest.mark.parametrize("first", [1, -12])
def test_later_text_ids_leave_the_order_of_the_past(database, first):
    schema = "nodes:\n  user: {}\n  visit: {file: visits.csv, time: at, keys: {user: user, host: user}}\n"
    schema += "edges:\n  met: {file: met.csv, time: at, src: user, dst: host, src_type: user, dst_type: user}"
    past = "user,host,at\n" + "".join(f"{k},100,1\n" for k in range(first, 30))
    found = []
    for rows in (past, past + "".join(f"guest{k},guest{k + 1},2\n" for k in range(40))):
        segments = segments_of(database(schema, {"text_ids": rows != past}, visits=rows, met=rows))
        own = [segments[name][100 if rows == past else "100"] for name in ("met", "visit_host")]
        found.append([[str(source) for source, *_ in edges] for edges in own])
    assert found[0] == found[1]


def test_like_supplies_keys_that_are_the_only_relations(database, tmp_path):
    tables = {"c": "id,age\n1,20\n2,30\n", "o": "id,cid,at\n1,1,5\n2,2,6\n3,1,7\n"}
    store = database("nodes: {c: {file: c.csv}, o: {file: o.csv, time: at, keys: {cid: c}}}", **tables)
    (tmp_path / "files.yaml").write_text("nodes: {c: {file: c.csv}, o: {file: o.csv}}")
    assert (
        ingest(tmp_path / "files.yaml", tmp_path / "new", like=store.path)["fingerprint"] == store.fingerprint
    )


UNIX, YMD = [1704067200 + 86400 * k for k in range(6)], [20240101 + k for k in range(6)]
ISO, SHOP = (
    [f"2024-01-0{k + 1}" for k in range(6)],
    "nodes: {c: {}, o: {file: o.csv, time: at, keys: {c: c}%s}}",
)


def orders(times, name, values):
    return pd.DataFrame({"id": range(6), "c": 1, "at": times, name: values}).to_csv(index=False)


@pytest.mark.parametrize(
    ("times", "name", "later", "empty"),
    [
        *((ISO, name, later, 0) for name in ("shipped_at", "shipped") for later in (UNIX, YMD)),
        *((ISO, "shipped", later, "pending") for later in (UNIX, ISO)),
        (YMD, "shipped", [1000 * time for time in UNIX], -1),
        (range(6), "shipped_at", range(6), -1),
        (range(2000, 2006), "ship_year", range(2000, 2006), 0),
    ],
)
def test_a_later_date_is_a_date_however_it_is_written(database, tmp_path, times, name, later, empty):
    table = orders(times, name, [*later[3:], *[empty] * 3])
    for kind in ("", f", columns: {{{name}: time}}"):
        nodes = database(SHOP % kind, o=table).node_type("o")
        assert nodes.features is None and nodes.date_names == [name]
        assert nodes.dates[:, 0].tolist() == [*nodes.times[3:], NEVER, NEVER, NEVER]
    notes = ingest(tmp_path / "schema.yaml", draft=tmp_path / "draft.yaml")["notes"]
    assert any(f"'{empty}' among the dates of '{name}' count as empty" in note for note in notes)


@pytest.mark.parametrize(
    ("name", "values", "kind", "is_feature"),
    [
        ("shipped_at", range(6), "", False),
        ("ship_time", [*UNIX[:5], 0], ", columns: {ship_time: number}", True),
        ("shipped_at", [*UNIX[:5], 253402300799], "", False),
        ("shipped_at", [*YMD[:5], 20240230], "", False),
        ("wait_time", range(6), "", True),
        ("revenue", [5, 900, 10**6, 10**8, 10**9, 2 * 10**9], "", True),
    ],
)
def test_other_numbers_stay_features_and_unreadable_dates_do_not(database, name, values, kind, is_feature):
    nodes = database(SHOP % kind, o=orders(ISO, name, values)).node_type("o")
    assert (nodes.features is not None, nodes.date_names) == (is_feature, [])
