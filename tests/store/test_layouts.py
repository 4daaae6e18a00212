"""One small graph, written in each known layout."""

import json
import os
import pickle

import numpy as np
import pytest
import scipy.sparse

from dglsamp.store.errors import DglsampError
from tests.store.views import both_ways, edges_of, features_of, labels_of, pairs_of, splits_of

PAIRS = np.array([(0, 1), (1, 2), (3, 2), (0, 3)])
COUNT = 5
FEATURES = np.arange(10, dtype=np.float32).reshape(COUNT, 2) + 0.5
LABELS = np.array([1, 0, 2, 1, 0])
SPLIT = np.array(["train", "train", "val", "test", "train"])
MASKS = {name: name == SPLIT for name in ("train", "val", "test")}
ROWS = {name: np.flatnonzero(mask) for name, mask in MASKS.items()}
ADJACENCY = scipy.sparse.csr_matrix((np.ones(len(PAIRS)), PAIRS.T), (COUNT, COUNT))


def save(path, rows, form="%d"):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, form, ",")


def ogb_splits(folder):
    for name, stem in (("train", "train"), ("val", "valid"), ("test", "test")):
        save(folder / f"split/time/{stem}.csv.gz", ROWS[name])


def ogb_csv(folder):
    for stem, rows in (("edge", PAIRS), ("num-node-list", [COUNT]), ("node-label", LABELS)):
        save(folder / f"raw/{stem}.csv.gz", rows)
    save(folder / "raw/node-feat.csv.gz", FEATURES, "%f")
    ogb_splits(folder)


def ogb_binary(folder):
    (folder / "raw").mkdir()
    np.savez_compressed(
        folder / "raw/data.npz", edge_index=PAIRS.T, num_nodes_list=[COUNT], node_feat=FEATURES
    )
    np.savez(folder / "raw/node-label.npz", node_label=LABELS[:, None].astype(float))
    ogb_splits(folder)


def graphsaint(folder):
    scipy.sparse.save_npz(folder / "adj_full.npz", ADJACENCY)
    np.save(folder / "feats.npy", FEATURES)
    (folder / "role.json").write_text(json.dumps({name[:2]: rows.tolist() for name, rows in ROWS.items()}))
    (folder / "class_map.json").write_text(json.dumps({k: int(LABELS[k]) for k in reversed(range(COUNT))}))


def graphsage(folder):
    order = [4, 2, 0, 1, 3]
    nodes = [{"id": k, "val": bool(MASKS["val"][k]), "test": bool(MASKS["test"][k])} for k in order]
    links = [{"source": order.index(u), "target": order.index(v)} for u, v in PAIRS]
    graph = {"nodes": [*nodes, {"id": 77}], "links": [*links, {"source": 5, "target": 0}]}
    (folder / "toy-G.json").write_text(json.dumps(graph))
    (folder / "toy-id_map.json").write_text(json.dumps({k: COUNT - 1 - k for k in range(COUNT)}))
    (folder / "toy-class_map.json").write_text(json.dumps(dict(enumerate(LABELS.tolist()))))
    np.save(folder / "toy-feats.npy", FEATURES[::-1])


def reddit_dgl(folder):
    scipy.sparse.save_npz(folder / "reddit_graph.npz", ADJACENCY.tocoo())
    np.savez(folder / "reddit_data.npz", feature=FEATURES, label=LABELS, node_types=[1, 1, 2, 3, 1])


def reddit_fastgcn(folder):
    scipy.sparse.save_npz(folder / "reddit_adj.npz", ADJACENCY)
    parts = {f"{name}_index": rows for name, rows in ROWS.items()}
    np.savez(folder / "reddit.npz", feats=FEATURES, **parts, **{f"y_{k}": LABELS[v] for k, v in ROWS.items()})


def dgl_csv(folder):
    meta = "node_data: [{file_name: n.csv, node_id_field: k}]\nedge_data: [{file_name: e.csv}]"
    (folder / "meta.yaml").write_text(meta)
    (folder / "e.csv").write_text("src_id,dst_id\n" + "".join(f"{u},{v}\n" for u, v in PAIRS))
    rows = (
        f'{k},{LABELS[k]},"{FEATURES[k, 0]},{FEATURES[k, 1]}",{",".join(str(m[k]) for m in MASKS.values())}\n'
        for k in reversed(range(COUNT))
    )
    (folder / "n.csv").write_text("k,label,feat,train_mask,val_mask,test_mask\n" + "".join(rows))


