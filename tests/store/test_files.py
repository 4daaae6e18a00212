"""Every file is read or named, in whatever format it comes."""

import json
import shutil

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse

from dglsamp.store.errors import DglsampError
from dglsamp.store.export import export
from dglsamp.store.ingest import ingest
from tests.store.test_layouts import ADJACENCY, FEATURES, LABELS, PAIRS, graphsage, ogb_csv, save
from tests.store.views import both_ways, edges_of, features_of, labels_of, pairs_of

EDGES = pd.DataFrame({"src": ["ann", "bob"], "dst": ["bob", "cy"], "weight": [0.5, 2.0]})
NODES = pd.DataFrame({"id": ["dee", "cy", "bob", "ann"], "age": [4.5, 3, 2, 1], "class": [*"abab"]})


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


def assert_is_the_graph(store, has_attributes=True):
    assert edges_of(store) == {("ann", "bob"): 0.5, ("bob", "cy"): 2} and store.num_nodes == 4
    if has_attributes:
        assert features_of(store) == {"dee": [4.5], "cy": [3], "bob": [2], "ann": [1]}
        assert labels_of(store) == dict(zip(NODES["id"], NODES["class"]))


def through_a_draft(make, source, **options):
    ingest(source, draft=source.parent / "draft.yaml", overwrite=True, **options)
    store = make(source, **options)
    assert make(source.parent / "draft.yaml").fingerprint == store.fingerprint
    return store


@pytest.mark.filterwarnings("ignore:Node attribute")
@pytest.mark.parametrize("form", ["graphml", "graphml.gz", "gexf", "gml", "net"])
def test_graph_files(make, folder, form):
    graph, path = nx.from_pandas_edgelist(EDGES, "src", "dst", "weight", nx.DiGraph), folder / f"g.{form}"
    graph.add_nodes_from(NODES.set_index("id").to_dict("index").items())
    getattr(nx, "write_" + {"net": "pajek", "graphml.gz": "graphml"}.get(form, form))(graph, path)
    for store in (through_a_draft(make, path, directed=True), make(edges=path, directed=True)):
        assert_is_the_graph(store, has_attributes=form != "net")
    assert_is_the_graph(make(graph, directed=True))
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(DglsampError):
        make(path)


@pytest.mark.parametrize(("name", "options"), [("g.adjlist", {}), ("g.txt", {"edge_form": "adjlist"})])
def test_adjacency_lists(make, folder, name, options):
    (folder / name).write_text("# made today\n0 1 2 3\n1 2\n4\n")
    store = through_a_draft(make, folder / name, **options)
    assert pairs_of(store) == both_ways([(0, 1), (0, 2), (0, 3), (1, 2)]) and store.num_nodes == 5
    with pytest.raises(DglsampError, match="--edge-form adjlist"):
        make(edges="0 1 2 3\n1 2\n2 3\n4\n")


def test_matlab(make, folder):
    scipy.io.savemat(
        folder / "g.mat", {"Network": ADJACENCY, "Attributes": FEATURES, "Label": LABELS, "k": 1}
    )
    store = through_a_draft(make, folder / "g.mat")
    assert pairs_of(store) == both_ways(PAIRS.tolist()) and labels_of(store) == dict(enumerate(LABELS))
    assert features_of(store) == dict(enumerate(FEATURES.tolist())) and store.summary["not_read"] == [
        "g.mat: k"
    ]


def test_workbooks(make, folder):
    with pd.ExcelWriter(folder / "g.xlsx") as book:
        for name, frame in (("Edges", EDGES), ("Nodes", NODES), ("About", EDGES)):
            frame.to_excel(book, sheet_name=name, index=False, startrow=2)
    store = through_a_draft(make, folder / "g.xlsx", directed=True)
    assert_is_the_graph(store)
    assert store.summary["not_read"] == ["About.csv"]
    NODES.to_excel(folder / "one.xlsx", index=False)
    assert_is_the_graph(make(edges=folder / "g.xlsx/Edges.csv", nodes=folder / "one.xlsx", directed=True))
    with pytest.raises(DglsampError, match="Name one of them"):
        make(edges=folder / "g.xlsx")


