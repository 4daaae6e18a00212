import numpy as np
import pyarrow as pa
import pytest

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.numbering import Numbering
from tests.store.views import both_ways, features_of, ids_of, labels_of, pairs_of


@pytest.mark.parametrize(
    "ids",
    [
        [7, 10**12, 2**53 + 1],
        ["007", "7", "NA"],
        [-5, 0, 2**63 - 1],
        ["0x1F", "31", "1e3"],
        ["1.1", "1.10", "2"],
    ],
)
@pytest.mark.parametrize("header", ["src,dst\n", ""])
@pytest.mark.parametrize("with_nodes", [False, True])
def test_ids_come_back_exactly(make, ids, header, with_nodes):
    a, b, c = ids
    nodes = f"id,x\n{c},3.5\n{a},1.5\n{b},2.5\n" if with_nodes else None
    store = make(edges=f"{header}{a},{b}\n{b},{c}\n", nodes=nodes)
    assert pairs_of(store) == both_ways([(a, b), (b, c)])
    assert not with_nodes or features_of(store) == {a: [1.5], b: [2.5], c: [3.5]}


def test_ids_past_64_bits_and_with_quotes_stay_text(make):
    names = [str(2**64), "x'); DROP TABLE edges; --", 'say "hi", then\nleave', "#tag", "日本"]
    edges = pa.table({"src": names[:-1], "dst": names[1:]})
    text = "src,dst\n" + "".join(
        ",".join('"' + name.replace('"', '""') + '"' for name in pair) + "\n"
        for pair in zip(names, names[1:])
    )
    assert pairs_of(make(edges=edges)) == pairs_of(make(edges=text)) == both_ways(zip(names, names[1:]))


@pytest.mark.parametrize("form", ["{}.0", "{:.18e}", "{:.1E}"])
def test_whole_numbers_written_as_floats_are_integers(make, form):
    edges = "".join(f"{form.format(u)},{form.format(v)}\n" for u, v in [(0, 27), (27, 3)])
    assert pairs_of(make(edges=edges, nodes="id\n0\n3\n27\n")) == both_ways([(0, 27), (27, 3)])


def test_numbering_equals_a_dictionary():
    rng, numbering, expected = np.random.default_rng(0), Numbering(), {}
    pool = np.append(rng.integers(-(2**63), 2**63 - 1, 3000), np.arange(-5, 500) << 40)
    for size in (0, 1, 7, 1000, 64, 20_000):
        values = rng.choice(pool, size)
        assert numbering.codes(values).tolist() == [expected.setdefault(id, len(expected)) for id in values]
    assert numbering.ids.tolist() == list(expected)


def test_a_text_id_far_down_a_file_of_integers(make):
    pairs = [(k % 1000, k % 997) for k in range(80_000)]
    store = make(edges="".join(f"{u},{v}\n" for u, v in pairs) + "007,7\n", memory="16MB", parts=1)
    assert pairs_of(store) == both_ways([(str(u), str(v)) for u, v in [*pairs, ("007", 7)]])


@pytest.mark.parametrize("cell", ["NaN", "#DIV/0!", "about 3"])
def test_a_word_among_integers_is_refused_unless_vouched_for(make, cell):
    edges = "src,dst\n" + f"{cell},1\n" + "".join(f"{k},{k + 1}\n" for k in range(20))
    with pytest.raises(DglsampError, match="unlike the other ids.*--text-ids"):
        make(edges=edges)
    assert cell in ids_of(make(edges=edges, text_ids=True))
    assert cell in ids_of(make(edges=edges, nodes={"id": [cell, *map(str, range(21))]}))


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ("src,dst\n1,2\n,3\n", "data row 2, column 'src': the id is empty"),
        ("src,dst\n1.23457E+11,2\n", "was rounded"),
        ("src,dst\n1.23457e+06,2\n", "was rounded"),
        ("src,dst\n1.2345678901234568e+18,2\n", "was rounded"),
        ("src,dst\n1234567890123456768.0,2\n", "was rounded"),
        ({"src": [1.5], "dst": [2.0]}, "not an exact whole number"),
        ({"src": [1, None], "dst": [2, 3]}, "the id is empty"),
    ],
)
def test_ids_that_lost_something_are_refused(make, edges, message):
    with pytest.raises(DglsampError, match=message):
        make(edges=edges)


def test_a_row_of_totals_is_no_node(make):
    with pytest.raises(DglsampError, match="'Total' is unlike"):
        make(edges="src,dst\na,b\n", nodes="id,x\na,1\nb,2\nTotal,3\n")


