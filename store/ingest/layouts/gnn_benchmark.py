"""The gnn-benchmark .npz file (Shchur et al. 2018): CSR parts `adj_*` and `attr_*`, and `labels`."""

from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Graph
from dglsamp.store.ingest.numbered import matrix_edges, numbered_graph
from dglsamp.store.ingest.readers.files import npz_keys
from dglsamp.store.ingest.readers.inputs import Inputs
from dglsamp.store.ingest.schema import Schema


def matches(path: Path) -> bool:
    return bool({"adj_indptr", "adj_matrix.indptr"} & npz_keys(path))


def read(path: Path, inputs: Inputs, schema: Schema) -> Graph:
    file = inputs.npz(path)

    def matrix(name: str, dense: str) -> object:
        prefix = next((p for p in (f"{name}_", f"{name}_matrix.") if f"{p}indptr" in file.keys), None)
        return file.sparse(prefix) if prefix else file.get(dense)

    adjacency = file.sparse("adj_" if "adj_indptr" in file.keys else "adj_matrix.")
    labels = file.sparse("labels_").toarray() if "labels_indptr" in file.keys else file.get("labels")
    count, edges = adjacency.shape[0], matrix_edges(adjacency, path, weighted=False)
    graph = numbered_graph(count, edges, path, matrix("attr", "attr_matrix"), labels)
    with suppress(DglsampError):  # absent, or pickled and so never loaded
        if (names := file["node_names"]).shape == (count,):
            graph.nodes.columns["name"] = pa.chunked_array([pa.array(names)])
    return graph