def test_a_zip_of_several_files(make, folder, tmp_path):
    EDGES.to_csv(folder / "edges.csv", index=False)
    NODES.to_parquet(folder / "nodes.parquet")
    (folder / "README").touch()
    shutil.make_archive(tmp_path / "g", "zip", tmp_path, "source")
    store = through_a_draft(make, tmp_path / "g.zip", directed=True)
    assert_is_the_graph(store)
    assert store.summary["not_read"] == ["source/README"]


def test_a_folder_s_files_are_read_or_named(make, folder):
    save(folder / "edges.csv", PAIRS)
    save(folder / "features_log.csv", FEATURES, "%f")
    for name in ("run.log", "other.csv", "old/edges.csv"):
        save(folder / name, PAIRS)
    store = make(folder)
    assert store.num_features == 2 and store.summary["not_read"] == ["old", "other.csv", "run.log"]


def test_ogb_s_empty_labels_and_edge_features(make, folder):
    ogb_csv(folder)
    save(folder / "raw/edge-feat.csv.gz", PAIRS)
    pd.Series([np.nan, 0, np.nan, 1, np.nan]).to_csv(
        folder / "raw/node-label.csv.gz", header=False, index=False
    )
    store = through_a_draft(make, folder)
    assert labels_of(store) == {1: 0, 3: 1} and store.summary["not_read"] == ["raw/edge-feat.csv.gz"]


@pytest.mark.parametrize("by_position", [False, True])
def test_graphsage_s_links_name_ids_or_positions(make, folder, by_position):
    graphsage(folder)
    order, graph = [3, 0, 4, 2, 1], nx.Graph()
    graph.add_nodes_from(order, val=False, test=False)
    graph.add_edges_from(PAIRS.tolist())
    links = [{"source": u, "target": v} for u, v in graph.edges]
    links = [{end: order.index(id) for end, id in link.items()} for link in links] if by_position else links
    content = {"nodes": [{"id": id, **row} for id, row in graph.nodes.items()], "links": links}
    (folder / "toy-G.json").write_text(json.dumps(content))
    assert pairs_of(make(folder)) == both_ways(PAIRS.tolist())
    links[:] = links[2], links[0], links[3], links[1]
    (folder / "toy-G.json").write_text(json.dumps(content))
    with pytest.raises(DglsampError, match="--edge-form ids"):
        make(folder)
    assert pairs_of(make(folder, edge_form="positions" if by_position else "ids")) == both_ways(
        PAIRS.tolist()
    )


def test_a_parquet_folder_is_read_as_pyarrow_reads_it(make, folder):
    (folder / "_temporary").mkdir()
    pq.write_table(pa.table({"src": [8], "dst": [9]}), folder / "_temporary/part-0.parquet")
    pq.write_table(pa.table({"src": [0], "dst": [1]}), folder / "part-0.parquet")
    assert pairs_of(make(edges=folder)) == pairs_of(make(folder)) == {(0, 1), (1, 0)}
    (folder / "part-1.parquet").touch()
    with pytest.raises(DglsampError, match="part-1.parquet"):
        make(edges=folder)