def test_missing_nodes(make):
    graph = {"edges": "src,dst\n1,2\n2,8\n9,1\n", "nodes": "id,x,label\n1,0.5,a\n2,1.5,b\n"}
    with pytest.raises(
        DglsampError, match=r"edges.csv names 2 node.*nodes.csv, such as 8, 9.*--missing-nodes"
    ):
        make(**graph)
    assert pairs_of(make(**graph, missing_nodes="drop")) == {(1, 2), (2, 1)}
    added = make(**graph, missing_nodes="add")
    assert features_of(added) == {1: [0.5], 2: [1.5], 8: [0], 9: [0]}
    assert labels_of(added) == {1: "a", 2: "b"} and added.num_edges == 6


def test_repeated_node_rows(make):
    store = make(edges="src,dst\n1,2\n", nodes="id,x,label\n1,0.5,a\n2,1.5,b\n1,0.5,a\n")
    assert features_of(store) == {1: [0.5], 2: [1.5]} and store.summary["node_rows_merged"] == 1
    assert features_of(make(edges="5,6\n", nodes="6,0.5\n5,1.5\n" * 2)) == {6: [0.5], 5: [1.5]}
    for row in ("1,0.7,a", "1,0.5,b"):
        with pytest.raises(DglsampError, match="the id 1 is in data rows 1 and 3"):
            make(edges="src,dst\n1,2\n", nodes=f"id,x,label\n1,0.5,a\n2,1.5,b\n{row}\n")


def test_user_1_is_not_item_1(make):
    ratings = "user_id,item_id,rating\n1,1,5\n1,2,3\n2,1,4\n"
    with pytest.raises(DglsampError, match="two types of node"):
        make(edges=ratings)
    with pytest.raises(DglsampError, match="several node or edge types"):
        make(edges="src,src_type,dst,dst_type\n1,user,1,item\n")
    with pytest.raises(DglsampError, match="the id 1 is in"):
        make(edges="src,dst\n1,2\n", nodes="id,type\n1,user\n2,user\n1,item\n")
    assert make(edges=ratings, same_ids=True).num_nodes == 2
    assert make(edges="user,item\nu1,i1\nu2,i1\n").num_nodes == 3
    assert make(edges="user,friend\n1,2\n2,1\n").num_nodes == 2


def test_the_order_of_rows_leaves_no_trace(make, tables):
    rng = np.random.default_rng(3)
    shuffled = {
        name: pa.table(table).take(rng.permutation(len(pa.table(table)))) for name, table in tables.items()
    }
    assert make(**tables, parts=4).fingerprint == make(**shuffled, parts=4).fingerprint
    assert make(**tables, parts=4).fingerprint != make(**tables, parts=4, seed=1).fingerprint


def test_rows_without_ids_follow_the_node_table_or_else_are_the_ids(make):
    values = np.array([[10.0], [20.0], [30.0]])
    store = make(edges="src,dst\n0,2\n", nodes="id\n2\n0\n1\n", features=values)
    assert features_of(store) == {2: [10], 0: [20], 1: [30]}
    store = make(edges="src,dst\n0,2\n", labels="id,label\n2,c\n0,a\n1,b\n", features=values)
    assert features_of(store) == {0: [10], 1: [20], 2: [30]} and labels_of(store) == {0: "a", 1: "b", 2: "c"}
    with pytest.raises(DglsampError, match="its rows are the nodes 0 to 2"):
        make(edges="src,dst\n1,3\n", features=values)
    with pytest.raises(DglsampError, match="3 rows and no ids"):
        make(edges="src,dst\n0,1\n", nodes="id\n0\n1\n", features=values)


def test_an_id_in_two_unicode_forms_is_refused(make):
    edges = "src,dst\nZo\u00eb,ann\nZoe\u0308,bob\n"
    with pytest.raises(DglsampError, match="two Unicode forms"):
        make(edges=edges)
    assert make(edges=edges, text_ids=True).num_nodes == 4
    assert "Zoe\u0308" in make(edges="src,dst\nZoe\u0308,bob\n").ids.to_pylist()


def test_text_ids_in_a_tuple_of_arrays(make):
    ends = np.array(["a", "b"], object), np.array(["b", "c"], object)
    assert pairs_of(make(edges=ends, directed=True)) == {("a", "b"), ("b", "c")}


@pytest.mark.parametrize("key", ["id", "name"])
def test_edges_may_hold_the_row_numbers_of_named_nodes(make, key):
    nodes = f"{key},x\ncy,0.5\nann,1.5\nbob,2.5\n"
    store = make(edges="src,dst\n0,1\n1,2\n", nodes=nodes, directed=True)
    assert pairs_of(store) == {("cy", "ann"), ("ann", "bob")}
    with pytest.raises(DglsampError, match="not in"):  # they may count from 1
        make(edges="src,dst\n1,2\n", nodes=nodes)
