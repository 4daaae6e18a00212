"""What a run may assume of the graph that it predicts on: which nodes it knows, and which labels."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.features.raw import RawFeatures
from dglsamp.features.typed import TypedReading
from dglsamp.interop.graph import Graph
from dglsamp.kernels.cpu.scan import count_edges
from dglsamp.runtime.progress import announce
from dglsamp.runtime.run import IDS, Run
from dglsamp.store.format.manifest import SPLIT_CODES
from dglsamp.tasks.context import Known
from dglsamp.tasks.supervised import labelled_split, labels_of
from dglsamp.tasks.targets.base import Target

_NONE = np.empty(0, np.int64)


class Familiarity:
    """Of `run`, whose description is `saved`, with `graph`."""

    def __init__(self, run: Run, saved: dict[str, Any], graph: Graph) -> None:
        self.run, self.saved, self.settings, self.graph = run, saved, saved["settings"], graph
        self.is_own_store = graph.store.fingerprint == saved["store"]["fingerprint"]
        # The run's split scheme, or the graph's first where it lacks that.
        self._scheme = (
            self.settings["split"] if self.settings["split"] in graph.examples.source.schemes else None
        )

    @cached_property
    def _table(self) -> pa.Table:
        return self.run.ids()

    @cached_property
    def _rows(self) -> np.ndarray:
        """For each node that the run has kept, the graph's node with its id, or -1."""
        return self._rows_of(self._table["id"])

    @cached_property
    def _kept(self) -> tuple[np.ndarray, np.ndarray]:
        """The graph's nodes whose ids the run has kept, and those of them that trained."""
        if not self.run.has(IDS) and not self.reads_ids:  # before run format 3
            return _NONE, _NONE
        kept, rows = self._table, self._rows
        if "trained" not in kept.column_names:
            return rows[rows >= 0], _NONE
        is_related = self._has_most_edges(self._rows_of(kept["neighbour"]), rows)
        present = rows[rows >= 0] if is_related or self.saved["store"]["structure_features"] else _NONE
        return present, rows[(rows >= 0) & kept["trained"].to_numpy()] if is_related else _NONE

    def _rows_of(self, ids: pa.ChunkedArray) -> np.ndarray:
        """-1 for an id that the graph lacks."""
        own = self.graph.node_names
        if own.type != ids.type:  # one new id that is no number makes all of them text
            own, ids = own.cast(pa.large_string()), ids.cast(pa.large_string())
        return pc.index_in(ids, value_set=own).fill_null(-1).to_numpy().astype(np.int64)

    def _has_most_edges(self, sources: np.ndarray, destinations: np.ndarray) -> bool:
        """An unrelated graph may use the same ids, but has other edges."""
        both, topology = (sources >= 0) & (destinations >= 0), self.graph.topology
        found = count_edges(topology.indptr, topology.indices, sources[both], destinations[both])
        return 2 * found >= np.count_nonzero(both)

    def embedding_slots(self, reading: TypedReading) -> dict[int, np.ndarray]:
        """For each type with embeddings, each node's row among them, or -1."""
        if self.is_own_store:
            return {}
        slots, found = np.full(self.graph.num_nodes(), -1), self._rows >= 0
        slots[self._rows[found]] = self._table["embedding"].to_numpy()[found]
        by_type = np.split(slots, self.graph.types.bounds[1:-1])
        return {number: by_type[number] for number, one in enumerate(reading.nodes) if one.embeddings}

    @property
    def reads_ids(self) -> bool:
        walks = self.saved["store"]["structure_features"] or self.settings["walk_inputs"]
        return self.saved["reading"]["known_nodes"] and walks

    @cached_property
    def present(self) -> np.ndarray | None:
        """For inputs that are made from ids, the mask of the nodes that were in the graph that trained."""
        if not self.reads_ids or (self.is_own_store and not self.settings["inductive"]):
            return None
        return np.isin(np.arange(self.graph.num_nodes()), self._kept[0])

    def splits(self) -> pa.Array:
        """Per node of the type; null without a label. A node that trained stays in `train` in any store."""
        kind, names = self.graph.examples.node_type, {code: name for name, code in SPLIT_CODES.items()}
        if self.saved["examples"]:
            codes, given = np.zeros(kind.num_nodes, np.uint8), self._table["split"].to_numpy()
            found = (given > 0) & np.isin(self._rows, self._kept[0] if len(self._kept[1]) else _NONE)
            codes[self._rows[found] - kind.first] = given[found]
        else:
            codes = kind.split_codes(self._scheme) * kind.labelled
        if not self.is_own_store:
            codes[self._kept[1] - kind.first] = SPLIT_CODES["train"]
        return pa.array([names.get(code) for code in range(max(names) + 1)], pa.string()).take(codes)

    def known(self, target: Target, raw: RawFeatures) -> Known:
        (nodes, labels), usual = self._labels(), self.saved["known_labels"]
        trained = nodes if self.is_own_store else self._kept[1]
        if len(nodes):
            read = target.readable(labels)
            nodes, labels = nodes[read], labels[read]
        if self.settings["label_hops"] and not self.is_own_store:
            mean = np.array(usual["mean"])
            # Such as where only confirmed cases are labelled.
            if len(nodes) and target.is_unlike(target.mean(raw, nodes, labels), mean, len(nodes)):
                announce(
                    "This store's training labels are unlike those that trained, so the model reads none"
                )
                nodes, labels = nodes[:0], labels[:0]
            else:
                announce(f"The model reads {len(nodes):,} labels of this store's training nodes")
        return Known(nodes, labels, trained, usual["coverage"], self.present)

    def _labels(self) -> tuple[np.ndarray, np.ndarray]:
        """The graph's training nodes, and their labels in the run's classes; none if they mean something else."""
        if self.saved["examples"]:
            found = np.flatnonzero(np.isin(self._rows, self._kept[1]))
            labels = self._table["label"].take(found).combine_chunks()
            if self.saved["store"]["multilabel"]:
                return self._rows[found], labels.flatten().to_numpy().reshape(-1, labels.type.list_size)
            return self._rows[found], labels.to_numpy()
        trained, store = self.saved["store"], self.graph.examples.node_type
        ours, theirs = _label_columns(self.graph.store.schema), _label_columns(trained["schema"])
        is_other_column = ours and theirs and ours != theirs and not self.is_own_store
        if store.label_kind != self.saved["target"]["kind"] or is_other_column:
            return _NONE, _NONE
        nodes = labelled_split(self.graph, "train", self._scheme)
        labels = labels_of(self.graph, nodes)
        if store.label_kind == "number" or self.is_own_store:
            return nodes, labels
        numbers = {str(name): number for number, name in enumerate(trained["classes"])}
        places = np.array([numbers.get(str(name), -1) for name in store.classes])
        if not store.multilabel:
            return nodes[places[labels] >= 0], places[labels][places[labels] >= 0]
        cells = np.zeros(
            (len(nodes), len(numbers)), np.int8
        )  # in lists of classes, one that is absent is a no
        cells[:, places[places >= 0]] = labels[:, places >= 0]
        return nodes, cells


def _label_columns(schema: dict[str, Any] | None) -> set[str]:
    """Empty for a layout that has no columns."""
    tables = [
        table for nodes in (schema or {}).get("nodes", {}).values() for table in (nodes.get("labels"), nodes)
    ]
    names: Any = next(
        (table["label"] for table in tables if isinstance(table, dict) and "label" in table), []
    )
    return {names} if isinstance(names, str) else set(names)
