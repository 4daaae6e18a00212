"""`ingest --append`. The oracle is an ingest of all the rows."""

import json
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from dglsamp.store.dgl_import import import_dgl
from dglsamp.store.errors import DglsampError
from dglsamp.store.export import export
from dglsamp.store.format import writer
from dglsamp.store.ingest import ingest
from dglsamp.store.partition.graph import size_limit
from dglsamp.store.reader import Store
from dglsamp.store.verify import verify
from tests.store import growth, shop, views

FORMATS = Path(__file__).parents[1] / "formats"


def append(store, source=None, **options):
    """Checks what every append promises. Text with a line break stands for a file."""
    for name, value in options.items():
        if isinstance(value, str) and "\n" in value:
            options[name] = store.path.parent / f"new-{name}.{'json' if value[0] == '{' else 'csv'}"
            options[name].write_text(value)
    before = growth.graph_of(Store(store.path)) if store.num_edges < 20 else None
    try:
        summary = ingest(source, store.path, append=True, **options)
    except DglsampError:
        assert Store(store.path).fingerprint == store.fingerprint
        raise
    verify(store.path)
    grown = Store(store.path)
    grown.summary, places, now = summary, growth.places_of(store), growth.places_of(grown)
    assert before is None or growth.graph_of(store) == before  # it is still open
    assert all(now[node][0] == part for node, (part, _) in places.items())
    if grown.fingerprint != store.fingerprint:
        assert grown.ancestors == [*store.ancestors, store.fingerprint]
    if any(one.label_kind for one in store.node_types):
        assert all(now[node][1] == code for node, (_, code) in places.items() if code)
    limit = size_limit(grown.num_nodes, len(grown.part_sizes))
    assert (grown.part_sizes <= np.maximum(store.part_sizes, limit)).all()
    assert [path.name for path in store.path.glob("[!.]*") if path.is_dir()] == [grown.manifest["folder"]]
    return grown


def refused(store, message, source=None, **options):
    with pytest.raises(DglsampError, match=message):
        append(store, source, **options)


def small_graph(seed, ids):
    rng, count = np.random.default_rng(seed), len(ids)
    nodes = pd.DataFrame(
        {"id": ids, "x": rng.integers(0, 99, count) / 4, "label": rng.choice(["a", "b"], count)}
    )
    nodes["split"], nodes["day"] = rng.choice(["train", "val", "test"], count), rng.integers(0, 4, count)
    edges = growth.links(seed, ids, 400).assign(day=rng.integers(0, 6, 400), stars=rng.integers(1, 3, 400))
    return nodes, edges.assign(split=rng.choice(["train", "train", "val", "test", ""], 400))


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    nodes = {"id": [1, 2], "x": [5, 6], "label": ["a", "b"], "split": ["train", "test"]}
    ingest(edges=[(1, 2)], nodes=nodes, output=(path := tmp_path_factory.mktemp("pair") / "store"))
    return Store(path)


PLAIN = {"weight": "none", "edge_split": "none"}


@pytest.mark.parametrize(
    "options",
    [
        PLAIN,
        PLAIN | {"directed": True},
        {"edge_split": "none"},
        {},
        {"time": "day"},
        {"time": "day", "directed": True},
    ],
    ids=str,
)
def test_appends_give_the_very_store_that_all_rows_do(make, options):
    ids = np.random.default_rng(0).permutation(30) * 7
    nodes, edges = small_graph(1, ids.astype(str).astype(object) + "x" if len(options) % 2 else ids)
    most, last = growth.cut(nodes, edges, "id", 27)
    first, second = growth.cut(most[0], most[1].sample(frac=1, random_state=0), "id", 20)
    store = make(nodes=first[0], edges=first[1], parts=3, **options)
    for more in (second, last):
        store = append(store, nodes=more[0], edges=more[1], memory="16MB")
        counts = [store.summary[key] for key in ("edge_rows_kept", "repeats_merged", "self_loops_dropped")]
        assert sum(counts) == store.summary["edge_rows_read"] == len(more[1])
        assert store.summary["new_edges"] == counts[0] * (2 - store.directed)
        assert store.summary["new_nodes"] == store.summary["node_rows_read"] == len(more[0])
    parts = nodes.id.map(views.parts_of(store)).to_numpy()
    whole = make(nodes=nodes, edges=edges, assignment=parts, like=store, **options)
    assert growth.graph_of(store) == growth.graph_of(whole) and growth.places_of(store) == growth.places_of(
        whole
    )
    assert store.fingerprint == whole.fingerprint or "time" in options  # there, splits order the repeats


