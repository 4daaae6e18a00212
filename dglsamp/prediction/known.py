"""What a run may assume of the graph that it predicts on: which nodes it knows, and which labels."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.interop.graph import Graph
from dglsamp.kernels.cpu.pick import find_positions
from dglsamp.runtime.progress import announce
from dglsamp.runtime.run import Run
from dglsamp.store.format.manifest import SPLIT_CODES
from dglsamp.tasks.context import Known
from dglsamp.tasks.supervised import labelled_split, labels_of
from dglsamp.tasks.targets.base import Target

_MOST_SHIFT = 0.3  # of any class's share, or of a standardised number's mean


def _scheme_in(graph: Graph, saved: dict[str, Any]) -> str | None:
    """The run's split scheme, or the graph's first where it lacks that."""
    return scheme if (scheme := saved["settings"]["split"]) in graph.store.schemes else None


def split_names(graph: Graph, saved: dict[str, Any], nodes: np.ndarray) -> pa.Array:
    """Null for a node without a label, which no split has used."""
    store, names = graph.store, {code: name for name, code in SPLIT_CODES.items()}
    codes = store.split_codes(_scheme_in(graph, saved))[nodes] * store.labelled[nodes]
    return pa.array([names.get(code) for code in range(max(names) + 1)], pa.string()).take(codes)


def _rows_of(ids: pa.ChunkedArray, graph: Graph) -> np.ndarray:
    """-1 for an id that the graph lacks."""
    own = graph.store.ids
    if own.type != ids.type:  # one new id that is no number makes all of them text
        own, ids = own.cast(pa.large_string()), ids.cast(pa.large_string())
    return pc.index_in(ids, value_set=own).fill_null(-1).to_numpy().astype(np.int64)


def known_nodes(run: Run, saved: dict[str, Any], graph: Graph) -> np.ndarray | None:
    """For inputs that are made from ids, the mask of the nodes that were in the graph that trained."""
    trained, settings = saved["store"], saved["settings"]
    if not (saved["reading"]["known_nodes"] and (trained["structure_features"] or settings["walk_inputs"])):
        return None
    if graph.store.fingerprint == trained["fingerprint"] and not settings["inductive"]:
        return None
    kept, known = run.ids(), np.zeros(graph.num_nodes(), bool)
    rows = _rows_of(kept["id"], graph)
    if trained["structure_features"] or _keeps_edges(graph, _rows_of(kept["neighbour"], graph), rows):
        known[rows[rows >= 0]] = True
    return known


def _keeps_edges(graph: Graph, sources: np.ndarray, destinations: np.ndarray) -> bool:
    """Whether most of these edges are in the graph. An unrelated graph may use the same ids, but has other edges."""
    both, topology = (sources >= 0) & (destinations >= 0), graph.topology
    found = find_positions(topology.indptr, topology.indices, sources[both], destinations[both])
    return bool(2 * np.count_nonzero(found >= 0) > len(found))


def known_in(
    graph: Graph, run: Run, saved: dict[str, Any], target: Target, present: np.ndarray | None
) -> Known:
    """`present` is what `known_nodes` gives."""
    (nodes, labels), usual, settings = _labels(saved, graph), saved["known_labels"], saved["settings"]
    if graph.store.fingerprint == saved["store"]["fingerprint"]:
        return Known(nodes, labels, nodes, usual["coverage"])
    if settings["label_hops"]:
        # Such as where only confirmed cases are labelled.
        if len(nodes) and abs(target.mean(labels) - usual["mean"]).max() > _MOST_SHIFT:
            announce(
                "The labels of this store's training nodes are unlike those that trained, so the model reads none"
            )
            nodes, labels = nodes[:0], labels[:0]
        else:
            announce(f"The model reads {len(nodes):,} labels of this store's training nodes")
    trained = nodes[:0]
    if settings["walk_inputs"] and present is not None and present.any():
        kept = run.ids()
        trained = _rows_of(kept["id"].filter(kept["trained"]), graph)
    return Known(nodes, labels, trained[trained >= 0], usual["coverage"], present)


def _labels(saved: dict[str, Any], graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """The graph's training nodes, and their labels in the run's classes. There are none if they mean something else."""
    trained, store, nothing = saved["store"], graph.store, np.empty(0, np.int64)
    columns = _label_column(store.schema), _label_column(trained["schema"])
    if store.label_kind != saved["target"]["kind"] or (all(columns) and columns[0] != columns[1]):
        return nothing, nothing
    nodes = labelled_split(graph, "train", _scheme_in(graph, saved))
    labels = labels_of(graph, nodes)
    if store.label_kind == "number":
        return nodes, labels
    numbers = {str(name): number for number, name in enumerate(trained["classes"])}
    places = np.array([numbers.get(str(name), -1) for name in store.classes])
    if not store.multilabel:
        return nodes[places[labels] >= 0], places[labels][places[labels] >= 0]
    cells = np.zeros((len(nodes), len(numbers)), np.int8)
    cells[:, places[places >= 0]] = labels[:, places >= 0]
    return nodes, cells


def _label_column(schema: dict[str, Any] | None) -> Any:
    """Its name; None for a layout that has no columns."""
    tables = [
        table for nodes in (schema or {}).get("nodes", {}).values() for table in (nodes.get("labels"), nodes)
    ]
    return next((table["label"] for table in tables if isinstance(table, dict) and "label" in table), None)
