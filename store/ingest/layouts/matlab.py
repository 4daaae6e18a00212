"""A MATLAB file with an adjacency matrix, and perhaps features and labels, under their usual names."""

from pathlib import Path
from typing import Any

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Graph
from dglsamp.store.ingest.numbered import matrix_edges, numbered_graph
from dglsamp.store.ingest.readers.files import magic, reading
from dglsamp.store.ingest.readers.inputs import Inputs
from dglsamp.store.ingest.readers.table import listed
from dglsamp.store.ingest.schema import Schema


def matches(path: Path) -> bool:
    return magic(path).startswith(b"MATLAB") or (path.is_file() and path.suffix == ".mat")


def read(path: Path, inputs: Inputs, schema: Schema) -> Graph:
    from scipy import io, sparse

    with reading(path, ValueError, NotImplementedError, io.matlab.MatReadError):
        content = io.loadmat(path, simplify_cells=True)
    arrays = {
        name: value for name, value in content.get("Problem", content).items() if not name.startswith("__")
    }

    def take(*usual: str) -> Any:
        found = [name for name in arrays if name.lower() in usual]
        if found[1:]:
            raise DglsampError(f"{path} holds both {listed(found)}. Save the one that you mean.")
        return arrays.pop(found[0]) if found else None

    adjacency = (
        arrays.popitem()[1] if len(arrays) == 1 else take("a", "adj", "adjacency", "network", "net", "w")
    )
    if adjacency is None:
        raise DglsampError(f"{path} holds {listed(list(arrays))}. Call its adjacency matrix A or network.")
    features, labels = (
        take("x", "features", "feature", "attributes"),
        take("y", "label", "labels", "group", "gnd"),
    )
    if arrays:
        inputs.work.note(f"{path.name}: not read: {listed(list(arrays), 30)}.")
    with reading(path, ValueError):
        edges = matrix_edges(sparse.coo_array(adjacency), path)
    return numbered_graph(
        adjacency.shape[0], edges, path, features, labels.toarray() if sparse.issparse(labels) else labels
    )
