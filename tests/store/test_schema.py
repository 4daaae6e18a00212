"""The schema as a file, and applied to tomorrow's tables."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import as_matrix
from dglsamp.store.ingest import ingest
from tests.store.views import edges_of, features_of, ids_of, labels_of, named_features_of

EDGES = "src,dst,weight\n1,2,0.5\n2,3,1.5\n3,4,2.5\n"
NODES = "id,zip,seen,city,label\n1,10,1700000001,Oslo,a\n2,20,1700000002,Lima,b\n"
NODES += "3,10,1700000005,Oslo,c\n4,20,1700000009,Lima,a\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "edges.csv").write_text(EDGES)
    (tmp_path / "nodes.csv").write_text(NODES)
    return tmp_path


def test_a_draft_says_what_would_be_assumed_and_can_be_edited(make, folder):
    path = folder / "drafts" / "schema.yaml"
    ingest(folder, draft=path, directed=True, parts=2)
    assert [entry.name for entry in path.parent.iterdir()] == ["schema.yaml"]
    schema = yaml.safe_load(path.read_text())
    node = schema["nodes"]["node"]
    assert (node["file"], node["id"], node["label"], node["classes"]) == (
        "../nodes.csv",
        "id",
        "label",
        [*"abc"],
    )
    assert node["columns"] == {
        "zip": "number",
        "seen": {"kind": "number", "offset": 1700000001},
        "city": {"kind": "category", "values": ["Lima", "Oslo"]},
    }
    assert make(path).fingerprint == make(folder, directed=True, parts=2).fingerprint
    node["columns"] = {"zip": "category", "seen": "ignore", "city": "text"}
    path.write_text(yaml.safe_dump(schema))
    store = make(path, weight="none")
    assert store.feature_names == ["zip=10", "zip=20", "city:lima", "city:oslo"] and store.weights is None
    assert store.schema["nodes"]["node"]["columns"]["zip"] == {"kind": "category", "values": ["10", "20"]}
    with pytest.raises(DglsampError, match="--overwrite"):
        ingest(folder, draft=path)


def test_what_a_schema_leaves_out_is_inferred(make, folder):
    np.save(folder / "x.npy", np.arange(4.0))
    (folder / "more.csv").write_text("weight;dst;src\n7;1;4\n")
    (folder / "s.yaml").write_text(
        "nodes:\n  person: {file: nodes.csv, label: city, features: x.npy, columns: {zip: number}}\n"
        "edges:\n  knows: {file: [edges.csv, more.csv], src_type: person, dst_type: person}\n"
    )
    store = make(folder / "s.yaml", directed=True)
    assert features_of(store)[4] == [20, 3] and store.classes == ["Lima", "Oslo"]
    assert edges_of(store) == {(1, 2): 0.5, (2, 3): 1.5, (3, 4): 2.5, (4, 1): 7}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nodes: {a: {file: nodes.csv, lable: x}}", "unknown key 'lable'"),
        ("nodes: {a: {file: nodes.csv, columns: {zip: numbr}}}", "kind is one of"),
        ("nodes: {a: {file: nodes.csv, columns: {post: number}}}", "no column 'post'"),
        ("nodes: {a: {file: nodes.csv, columns: {city: number}}}", "'Oslo' is not a plain number"),
        ("nodes: {a: {file: nodes.csv, columns: {city: {kind: category, values: [NO]}}}}", "in quotes"),
        ("nodes: {a: {file: nodes.csv, label: zip, classes: [a, b]}}", "none of the classes"),
        ("nodes: {a: {file: nodes.csv, label: zip, columns: {zip: number}}}", "cannot be a feature"),
        ("nodes: {a: {file: nodes.csv}, b: {}}", "needs src_type and dst_type"),
        ("nodes: {a: {file: nodes.csv, time: when}}", "no column 'when' for its time"),
        ("nodes: {file: nodes.csv}", "must name a type"),
        ("nodes: {a: {id: id}}", "without a file"),
        ("nodes: {a: {file: nodes.csv, unlabelled: [no]}}", "in quotes"),
        ("nodes: {a: {file: nodes.csv, weight: zip}}", "unknown key 'weight'"),
        ("nodes: {a: {file: nodes.csv, columns: {zip: vector}}}", "no lists of numbers"),
        ("edges: {}", "the key 'edges' twice"),
        ("without: [labl]", "without is one of"),
        ("nodes: [", "not valid YAML"),
        ("directed: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_a_faulty_schema_gets_its_message(make, folder, text, message):
    (folder / "s.yaml").write_text("edges: {e: {file: edges.csv}}\n" + text)
    with pytest.raises(DglsampError, match=message):
        make(folder / "s.yaml")


TOMORROW = {
    "edges": "dst;src;weight\n6;5;1\n",
    "nodes": "city,extra,seen,id,zip\nRome,1.5,1700000101,5,30\nOslo,2.5,1700000102,6,10\n",
}
EXPECTED = {5: [30, 100, 0, 0], 6: [10, 101, 0, 1]}


def test_like_gives_tomorrow_s_tables_the_same_encoding(make):
    today = make(edges=EDGES, nodes=NODES, directed=True)
    store = make(**TOMORROW, like=today.path)
    assert features_of(store) == EXPECTED and store.feature_names == today.feature_names
    assert edges_of(store) == {(5, 6): 1} and store.labels is None
    store = make(**TOMORROW, labels="id,label\n5,c\n6,new\n", like=today)
    assert store.classes == ["a", "b", "c", "new"] and labels_of(store) == {5: "c", 6: "new"}
    with pytest.raises(DglsampError, match="lacks the feature 'zip'"):
        make(edges=TOMORROW["edges"], nodes=TOMORROW["nodes"].replace("zip", "post"), like=today)
    with pytest.raises(DglsampError, match="--weight"):
        make(edges="src,dst\n5,6\n", nodes=TOMORROW["nodes"], like=today)


def test_a_store_made_alone_takes_another_s_encoding(make):
    today, store = make(edges=EDGES, nodes=NODES), make(**TOMORROW)
    assert "city=Oslo" not in named_features_of(store)[5]
    assert dict(zip(ids_of(store), as_matrix(store.features_like(today.encoding), 2).tolist())) == EXPECTED
    flat = [{"kind": "dense", "width": 3, "names": ["zip", "city=Lima", "city=Oslo"]}]  # as in format 1
    assert as_matrix(store.features_like(flat), 2).tolist() == [[30, 0, 0], [10, 0, 1]]
    with pytest.raises(DglsampError, match="has 3 features where 4"):
        store.features_like([{"kind": "dense", "width": 4}])


def test_a_vocabulary_may_gain_and_lose_words(make):
    today = make(edges="1,2\n", features='{"1": [0, 3], "2": [1]}\n')
    for words, expected in (("[0]", [1, 0, 0, 0]), ("[3, 9]", [0, 0, 0, 1])):
        store = make(edges="1,2\n", features=f'{{"1": {words}, "2": [1]}}\n', like=today)
        assert features_of(store)[1] == expected
    today = make(edges="1,2\n", features="id,feature,value\n1,cat,2\n2,dog,3\n")
    store = make(edges="1,2\n", features="id,feature,value\n1,ant,5\n2,dog,4\n", like=today)
    assert features_of(store) == {1: [0, 0], 2: [0, 4]}


def test_options_overrule_a_draft(make, folder):
    ingest(folder, draft=folder / "s.yaml", src="dst", dst="src", directed=True)
    (folder / "next.txt").write_text("dst;weight;src\n1;9;2\n")
    store = make(folder / "s.yaml", edges=folder / "next.txt", label="city")
    assert edges_of(store) == {(1, 2): 9} and store.classes == ["Lima", "Oslo"]
    assert store.feature_names == ["zip", "seen"]
    store = make(folder / "s.yaml", labels="id,label\n1,x\n2,y\n", feature_columns="none")
    assert labels_of(store) == {1: "x", 2: "y"} and store.features is None


def test_like_keeps_what_means_no_label_and_the_kind_of_label(make):
    files = {"edges": "1,2\n2,3\n", "labels": "id,label\n1,1.5\n2,-999\n3,2.5\n"}
    assert labels_of(make(**files, like=make(**files, unlabelled=-999))) == {1: 1.5, 3: 2.5}
    today = make(edges="1,2\n", labels="id,label\n1,a|b\n2,b\n")
    assert labels_of(make(edges="1,2\n", labels="id,label\n1,a\n2,NA\n", like=today)) == {1: ["a"]}


def test_like_reads_each_file_as_it_is_written_and_names_new_categories(make, folder):
    (folder / "nodes.csv").write_text("id;a;z\n1;1,5;1\n2;2,5;2\n3;0,5;1\n4;0,5;2\n")
    (folder / "s.yaml").write_text(
        "nodes: {n: {file: nodes.csv, columns: {z: category}}}\nedges: {e: {file: edges.csv}}"
    )
    store = make(
        edges=EDGES,
        nodes="id,a,z\n1,1.500,1.0\n2,2.250,\n3,1.000,7.0\n4,1.000,2.0\n",
        like=make(folder / "s.yaml"),
    )
    assert features_of(store) == {1: [1.5, 1, 0], 2: [2.25, 0, 0], 3: [1, 0, 0], 4: [1, 0, 1]}
    assert "'7' in 'z' became all zeros" in str(store.summary["notes"])


def test_like_with_a_matrix_beside_columns(make):
    files = {"edges": EDGES, "nodes": NODES, "features": np.ones((4, 2))}
    today = make(**files, feature_columns="zip")
    assert make(**files, like=today).fingerprint == today.fingerprint


def test_a_category_is_the_same_however_it_is_written(make, folder):
    (folder / "nodes.csv").write_text(
        "id,size,ok,zip\n1,1.5,True,02134\n2,2.0,False,10001\n3,2.0,True,10001\n4,2.0,True,10001\n"
    )
    columns = "{size: category, ok: category, zip: {kind: category, values: [02134, 10001]}}"
    (folder / "s.yaml").write_text(
        f"nodes: {{n: {{file: nodes.csv, columns: {columns}}}}}\nedges: {{e: {{file: edges.csv}}}}"
    )
    today = make(folder / "s.yaml")
    assert features_of(today)[1] == [1, 0, 0, 1, 1, 0]
    nodes = "id;size;ok;zip\n1;1,5;TRUE;02134\n2;2;FALSE;10001\n3;2;TRUE;10001\n4;2;TRUE;10001\n"
    assert features_of(make(edges=EDGES, nodes=nodes, like=today)) == features_of(today)


def test_another_store_s_na_and_filled_cells_are_never_misread(make):
    def table(name, cells):
        return {
            "edges": "0,1\n",
            "nodes": {"id": range(len(cells)), name: cells},
            "label": "none",
            "parts": 1,
        }

    today, store = make(**table("z", ["NA", "EU"] * 3)), make(**table("z", ["NA", "EU", "Asia"] * 3))
    assert as_matrix(store.features_like(today.encoding), 9)[:3].tolist() == [[0, 1], [1, 0], [0, 0]]
    today, tomorrow = (table("seen", [None, 1.7e9 + start, 1.7e9 + 9]) for start in (5, 1))
    today = make(**today, fill_missing=0)
    with pytest.raises(DglsampError, match="--like"):
        make(**tomorrow, fill_missing=0).features_like(today.encoding)
    assert make(**tomorrow, like=today).features.tolist() == [[0], [-4], [4]]


def test_like_a_store_of_format_1_with_a_category(make):
    nodes = "id,city,x\n1,Oslo,7\n2,Rome,8\n"
    store = make(edges="1,2\n", nodes=nodes, like=Path(__file__).parents[1] / "formats/1/multilabel/store")
    assert features_of(store) == {1: [7, 0, 1], 2: [8, 0, 0]}
