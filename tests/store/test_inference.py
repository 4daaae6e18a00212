"""A column's role is proved from all its rows, or ingest stops and asks."""

import numpy as np
import pandas as pd
import pytest

import dglsamp
from dglsamp.store.errors import DglsampError
from dglsamp.store.reader import Store
from tests.store.views import (
    both_ways,
    edges_of,
    features_of,
    labels_of,
    named_features_of,
    pairs_of,
    splits_of,
)

COUNT = 1200
K = np.arange(COUNT)
RING = {"src": K, "dst": np.roll(K, 1)}
SHUFFLED = np.random.default_rng(0).permutation(COUNT)
COIN = np.random.default_rng(1).integers(0, 2, COUNT)


def as_csv(columns):
    return pd.DataFrame(columns).to_csv(index=False)


@pytest.mark.parametrize("form", ["csv", "counted", "index", "range index"])
def test_the_id_is_found_wherever_it_stands(make, form):
    paper = K[::-1] if form == "range index" else SHUFFLED
    frame = pd.DataFrame({"f": paper / 2, "paper": paper, "label": paper % 3})
    indexed = frame.drop(columns="paper").set_axis(pd.RangeIndex(COUNT - 1, -1, -1, name="paper"))
    nodes = {"csv": as_csv(frame), "counted": frame.to_csv(), "index": frame.set_index("paper")}.get(
        form, indexed
    )
    store = make(edges=RING, nodes=nodes)
    assert features_of(store) == {k: [k / 2] for k in K} and labels_of(store) == dict(enumerate(K % 3))


def test_rows_are_nodes_only_where_no_column_could_be_the_id(make):
    store = make(edges=RING, nodes={"f": K / 2 + 0.25, "age": K % 70, "label": K % 3})
    assert features_of(store)[5] == [2.75, 5] and "no column holds ids" in str(store.summary["notes"])
    for nodes in (
        {"paper": SHUFFLED, "rank": K},
        {"paper": SHUFFLED + 1, "x": K / 8},
        {"id": K + 1, "paper": SHUFFLED},
    ):
        with pytest.raises(DglsampError, match="the node id could be.*--id"):
            make(edges=RING, nodes=nodes)


@pytest.mark.parametrize("churned", [COIN, np.array(["stay", "go"])[COIN]])
def test_a_label_is_never_chosen_for_being_the_only_category(make, churned):
    nodes = {
        "id": K,
        "signup_date": [f"2024-01-{1 + k % 28:02}" for k in K],
        "spend": K / 8,
        "churned": churned,
    }
    for given in (nodes, {name: nodes[name] for name in ("id", "spend", "churned")}):
        with pytest.raises(DglsampError, match="'churned'. Choose with --label"):
            make(edges=RING, nodes=as_csv(given))
    names = make(edges=RING, nodes=as_csv(nodes), label="churned").feature_names
    assert {name.partition(":")[0] for name in names} == {"spend", "signup_date"}


@pytest.mark.parametrize("step", [1, -1])
def test_sorted_rows_choose_the_same_label(make, step):
    nodes = {"id": K, "x": K / 8, "category": np.array([*"abc"])[K % 3], "label": K >= 900}
    store = make(edges=RING, nodes=as_csv({name: column[::step] for name, column in nodes.items()}))
    assert labels_of(store) == dict(enumerate(K >= 900)) and store.num_features == 4


@pytest.mark.parametrize("names", [("start", "end"), ("from", "to")])
@pytest.mark.parametrize("days", [["2024-01-01", "2024-02-01"], [2019, 2023]])
def test_dates_are_not_the_ends(make, names, days):
    edges = {"user": ["u1", "u2"], "item": ["i1", "i2"], names[0]: days, names[1]: days[::-1]}
    try:
        assert pairs_of(make(edges=as_csv(edges), directed=True)) == {("u1", "i1"), ("u2", "i2")}
    except DglsampError as error:
        assert "--src and --dst" in str(error) and names == ("from", "to") and days[0] == 2019


