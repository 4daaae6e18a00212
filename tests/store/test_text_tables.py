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
from dglsamp.store.sources.integer_pairs import parse_pairs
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


@pytest.mark.parametrize("header", ["protein1,protein2", "left,right", "id1,id2"])
def test_an_unknown_header_is_told_by_its_shape(make, header):
    assert pairs_of(make(edges=f"{header}\nP123,Q456\nQ456,P789\n")) == both_ways(
        [("P123", "Q456"), ("Q456", "P789")]
    )


def test_an_unclear_first_row_is_asked_about(make):
    rows = "alice,bob\ncarol,dave\n"
    with pytest.raises(DglsampError, match="line 1.*--no-header"):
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
        ("src,dst\n1,2\n".encode("utf-16"), "Save it as UTF-8"),
        ("src,dst\né,b\n".encode("latin-1"), "Save it as UTF-8"),
        (gzip.compress(EDGES.encode())[:-20], "cannot be read"),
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


def test_matrix_market(make):
    edges = "%%MatrixMarket matrix coordinate real general\n% a comment\n3 3 2\n1 2 0.5\n2 3 1.5\n"
    assert edges_of(make(edges=edges, weight=2, directed=True)) == {(1, 2): 0.5, (2, 3): 1.5}


def test_cells_with_line_breaks_survive_the_cut_into_blocks(make):
    rows = "".join(f'{k},"one\n{k},two\nthree",{k}.5\n' for k in range(30_000))
    store = make(edges="src,dst\n0,1\n", nodes="id,text,x\n" + rows, memory="16MB", parts=1)
    assert features_of(store) == {k: [k + 0.5] for k in range(30_000)}


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.lists(
        st.lists(
            st.sampled_from(["0", "7", "12", "07", "", "x", '"', " 1", "9" * 19]), min_size=1, max_size=4
        ),
        min_size=1,
        max_size=3,
    ),
    st.sampled_from([2, 3]),
)
def test_the_fast_parser_agrees_with_python_or_declines(rows, width):
    parsed = parse_pairs("\r\n".join(map(",".join, rows)).encode(), ",", width)
    plain = all(len(row) == width and '"' not in row and {*row[:2]} <= {"0", "7", "12"} for row in rows)
    if plain:
        assert np.array_equal(np.transpose(parsed), [[int(row[0]), int(row[1])] for row in rows])
    elif rows[-1] != [""]:
        assert parsed is None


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
