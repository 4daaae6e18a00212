import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse

from dglsamp.store import graph
from dglsamp.store.errors import DglsampError
from tests.store.views import features_of, ids_of, labels_of, parts_of, splits_of

PATH = "src,dst\n0,1\n1,2\n"
MATRIX = np.array([[0, 1, 0, 1], [0, 0, 0, 0], [1, 0, 1, 1]], np.float32)


def test_an_edge_list_alone_is_a_graph(make):
    store = make(edges=PATH)
    assert (store.features, store.labels, store.classes, store.feature_names) == (None, None, [], None)
    assert set(splits_of(store)) == {0, 1, 2} and not store.labelled.any()


def test_ids_labels_and_splits_never_become_features(make):
    k = np.arange(24)
    nodes = {
        "Unnamed: 0": k,
        "id": k,
        "twitter_id": k * 7,
        "account": k * 13 + 10**10,
        "age": k % 5,
        "member": k % 2 == 0,
        "colour": np.array(["red", "blue"])[k % 2],
        "animal": np.array(["cat", "dog", "eel"])[k % 3],
        "label_code": k % 3,
        "label": k % 3 + 10,
        "fold": np.array(["train", "test"])[k % 2],
        "bio": [f"text {n}" for n in k],
    }
    store = make(edges=PATH, nodes=nodes)
    assert store.feature_names == ["age", "member", "colour=blue", "colour=red"]
    assert features_of(store)[3] == [3, 0, 1, 0] and store.classes == [10, 11, 12]
    assert store.summary["encoded_columns"] == ["colour"]
    assert set(store.summary["left_out_columns"]) == {"twitter_id", "account", "animal", "label_code", "bio"}
    assert store.other_columns()["bio"].to_pylist() == [f"text {n}" for n in ids_of(store)]
    for column in ("id", "label"):
        with pytest.raises(DglsampError, match="cannot be a feature"):
            make(edges=PATH, nodes=nodes, label="label", feature_columns=f"age,{column}")


@pytest.mark.parametrize("columns", ["f1,f2", "f[12]", "2:-1", "2-3", ["f1", 3], "F1,-2"])
def test_feature_columns_are_chosen(make, columns):
    store = make(edges="0,1\n", nodes="id,f0,f1,f2,label\n0,1,2,3,a\n1,4,5,6,b\n", feature_columns=columns)
    assert features_of(store) == {0: [2, 3], 1: [5, 6]}


@pytest.mark.parametrize(
    "features",
    [
        MATRIX,
        np.asfortranarray(MATRIX.astype(np.float64)),
        scipy.sparse.coo_matrix(MATRIX),
        {"id": [2, 0, 1], "vector": MATRIX[[2, 0, 1]].tolist()},
        'id,feat\n2,"[1, 0, 1, 1]"\n0,"0,1,0,1"\n1,0 0 0 0\n',
        "0,1,0,1\n0,0,0,0\n1,0,1,1\n",
        "2,1,0,1,1\n0,0,1,0,1\n1,0,0,0,0\n",
        "f0,f1,f2,f3\n0,1,0,1\n0,0,0,0\n1,0,1,1\n",
        '{"2": [3, 0, 2], "1": [], "0": [1, 3]}\n',
        json.dumps(dict(enumerate(MATRIX.tolist()))) + "\n",
        "node_id,feature_id,value\n2,0,1\n0,1,1\n0,3,1\n2,2,1\n2,3,1\n2,3,1\n",
    ],
)
def test_every_shape_of_features(make, features):
    assert features_of(make(edges=PATH, features=features)) == dict(enumerate(MATRIX.tolist()))


