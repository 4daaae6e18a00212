"""Held-out links, and rows that are no links."""

import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from dglsamp.store import workspace
from dglsamp.store.errors import DglsampError
from dglsamp.store.export import export
from dglsamp.store.ingest import edges as edge_tables
from dglsamp.store.ingest import ingest, ordered, relations
from tests.store.views import both_ways, pairs_of

LINKS = "src,dst,split\n1,2,train\n2,3,Valid\n3,4,TEST\n4,5,\n"
CODES = {(1, 2): 1, (2, 3): 2, (3, 4): 3, (4, 5): 0}
LABELLED = "src,dst,split,label\n1,2,train,1\n2,3,test,1\n3,9,test,0\n"


def codes_of(store, name=None):
    """Each edge of a relation as (source id, destination id, code), sorted."""
    one = next(one for one in store.relations if name in (None, one.name))
    source, target, found = store.node_types[one.source], store.node_types[one.target], []
    for rows, places in store.edge_places(one):
        ends = source.ids.take(store.indices[places] - source.first), target.ids.take(rows)
        found += zip(*(end.to_pylist() for end in ends), store.edge_splits[places].tolist())
    return sorted(found)


def mirrored(codes):
    return sorted((*ends, code) for (u, v), code in codes.items() for ends in ((u, v), (v, u)))


def write(folder, **files):
    for name, text in files.items():
        (folder / name.replace("_", ".")).write_text(text)
    return folder / "schema.yaml"


def test_a_split_column_marks_both_directions_and_leaves_the_store_plain(make):
    store = make(edges=LINKS)
    assert codes_of(store) == mirrored(CODES) and store.edge_splits.dtype == np.uint8
    assert store.is_homogeneous and store.manifest["requires"] == []
    assert store.info()["edge_split"] == {"train": 2, "val": 2, "test": 2}


def test_without_a_split_the_store_is_as_if_the_column_were_absent(make):
    bare = make(edges="src,dst\n1,2\n2,3\n3,4\n4,5\n")
    assert bare.edge_splits is None and "edge_split" not in bare.info()
    assert make(edges=LINKS, edge_split="none").fingerprint == bare.fingerprint
    assert make(edges="src,dst,split\n1,2,\n2,3,\n3,4,\n4,5,\n").fingerprint == bare.fingerprint
    assert make(make(edges=LINKS).path, edge_split="none").fingerprint == bare.fingerprint
    assert make(edges=LINKS).fingerprint != bare.fingerprint


@pytest.mark.parametrize("memory", [None, 4000])
@pytest.mark.parametrize("form", ["plain", "text", "directed", "typed", "features", "timed"])
def test_the_most_held_out_row_of_a_link_wins(make, tmp_path, monkeypatch, form, memory):
    if memory:  # mapped files, and many chunks and buckets
        monkeypatch.setattr(workspace, "LEAST_MEMORY", 0)
        for module in (ordered, relations, edge_tables):
            monkeypatch.setattr(module, "CHUNK_EDGES", 16)
    rng = np.random.default_rng(0)
    (src, dst), (codes, extra) = rng.integers(0, 12, (2, 300)), rng.integers(0, 4, (2, 300))
    src, dst = ([f"n{k}" if form == "text" else k for k in end.tolist()] for end in (src, dst))
    table = {"src": src, "dst": dst, "split": np.array(["", "train", "val", "test"])[codes]}
    table |= {"stars": extra} if form in ("features", "timed") else {}
    types = {"src_type": "user", "dst_type": "item"}
    options = {"directed": {"directed": True}, "typed": types, "features": types, "timed": {"time": "stars"}}
    options = options.get(form, {}) | {"memory": memory, "parts": 2}
    is_symmetric, has_loops = form in ("plain", "text", "timed"), "src_type" in options

    def link(u, v, k):
        return *(sorted((u, v)) if is_symmetric else (u, v)), k if form == "timed" else 0

    rows = [row for row in zip(src, dst, extra.tolist(), codes.tolist()) if row[0] != row[1] or has_loops]
    most = Counter()
    for *row, code in rows:
        most[link(*row)] = max(most[link(*row)], code)
    edges = [row[:3] for row in rows] + [(v, u, k) for u, v, k, _ in rows if is_symmetric]
    edges = edges if form == "timed" else {(u, v, k * (form == "features")) for u, v, k in edges}

    store = make(edges=table, **options)
    assert codes_of(store, "edge") == sorted((u, v, most[link(u, v, k)]) for u, v, k in edges)
    assert store.summary["splits_overruled"] == sum(most[link(*row)] != code for *row, code in rows)
    assert all(one.num_features == (form == "features") for one in store.relations)
    if memory is None:
        assert make(edges=pa.table(table)[::-1], **options).fingerprint == store.fingerprint
        export(store.path, tmp_path / "export")
        assert make(tmp_path / "export").fingerprint == make(store.path).fingerprint == store.fingerprint
        assert json.loads((tmp_path / "export/dglsamp-export.json").read_text())["version"] == 5