@pytest.mark.parametrize(
    "copy",
    [COIN, 7.5 * COIN, np.array(["no way", "sure"])[COIN], np.where(COIN, "closed", ""), COIN > 0],
    ids=str,
)
@pytest.mark.parametrize("apart", [False, True])
def test_the_label_in_other_words_is_left_out(make, copy, apart):
    nodes, labels = (
        {"id": K, "x": K / 8, "is_fraud": copy},
        {"id": K, "label": np.array(["ok", "fraud"])[COIN]},
    )
    reverse = {name: column[::-1] for name, column in labels.items()}
    files = {"nodes": as_csv(nodes), "labels": reverse} if apart else {"nodes": as_csv(nodes | labels)}
    store = make(edges=RING, **files)
    assert store.feature_names == ["x"] and store.summary["left_out_columns"] == ["is_fraud"]
    assert make(edges=RING, **files, feature_columns="x,is_fraud").num_features > 1


def test_other_copies_of_the_label_are_left_out_and_near_copies_are_not(make):
    near = np.where(K == 777, 1 - COIN, COIN)
    nodes = {"id": K, "churned": COIN, "near": near}
    assert make(edges=RING, nodes=nodes, labels={"id": K, "churned": COIN}).feature_names == ["near"]
    assert make(edges=RING, nodes=nodes, labels=COIN).feature_names == ["near"]
    assert make(edges=RING, nodes=nodes, labels=np.c_[K % 3 == 0, COIN]).feature_names == ["near"]
    nodes = {"id": K, "is_cat": K % 3 == 0, "x": COIN, "label": np.array(["cat", "dog", "eel"])[K % 3]}
    assert make(edges=RING, nodes=nodes).feature_names == ["x"]


def test_a_lone_flag_for_held_out_nodes_is_never_a_feature(make):
    nodes = {"id": K, "x": K / 8, "is_test": K % 4 == 0, "label": COIN}
    with pytest.raises(DglsampError, match="the split could be 'is_test'"):
        make(edges=RING, nodes=as_csv(nodes))
    store = make(edges=RING, nodes=as_csv(nodes), split="is_test")
    assert splits_of(store) == {k: "train" if k % 4 else "test" for k in K} and store.feature_names == ["x"]


def test_an_index_that_is_a_measure_is_a_feature(make):
    store = make(edges=RING, nodes={"id": K, "body_mass_index": K % 20 + 18, "user_id": K + 5, "label": COIN})
    assert store.feature_names == ["body_mass_index"]


def test_minus_one_beside_zero_and_one(make):
    nodes = {"id": K, "label": K % 3 - 1}
    assert make(edges=RING, nodes=nodes | {"split": ["train"] * COUNT}).classes == [-1, 0, 1]
    assert make(edges=RING, nodes=nodes | {"split": np.where(K % 3, "train", "")}).classes == [0, 1]
    for given in ({"nodes": nodes}, {"labels": K % 3 - 1}):
        with pytest.raises(DglsampError, match="--unlabelled"):
            make(edges=RING, **given)
        assert make(edges=RING, **given, unlabelled=-1).classes == [0, 1]
    kept = make(edges=RING, nodes=nodes, unlabelled="none")
    assert kept.classes == make(kept.path, parts=2, split="none").classes == [-1, 0, 1]


def test_minus_one_in_class_columns_means_no(make):
    store = make(edges="0,1\n1,2\n", labels="id,a,b\n0,1,-1\n1,1,1\n2,-1,-1\n")
    assert labels_of(store) == {0: ["a"], 1: ["a", "b"], 2: []}


def test_one_empty_cell_leaves_the_other_labels(make):
    store = make(edges="0,1\n1,2\n", labels="id,a,b\n0,1,\n1,0,0\n2,,\n", parts=1)
    assert store.labels.tolist() == [[1, -1], [0, 0], [0, 0]] and store.labelled.tolist() == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize("role", ["labels", "nodes"])
def test_repeated_rows_list_a_node_s_classes(make, role):
    store = make(edges="0,1\n1,2\n", **{role: "id,class\n0,a\n1,b\n0,c\n2,a\n0,a\n"})
    assert labels_of(store) == {0: ["a", "c"], 1: ["b"], 2: ["a"]}


@pytest.mark.parametrize("second", [[1, 0], [31, 52000]])
def test_json_lists_of_one_length_are_not_taken_for_feature_numbers(make, second):
    features = f'{{"1": [0, 1], "2": {second}}}\n'
    with pytest.raises(DglsampError, match="--feature-form vectors"):
        make(edges="1,2\n", features=features)
    assert features_of(make(edges="1,2\n", features=features, feature_form="vectors")) == {
        1: [0, 1],
        2: second,
    }