def heterophilous(folder):
    masks = {f"{name}_masks": np.stack([mask, mask[::-1]]) for name, mask in MASKS.items()}
    np.savez(folder / "toy.npz", edges=PAIRS, node_features=FEATURES, node_labels=LABELS, **masks)
    return folder / "toy.npz"


def plain_folder(folder):
    save(folder / "toy_edges.txt", PAIRS)
    np.save(folder / "node_features.npy", FEATURES)
    rows = "".join(f"{k},{LABELS[k]},{SPLIT[k]}\n" for k in reversed(range(COUNT)))
    (folder / "toy_target.csv").write_text("id,kind,split\n" + rows)
    (folder / "README.md").write_text("About the edges")


def dgl_object(folder):
    import dgl
    import torch

    graph = dgl.graph(tuple(torch.tensor(PAIRS.T)), num_nodes=COUNT)
    fields = {"feat": FEATURES, "label": LABELS, **{f"{name}_mask": mask for name, mask in MASKS.items()}}
    graph.ndata.update({name: torch.tensor(values) for name, values in fields.items()})
    return graph


def dgl_saved(folder):
    import dgl

    dgl.save_graphs(str(folder / "graph.bin"), [dgl_object(folder)])
    return folder / "graph.bin"


WRITERS = [
    ogb_csv,
    ogb_binary,
    graphsaint,
    graphsage,
    reddit_dgl,
    reddit_fastgcn,
    dgl_csv,
    heterophilous,
    plain_folder,
    dgl_object,
    dgl_saved,
]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


@pytest.mark.parametrize("write", WRITERS)
def test_a_layout_gives_the_graph(make, folder, write):
    source = write(folder)
    store = make(folder if source is None else source, directed=True, parts=2)
    assert edges_of(store) == dict.fromkeys(map(tuple, PAIRS))
    assert features_of(store) == dict(enumerate(FEATURES.tolist()))
    assert labels_of(store) == dict(enumerate(LABELS)) and splits_of(store) == dict(enumerate(SPLIT))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil"])
def test_a_scipy_matrix_with_arrays(make, form):
    matrix = scipy.sparse.csr_matrix(([2.0, 0.0, 3.0], ([0, 1, 3], [1, 2, 2])), (COUNT, COUNT)).asformat(form)
    store = make(matrix, features=FEATURES, labels=LABELS, directed=True)
    assert edges_of(store) == {(0, 1): 2, (3, 2): 3} and labels_of(store) == dict(enumerate(LABELS))


def test_a_layout_takes_other_labels(make, folder):
    store = make(heterophilous(folder), labels="id,label\n0,x\n2,y\n")
    assert labels_of(store) == {0: "x", 2: "y"} and pairs_of(store) == both_ways(PAIRS.tolist())
    assert store.schemes == ["0", "1"] and splits_of(store, "1") == {0: "train", 2: "val"}
    with pytest.raises(DglsampError, match="--src is for plain tables"):
        make(folder, src="a")


def test_a_matrix_of_two_types_needs_their_names(make):
    with pytest.raises(DglsampError, match="types"):
        make(scipy.sparse.eye(2, 3))


def test_a_pickle_cannot_run_code(make, folder):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(folder / "ran"),)

    (folder / "ind.toy.graph").write_bytes(pickle.dumps(MakesAFolder(), protocol=2))
    with pytest.raises(DglsampError, match="mkdir, which is never loaded"):
        make(folder)
    assert not (folder / "ran").exists()


def test_unclear_and_incomplete_folders(make, folder):
    with pytest.raises(DglsampError, match="no known layout"):
        make(folder)
    save(folder / "train_edges.csv", PAIRS)
    save(folder / "test_edges.csv", PAIRS[:1])
    with pytest.raises(DglsampError, match="'test_edges.csv', 'train_edges.csv'. Choose with --edges"):
        make(folder)
    assert make(folder, edges=folder / "train_edges.csv").num_edges == 8
    graphsaint(folder)
    (folder / "role.json").write_text("{}")
    with pytest.raises(DglsampError, match="graphsaint layout.*'tr'"):
        make(folder)
    (folder / "role.json").unlink()
    with pytest.raises(DglsampError, match="role.json does not exist"):
        make(folder)


def test_a_labels_file_without_labels_never_leaves_a_layout_s_own(make, folder):
    with pytest.raises(DglsampError, match="holds no labels"):
        make(heterophilous(folder), labels="id,label\n0,\n1,\n")
