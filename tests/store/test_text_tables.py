"""A table as people save it gives the clean table's store, or a message."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.readers.cells import exact_integers
from tests.store.views import both_ways, edges_of, features_of, labels_of, pairs_of

EDGES = "src,dst,weight\n" + "".join(f"{k},{(k * 5 + 1) % 12},{k * 300 + 0.25}\n" for k in range(12))
NODES = "id,age,score,town,label\n" + "".join(
    f"{k},{20 + k % 5},{k / 4 - 1},{['Oslo', 'Köln'][k % 2]},{['cat', 'dog', 'eel'][k % 3]}\n"
    for k in range(12)
)


def zipped(text):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", text)
    return content.getvalue()


def quoted(text):
    csv.writer(out := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(csv.reader(text.splitlines()))
    return out.getvalue()


def with_index(text):
    header, *rows = text.splitlines()
    return "".join(f"{k},{row}\n" for k, row in zip(["", *range(len(rows))], [header, *rows]))


def twice(text):
    return text + text


FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: "\ufeff" + text,
    "no last newline": str.rstrip,
    "tabs": lambda text: text.replace(",", "\t"),
    "pipes": lambda text: text.replace(",", "|"),
    "aligned": lambda text: text.replace(",", "   ").replace("\n", " \n  "),
    "padded": lambda text: text.replace(",", " , "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "thousands": lambda text: re.sub(r"(\d)(\d{3},)", r"\1.\2", text.replace(",", ";").replace(".", ",")),
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "quoted": quoted,
    "upper header": lambda text: text.split("\n")[0].upper() + text[text.index("\n") :],
    "title": lambda text: "My graph, May export\n\n" + text,
    "padded title": lambda text: "My graph" + "," * text.split("\n")[0].count(",") + "\n" + text,
    "comments": lambda text: "# made today\n" + text.replace("\n3,", "\n#9,9,9\n% note\n3,"),
    "commented header": lambda text: "# " + text,
    "blank rows": lambda text: text.replace("\n3,", "\n\n  \n,,\n3,") + "\n\n",
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "pandas index": with_index,
    "concatenated": twice,
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "zstd": lambda text: pa.compress(text.encode(), "zstd", asbytes=True),
    "zip": zipped,
    "utf-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "double spaced": lambda text: text.replace("\n", "\r\r\n"),
    "title with a comma": lambda text: "My graph, May, all of it\n" + text,
    "quoted and padded": lambda text: quoted(text).replace('","', '", "'),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_same_graph(make, form):
    store = make(edges=FORMS[form](EDGES), nodes=FORMS[form](NODES), directed=True)
    assert edges_of(store) == {(k, (k * 5 + 1) % 12): k * 300 + 0.25 for k in range(12)}
    assert features_of(store) == {k: [20 + k % 5, k / 4 - 1, k % 2, 1 - k % 2] for k in range(12)}
    assert labels_of(store) == {k: ["cat", "dog", "eel"][k % 3] for k in range(12)}


@pytest.mark.parametrize(
    "rows",
    [
        "alice,bob\nbob,carol\n",
        "n1,n2\nn3,n4\n",
        "node_1,node_2\nnode_3,node_4\n",
        "#ai,#ml\n#ml,#go\n",
        "0,1\n2,3\n",
    ],
)
@pytest.mark.parametrize("header", ["", "source,target\n", "From,To\n"])
def test_no_row_is_lost_and_no_header_becomes_a_node(make, rows, header):
    pairs = [[int(id) if id.isdigit() else id for id in row.split(",")] for row in rows.split()]
    assert pairs_of(make(edges=header + rows)) == both_ways(pairs)


@pytest.mark.parametrize("header", ["protein1,protein2", "id1,id2"])
def test_an_unknown_header_is_told_by_its_shape(make, header):
    assert pairs_of(make(edges=f"{header}\nP123,Q456\nQ456,P789\n")) == both_ways(
        [("P123", "Q456"), ("Q456", "P789")]
    )


def test_an_unclear_first_row_is_asked_about(make):
    rows = "alice,bob\ncarol,dave\n"
    with pytest.raises(DglsampError, match="alice,bob.*--no-header"):
        make(edges=rows)
    assert make(edges=rows, header=False).num_nodes == 4
    assert make(edges=rows, header=True).num_nodes == make(edges=rows, src="alice", dst="bob").num_nodes == 2
    assert make(edges=rows, nodes="id\nalice\nbob\ncarol\ndave\n").num_edges == 4
    assert make(edges=rows, nodes="alice\nbob\ncarol\ndave\n").num_edges == 4
    assert make(edges="left,right\n" + rows, nodes="id\nalice\nbob\ncarol\ndave\n").num_edges == 4


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ("src,dst\n1,2\n2,3\n3\n4,5\n", "line 4: '3' has 1 cells"),
        ("src,dst\n1,2\n2,3\n3,4,5\n", "line 4: '3,4,5' has 3 cells"),
        ('src,dst\na,b\nb,"c\nc,d\nd,e\n', "line 3.*never closed"),
        ("src,dst\n1,2\n".encode("utf-16-le"), "--encoding"),
        ("src,dst\né,b\n".encode("latin-1"), "--encoding"),
        (gzip.compress(EDGES.encode(), mtime=0)[:-20], "cannot be read"),
        (b"", "is empty"),
        ("src,dst\n", "no nodes"),
        ("when,who,whom\n1,2,3\n", "could be 'when', 'who', 'whom'. Choose with --src and --dst"),
        ("src,dst,weight\n1,2,-1\n", "edge 1: the weight is -1"),
        ("src,dst,weight\n1,2,1\n2,3,\n", "edge 2: the weight is nan"),
    ],
)
def test_a_faulty_file_gets_its_message(make, edges, message):
    with pytest.raises(DglsampError, match=message):
        make(edges=edges)


def test_ends_are_found_by_name_or_position(make):
    assert pairs_of(make(edges="id,target,source\n9,1,2\n", directed=True)) == {(2, 1)}
    assert edges_of(make(edges="5 1 2\n", src=-1, dst="1", weight=0, directed=True)) == {(2, 1): 5}
    assert make(edges="src,dst,weight\n1,2,-1\n", weight="none").weights is None
    with pytest.raises(DglsampError, match="no column 'form' for --src. Its columns are 'from', 'to'"):
        make(edges="from,to\n1,2\n", src="form")


def test_repeated_column_names_pass_in_edges_only(make):
    assert pairs_of(make(edges="node_id\tnode_id\n1\t2\n2 3\n3\t4\n", directed=True)) == {
        (1, 2),
        (2, 3),
        (3, 4),
    }
    with pytest.raises(DglsampError, match="two columns called 'id'"):
        make(edges="1,2\n", nodes="id,id\n1,1\n2,2\n")


@pytest.mark.parametrize("index", [True, False])
def test_the_header_that_pandas_gives_unnamed_columns(make, index):
    import pandas as pd

    values = np.array([[0.5, 1.5], [2.5, 3.5], [4.5, 5.5]])
    store = make(edges="0 1 2\n1 2 0.5\n", weight=2, features=pd.DataFrame(values).to_csv(index=index))
    assert features_of(store) == dict(enumerate(values.tolist())) and edges_of(store)[0, 1] == 2


@pytest.mark.parametrize("banner", ["%%MatrixMarket matrix coordinate real general\n% a comment\n", ""])
def test_matrix_market_counts_from_one_and_declares_its_size(make, banner):
    edges = banner + "4 4 2\n1 2 0.5\n2 3 1.5\n"
    store = make(edges=edges, weight=2, directed=True, features=np.array([10, 20, 30, 40]))
    assert edges_of(store) == {(1, 2): 0.5, (2, 3): 1.5}
    assert features_of(store) == {1: [10], 2: [20], 3: [30], 4: [40]}
    with pytest.raises(DglsampError, match="has 5 rows and no ids"):
        make(edges=edges, features=np.arange(5))


def test_a_first_line_that_may_give_sizes_is_asked_about(make):
    edges = "4 5\n0 1\n1 2\n2 3\n3 0\n0 2\n"
    with pytest.raises(DglsampError, match="is data, or the size of the graph"):
        make(edges=edges)
    assert (make(edges=edges, header=True).num_nodes, make(edges=edges, header=False).num_nodes) == (4, 6)
    assert make(edges="4 4 5" + edges[3:]).num_edges == 10


def test_cells_with_line_breaks_survive_the_cut_into_blocks(make):
    rows = "".join(f'{k},"one\n{k},two\nthree",{k}.5\n' for k in range(30_000))
    store = make(edges="src,dst\n0,1\n", nodes="id,text,x\n" + rows, memory="16MB", parts=1)
    assert features_of(store) == {k: [k + 0.5] for k in range(30_000)}


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.text("-+0179x ", max_size=21), min_size=1, max_size=4))
def test_text_becomes_integers_only_where_nothing_is_lost(cells):
    is_plain = all(re.fullmatch(r"0|-?[1-9]\d*", cell) and -(2**63) <= int(cell) < 2**63 for cell in cells)
    found = exact_integers(pa.array(["x", *cells])[1:])
    assert (found and found.to_pylist()) == (list(map(int, cells)) if is_plain else None)


def test_parquet_and_arrow_files_equal_the_table(make, tables, tmp_path):
    edges, nodes = pa.table(tables["edges"]), pa.table(tables["nodes"])
    pq.write_table(edges, tmp_path / "edges.parquet.gzip", row_group_size=50)
    pq.write_to_dataset(nodes, tmp_path / "nodes", partition_cols=["colour"])
    (tmp_path / "nodes" / "_SUCCESS").touch()
    with pa.ipc.new_file(tmp_path / "edges.arrow", edges.schema) as writer:
        writer.write_table(edges, 64)
    expected = make(**tables).fingerprint
    assert make(edges=tmp_path / "edges.parquet.gzip", nodes=tmp_path / "nodes").fingerprint == expected
    frame = nodes.to_pandas().astype({"colour": "category"})
    assert make(edges=tmp_path / "edges.arrow", nodes=frame).fingerprint == expected


def test_a_lone_column_under_pandas_zero_is_never_shifted(make):
    edges = "src,dst\n0,1\n1,2\n2,3\n"
    with pytest.raises(DglsampError, match="--header or --no-header"):
        make(edges=edges, labels="0\n1\n1\n0\n1\n")
    told, plain = (
        make(edges=edges, labels="0\n1\n1\n0\n1\n", header=True),
        make(edges=edges, labels="1\n1\n0\n1\n"),
    )
    assert labels_of(told) == labels_of(plain) and make(edges=edges, labels="0\n1\n1\n0\n").num_nodes == 4


def test_a_row_that_looks_like_a_header_of_numbers_is_data(make):
    assert make(edges="0,1\n2,3\n0,1\n1,2\n", header=True).num_edges == 6


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"edges": "1\t2\t0.512\t108\n2\t3\t1.234\t108,161\n", "weight": 2}, [0.512, 1.234]),
        ({"edges": "1\t2\t1.512\t10,8\n2\t3\t1.234\t1,5\n", "weight": 2}, [1.512, 1.234]),
        ({"edges": "1 2 0,5\n2 3 1,234\n", "weight": 2}, [0.5, 1.234]),
        ({"edges": "src;dst;weight\n1;2;950\n2;3;1.500\n", "decimal": ","}, [950, 1500]),
        ({"edges": "src;dst;weight\n1;2;950\n2;3;1.500\n", "decimal": "."}, [950, 1.5]),
        ({"edges": "src;dst;weight\n1;2;1.000.000\n2;3;1.500\n"}, [1e6, 1500]),
    ],
)
def test_a_number_format_belongs_to_one_whole_column(make, options, weights):
    assert edges_of(make(**options, directed=True)) == pytest.approx(dict(zip([(1, 2), (2, 3)], weights)))


@pytest.mark.parametrize(
    "table", ["id;income\n1;950\n2;1.500\n3;12.000\n", 'id,income\n1,950\n2,"1,500"\n3,7\n']
)
@pytest.mark.parametrize("role", ["nodes", "labels"])
def test_an_unclear_mark_is_asked_about(make, table, role):
    with pytest.raises(DglsampError, match="1.500.*--decimal"):
        make(edges="1,2\n2,3\n", **{role: table})


def test_the_last_row_can_settle_a_column(make):
    rows = "".join(f"{k};1.500\n" for k in range(999))
    for last, value in (("0.5", 1.5), ("0,5", 1500)):
        assert features_of(make(edges="0,1\n", nodes=f"id;x\n{rows}999;{last}\n"))[0] == [value]


def test_thousands_never_merge_ids_or_classes(make):
    assert make(edges='src,dst\n1,"1,000"\n2,"2,000"\n', text_ids=True).num_nodes == 4
    assert make(edges="src;dst\n1;1.000\n2;2.000\n").num_nodes == 4
    labels = 'id,label\n0,1\n1,"1,000"\n'
    with pytest.raises(DglsampError, match="--decimal"):
        make(edges="0,1\n", labels=labels)
    assert make(edges="0,1\n", labels=labels, decimal=".").classes == [1, 1000]


def test_a_quoted_id_is_exact(make):
    assert set(make(edges='src,dst\n"Smith, ""Bob""",ann\n').ids.to_pylist()) == {'Smith, "Bob"', "ann"}