def test_numpy_files(make, tmp_path):
    np.save(tmp_path / "x.npy", MATRIX)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(MATRIX))
    np.save(tmp_path / "big-endian.npy", MATRIX.astype(">f8"))
    np.savez_compressed(tmp_path / "x.npz", anything=MATRIX)
    scipy.sparse.save_npz(tmp_path / "sparse.npz", scipy.sparse.csc_matrix(MATRIX))
    np.save(tmp_path / "edges.npy", [[0, 1, 2], [1, 2, 2]])
    for name in ("x.npy", "fortran.npy", "big-endian.npy", "x.npz", "sparse.npz"):
        store = make(edges=tmp_path / "edges.npy", features=tmp_path / name)
        assert features_of(store) == dict(enumerate(MATRIX.tolist())) and store.num_edges == 4
    np.save(tmp_path / "objects.npy", np.array([{}, {}, {}]))
    with pytest.raises(DglsampError, match="objects.npy cannot be read"):
        make(edges=PATH, features=tmp_path / "objects.npy")


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("inf", "column 'x', node 1: the feature inf is not a finite float32"),
        ("12 kg", "data row 2, column 'x': '12 kg' is not a plain number"),
    ],
)
def test_a_bad_feature_is_reported(make, cell, message):
    with pytest.raises(DglsampError, match=message):
        make(edges=PATH, nodes=f"id,x\n0,0.5\n1,{cell}\n2,1.5\n")


def test_filling_and_half_precision(make):
    store = make(edges=PATH, features=np.array([0.5, np.nan, 2]), fill_missing=-1, float16=True)
    assert store.features.dtype == np.float16 and features_of(store) == {0: [0.5], 1: [-1], 2: [2]}
    with pytest.raises(DglsampError, match="leave out --float16"):
        make(edges=PATH, features=np.array([0.5, 1e6, 2]), float16=True)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ("node,feature,value\n0,1,1\n0,1,2\n", "rows 1 and 2 give the same node and feature"),
        ('{"0": [99999999999], "1": [], "2": []}\n', "Number the features from 0"),
        ({"id": [0, 1, 2], "v": [[1.0, 2.0], [1.0], [1.0, 2.0]]}, "data row 2, column 'v': the list has 1"),
        ("id,x\n0,0.5\n1,0.5\n", "not in .*features.csv, such as 2"),
    ],
)
def test_faulty_feature_files(make, features, message):
    with pytest.raises(DglsampError, match=message):
        make(edges=PATH, features=features)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("id,label\n0,b\n1,\n2,a\n", {0: "b", 2: "a"}),
        ("id,y\n0,10\n1,-1\n2,9.0\n", {0: 10, 2: 9}),
        ("id,y\n0,1\n1,-1\n2,1\n", {0: 1, 1: -1, 2: 1}),
        ("id,spam\n0,TRUE\n2,false\n", {0: True, 2: False}),
        ("id,region\n0,NA\n1,EU\n", {0: "NA", 1: "EU"}),
        ("id,label\n0,none\n1,unknown\n2,mild\n", {0: "none", 2: "mild"}),
        ("id,label\n0,01\n1,1\n", {0: "01", 1: "1"}),
        ("5\n6\n5\n", {0: 5, 1: 6, 2: 5}),
        ("0 5\n2 6\n", {0: 5, 2: 6}),
        (np.array([2.0, np.nan, 0.0]), {0: 2, 2: 0}),
        (np.eye(3)[[2, 0, 0]], {0: 2, 1: 0, 2: 0}),
        ('{"1": "x", "2": "y"}\n', {1: "x", 2: "y"}),
        ("id,tags\n0,a|b\n1,b\n2,\n", {0: ["a", "b"], 1: ["b"]}),
        ("id,tags\n0,\"['a', 'b']\"\n1,[]\n", {0: ["a", "b"], 1: []}),
        ("id,red,big\n0,1,1\n1,0,0\n2,,\n", {0: ["big", "red"], 1: []}),
        ("1,1,0\n0,0,0\n0,1,1\n", {0: [0, 1], 1: [], 2: [1, 2]}),
        ({"id": [0, 1, 2], "label": [[7, 3], None, [3]]}, {0: [3, 7], 2: [3]}),
        ({"id": [0, 1, 2], "label": [[1, 1], [0, 1], [0, 0]]}, {0: [0, 1], 1: [1], 2: []}),
    ],
)
def test_every_shape_of_labels(make, labels, expected):
    store = make(edges=PATH, labels=labels)
    assert repr(sorted(labels_of(store).items())) == repr(sorted(expected.items()))  # types too
    assert store.classes == sorted(store.classes) and set(splits_of(store)) == set(expected)