def test_edges_with_features_merge_where_they_are_the_same(make):
    edges = small_graph(2, np.arange(9))[1].drop(columns="day")
    edges["shop"] = np.random.default_rng(0).choice(["north", "south"], len(edges))
    edges.loc[390:, ["shop", "dst"]] = "east", 11
    types = {"src_type": "user", "dst_type": "item"}
    store = append(make(edges=edges[:250], **types), edges=[edges[250:300], edges[300:]])
    assert growth.graph_of(store) == growth.graph_of(make(edges=edges, **types))


def test_encoders_stay_and_new_categories_and_classes_are_kept(make):
    nodes = growth.people(0)
    nodes["joined"] = pd.to_datetime(nodes.joined, dayfirst=True).dt.strftime("%Y-%m-%d")
    nodes.loc[55:, ["city", "label"]] = "Bonn", "never"
    (old, old_edges), (new, new_edges) = growth.cut(
        nodes, edges := growth.links(0, nodes.person), "person", 40
    )
    first = make(nodes=old, edges=old_edges, id="person")
    store = append(first, nodes=new, edges=new_edges)
    assert store.classes == [*first.classes, "never"] and "city=Bonn" in store.feature_names
    assert [one.get("encoder") for one in store.encoding] == [one.get("encoder") for one in first.encoding]
    assert growth.graph_of(store) == growth.graph_of(make(nodes=nodes, edges=edges, like=store))
    assert np.array_equal(views.by_id(store, first), views.by_id(make(nodes=nodes, edges=edges, like=first)))
    again = append(store, nodes=nodes, edges=new_edges)
    assert again.fingerprint == store.fingerprint and again.summary["node_rows_merged"] == 60
    for name, value in dict(
        age="99", city="Rome", bio="node", phone="1-1", label="other", joined="2001-01-01"
    ).items():
        refused(store, f"has the node '001' with another '?{name}", nodes=nodes[1:2].assign(**{name: value}))


def test_a_rare_category_waits_in_the_table_until_it_recurs(make):
    rows = pd.DataFrame({"id": range(142), "code": [f"c{k // 2}" for k in range(140)] + ["rare"] * 2})
    store = append(make(edges="0,1\n", nodes=rows[:140], label="none"), nodes=rows[140:141])
    assert store.num_features == 70 and "rare" in store.other_columns()["code"].to_pylist()
    whole = make(edges="0,1\n", nodes=rows, label="none")
    assert growth.graph_of(append(store, nodes=rows[141:])) == growth.graph_of(whole)


def test_a_database_grows_by_a_schema_of_its_new_tables(make, tmp_path):
    old, new, whole = growth.cut_shop(1)
    store = make(shop.write(tmp_path / "old", old))
    like = make(shop.write(tmp_path / "all", whole), like=store)
    expected, lines = growth.graph_of(like), new.pop("lines")
    store = append(store, shop.write(tmp_path / "new", new | {"lines": lines[:0]}))
    only_lines = shop.write(tmp_path / "lines", {"lines": lines}, "nodes: {line: {file: lines.csv}}")
    store = append(store, only_lines)
    found = growth.graph_of(store)
    assert sorted(found.pop("line").values()) == sorted(expected.pop("line").values())  # their ids are made
    assert found == expected
    customers = store.node_type("customer")
    assert (np.diff(customers.split_codes()[np.argsort(customers.times)].astype(int)) >= 0).all()
    refused(store, "have no ids, and are the same as those of an earlier append", only_lines)
    refused(store, "has all .* edge.* of viewed", edges={"viewed": new["views"]})
    refused(
        store,
        "has the order .* with another 'customer_id'",
        nodes={"order": old["orders"][:1].assign(customer_id=39)},
    )
    refused(store, "with another time", nodes={"order": old["orders"][:1].assign(placed=shop.day(99))})
    refused(store, "no node type 'shop'", shop.write(tmp_path / "x", {}, "nodes: {shop: {file: lines.csv}}"))