@pytest.mark.parametrize("closing", ['12" record', '12"', "no quote"])
def test_a_stray_quote_swallows_no_row(make, closing):
    notes = ["plain", '"so it goes', *["plain"] * 600, closing, "plain"]
    rows = "id\tnote\tx\n" + "".join(f"{k}\t{note}\t{k}.5\n" for k, note in enumerate(notes))
    expected = {k: [k + 0.5] for k in range(len(notes))}
    options = {"edges": "0,1\n", "feature_columns": "x", "label": "none"}
    assert features_of(make(nodes=rows, **options)) == expected
    with pytest.raises(DglsampError, match="line 3.*--no-quotes"):
        make(nodes=rows.replace("\t", ","), **options)
    assert features_of(make(nodes=rows.replace("\t", ","), quotes=False, **options)) == expected


@pytest.mark.parametrize("tags", [("#cats", "#pets"), ("#2020", "#2021"), ("%a", "//b")])
def test_a_hashtag_is_no_comment(make, tags):
    pairs = [("1001", tags[0]), tags, ("1002", tags[1])]
    rows = [f"{u},{v}\n" for u, v in pairs]
    assert pairs_of(make(edges="".join(rows))) == both_ways(pairs)
    assert pairs_of(make(edges=rows[1] + rows[0] + rows[2], header=False)) == both_ways(pairs)
    with pytest.raises(DglsampError, match="--no-header"):
        make(edges=rows[1] + rows[0] + rows[2])