@pytest.mark.parametrize(
    "rows",
    [
        np.roll(np.eye(6, dtype=int), 1, 1),
        np.roll(np.eye(6), 1, 1) * 0.5,
        np.c_[np.arange(6), np.roll(np.eye(6, dtype=int), 1, 1)],
        np.array([K[:9], K[1:10]]),
        np.c_[K, np.roll(K, 1), np.roll(K, 5)],
        np.c_[K % 50, K % 3, SHUFFLED % 50],
    ],
    ids=["matrix", "weighted matrix", "labelled matrix", "2 x E", "adjacency lists", "triples"],
)
@pytest.mark.parametrize("header", [False, True])
def test_other_shapes_are_not_cut_to_their_first_two_columns(make, rows, header):
    with pytest.raises(DglsampError, match="--src and --dst"):
        make(edges=pd.DataFrame(rows).to_csv(index=False, header=header))


def test_extra_columns_without_names_are_left_out(make):
    rows = np.c_[K, np.roll(K, 1), K % 5 + 1, K + 10**9]
    store = make(edges=pd.DataFrame(rows).to_csv(index=False, header=False))
    assert pairs_of(store) == both_ways(rows[:, :2].tolist())


def test_gephi_s_tables(make):
    edges = "Source,Target,Type,Id,Label,timeset,Weight\n0,1,Undirected,0,,,2.0\n1,2,Undirected,1,,,3.0\n"
    store = make(edges=edges, nodes="Id,Label\n0,Myriel\n1,Napoleon\n2,Valjean\n", directed=True)
    assert edges_of(store) == {(0, 1): 2, (1, 2): 3} and store.labels is None


def test_neo4j_s_tables(make):
    edges = ":START_ID(P),since:int,:END_ID(P),:TYPE\n1,1999,2,KNOWS\n2,2004,3,KNOWS\n"
    nodes = "personId:ID(P),age:int,:LABEL\n3,30,Person\n2,20,Person\n1,10,Person\n"
    store = make(edges=edges, nodes=nodes, directed=True)
    assert pairs_of(store) == {(1, 2), (2, 3)} and features_of(store) == {1: [10], 2: [20], 3: [30]}


@pytest.mark.parametrize(
    "files",
    [
        {"edges": "~id,~from,~to,~label\ne1,a,b,likes\n", "nodes": "~id,~label\na,user\nb,film\n"},
        {"edges": "~id,~from,~to,~label\ne1,a,b,likes\ne2,a,c,hates\n"},
        {"edges": ":START_ID(P),:END_ID(M)\n1,1\n1,2\n"},
        {"edges": "% bip unweighted\n% 3 2 2\n1 1\n1 2\n2 1\n"},
    ],
)
def test_types_are_never_merged_unasked(make, files):
    with pytest.raises(DglsampError, match="types.*--same-ids"):
        make(**files)
    assert make(**files, same_ids=True).labels is None


@pytest.mark.parametrize("form", ["csv", "vector", "array"])
@pytest.mark.parametrize("step", [1, 0.25])
def test_timestamps_keep_their_differences(make, form, step):
    seen = 1_700_000_000 + SHUFFLED * step
    features = {"csv": as_csv({"id": K, "seen": seen}), "vector": {"id": K, "seen": seen[:, None].tolist()}}
    store = make(edges=RING, features=features.get(form, seen))
    assert features_of(store) == {k: [SHUFFLED[k] * step] for k in K}
    assert store.encoding[0]["offsets"] == [1_700_000_000]


def test_a_kind_is_judged_from_all_rows(make):
    late = np.where(K < 1000, "", np.array(["red", "blue"])[COIN])
    codes = np.where(K < 600, (K % 2).astype(str), "x")
    store = make(edges=RING, nodes=as_csv({"id": K, "late": late, "code": codes, "label": K % 7}))
    assert named_features_of(store)[1] == {
        "late=blue": 0,
        "late=red": 0,
        "code=0": 0,
        "code=1": 1,
        "code=x": 0,
    }


