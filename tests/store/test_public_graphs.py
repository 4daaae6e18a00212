import csv

import numpy as np
import pytest

from tests.store.views import features_of, ids_of, labels_of, pairs_of, splits_of

COUNTS = {  # nodes, undirected pairs, features, classes
    "planetoid-cora": (2708, 5278, 1433, 7),
    "planetoid-citeseer": (3327, 4552, 3703, 6),
    "planetoid-pubmed": (19717, 44324, 500, 3),
    "linqs-cora-crlf": (2708, 5278, 1433, 7),
    "musae-facebook": (22470, 170823, 4714, 4),
    "karateclub-twitch": (7126, 35324, 3170, 2),
    "mlgnc-pcg": (3233, 37351, 32, 15),
    "mlgnc-humloc": (3106, 15978, 32, 14),
    "neo4j-gds-cora": (2708, 5278, 1433, 7),
    "snap-ca-astroph": (18772, 198050, 0, 0),
    "ogbl-ddi": (4267, 1067911, 0, 0),
    "npz/gnn-benchmark-cora.npz": (2708, 5278, 1433, 7),
    "npz/tolokers.npz": (11758, 519000, 10, 2),
    "npz/actor.npz": (7600, 26659, 932, 5),
    "musae-chameleon": (2277, 31371, 3132, 0),
    "usa-airports": (1190, 13599, 0, 4),
}


@pytest.mark.parametrize("name", COUNTS)
def test_counts(make, data, name):
    info = make(data / name, parts=1).info()
    assert (info["nodes"], info["edges"] / 2, info["features"], info["classes"]) == COUNTS[name]
    assert info["multilabel"] == name.startswith("mlgnc")
    assert len(info["schemes"]) == (
        10 if name.endswith(("tolokers.npz", "actor.npz")) else 2 if "planetoid" in name else 1
    )


def test_a_count_is_a_numeric_target(make, data):
    rows = np.loadtxt(data / "musae-chameleon/chameleon_target.csv", int, delimiter=",", skiprows=1)
    assert labels_of(make(data / "musae-chameleon", parts=1)) == dict(rows.tolist())


@pytest.mark.parametrize(
    ("name", "options", "nodes", "pairs"),
    [
        ("us-county", {"edges": "borders.csv", "nodes": "counties.csv"}, 3234, 9483),
        ("seal-pb", {"edges": "train-1.csv"}, 1209, 15043),
        ("collegemsg", {}, 1899, 13838),
    ],
)
def test_sets_that_need_options(make, data, name, options, nodes, pairs):
    options = {key: data / name / file for key, file in options.items()}
    more = {"label": "election", "fill_missing": 0} if "nodes" in options else {}
    store = make(data / name, **options, **more, parts=1)
    assert (store.num_nodes, store.num_edges) == (nodes, 2 * pairs)


def test_planetoid_splits_and_test_rows(make, data):
    store = make(data / "planetoid-citeseer")
    public, full = splits_of(store), splits_of(store, "full")
    test = np.loadtxt(data / "planetoid-citeseer/ind.citeseer.test.index", int)
    expected = dict.fromkeys(test, "test")
    assert public == expected | dict.fromkeys(range(120), "train") | dict.fromkeys(range(120, 620), "val")
    assert full == expected | dict.fromkeys(range(1812), "train") | dict.fromkeys(range(1812, 2312), "val")
    assert np.count_nonzero(~store.labelled) == 15 and not store.features[~store.labelled].any()
    label = labels_of(store)
    agree = [label[u] == label[v] for u, v in pairs_of(store) if u in expected and v in label]
    assert np.mean(agree) > 0.7  # about 0.2 if the test rows were misplaced


def test_raw_cora_equals_its_files(make, data):
    folder = data / "linqs-cora-crlf"
    store = make(edges=folder / "cora.cites", nodes=folder / "cora.content", id="0", label="-1")
    with open(folder / "cora.content", newline="") as file:
        rows = list(csv.reader(file, delimiter="\t"))
    assert labels_of(store) == {int(row[0]): row[-1] for row in rows}
    assert features_of(store) == {int(row[0]): list(map(float, row[1:-1])) for row in rows}


def test_files_named_one_by_one(make, data):
    folder = data / "mlgnc-humloc"
    store = make(
        edges=folder / "edge_list.csv", features=folder / "features.csv", labels=folder / "labels.csv"
    )
    assert np.array_equal(store.labels, np.loadtxt(folder / "labels.csv", delimiter=",")[ids_of(store)])
    assert np.allclose(store.features, np.loadtxt(folder / "features.csv", delimiter=",")[ids_of(store)])
    folder = data / "musae-facebook"
    files = {"nodes": "facebook_target.csv", "edges": "facebook_edges.csv", "features": "facebook.json"}
    store = make(
        **{role: folder / name for role, name in files.items()}, label="page_type", parts=1, float16=True
    )
    assert store.features.shape == (22470, 4714) and labels_of(store)[1] == "government"