def test_a_line_that_could_be_a_comment_or_a_row_is_asked_about(make):
    edges = "src,dst\nAnn Lee,Bob\n# 1 fan,Bob\n"
    with pytest.raises(DglsampError, match="--no-comments"):
        make(edges=edges)
    assert (make(edges=edges, comments=True).num_nodes, make(edges=edges, comments=False).num_nodes) == (2, 3)


@pytest.mark.parametrize("first", ["book,paper", "src,dst", "source,target"])
def test_no_header_means_no_header(make, first):
    store = make(edges=f"{first}\npen,ink\n", header=False, directed=True)
    assert pairs_of(store) == {tuple(first.split(",")), ("pen", "ink")}


def test_tuples_are_never_torn(make):
    edges = "".join(f"({k}, 0) ({k + 1}, 0)\n" for k in range(9))
    for header in (None, False):
        with pytest.raises(DglsampError):
            make(edges=edges, header=header)
    assert "(0, 0)" in make(edges=edges.replace(") (", ")\t(")).ids.to_pylist()


def test_another_encoding_is_named(make):
    store = make(edges="src,dst\nZoë,€\n".encode("cp1252"), encoding="cp1252")
    assert set(store.ids.to_pylist()) == {"Zoë", "€"}


def test_every_line_is_accounted_for(make):
    text = (
        "My graph\n# today\nsrc,dst,when\n1,2,5\n\n2,1,5\n# a remark\nsrc,dst,when\n3,3,5\n,,\n2,9,5\n1,3,5\n"
    )
    summary = make(edges=text, nodes="id\n1\n2\n3\n3\n", missing_nodes="drop").summary
    edges, nodes = summary["inputs"]
    assert edges["skipped_lines"] == {"titles": 1, "comments": 2, "blank": 2, "repeated_headers": 1}
    assert edges["columns"] == {"src": "src", "dst": "dst", "when": "left out"}
    fates = "edge_rows_dropped", "self_loops_dropped", "repeats_merged", "edge_rows_kept"
    assert [summary[key] for key in fates] == [1, 1, 1, 2] and edges["rows"] == summary["edge_rows_read"] == 5
    assert (nodes["rows"], nodes["rows_merged"], summary["nodes"]) == (4, 1, 3)