def test_sparse_features_grow_with_their_non_zeros(make, tmp_path):
    count, width, rng = 3000, 500_000, np.random.default_rng(0)
    words = np.sort(rng.integers(0, width // 4, (count, 4)) + np.arange(4) * (width // 4))
    matrix = scipy.sparse.csr_array(
        (rng.random(words.size, np.float32), words.ravel(), np.arange(count + 1) * 4)
    )
    store = make(edges=np.c_[np.arange(count - 1), np.arange(1, count)], features=matrix)
    assert store.info()["bytes"] < 300_000
    assert (store.feature_blocks[0].values != matrix[store.ids.to_numpy()]).nnz == 0
    assert export(store.path, tmp_path / "export")["bytes"] < 300_000
    assert make(tmp_path / "export").fingerprint == store.fingerprint


def test_the_values_decide_the_form_of_a_block(make):
    matrix = np.eye(40, dtype=np.float32)
    stores = [make(edges="0,39\n", features=given) for given in (matrix, scipy.sparse.coo_array(matrix))]
    assert stores[0].fingerprint == stores[1].fingerprint and stores[0].encoding[0]["kind"] == "sparse"
    assert features_of(stores[0]) == dict(enumerate(matrix.tolist()))


def test_a_zip_with_an_array_is_no_npz(make, folder, tmp_path):
    save(folder / "edges.csv", PAIRS)
    np.save(folder / "features.npy", FEATURES)
    store = make(shutil.make_archive(tmp_path / "g", "zip", folder))
    assert pairs_of(store) == both_ways(PAIRS.tolist()) and store.num_features == 2


def test_options_for_text_leave_a_workbook_alone(make, folder):
    pd.DataFrame({"src": ["José"], "dst": ["b"], "weight": [1.125]}).to_excel(folder / "e.xlsx", index=False)
    store = make(edges=folder / "e.xlsx", decimal=",", separator=";", encoding="cp1252", directed=True)
    assert edges_of(store) == {("José", "b"): 1.125}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.net", '*Vertices 3\n1 "a"\n2 "b"\n3 "c"\n*Arcslist\n1 2 3\n'),
        ("g.net", '*Vertices 3\n1 "a"\n2 "b"\n3 "a"\n*Arcs\n1 2\n'),
        ("g.net", '*Vertices 2\n1 "a"\n2 "b"\n*Arcs\n1 2\n*Edges\n2 1\n'),
        ("g.adjlist", '1,"2,3"\n'),
        ("g.adjlist", "a b c # note\n"),
        ("g.graphml", "<graphml><graph ></graph><graph ></graph></graphml>"),
    ],
)
def test_what_networkx_would_misread_is_refused(make, folder, name, text):
    (folder / name).write_text(text)
    with pytest.raises(DglsampError, match="Pajek|no plain id|several graphs"):
        make(folder / name)


def test_an_undirected_file_keeps_both_directions_and_all_labels(make, folder):
    graph = nx.path_graph(4)
    nx.set_node_attributes(graph, {k: str(k % 2) for k in graph}, "label")
    nx.write_graphml(graph, folder / "g.graphml")
    store = make(folder / "g.graphml", directed=True)
    assert pairs_of(store) == both_ways(graph.edges) and labels_of(store) == {k: k % 2 for k in graph}


def test_parquet_parts_keep_their_own_values(make, folder):
    pq.write_table(pa.table({"src": [0], "dst": [1], "weight": [1]}), folder / "part-0.parquet")
    pq.write_table(pa.table({"src": [1], "dst": [2], "weight": [0.5]}), folder / "part-1.parquet")
    assert edges_of(make(edges=folder, directed=True)) == {(0, 1): 1, (1, 2): 0.5}
    pq.write_table(pa.table({"src": ["007"], "dst": [2], "weight": [0.5]}), folder / "part-2.parquet")
    with pytest.raises(DglsampError, match="src"):
        make(edges=folder)


def test_several_edge_files_agree_on_their_ends(make):
    store = make(edges=[{"a": [3], "b": [4]}, {"b": [1], "a": [2]}], directed=True)
    assert pairs_of(store) == {(3, 4), (2, 1)}


def test_long_form_goes_by_its_names(make):
    store = make(edges="0,1\n", features="value,feature_id,node_id\n5,1,0\n7,0,1\n")
    assert features_of(store) == {0: [0, 5], 1: [7, 0]}


def test_long_form_under_other_names_is_asked_about(make):
    features = "0,1,5\n0,2,6\n1,0,7\n1,2,8\n"
    with pytest.raises(DglsampError, match="--feature-form long"):
        make(edges="0,1\n", features=features)
    store = make(edges="0,1\n", features=features, feature_form="long")
    assert features_of(store) == {0: [0, 5, 6], 1: [7, 0, 8]}


@pytest.mark.parametrize("twins", [(7, "7"), ("7", "7.0"), ("ann", "ann ")])
def test_nodes_that_are_written_alike_are_never_merged(make, twins):
    with pytest.raises(DglsampError, match="has a node twice"):
        make(nx.Graph(zip(twins, (1, 2))))
