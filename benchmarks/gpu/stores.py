"""The small stores that the checks train on."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
import yaml

import dglsamp

NODES, CLASSES = 6000, 6
_FEW_TAGS, _MANY_TAGS = 60, 18_000  # only the larger table of embeddings gets sparse gradients


def _write_plain(folder, rng):
    """One weighted graph of communities, with its features in each form."""
    labels, src = np.arange(NODES) % CLASSES, rng.integers(NODES, size=40_000)
    steps = CLASSES * (rng.random(len(src)) ** 3 * NODES // CLASSES).astype(int)
    dst = (src + steps + (rng.random(len(src)) < 0.2)) % NODES
    edges = pa.table({"src": src, "dst": dst, "weight": rng.random(len(src)) + 0.1})
    dense = (np.eye(CLASSES, 50)[labels] + rng.normal(size=(NODES, 50))).astype(np.float32)
    words = rng.integers(1000, size=(NODES, 8)) * CLASSES
    words += np.where(rng.random((NODES, 8)) < 0.5, labels[:, None], 0)
    sparse = sp.csr_array(
        (np.ones(words.size, np.float32), words.ravel(), np.arange(NODES + 1) * 8), (NODES, 6000)
    )
    sparse.sum_duplicates()
    nodes = pa.table({"id": np.arange(NODES), "label": labels})
    for name, features in (("dense", dense), ("float16", dense.astype(np.float16)), ("sparse", sparse)):
        dglsamp.ingest(output=folder / name, edges=edges, nodes=nodes, features=features, parts=24)


def _write_shop(path, rng, tags, timed):
    """A customer's class shows in their orders, and in the tags that they follow, which have no features."""
    labels, buyers = np.arange(NODES) % CLASSES, rng.integers(NODES, size=6 * NODES)
    followers = rng.integers(NODES, size=6 * NODES)
    # Some labels are wrong, or the loss would near zero, where rounding changes it by a large share.
    noisy = (labels + (rng.random(NODES) < 0.15)) % CLASSES
    tables = {
        "customer": {"id": np.arange(NODES), "age": rng.normal(size=NODES), "label": noisy},
        "order": {
            "id": np.arange(len(buyers)),
            "customer": buyers,
            "total": rng.lognormal(size=len(buyers)),
            "aisle": np.array(list("abcdef"))[(buyers + (rng.random(len(buyers)) < 0.2)) % CLASSES],
        },
        "follows": {
            "src": followers,
            "dst": rng.integers(tags // CLASSES, size=len(followers)) * CLASSES + labels[followers],
        },
    }
    nodes = {"customer": {"id": "id"}, "order": {"id": "id", "keys": {"customer": "customer"}}, "tag": {}}
    edges = {"follows": {"src": "src", "src_type": "customer", "dst": "dst", "dst_type": "tag"}}
    parts = nodes | edges
    if timed:
        for name, first, last in (("customer", 60, 100), ("order", 0, 80), ("follows", 0, 80)):
            days = rng.integers(first, last, len(next(iter(tables[name].values()))))
            tables[name]["at"] = np.datetime64("2024-01-01", "us") + days * np.timedelta64(1, "D")
            parts[name]["time"] = "at"
        tables["follows"]["stars"] = rng.normal(size=len(followers))
        examples = {"id": np.arange(NODES), "time": tables["customer"].pop("at")}
        del parts["customer"]["time"]
        examples["label"] = tables["customer"].pop("label")
        pq.write_table(pa.table(examples), examples_of(path))
    files = path.with_suffix(".files")
    files.mkdir()
    for name, table in tables.items():
        parts[name]["file"] = f"{name}.parquet"
        pq.write_table(pa.table(table), files / parts[name]["file"])
    (files / "schema.yaml").write_text(yaml.safe_dump({"nodes": nodes, "edges": edges}, sort_keys=False))
    dglsamp.ingest(files / "schema.yaml", path, parts=24)


def examples_of(store):
    """The file that has a timed store's labels."""
    return store.with_suffix(".parquet")


def write(folder):
    rng = np.random.default_rng(0)
    _write_plain(folder, rng)
    _write_shop(folder / "typed", rng, _FEW_TAGS, timed=False)
    _write_shop(folder / "embedded", rng, _MANY_TAGS, timed=False)
    _write_shop(folder / "timed", rng, _FEW_TAGS, timed=True)