def test_blank_rows_never_shift_a_file_without_ids(make):
    assert labels_of(make(edges="0,1\n1,2\n", labels="5\n\n6\n7\n")) == {0: 5, 1: 6, 2: 7}
    with pytest.raises(DglsampError, match="blank rows"):
        make(edges="0,1\n", labels="5\n\n6\n7\n")


def test_reading_leaves_the_csv_module_alone(make):
    limit = csv.field_size_limit()
    make(edges=EDGES)
    assert csv.field_size_limit() == limit == 131072


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ("source,target\n1,2,5\n2,3,7\n3,1,2\n", "has 2 cells"),
        ('src,dst,note\n1,2,"so it goes\n2,3,x\n3,4,12"\n4,5,"a,b"\n# end\n', "--no-quotes"),
        ("gi|12,gi|13\ngi|13,gi|14\ngi|14,gi|12\n", "--separator"),
        ("a b 0,5\nb c 0,7\nc a 0,1\n", "--separator"),
        ("src,dst\n#101,7\n#102,8\n104,9\n", "--no-comments"),
        ("src,dst\nfat,u1\n% fat,u1\n", "--no-comments"),
        ("Nodes: 3\n1 2\n2 3\n3 1\n", "unlike the other ids"),
        ("src,dst\n---,---\na,b\n", "unlike the other ids"),
        ('src,dst\n0,"[4, 2]"\n2,"[4]"\n', "unlike the other ids"),
        ("1: 2\n2: 3\n3: 1\n", "unlike the other ids"),
        (" src note dst\n0 1  2\n1 2  3\n", "empty cells between its spaces"),
        ("src,dst\nann,bob\nbob,NULL\n", "unlike the other ids"),
        ("0,1,2\n10,20,0.5\n20,30,0.7\n", "--no-header"),
        ("Target,Walmart\nWalmart,Costco\n", "--no-header"),
        ("src,dst,weight\n1,2,1e-60\n", "positive float32"),
    ],
)
def test_what_could_be_read_in_two_ways_is_refused(make, edges, message):
    with pytest.raises(DglsampError, match=message):
        make(edges=edges)