@pytest.mark.parametrize("target", [np.linspace(0, 1, 100), np.arange(100) ** 2])
def test_a_continuous_target_is_stored_as_numbers(make, target):
    nodes = {"id": np.arange(100), "target": pa.array(target, mask=np.arange(100) == 7), "twice": 2 * target}
    store = make(edges=PATH, nodes=nodes)
    assert labels_of(store) == {k: target[k] for k in range(100) if k != 7} and store.label_kind == "number"
    assert store.features is None and len(splits_of(store)) == 99
    assert len(make(edges=PATH, nodes=nodes, label_kind="class").classes) == 99


def test_an_unclear_label_lists_the_candidates(make):
    nodes = {"id": range(6), "town": ["a", "b"] * 3, "job": ["x", "y", "z"] * 2}
    with pytest.raises(DglsampError, match="the label could be 'town', 'job'. Choose with --label"):
        make(edges=PATH, nodes=nodes)
    assert make(edges=PATH, nodes=nodes, label="job").feature_names == ["town=a", "town=b"]
    assert make(edges=PATH, nodes=nodes, label="none").labels is None


def test_a_row_counter_is_not_the_id_however_well_it_matches(make):
    ids = np.arange(1000)[::-1]
    store = make(edges=PATH + "2,900\n", nodes={"Unnamed: 0": np.arange(1000), "id": ids, "x": ids / 2})
    assert features_of(store)[900] == [450]


def test_the_id_is_the_column_that_the_edges_name(make):
    store = make(edges=PATH, nodes="id,days,new_id\n7001,5,2\n7002,6,0\n7003,5,1\n", label="none")
    assert features_of(store) == {2: [5], 0: [6], 1: [5]}


@pytest.mark.parametrize(
    "nodes",
    [
        "id,label,split\n0,a,Train\n1,b,valid\n2,a,test\n3,b,train\n4,a,\n5,,train\n",
        "id,label,train_mask,val_mask,test_mask\n0,a,1,0,0\n1,b,0,1,0\n2,a,0,0,True\n3,b,1,0,0\n4,a,0,0,0\n5,,1,0,0\n",
    ],
)
def test_a_given_split_is_kept_with_its_isolated_nodes(make, nodes):
    store = make(edges=PATH, nodes=nodes, parts=2)
    assert splits_of(store) == {0: "train", 1: "val", 2: "test", 3: "train"}
    assert store.num_nodes == 6 and store.classes == ["a", "b"] and store.features is None


def test_faulty_splits(make):
    with pytest.raises(DglsampError, match="data row 2, column 'split': 'trian' is not a split"):
        make(edges="0,1\n", nodes="id,split\n0,test\n1,trian\n")
    with pytest.raises(DglsampError, match="in another set too"):
        make(edges="0,1\n", nodes="id,train_mask,test_mask\n0,1,1\n1,0,1\n")


def test_a_made_split_is_stratified(make):
    labels = np.repeat([0, 1, 2, 3, -1], [100, 52, 1, 10, 7])
    store = make(edges=PATH, labels=labels)
    sizes = Counter((labels[id], split) for id, split in splits_of(store).items())
    for label, count in enumerate([100, 52, 1, 10]):
        assert sizes[label, "train"] >= 1
        for split, share in (("train", 0.6), ("val", 0.2), ("test", 0.2)):
            assert abs(sizes[label, split] - share * count) <= 1
    assert sum(sizes.values()) == 163


@pytest.mark.parametrize(
    "assignment", ["shard", "9\n4\n9\n", "id,part\n2,9\n1,4\n0,9\n", np.array([9, 4, 9])]
)
def test_an_own_assignment(make, assignment):
    nodes = pa.table({"id": [0, 1, 2], "shard": ["west", "east", "west"]})
    assert parts_of(make(edges=PATH, nodes=nodes, label="none", assignment=assignment)) == {0: 1, 1: 0, 2: 1}