def test_a_relation_and_its_reverse_may_both_be_given(make):
    def graph(users, items):
        pairs = {("user", "buys", "item"): (users, items), ("item", "bought", "user"): (items, users)}
        return import_dgl().heterograph(pairs)

    edges = {"buys": {"src": [2, 0], "dst": [1, 1]}, "bought": [{"src": 1, "dst": 2}, {"src": 0, "dst": 1}]}
    store = append(make(graph([0, 1], [0, 1])), edges=edges)
    assert growth.graph_of(store) == growth.graph_of(make(graph([0, 1, 2, 0, 1], [0, 1, 1, 1, 0])))


def test_new_nodes_join_their_neighbours_and_continue_the_split(make):
    rings = [(base + k, base + (k + step) % 50) for base in (0, 50) for k in range(50) for step in (1, 2)]
    store = make(edges=rings, labels={"id": range(100), "label": [0, 1] * 50}, parts=2)
    for number in range(100, 110, 2):
        more = [(number, number % 3), (number + 1, 60), (number + 1, 61), (number + 1, 3)]
        store = append(store, edges=more, labels={"id": [number, number + 1], "label": [0, 1]})
    parts = views.parts_of(store)
    assert [parts[number] for number in range(100, 110)] == [parts[0], parts[60]] * 5
    assert store.info()["split"] == {"train": 66, "val": 22, "test": 22}
    chain = [(0, 200), *((number, number + 1) for number in range(200, 299))]
    assert views.parts_of(append(store, edges=chain))[201] == parts[0]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("id,label\n0,1\n1,2\n2,\n", "id,label\n2,cat\n3,1\n"),
        ("id,label\n0,0.5\n1,2\n2,\n", "id,label\n2,3\n"),
        ("id,label\n0,a|b\n1,a\n2,\n", "id,label\n3,b|c\n"),
        ("id,label\n0,a|b\n1,a\n2,\n", "id,label\n2,a\n"),
        ('id,label\n0,"[0, 2]"\n1,[1]\n2,\n', 'id,label\n2,"[0, 1]"\n'),
        ("id,a,b\n0,1,1\n1,0,\n", "id,a,b\n2,1,\n"),
        ("id,label\n0,true\n1,false\n", "id,label\n3,TRUE\n"),
        (None, "id,topic\n1,x\n3,y\n"),
    ],
)
def test_labels_reach_old_nodes_too(make, old, new):
    edges = "src,dst\n0,1\n1,2\n2,3\n"
    store = append(make(edges=edges, labels=old), labels=new)
    both = new if old is None else old.replace("2,\n", "") + new.partition("\n")[2]
    assert growth.graph_of(store) == growth.graph_of(make(edges=edges, labels=both))
    assert (store.split_codes() > 0).tolist() == store.labelled.tolist() and store.summary["new_labels"]
    assert append(store, labels=new).fingerprint == store.fingerprint


@pytest.mark.parametrize("columns", [["id", "label"], ["id", "label", "split"]])
def test_first_labels_bring_the_split_that_ingest_would_make(make, columns):
    nodes, edges = small_graph(4, np.arange(20))
    options = {"edges": edges[:20], "nodes": nodes[["id", "day"]], "time": "day"}
    store = append(make(**options), labels=nodes[columns][5:])
    assert growth.places_of(store) == growth.places_of(
        make(labels=nodes[columns][5:], split=None if len(columns) == 2 else "split", **options)
    )


def test_integer_ids_gain_a_text_id(make):
    nodes, edges = small_graph(3, np.arange(30))
    row, link = (
        pd.DataFrame([{**nodes.iloc[0], "id": "ann"}]),
        pd.DataFrame([{**edges.iloc[0], "src": "ann"}]),
    )
    for options in ({}, {"time": "day"}):
        store = make(nodes=nodes, edges=edges, parts=2, **options)
        refused(store, "'ann' is unlike the other ids", nodes=row)
        store = append(append(store, nodes=row, edges=link), nodes=row.assign(id=100))
        everyone = pd.concat([nodes, row, row.assign(id=100)]).astype({"id": str})
        whole = make(nodes=everyone, edges=pd.concat([edges, link]).astype({"src": str}), **options)
        assert growth.graph_of(store) == growth.graph_of(whole)