def test_files_with_and_without_the_column(make, tmp_path):
    write(tmp_path, a_csv="src,dst\n1,2\n2,3\n", b_csv="src,dst,fold\n3,2,test\n3,4,val\n")
    expected = mirrored({(1, 2): 0, (2, 3): 3, (3, 4): 2})
    assert codes_of(make(edges=[tmp_path / "a.csv", tmp_path / "b.csv"], edge_split="fold")) == expected
    for files in ("[a.csv, b.csv]", "[b.csv, a.csv]"):
        schema = write(tmp_path, schema_yaml=f"edges:\n  knows: {{file: {files}, split: fold}}")
        assert codes_of(make(schema)) == expected


def test_a_whole_file_may_be_one_split_and_a_draft_keeps_that(make, tmp_path):
    schema = write(
        tmp_path,
        train_csv="user,item\n1,1\n2,1\n",
        test_csv="user,item\n1,2\n",
        trust_csv="user,friend\n1,2\n",
        schema_yaml="""edges:
  likes:
    - {file: train.csv, split: train, src_type: user, dst_type: item}
    - {file: test.csv, split: test}
  trusts: {file: trust.csv, src_type: user, dst_type: user}""",
    )
    store = make(schema)
    assert codes_of(store, "likes") == [(1, 1, 1), (1, 2, 3), (2, 1, 1)]
    assert codes_of(store, "rev_likes") == [(1, 1, 1), (1, 2, 1), (2, 1, 3)]
    assert codes_of(store, "trusts") == [(1, 2, 0), (2, 1, 0)]
    relations = store.info()["relations"]
    assert (
        relations["likes"]["split"] == {"train": 2, "val": 0, "test": 1}
        and "split" not in relations["trusts"]
    )
    ingest(schema, draft=tmp_path / "draft.yaml")
    assert make(tmp_path / "draft.yaml").fingerprint == store.fingerprint
    loose = make(edges=[tmp_path / "train.csv", tmp_path / "test.csv"], src_type="user", dst_type="item")
    assert any("`split: test`" in note for note in loose.summary["notes"])


def test_like_finds_the_column_again_and_does_without_it(make):
    text = LINKS.replace("split", "fold")
    earlier = make(edges=text, edge_split="fold")
    assert make(edges=text, like=earlier.path).fingerprint == earlier.fingerprint
    assert make(edges="src,dst\n1,2\n", like=earlier.path).edge_splits is None
    assert make(edges=LINKS, like=make(edges=LINKS, edge_split="none").path).edge_splits is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"edges": LINKS.replace("TEST", "tset")}, "data row 3.*'tset' is not a split.*--edge-split none"),
        ({"edges": LINKS, "edge_split": "fold"}, "No edge table has the column 'fold' for --edge-split"),
        ({"edges": LINKS, "split": "split"}, "--edge-split"),
        ({"edges": LABELLED}, "'label' may say that some rows are no links. Pass --is-link label"),
        ({"edges": LABELLED + "4,5,test,\n", "is_link": "label"}, "data row 4.*write 1 for a link"),
        ({"edges": [{"src": [1], "dst": [2]}, {"src": [1], "dst": [3], "label": [0]}]}, "--is-link label"),
    ],
)
def test_what_is_unclear_is_refused(make, options, message):
    with pytest.raises(DglsampError, match=message):
        make(**options)


def test_rows_that_are_no_links_leave_only_their_nodes(make):
    store = make(edges=LABELLED, is_link="label")
    assert codes_of(store) == mirrored({(1, 2): 1, (2, 3): 3})
    assert 9 in store.ids.to_pylist() and store.summary["non_links_dropped"] == 1
    assert (3, 9) in pairs_of(make(edges=LABELLED, is_link="none"))
    unsplit = make(edges="src,dst,label\n1,2,1\n2,3,0\n")
    assert pairs_of(unsplit) == both_ways([(1, 2), (2, 3)])
    assert any("--is-link label" in note for note in unsplit.summary["notes"])


def test_the_links_keep_their_own_times_weights_and_features(make):
    text = "user,item,real,day,weight,stars\na,x,no,1,2,3\na,y,yes,4,5,6\nb,x,no,7,8,9\nb,y,yes,10,11,12\n"
    store = make(edges=text, is_link="real", time="day", src_type="user", dst_type="item")
    one = next(one for one in store.relations if one.name == "edge")
    ((_, places),) = store.edge_places(one)
    assert (store.times[places] // 10**6).tolist() == [4, 10] and store.weights[places].tolist() == [5, 11]
    assert one.features.tolist() == [[6], [12]]
