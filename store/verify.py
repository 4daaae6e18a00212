"""A full check of a store: every checksum, then every invariant of the format."""

import hashlib
import os
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dglsamp.store.arrays import runs
from dglsamp.store.format import manifest as fmt
from dglsamp.store.format.features import mixed, row_hashes
from dglsamp.store.format.pieces import PiecedRows
from dglsamp.store.graph import positions, tie_order
from dglsamp.store.progress import Report, silent
from dglsamp.store.reader import Store
from dglsamp.store.types import NodeType, Relation
from dglsamp.store.workspace import in_threads


def verify_checksums(store: Store, report: Report, skipped: Collection[str] = ()) -> None:
    names = [name for name in store.files if name not in skipped]
    digests = in_threads(lambda name: hashlib.sha256(store.files[name]).hexdigest(), names)
    for done, (name, digest) in enumerate(zip(names, digests)):
        report("Checking the checksums", done / len(names))
        store.require(
            digest == store.manifest["files"][name]["sha256"], f"{name} does not match its checksum"
        )


def _row_times(nodes: NodeType, rows: np.ndarray) -> np.ndarray:
    return np.full(len(rows), fmt.ALWAYS) if nodes.times is None else nodes.times[rows]


def _parts(nodes: NodeType) -> np.ndarray:
    return np.arange(len(nodes.part_bounds) - 1, dtype=np.int32).repeat(np.diff(nodes.part_bounds))


def _verify_relation(store: Store, one: Relation, report: Report) -> tuple[int, int]:
    """Returns a hash of its edges that ignores their order, and the same for the edges turned round."""
    source, target = store.node_types[one.source], store.node_types[one.target]
    source_parts, target_parts = _parts(source), _parts(target)
    ranks = None if store.times is None else positions(tie_order(source.ids), source.num_nodes)
    done = cut = forward = backward = 0
    sizes = Counter[str]()
    for dst, places in store.edge_places(one):
        report("Checking the edges", (one.index + done / max(one.num_edges, 1)) / len(store.relations))
        src = store.indices[places] - source.first
        store.require(source is not target or (src != dst).all(), "it holds a self-loop")
        words = row_hashes(one.feature_blocks, np.arange(done, done + len(src)))
        is_rising = np.diff(src if ranks is None else ranks[src]) >= (0 if one.timed or one.encoding else 1)
        if store.times is not None:
            times, earliest = store.times[places], _row_times(source, src)
            is_sound = (times >= earliest) & (times != fmt.NEVER) if one.timed else times == earliest
            store.require(is_sound.all(), f"an edge of {one.name} has a time that its source rules out")
            is_rising = np.where(times[1:] == times[:-1], is_rising, times[1:] > times[:-1])
            words.append(np.maximum(times, _row_times(target, dst)))  # an edge and its reverse agree on this
        store.require((is_rising | (np.diff(dst) > 0)).all(), "a segment is unsorted or holds a repeat")
        if store.weights is not None:
            weights = np.abs(store.weights[places])
            store.require(
                one.weighted or (weights == 1).all(), f"{one.name} has weights, and should have none"
            )
            words.append(weights.view(np.uint32))
        if store.edge_splits is not None:
            words.append(store.edge_splits[places])
            sizes.update(fmt.split_sizes(words[-1]))
        done, cut = done + len(src), cut + int(np.count_nonzero(source_parts[src] != target_parts[dst]))
        if one.reverse is not None:
            forward += int(mixed(src, dst, *words).sum())
            backward += int(mixed(dst, src, *words).sum())
    store.require(cut == store.manifest["edge_types"][one.index]["cut"], "the edge cut is not the manifest's")
    store.require(sizes == Counter(one.split_sizes), f"the split of {one.name} is not the manifest's")
    return forward % 2**64, backward % 2**64


def _verify_edges(store: Store, report: Report) -> None:
    store.require(
        len({len(one.part_bounds) for one in store.node_types}) == 1,
        "the types differ in their number of partitions",
    )
    store.require(store.part_sizes.min() > 0, "a partition is empty")
    hashes = [_verify_relation(store, one, report) for one in store.relations]
    for one in store.relations:
        _verify_features(store, one)
        if one.reverse is None:
            store.require(len(store.relations) == 1, f"{one.name} has no reverse")
            continue
        reverse = store.relations[one.reverse]
        is_paired = (reverse.source, reverse.target, reverse.reverse) == (one.target, one.source, one.index)
        store.require(
            is_paired and hashes[one.index][0] == hashes[one.reverse][1],
            f"an edge of {one.name} lacks its reverse, or differs from it in weight, time, features or split",
        )


def _verify_features(store: Store, owner: NodeType | Relation) -> None:
    for block in owner.feature_blocks:
        values = block.values.data if block.kind == "sparse" else block.values
        if isinstance(values, PiecedRows):
            store.require(np.bincount(values.places).max(initial=1) == 1, "two rows have the same place")
        finite = all(np.isfinite(values[span]).all() for span in runs(values))
        store.require(finite, "a feature is not finite")


def _verify_nodes(store: Store, nodes: NodeType) -> None:
    store.require(pc.count_distinct(nodes.ids).as_py() == nodes.num_nodes, "two rows have the same id")
    _verify_features(store, nodes)
    store.require(nodes.times is None or nodes.times.max(initial=0) != fmt.NEVER, "a row's time is empty")
    store.require(
        nodes.dates is None or nodes.dates.shape[1] == len(nodes.date_names), "dates lack their names"
    )
    if nodes.labels is not None and not nodes.multilabel:
        known = np.isfinite(nodes.labels) if nodes.label_kind == "number" else nodes.labels >= 0
        store.require(np.array_equal(known, nodes.labelled), "labels and their mask disagree")
    for scheme in nodes.schemes:
        codes = nodes.split_codes(scheme)
        store.require(codes.max(initial=0) <= len(fmt.SPLIT_CODES), "a split code is unknown")
        store.require(
            nodes.labels is None or not codes[~nodes.labelled].any(), "a split holds an unlabelled node"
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
    for nodes in store.node_types:
        _verify_nodes(store, nodes)
    info = store.info()
    return {"ok": True, "files": len(store.files)} | {
        key: info[key] for key in ("store", "bytes", "fingerprint")
    }