def test_an_assignment_must_cover_every_node(make):
    with pytest.raises(DglsampError, match="no partition to 1 nodes, such as 2"):
        make(edges=PATH, assignment="id,part\n0,0\n1,1\n")


@pytest.mark.parametrize(
    "assignment",
    [
        "part,id\n9,2\n4,1\n9,0\n",
        "id,part,\n2,9,\n1,4,\n0,9,\n",
        ",id,part,note\n0,2,9,a\n1,1,4,b\n2,0,9,c\n",
    ],
)
def test_an_assignment_s_columns_are_found_by_name(make, assignment):
    assert parts_of(make(edges=PATH, assignment=assignment)) == {0: 1, 1: 0, 2: 1}


@pytest.mark.parametrize("table", ["id,x\n0,(1.5)\n1,2.5\n2,3-\n", "id;x\n0;(1,5)\n1;2,5\n2;3-\n"])
def test_accountants_negative_numbers(make, table):
    assert features_of(make(edges=PATH, nodes=table)) == {0: [-1.5], 1: [2.5], 2: [-3]}


def test_classes_that_are_spelled_almost_alike_are_pointed_out(make):
    store = make(edges=PATH, labels="id,label\n0,cat\n1,Cat\n2,dog\n")
    assert store.classes == ["Cat", "cat", "dog"] and "'Cat', 'cat' are spelled" in str(
        store.summary["notes"]
    )


def test_nan_among_text_labels_is_no_label(make):
    assert labels_of(make(edges=PATH, labels=np.array(["a", np.nan, "b"], object))) == {0: "a", 2: "b"}


def test_every_arrow_type_of_text_is_read(make):
    nodes = {
        "id": [0, 1, 2],
        "a": ["1", "2", "3"],
        "b": pa.array(["4", " 5", "yes"], pa.large_string()),
        "label": pa.array([["a", "b"], ["a"], ["b"]], pa.large_list(pa.string_view())),
    }
    store = make(edges=PATH, nodes=nodes)
    assert features_of(store)[2] == [3, 1] and labels_of(store)[0] == ["a", "b"]


def test_a_left_out_column_may_outgrow_32_bit_offsets(make, monkeypatch):
    monkeypatch.setattr(graph, "_MOST_STRING_BYTES", 8)
    store = make(edges=PATH, nodes="id,note,label\n2,three,a\n1,two,b\n0,one,a\n")
    assert store.other_columns()["note"].equals(
        pa.chunked_array([["one", "two", "three"]], pa.large_string())
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"assignment": "id,part\n0,0\n1,#REF!\n2,1\n"},
            "row 2, column 'part': '#REF!' is not a plain number",
        ),
        ({"features": "id,a,b,c\n"}, "has no rows"),
        ({"nodes": {"id": [0, 1, 2], "split": [[1]] * 3}}, "column 'split': list.* Use another column"),
        ({"nodes": {"id": [0, 1, 2], "x": [[[1]]] * 3}, "feature_columns": "x"}, "neither numbers nor"),
        ({"labels": np.array(["a", 1, 2], object)}, "all text or all numbers"),
    ],
)
def test_a_column_that_cannot_serve_is_refused(make, options, message):
    with pytest.raises(DglsampError, match=message):
        make(edges=PATH, **options)


def test_minus_one_among_text_classes_is_no_label(make):
    assert labels_of(make(edges=PATH, labels="id,label\n0,+a\n1,-1\n2,b\n")) == {0: "+a", 2: "b"}


def test_a_parquet_folder_s_levels_are_decoded(make, tmp_path):
    table = pa.table({"id": [0, 1, 2], "label": ["São Paulo", None, "a/b"]})
    pq.write_to_dataset(table, tmp_path / "nodes", partition_cols=["label"])
    assert labels_of(make(edges=PATH, nodes=tmp_path / "nodes")) == {0: "São Paulo", 2: "a/b"}


def test_a_missing_assignment_file_is_not_taken_for_a_column(make):
    with pytest.raises(DglsampError, match="parts.csv does not exist"):
        make(edges=PATH, assignment="no-such-parts.csv")
