"""New rows read against an open store. The oracle is `ingest --like` of all rows."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

from dglsamp.store.errors import DglsampError
from dglsamp.store.export import export
from dglsamp.store.ingest import id_index, ingest
from dglsamp.store.ingest.additions import RowReader
from dglsamp.store.ingest.examples import read_examples
from dglsamp.store.reader import Store
from tests.store import growth, shop, views


def new_nodes(nodes):
    return growth.nodes_of(nodes.ids, nodes.features, nodes.times, list(nodes.dates.values()))


def new_edges(store, added):
    """As `growth.edges_of` has them."""
    ids = [one.ids.to_pylist() + new.ids.to_pylist() for one, new in zip(store.node_types, added.nodes)]
    found = {}
    for one, new in zip(store.relations, added.edges, strict=True):
        ends = (
            [str(ids[end][row]) for row in rows]
            for end, rows in ((one.source, new.sources), (one.target, new.targets))
        )
        rest = (
            [None] * len(new.sources) if own is None else own.tolist() for own in (new.times, new.weights)
        )
        found[one.name] = Counter(zip(*ends, *rest, growth.rows_of(new.features, len(new.sources))))
    return found


def as_json(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso", double_precision=15))


def forms(frame, path):
    frame.to_csv(path, index=False, sep=";")
    return [path, frame, pa.table(frame), frame.to_dict("list"), as_json(frame)]


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """A store of 40 people, the store of all 60 in its encoding, and the rows of the last 20."""
    folder, nodes = tmp_path_factory.mktemp("people"), growth.people(0)
    nodes.loc[59, "city"], nodes.loc[58, "bio"] = "Paris", "unheard of words only"
    nodes.loc[57, nodes.columns[1:]] = ""
    ids = nodes.person[:40]
    for name, rows in (("old", nodes[:40]), ("all", nodes)):
        rows.to_csv(folder / f"{name}.csv", index=False, sep=";")
    edges = growth.links(0, ids)
    ingest(edges=edges, nodes=folder / "old.csv", id="person", output=folder / "old")
    ingest(edges=edges, nodes=folder / "all.csv", like=folder / "old", output=folder / "all")
    return Store(folder / "old"), Store(folder / "all"), nodes[40:]


@pytest.mark.parametrize("seed", range(2))
def test_any_request_is_encoded_as_all_rows_would_be(people, seed, tmp_path):
    store, whole, rows = people
    assert {one.get("encoder", one).get("kind") for one in store.encoding} == {
        "dense",
        "category",
        "gaps",
        "time",
        "words",
    }
    reader, rng = RowReader(store), np.random.default_rng(seed)
    expected = growth.stored_nodes(whole.node_types[0])
    for number, places in enumerate(np.split(rng.permutation(20), [*range(1, 9), 10, 14])):
        chosen = rows.iloc[places, rng.permutation(rows.shape[1])].assign(extra="x")
        (found,) = reader.read(forms(chosen, tmp_path / "rows.csv")[(seed + number) % 5], None).nodes
        assert found.ids.to_pylist() == list(chosen.person)
        assert new_nodes(found) == {id: expected[id] for id in chosen.person}
        assert [block.kind for block in found.features] == [one["kind"] for one in store.encoding]
        assert found.labels is None
        assert all(map(found.columns.__contains__, ["phone"] * any(chosen.phone)))


def test_another_stores_encoding_is_followed(people, make):
    store, whole, rows = people
    other = make(edges=[("p0", "p3"), ("p3", "p6"), ("p0", "p6")], nodes=growth.people(1)[:30], id="person")
    (found,) = RowReader(other, json.loads(json.dumps(store.description()))).read(rows, None).nodes
    assert new_nodes(found).items() <= growth.stored_nodes(whole.node_types[0]).items()


@pytest.mark.parametrize("directed", [False, True])
def test_edges_get_reverses_and_lose_loops_and_repeats(make, directed):
    store = make(edges="a,b,weight\n1,2,1\n", src="b", dst="a", directed=directed)
    edges = {"weight": [2, 5, 3, 9], "a": [7, 7, 1, 7], "b": [1, 1, 7, 7]}
    found = new_edges(store, RowReader(store).read({"id": [7]}, edges))["edge"]
    assert found == Counter([("1", "7", None, 5, ()), ("7", "1", None, 3 if directed else 5, ())])


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    folder, (old, new, whole) = tmp_path_factory.mktemp("shop"), growth.cut_shop(0)
    ingest(shop.write(folder / "old", old), folder / "old.store")
    ingest(shop.write(folder / "all", whole), folder / "all.store", like=folder / "old.store")
    return Store(folder / "old.store"), Store(folder / "all.store"), new


@pytest.mark.parametrize("form", [1, 4])
def test_a_database_gains_what_all_its_rows_would_give(shops, form, tmp_path):
    store, whole, new = shops
    tables = {name: forms(frame, tmp_path / "t.csv")[form] for name, frame in new.items()}
    nodes = {name: tables[f"{name}s"] for name in ("customer", "product", "order", "line")}
    tags = sorted({*new["tags"].tag} - {*store.node_type("tag").ids.to_pylist()})
    edges = {"viewed": tables["views"], "tagged": tables["tags"], "knows": tables["friends"]}
    added = RowReader(store).read(nodes | {"tag": {"id": tags}}, edges)
    for one, everyone, found in zip(store.node_types, whole.node_types, added.nodes, strict=True):
        together, expected = growth.stored_nodes(one) | new_nodes(found), growth.stored_nodes(everyone)
        assert len(found.ids) and together.keys() == expected.keys()
        assert (
            sorted(together.values()) == sorted(expected.values())
            if one.name == "line"
            else together == expected
        )
    before, after = growth.edges_of(store), growth.edges_of(whole)
    for name, found in new_edges(store, added).items():
        if name.endswith(("tagged", "knows")):  # repeats of old edges are for an append to merge
            assert {edge[:3] for edge in before[name] + found} == {edge[:3] for edge in after[name]}
        else:
            assert before[name] + found == after[name]


def test_a_bare_table_is_for_the_type_that_its_columns_leave(shops):
    store, _, new = shops
    reader = RowReader(store)
    order = new["orders"][new["orders"].customer_id < 34][:1]
    added = reader.read(order, new["views"][:1].assign(customer_id=3, sku="p1"))
    assert [len(one.ids) for one in added.nodes] == [0, 0, 1, 0, 0]
    sizes = {one.name: len(own.sources) for one, own in zip(store.relations, added.edges) if len(own.sources)}
    assert sizes == dict.fromkeys(["viewed", "rev_viewed", "order_customer_id", "rev_order_customer_id"], 1)
    for nodes, edges, message in [
        ({"id": [99]}, None, "do not tell which node type"),
        (order.drop(columns="total"), None, "lacks the column 'total', for the features of order"),
        ({"order": order.drop(columns="placed")}, None, "lacks the column 'placed', for the times"),
        ({"orders": order}, None, "no node type 'orders'"),
        (order.assign(customer_id=77), None, "key 'customer_id', names the customer 77"),
        ({"tag": {"id": [13]}}, {"tagged": [{"sku": "p1", "tag": 12, "weight": 1}]}, "names the tag 12"),
        (None, {"viewed": new["views"].assign(seen=2024)}, "holds plain numbers, and the store has dates"),
    ]:
        with pytest.raises(DglsampError, match=message):
            reader.read(nodes, edges)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"age": "old"}, "data row 1, column 'age': 'old' is not a plain number. Correct it.$"),
        ({"age": [[1, 2]]}, "column 'age'.* is not a number"),
        ({"age": float("inf")}, "is not a finite float32"),
        ({"place": "[1, 2, 3]"}, "have 3 values, and the store's have 2"),
        ({"place": 5}, "must hold lists of 2 numbers"),
        ({"joined": "12/31/2023"}, "is no date in the order dmy"),
        ({"bio": [{"a": 1}]}, "'bio' must hold texts"),
        ({"city": [["Oslo"]]}, "is no category"),
        ({"person": "p3"}, "already has the node 'p3'"),
        ({"person": None}, "the id is empty"),
    ],
)
def test_a_faulty_row_is_named_in_words_for_a_caller(people, change, message):
    store, _, rows = people
    with pytest.raises(DglsampError, match=message) as caught:
        RowReader(store).read(rows[:1].assign(**change), None)
    assert " --" not in str(caught.value)


def test_what_is_absent_is_named(people):
    store, _, rows = people
    reader = RowReader(store)
    for name in ("person", "age", "place", "city", "joined", "bio"):
        with pytest.raises(DglsampError, match=f"lacks the column '{name}'"):
            reader.read(rows.drop(columns=name), None)
    with pytest.raises(DglsampError, match="names the node 'zed', which is neither.* give its row too"):
        reader.read(None, [{"src": "p0", "dst": "zed", "weight": 1}])
    with pytest.raises(DglsampError, match="lacks the column 'weight'"):
        reader.read(None, [{"src": "p0", "dst": "p3"}])
    assert reader.read(rows.iloc[0].to_dict(), None).nodes[0].ids.to_pylist() == [rows.person.iloc[0]]
    for nothing in (None, [], {}, rows[:0], {"person": []}):
        assert len(reader.read(nothing, None).nodes[0].ids) == 0
    assert len(reader.read({"node": rows.drop(columns=["label", "phone"])}, []).nodes[0].ids) == 20


def test_threads_get_the_same_answers(people):
    store, _, rows = people
    reader, requests = RowReader(store), [rows[k : k + 2] for k in range(4)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda one: new_nodes(reader.read(one, None).nodes[0]), requests))
    assert found == [new_nodes(reader.read(one, None).nodes[0]) for one in requests]


@pytest.mark.parametrize("kind", ["dense", "half", "offset", "sparse"])
def test_features_without_names_come_as_one_list(make, kind):
    values = np.random.default_rng(0).random((12, 40))
    values = {"offset": values + 1e9, "sparse": values * (values > 0.95)}.get(kind, values)
    given = scipy.sparse.csr_array(values) if kind == "sparse" else values
    edges = (np.arange(9), np.arange(1, 10))
    store = make(edges=edges, features=given[:10], float16=kind == "half")
    expected = views.by_id(make(edges=edges, features=given, like=store))[10:]
    reader, ids = RowReader(store), {"id": [10, 11]}
    numbered = {f"f{k}": values[10:, k] for k in reversed(range(40))}
    for columns in ({"features": values[10:]}, {"x": values[10:].tolist()}, numbered):
        added = reader.read(ids | columns, pd.DataFrame({"dst": [10], "src": [3]}))
        ((block,),) = (one.features for one in added.nodes)
        assert (block.kind, block.values.dtype) == (
            store.encoding[0]["kind"],
            store.feature_blocks[0].values.dtype,
        )
        assert np.allclose(block.dense(np.arange(2)), expected, rtol=1e-6, atol=0)
        assert added.edges[0].sources.tolist() == [10, 3]
    with pytest.raises(DglsampError, match="lacks the column 'features'"):
        reader.read(ids, None)


def test_a_table_without_a_header_keeps_its_positions(make, tmp_path):
    store = make(edges="a b\nb c\n", nodes="a 1 0.5 x\nb 2 0.25 y\nc 3 1 x\n", label=-1, header=False)
    (tmp_path / "nodes").write_text("name 4 2.5 y\n")
    (tmp_path / "edges").write_text("name a\n")
    added = RowReader(store).read(tmp_path / "nodes", tmp_path / "edges")
    assert new_nodes(added.nodes[0]) == {"name": ((4, 2.5), None, [])} and len(added.edges[0].sources) == 2
    (tmp_path / "nodes").write_text("d 4 y\n")
    with pytest.raises(DglsampError, match="3 columns, and the store's table had 4"):
        RowReader(store).read(tmp_path / "nodes", None)


def test_the_rows_of_an_export_are_read(people, shops, tmp_path):
    for number, (store, whole, _) in enumerate((people, shops)):
        export(whole.path, tmp_path / str(number))
        one, everyone = store.node_types[-3 * number], whole.node_types[-3 * number]
        rows = pa.concat_tables(
            map(pa.parquet.read_table, tmp_path.glob(f"{number}/nodes/{'2-*/' * number}*"))
        )
        rows = rows.filter(one.find(rows["id"]) < 0)
        found = RowReader(store).read({one.name: rows}, None).nodes[one.index]
        assert len(rows) and new_nodes(found).items() <= growth.stored_nodes(everyone).items()
    edges = new_edges(whole, RowReader(whole).read(None, {"viewed": next(tmp_path.glob("1/edges/?-viewed"))}))
    assert edges["viewed"] == growth.edges_of(whole)["viewed"]


def test_a_store_of_format_1_reads_rows_by_its_feature_names():
    store = Store(Path(__file__).parents[1] / "formats/1/store")
    row = {"id": "new"} | {
        name.partition("=")[0]: name.partition("=")[2] or 2 for name in store.feature_names
    }
    (found,) = RowReader(store).read([row], [{"src": "new", "dst": store.ids[0].as_py(), "weight": 1}]).nodes
    expected = [
        2 if "=" not in name else name.endswith(f"={row[name.partition('=')[0]]}")
        for name in store.feature_names
    ]
    assert found.features[0].values.tolist() == [expected]


@pytest.mark.parametrize("ids", [[2, 0, 1], [-(2**63), 7, 2**63 - 1], ["7", "007", "ann", "7.0"]], ids=str)
def test_the_id_index_finds_what_a_dictionary_finds(ids):
    asked = [*map(str, ids), "7", "07", "-0", "", "9" * 19, "9" * 30, "bob", None]
    places = {str(id): place for place, id in enumerate(ids)}
    find = id_index.finder(pa.array(ids, pa.large_string() if isinstance(ids[0], str) else None))
    for wanted in (asked, [7, -1, 0, 3, None], []):
        assert find(pa.array(wanted)[1:]).tolist() == [places.get(str(id), -1) for id in wanted[1:]]


@pytest.mark.parametrize(
    "text", ["p3\n001\n", "id\np3\n001\n", "person\np3\n001\n", "p3\n", "2\n5\n", "001\n"]
)
def test_a_column_of_ids_is_a_file_of_examples(people, text, tmp_path):
    (tmp_path / "ids").write_text(text)
    ids = [id for id in text.split() if id not in ("id", "person")]
    for source in (tmp_path / "ids", {"id": ids}, [{"id": id} for id in ids]):
        assert read_examples(source, people[0], with_labels=False).given["id"].to_pylist() == ids
