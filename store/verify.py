"""A full check of a store: every checksum, then every invariant of the format."""

import hashlib
import os
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dglsamp.store.arrays import CHUNK_BYTES, spans
from dglsamp.store.format import manifest as fmt
from dglsamp.store.graph import Edges
from dglsamp.store.progress import Report, silent
from dglsamp.store.reader import Store
from dglsamp.store.workspace import in_threads


def verify_checksums(store: Store, report: Report) -> None:
    digests = in_threads(lambda file: hashlib.sha256(file).hexdigest(), store.files.values())
    for done, (name, digest) in enumerate(zip(store.files, digests)):
        report("Checking the checksums", done / len(store.files))
        store.require(
            digest == store.manifest["files"][name]["sha256"], f"{name} does not match its checksum"
        )


def _edge_hash(src: np.ndarray, dst: np.ndarray, weights: np.ndarray | None) -> int:
    """A sum of mixed 64-bit words, which does not depend on the order of the edges."""
    mixed = np.zeros(len(src), np.uint64)
    for word in (src, dst) if weights is None else (src, dst, np.abs(weights).view(np.uint32)):
        mixed = (mixed + word.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return int(mixed.sum())


def _verify_edges(store: Store, report: Report) -> None:
    sizes = np.diff(store.part_bounds)
    store.require(sizes.min() > 0, "a partition is empty")
    part = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
    done = cut = imbalance = 0
    for src, dst, weights in Edges.from_csc(store.indptr, store.indices, store.weights):
        report("Checking the edges", done / max(store.num_edges, 1))
        store.require((src != dst).all(), "it holds a self-loop")
        store.require(((np.diff(src) > 0) | (np.diff(dst) > 0)).all(), "a row is unsorted or holds a repeat")
        done, cut = done + len(src), cut + int(np.count_nonzero(part[src] != part[dst]))
        if not store.directed:
            imbalance += _edge_hash(src, dst, weights) - _edge_hash(dst, src, weights)
    store.require(
        imbalance % 2**64 == 0, "an undirected edge lacks its reverse, or differs from it in weight"
    )
    store.require(cut == store.manifest["edge_types"][0]["cut"], "the edge cut is not the manifest's")


def _verify_nodes(store: Store) -> None:
    store.require(pc.count_distinct(store.ids).as_py() == store.num_nodes, "two rows have the same id")
    for block in store.feature_blocks:
        flat = block.values.data if block.kind == "sparse" else block.values.reshape(-1)
        finite = all(np.isfinite(flat[span]).all() for span in spans(len(flat), CHUNK_BYTES))
        store.require(finite, "a feature is not finite")
    if store.labels is not None and not store.multilabel:
        known = np.isfinite(store.labels) if store.label_kind == "number" else store.labels >= 0
        store.require(np.array_equal(known, store.labelled), "labels and their mask disagree")
    for scheme in store.schemes:
        codes = store.split_codes(scheme)
        store.require(codes.max() <= len(fmt.SPLIT_CODES), "a split code is unknown")
        store.require(
            store.labels is None or not codes[~store.labelled].any(), "a split holds an unlabelled node"
        )


def verify(path: str | os.PathLike, progress: Report | None = None) -> dict[str, Any]:
    """Raise DglsampError at the first fault; otherwise say what was checked."""
    store, report = Store(path), progress or silent
    verify_checksums(store, report)
    store.require(
        store.fingerprint == fmt.fingerprint(store.manifest), "the fingerprint is not its content's"
    )
    _verify_edges(store, report)
    report("Checking the nodes")
    _verify_nodes(store)
    info = store.info()
    return {"ok": True, "files": len(store.files)} | {
        key: info[key] for key in ("store", "bytes", "fingerprint")
    }