@pytest.mark.parametrize(
    ("header", "ends"),
    [
        ("bank_id,to_account,currency_id,from_account", ("from_account", "to_account")),
        ("cited_paper,citing_paper", ("citing_paper", "cited_paper")),
        ("src_age,dst_age,src,dst", ("src", "dst")),
        ("node1,node2,count", ("node1", "node2")),
        ("user_id,friend_id,group_id", None),
        ("node1,node2,u,v", None),
        ("from_a,to_a,from_b,to_b", None),
    ],
)
def test_ends_come_from_one_pair_of_names(make, header, ends):
    edges = {name: (SHUFFLED + place) % 50 for place, name in enumerate(header.split(","))}
    if ends is None:
        with pytest.raises(DglsampError, match="--src and --dst"):
            make(edges=edges)
    else:
        assert pairs_of(make(edges=edges, directed=True)) == set(zip(*(edges[name] for name in ends)))


@pytest.mark.parametrize(
    "row",
    ["u{0},likes,i{1}", "2020-01-01,u{0},i{1}", "{2},u{0},i{1}", "u{0},i{1},i{2}", "{2},{3},{4}"],
)
def test_unnamed_columns_that_could_be_ends_are_asked_about(make, row):
    rows = (row.format(k % 7, k % 11, k, 2 * k + 1, 2 * k + 2) for k in range(60))
    with pytest.raises(DglsampError, match="--src and --dst"):
        make(edges="\n".join(rows) + "\n", header=False)


def test_a_file_with_keys_never_goes_by_the_order_of_its_rows(make):
    nodes = {"id": K, "user_id": K + 5000, "name": [f"n{k}" for k in K]}
    for key in ("user_id", "name"):
        with pytest.raises(DglsampError, match=f"the node id could be '{key}'"):
            make(edges=RING, nodes=nodes, labels={key: nodes[key][::-1], "label": K % 3})
    expected = dict(enumerate(K % 3))
    assert labels_of(make(edges=RING, labels=pd.Series(SHUFFLED % 3, SHUFFLED))) == expected
    assert labels_of(make(edges=RING, nodes=pd.DataFrame({"label": K % 3}).iloc[::-1])) == expected
    assert labels_of(make(edges=RING, nodes={"V1": SHUFFLED, "V2": K / 7, "label": SHUFFLED % 3})) == expected


@pytest.mark.parametrize(
    "columns",
    [
        {"set": np.array(["train", "eval", "test"])[K % 3]},
        {"data_split": K % 3},
        {"is_test_node": COIN},
        {"train_mask": np.array(["t", "f"])[COIN], "test_mask": np.array(["f", "t"])[COIN]},
    ],
)
def test_a_split_that_cannot_be_read_is_never_replaced_unasked(make, columns):
    nodes = as_csv({"id": K, "x": K / 8, "label": K % 5} | columns)
    with pytest.raises(DglsampError):
        make(edges=RING, nodes=nodes)
    assert make(edges=RING, nodes=nodes, split="none").feature_names == ["x"]


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["sport|news", "news", "art|sport"], ["art", "news", "sport"]),
        (["['a b' 'c']", "['c']", "['a b']"], ["a b", "c"]),
        (["a|b", "c"], ["a|b", "c"]),
        (["{a,b}", "{b}", "{}"], ["a", "b"]),
        (["1,2", "1", "2,3"], None),
        (["Salem, OR", "Salem, ME", "Portland, OR", "Portland, ME"], None),
    ],
)
def test_several_classes_in_a_cell(make, cells, classes):
    labels = as_csv({"id": K, "label": np.resize(cells, COUNT)})
    if classes:
        assert make(edges=RING, labels=labels).classes == classes
    else:
        with pytest.raises(DglsampError, match="--label-separator"):
            make(edges=RING, labels=labels)


def test_one_conflicting_row_does_not_change_the_task(make):
    labels = {"id": np.append(K, 0), "label": np.append(K % 3, 1)}
    with pytest.raises(DglsampError, match="--label-kind classes"):
        make(edges=RING, labels=labels)
    assert labels_of(make(edges=RING, labels=labels, label_kind="classes"))[0] == [0, 1]


def test_classes_that_differ_as_text_stay_apart(make):
    assert make(edges="0,1\n", labels="id,label\n0,1.1\n1,1.10\n", label_kind="class").classes == [
        "1.1",
        "1.10",
    ]