@pytest.mark.parametrize(
    ("edges", "options", "pairs"),
    [
        ('src, dst\na, "x ""y"", z"\n"x ""y"", z", b\n', {}, [("a", 'x "y", z'), ('x "y", z', "b")]),
        ('"src" "dst"\n"1" "a b"  "c"\n"2" "c"  "d"\n', {}, [("a b", "c"), ("c", "d")]),
        ("#a|1|\n2|3|\n#b|2|\n", {"header": False}, [("#a", "1"), ("2", "3"), ("#b", "2")]),
        ("0,1\nann,bob\n", {}, [("ann", "bob")]),
        ("Report,2020\nsrc,dst\na,b\n", {}, [("a", "b")]),
        ("1 2\n#second part\n2 3\n", {}, [(1, 2), (2, 3)]),
        ("a b,c\nuser,friend\n", {"header": False}, [("a b", "c"), ("user", "friend")]),
        ("% fat,a\na,b\n", {"header": False, "comments": False}, [("% fat", "a"), ("a", "b")]),
    ],
)
def test_odd_but_clear_files(make, edges, options, pairs):
    assert pairs_of(make(edges=edges, directed=True, **options)) == set(pairs)


def test_a_last_column_of_equally_many_words_is_one_column(make):
    rows = "".join(f"{k},{k / 2},late item item box user name\n" for k in range(4))
    store = make(edges="src,dst\n0,1\n2,3\n", nodes="id,size,note\n" + rows, label="none")
    assert store.feature_names == ["size"]
