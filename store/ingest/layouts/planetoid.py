"""The Planetoid citation graphs: `ind.<name>.*`, Python 2 pickles read without running anything in them."""

import collections
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Graph, Labels, positions
from dglsamp.store.ingest.numbered import checked_edges, numbered_graph
from dglsamp.store.ingest.readers.inputs import Inputs
from dglsamp.store.ingest.schema import Schema
from dglsamp.store.ingest.splits import from_members

_VALIDATION = 500


class _SparseParts:
    """Receives the attributes of a pickled CSR matrix."""


_GLOBALS = {
    ("__builtin__", "list"): list,
    ("collections", "defaultdict"): collections.defaultdict,
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): np.ndarray,
    ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
    ("scipy.sparse.csr", "csr_matrix"): _SparseParts,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _GLOBALS:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is never loaded")
        return _GLOBALS[module, name]


def _load(path: Path) -> Any:
    from scipy.sparse import csr_matrix

    with open(path, "rb") as file:
        try:
            value = _Unpickler(file, encoding="latin1").load()
        except (pickle.UnpicklingError, EOFError, TypeError, AttributeError) as error:
            raise DglsampError(
                f"{path} is not a Planetoid file: {error}. Use the published files."
            ) from error
    if isinstance(value, _SparseParts):
        parts = vars(value)
        value = csr_matrix((parts["data"], parts["indices"], parts["indptr"]), parts["_shape"])
        value.check_format()
    return value


def matches(path: Path) -> bool:
    return path.match("ind.*.graph") or any(path.glob("ind.*.graph"))


def read(folder: Path, inputs: Inputs, schema: Schema) -> Graph:
    from scipy.sparse import vstack

    found = sorted(folder.glob("ind.*.graph")) or [folder]
    if len(found) > 1:
        names = ", ".join(path.name for path in found)
        raise DglsampError(f"{folder} holds several graphs. Name one as SOURCE: {names}.")
    neighbours, allx, tx, y, ally, ty = (
        _load(inputs.use(found[0].with_suffix(f".{part}")))
        for part in ("graph", "allx", "tx", "y", "ally", "ty")
    )
    test = np.loadtxt(inputs.use(found[0].with_suffix(".test.index")), np.int64, ndmin=1)
    known, count = len(ally), max(len(neighbours), int(test.max()) + 1)

    src = np.repeat(list(neighbours), [len(row) for row in neighbours.values()])
    dst = np.array([node for row in neighbours.values() for node in row], np.int64)
    graph = numbered_graph(count, checked_edges(src, dst, None, count, folder), folder)
    one_hot = np.vstack([ally, ty])
    labelled = one_hot.sum(1) > 0
    classes = np.where(labelled, one_hot.argmax(1), -1).astype(np.int32)
    described = numbered_graph(
        len(one_hot),
        graph.edges,
        folder,
        vstack([allx, tx]),
        Labels(classes, labelled, [*range(ty.shape[1])]),
    )
    # Citeseer's test numbers have gaps: those nodes get zeros and no label.
    graph.nodes = described.nodes.reordered(
        positions(np.append(np.arange(known), test), count), graph.nodes.ids
    )
    for scheme, train in (("public", len(y)), ("full", max(known - _VALIDATION, len(y)))):
        val = np.arange(train, min(train + _VALIDATION, known))
        graph.nodes.splits[scheme] = from_members(
            {"train": range(train), "val": val, "test": test}, count, folder
        )
    return graph