@pytest.mark.parametrize("policy", ["add", "drop"])
def test_missing_nodes_follow_the_stores_policy(make, policy):
    nodes, edges = (
        growth.people(1)[["person", "age", "city", "bio"]],
        {"src": ["p0", "ghost"], "dst": ["p3", "p0"]},
    )
    options = {"id": "person", "label": "none"}
    store = make(nodes=nodes, edges={"src": ["p0"], "dst": ["p6"]}, **options)
    refused(store, "names the node 'ghost'.* --missing-nodes drop", edges=edges)
    store = append(store, edges=edges, missing_nodes=policy)
    assert store.summary[f"nodes_{'added' if policy == 'add' else 'dropped'}"] == 1
    whole = make(nodes=nodes, edges=[edges, {"src": ["p0"], "dst": ["p6"]}], missing_nodes=policy, like=store)
    assert growth.graph_of(store) == growth.graph_of(whole)


@pytest.mark.parametrize("form", ["array", "half", "sparse", "table", "long", "indices"])
def test_features_come_in_a_file_of_their_own(make, form):
    rng = np.random.default_rng(0)
    values = (rng.random((12, 40)) > 0.93) * (1.0 if form == "indices" else rng.random((12, 40)))
    values[:, [39]] = 1

    def given(start, stop):
        own, ids = values[start:stop], np.arange(start, stop)
        if form == "table":
            return pd.DataFrame({"id": ids} | {f"f{k}": own[:, k] for k in range(40)})[::-1]
        if form == "long":
            return {"node_id": ids[own.nonzero()[0]], "feature_id": own.nonzero()[1], "value": own[own > 0]}
        if form == "indices":
            return json.dumps({int(id): row.nonzero()[0].tolist() for id, row in zip(ids, own)}) + "\n"
        return scipy.sparse.csr_array(own) if form == "sparse" else own + 1

    edges, options = np.array([[k, k + 1] for k in range(11)]), {"float16": form in ("half", "long")}
    store = make(edges=edges[:8], features=given(0, 9), labels=np.arange(9) % 2, **options)
    more = {"edges": edges[8:], "features": given(9, 12), "labels": {"id": [9, 10, 11], "y": [1, 0, 1]}}
    store = append(store, **more)
    whole = make(edges=edges, features=given(0, 12), labels=np.arange(12) % 2, **options)
    assert growth.graph_of(store) == growth.graph_of(whole)
    if form in ("array", "half", "sparse"):
        refused(store, "appended before", **more)
    else:
        assert append(store, **more).fingerprint == store.fingerprint


