"""One small typed graph, written in each layout that has types."""

import dgl
import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import ingest
from tests.store.shop import segments_of
from tests.store.views import features_of, labels_of, splits_of

COUNTS = {"author": 3, "field": 2, "paper": 4}
WRITES, WRITTEN = ("author", "writes", "paper"), ("paper", "written_by", "author")
EDGES = {
    WRITES: [(0, 3), (1, 1), (2, 0), (0, 1)],
    WRITTEN: [(0, 2), (1, 0), (1, 1), (3, 0)],
    ("author", "in", "field"): [(0, 1), (2, 0)],
    ("paper", "in", "field"): [(3, 1), (1, 1)],
    ("paper", "cites", "paper"): [(0, 1), (3, 1)],
}
EDGE_FEATURES = {WRITES: np.arange(8, dtype=np.float32).reshape(4, 2) + 0.25}
FEATURES = {"paper": np.arange(8, dtype=np.float32).reshape(4, 2) + 0.5, "field": np.eye(2, dtype=np.float32)}
LABELS, SPLIT = np.array([1, 0, 2, 1]), np.array(["train", "val", "test", "train"])
PAPERS = {"label": LABELS, **{f"{name}_mask": name == SPLIT for name in ("train", "val", "test")}}


def save(path, rows, header=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows).to_csv(f"{path}.csv.gz", index=False, header=header)


def heterograph(folder=None):
    graph = dgl.heterograph({triple: tuple(zip(*pairs)) for triple, pairs in EDGES.items()}, COUNTS)
    graph.ndata["feat"] = {name: torch.tensor(values) for name, values in FEATURES.items()}
    graph.edata["feat"] = {triple: torch.tensor(values) for triple, values in EDGE_FEATURES.items()}
    graph.nodes["paper"].data.update({name: torch.tensor(values) for name, values in PAPERS.items()})
    graph.nodes["paper"].data["year"] = torch.arange(2000, 2004)
    return graph


def dgl_saved(folder):
    dgl.save_graphs(str(folder / "graph.bin"), [heterograph()])
    return folder


def dgl_csv(folder):
    def write(name, columns, features):
        table = pd.DataFrame(columns | ({} if features is None else {"feat": features.tolist()}))
        table[::-1].to_csv(folder / name, index=False)
        return {"file_name": name}

    meta = {"dataset_name": "toy", "node_data": [], "edge_data": []}
    for name, count in COUNTS.items():
        columns = {
            "node_id": range(count),
            **(PAPERS | {"year": range(2000, 2004)} if name == "paper" else {}),
        }
        meta["node_data"].append(write(f"{name}.csv", columns, FEATURES.get(name)) | {"ntype": name})
    for triple, pairs in EDGES.items():
        entry = write(
            f"{'-'.join(triple)}.csv", dict(zip(("src_id", "dst_id"), zip(*pairs))), EDGE_FEATURES.get(triple)
        )
        meta["edge_data"].append(entry | {"etype": list(triple)})
    (folder / "meta.yaml").write_text(yaml.safe_dump(meta))
    return folder


def ogb_splits(folder):
    for name, stem in (("train", "train"), ("val", "valid"), ("test", "test")):
        save(folder / "split/time/paper" / stem, np.flatnonzero(name == SPLIT))
    return folder


def ogb_csv(folder):
    save(folder / "raw/num-node-dict", [COUNTS], header=True)
    save(folder / "raw/triplet-type-list", list(EDGES))
    for triple, pairs in EDGES.items():
        own = folder / "raw/relations" / "___".join(triple)
        save(own / "edge", pairs)
        save(own / "num-edge-list", [len(pairs)])
        if triple in EDGE_FEATURES:
            save(own / "edge-feat", EDGE_FEATURES[triple])
    for name, values in FEATURES.items():
        save(folder / "raw/node-feat" / name / "node-feat", values)
    save(folder / "raw/node-feat/paper/node_year", range(2000, 2004))
    save(folder / "raw/node-label/paper/node-label", LABELS)
    return ogb_splits(folder)


def ogb_binary(folder):
    (folder / "raw").mkdir()
    for stem, arrays in {
        "num_nodes_dict": {name: [count] for name, count in COUNTS.items()},
        "edge_index_dict": {"___".join(triple): np.array(pairs).T for triple, pairs in EDGES.items()},
        "edge_feat_dict": {"___".join(triple): values for triple, values in EDGE_FEATURES.items()},
        "node_feat_dict": FEATURES,
        "node_year": {"paper": np.arange(2000, 2004)},
        "node-label": {"paper": LABELS[:, None]},
    }.items():
        np.savez_compressed(folder / "raw" / stem, **arrays)
    return ogb_splits(folder)