def test_few_values_with_many_words_are_a_category(make):
    columns = {
        "answer": np.array(["yes", "no", "maybe"])[K % 3],
        "rooms": np.array(["1", "2", "2", "3+"])[K % 4],
    }
    store = make(edges=RING, nodes=as_csv({"id": K, "passenger_class": K % 7, "label": COIN} | columns))
    assert store.summary["encoded_columns"] == ["answer", "rooms"] and store.num_features == 7


def test_a_number_in_another_scale_is_a_copy_of_the_label(make):
    price = 1000.5 + 37 * SHUFFLED
    nodes = {"id": K, "x": K / 8, "logged": np.log(price), "rounded": price.round(-3), "target": price}
    assert make(edges=RING, nodes=nodes).feature_names == ["x"]


def test_pandas_index_is_the_id_where_the_edges_name_it(make):
    nodes = {"id": SHUFFLED, "label": SHUFFLED % 3}
    store = make(edges=RING, nodes=nodes, features=pd.DataFrame({"a": K + 0.5}).to_csv())
    assert features_of(store) == {k: [k + 0.5] for k in K}
    with pytest.raises(DglsampError, match="the node id could be 'Unnamed: 0', 'rank'"):
        make(edges=RING, nodes=pd.DataFrame({"rank": SHUFFLED, "label": K % 3}).to_csv())


@pytest.mark.parametrize(
    "edges",
    [
        "id,user_id,friend_id\n1,5,6\n2,6,7\n",
        "person1,person2,start_year,end_year\n5,6,1999,2001\n6,7,2003,2004\n",
        "u_a,u_b\n5,6\n6,7\n",
        "5 6 {'weight': 4}\n6 7 {'weight': 2}\n",
        "% asym posweighted\n5 6 7\n6 7 5\n",
        "origin,destination,channel\n5,6,web\n6,7,app\n",
    ],
)
def test_ordinary_edge_tables(make, edges):
    assert pairs_of(make(edges=edges, directed=True)) == {(5, 6), (6, 7)}


def test_a_source_that_says_where_a_row_came_from_is_no_end(make):
    with pytest.raises(DglsampError, match="--src and --dst"):
        make(edges="tf,target,source\na,b,web\nb,c,app\n")


def test_one_end_may_be_named(make):
    assert pairs_of(make(edges="who,dst,n\n1,2,9\n", src="who", directed=True)) == {(1, 2)}
    with pytest.raises(DglsampError, match="the other end.*--dst"):
        make(edges="who,whom,n\n1,2,9\n", src="who")


def test_two_tables_must_agree_on_the_split(make):
    files = {"edges": "0,1\n", "nodes": "id,split\n0,train\n1,\n"}
    assert splits_of(make(**files, labels="id,label,split\n0,a,train\n1,b,\n")) == {0: "train"}
    for first in ("", "test"):
        labels = f"id,label,split\n0,a,{first}\n1,b,test\n"
        with pytest.raises(DglsampError, match="different splits.*--split"):
            make(**files, labels=labels)
        assert splits_of(make(**files, labels=labels, split="split")) == {0: "train"}


def test_a_faulty_cell_does_not_hide_the_id(make):
    with pytest.raises(DglsampError, match="the node id could be 'item_id'"):
        make(edges="0,1\n1,2\n2,3\n", labels="item_id,label\n2,a\n1,b\n0,b\noops,a\n")


@pytest.mark.parametrize("order", [range(6), range(5, -1, -1)], ids=["sorted", "reversed"])
def test_a_numbered_column_that_holds_the_ids_is_the_id_in_any_order(tmp_path, order):
    (tmp_path / "edges.csv").write_text("src,dst\n" + "".join(f"{k},{(k + 1) % 6}\n" for k in range(6)))
    (tmp_path / "nodes.csv").write_text("V1,V2\n" + "".join(f"{k},{k}.5\n" for k in order))
    dglsamp.ingest(output=tmp_path / "g", edges=tmp_path / "edges.csv", nodes=tmp_path / "nodes.csv")
    assert named_features_of(Store(tmp_path / "g")) == {k: {"V2": k + 0.5} for k in range(6)}