def test_a_large_block_keeps_its_file_until_it_has_grown_by_a_quarter(make, monkeypatch, tmp_path):
    monkeypatch.setattr(writer, "LEAST_SHARED_BYTES", 0)
    values, edges = np.random.default_rng(0).random((60, 3), np.float32), [(k, k // 2) for k in range(1, 60)]
    store = make(edges=edges[:39], features=values[:40], parts=4)
    inode = next(store.path.glob("*/nodes/features-0.arrow")).stat().st_ino
    for start, stop in ((40, 44), (44, 48), (48, 60)):
        store = append(store, edges=edges[start - 1 : stop - 1], features=values[start:stop])
        is_shared = next(store.path.glob("*/nodes/features-0.arrow")).stat().st_ino == inode
        assert is_shared == ("pieces" in store.manifest["requires"]) == (stop < 60) and store.is_homogeneous
        assert np.array_equal(views.by_id(store), values[:stop])
        if stop == 48:
            export(store.path, tmp_path / "export")
            assert make(tmp_path / "export").fingerprint == make(store.path).fingerprint
            assert np.array_equal(views.by_id(make(store.path, like=store)), values[:stop])


@pytest.mark.parametrize(
    "path", sorted(FORMATS.glob("**/store")), ids=lambda path: str(path.relative_to(FORMATS))
)
def test_every_released_store_takes_its_own_rows_under_new_ids(path, tmp_path):
    store = Store(shutil.copytree(path, tmp_path / "store"))
    export(store.path, tmp_path / "export")
    one = store.node_types[0]
    row = pd.read_parquet(sorted((tmp_path / "export/nodes").rglob("*.parquet"))[0])[:1]
    grown = append(store, nodes={one.name: row.assign(id=987654)})
    before, after = growth.graph_of(store), growth.graph_of(grown)
    assert after[one.name].pop("987654") == before[one.name][str(row.id[0])] and after == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing to append"),
        ({"edges": "src,dst,weight\n1,2,3\n"}, "have no weights in the store"),
        ({"edges": "src,dst,day\n1,2,3\n", "time": "day"}, "have no times in the store"),
        ({"edges": "\n"}, "it is empty"),
        ({"edges": "1,2\n", "directed": True}, "cannot change directed"),
        ({"edges": "1,2\n", "parts": 2}, "cannot change the number of partitions"),
        ({"edges": "1,2\n", "overwrite": True}, "Leave out --overwrite"),
        ({"nodes": "id,x,y\n7,1,2\n", "feature_columns": "x,y"}, "cannot change the column 'y'"),
        ({"nodes": "id,x,p\n7,1,0\n", "assignment": "p"}, "takes no --assignment"),
        ({"nodes": "id,label\n7,a\n"}, "lacks the column 'x'"),
        ({"nodes": "id,x\n7,1\n7,2\n"}, "is in data rows 1 and 2"),
        ({"nodes": "id,x,split\n1,5,test\n"}, "has the node 1 with another split"),
        ({"nodes": "id,x,label\n7,5,a\n", "labels": "id,label\n7,b\n"}, "give 7 different labels"),
        ({"labels": "id,label\n1,b\n"}, "has the node 1 with another label"),
        ({"labels": "id,label\n9,b\n"}, "names the node 9"),
        ({"nodes": "id,x\n7,1\n", "features": np.ones((1, 2))}, "has 2 features where 0"),
    ],
)
def test_what_cannot_be_right_is_refused(pair, options, message):
    refused(pair, message, **options)


def test_damage_gets_no_fresh_checksum(make, tmp_path):
    store = make(edges="1,2\n", nodes="id,x\n1,5.5\n2,6\n")
    file = next(store.path.glob("*/nodes/features-0.arrow"))
    file.write_bytes(file.read_bytes().replace(np.float32(5.5).tobytes(), bytes(4)))
    refused(store, "does not match its checksum", nodes="id,x\n3,1\n")
    with pytest.raises(DglsampError, match="is no store to append to"):
        ingest(edges=[(1, 2)], output=tmp_path / "nowhere", append=True)


def test_appends_at_once_lose_nothing(make):
    store = make(edges=[(0, 1)])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: ingest(edges=[(0, k)], output=store.path, append=True), range(2, 6)))
    assert views.pairs_of(Store(store.path)) == views.both_ways((0, k) for k in range(1, 6))


def _killed_at(step, path, **options):
    """Whether an append was killed at its `step`-th change to a folder."""
    if pid := os.fork():
        return os.WIFSIGNALED(os.waitpid(pid, 0)[1])
    steps = iter(range(step, -1, -1))

    def hook(event, arguments):
        is_change = event in ("os.rename", "os.link", "shutil.rmtree", "os.rmdir")
        if is_change and not next(steps):
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(hook)
        ingest(output=path, append=True, **options)
    finally:
        os._exit(0)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_kill_at_any_step_leaves_the_old_store_or_the_new(make, monkeypatch, tmp_path):
    monkeypatch.setattr(writer, "LEAST_SHARED_BYTES", 0)
    values, more = np.arange(18.0).reshape(9, 2), {"edges": [(8, 0)]}
    store = make(edges=[(k, k + 1) for k in range(7)], features=values[:8], parts=2)
    more["nodes"] = {"id": [8], "features": values[8:]}
    grown, seen = append(Store(shutil.copytree(store.path, tmp_path / "grown")), **more), []
    while _killed_at(len(seen), path := shutil.copytree(store.path, tmp_path / str(len(seen))), **more):
        seen.append(verify(path)["fingerprint"])
        ingest(output=path, append=True, **more)
        assert (
            Store(path).fingerprint == grown.fingerprint
            and len([*path.glob("data-*"), *path.glob(".*/scratch")]) == 1
        )
    assert set(seen) == {store.fingerprint, grown.fingerprint}