def relations_of(store):
    """{relation: {(source id, target id, features)}}"""
    return {
        name: {(u, v, features) for v, edges in targets.items() for u, _, _, features in edges}
        for name, targets in segments_of(store).items()
    }


def flipped(edges):
    return {(v, u, features) for u, v, features in edges}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


@pytest.mark.parametrize("write", [heterograph, dgl_saved, dgl_csv, ogb_csv, ogb_binary])
def test_a_typed_layout_gives_the_graph(make, folder, write):
    store = make(write(folder), parts=1)
    writes = {(*pair, tuple(row)) for pair, row in zip(EDGES[WRITES], EDGE_FEATURES[WRITES].tolist())}
    cites, by_author, by_paper = (
        {(*pair, ()) for pair in EDGES[triple]}
        for triple in (("paper", "cites", "paper"), ("author", "in", "field"), ("paper", "in", "field"))
    )
    assert relations_of(store) == {
        "writes": writes,
        "written_by": flipped(writes),
        "cites": cites | flipped(cites),
        "author_in_field": by_author,
        "rev_author_in_field": flipped(by_author),
        "paper_in_field": by_paper,
        "rev_paper_in_field": flipped(by_paper),
    }
    for name, values in FEATURES.items():
        assert features_of(store.node_type(name)) == dict(enumerate(values.tolist()))
    papers = store.node_type("paper")
    assert labels_of(papers) == dict(enumerate(LABELS)) and splits_of(papers) == dict(enumerate(SPLIT))
    assert store.time_scale is None and "year" in " ".join(store.summary["notes"])


@pytest.mark.parametrize("write", [dgl_csv, ogb_csv])
def test_a_typed_layout_goes_through_a_draft_and_follows_an_earlier_store(make, folder, tmp_path, write):
    first = make(write(folder), label_kind="class")
    ingest(folder, draft=tmp_path / "schema.yaml")
    for again in (make(tmp_path / "schema.yaml"), make(folder, like=first)):
        assert relations_of(again) == relations_of(first)
        assert features_of(again.node_type("paper")) == features_of(first.node_type("paper"))


def test_only_exact_reverses_are_paired(make):
    graph = dgl.heterograph(
        {
            ("a", "follows", "a"): ([0, 1], [1, 2]),
            ("a", "followed_by", "a"): ([2, 1], [1, 0]),
            ("a", "knows", "a"): ([0, 2], [2, 0]),
            ("a", "buys", "b"): ([0, 1], [0, 1]),
            ("b", "rev_buys", "a"): ([0, 1], [1, 0]),  # the same ends, joined otherwise
            ("a", "rates", "b"): ([2], [0]),
            ("b", "rated_by", "a"): ([0], [2]),
            ("a", "owns", "c"): ([], []),
        },
        {"a": 3, "b": 2, "c": 0},
    )
    graph.edata["weight"] = {"rates": torch.tensor([1.0]), "rated_by": torch.tensor([2.0])}
    store = make(graph, directed=True)
    reverses = {frozenset([one.name, store.relations[one.reverse].name]) for one in store.relations}
    unpaired = ("buys", "b_rev_buys_a", "rates", "rated_by", "owns")
    expected = [("follows", "followed_by"), ("knows",), *((name, f"rev_{name}") for name in unpaired)]
    assert reverses == set(map(frozenset, expected))
    assert relations_of(store)["follows"] == {(0, 1, ()), (1, 2, ())}


def test_an_edge_to_a_node_that_its_type_lacks_is_named(make, folder):
    save(ogb_csv(folder) / "raw/relations/paper___in___field/edge", [(0, 0), (1, 3)])
    with pytest.raises(DglsampError, match=r"paper___in___field.* from 0 to 1\."):
        make(folder)
    (dgl_csv(folder / "raw") / "paper-in-field.csv").write_text("src_id,dst_id\n1,3\n")
    (folder / "raw").rename(folder / "dgl")
    with pytest.raises(DglsampError, match="data row 1, column 'dst_id': there is no field 3"):
        make(folder / "dgl")
