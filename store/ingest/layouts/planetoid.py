"""The Planetoid citation graphs: `ind.<name>.*`, Python 2 pickles read without running anything in them."""

import collections
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import SourceGraph, positions
from dglsamp.store.ingest import arrays, ids, splits
from dglsamp.store.ingest.readers.files import reading
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.schema import Schema

_VALIDATION = 500


class _SparseParts:
    """Receives the attributes of a pickled CSR matrix."""


_GLOBALS = {
    "__builtin__.list": list,
    "collections.defaultdict": collections.defaultdict,
    "numpy.dtype": np.dtype,
    "numpy.ndarray": np.ndarray,
    "numpy.core.multiarray._reconstruct": np.empty(0).__reduce__()[0],
    "scipy.sparse.csr.csr_matrix": _SparseParts,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _GLOBALS:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is never loaded")
        return _GLOBALS[f"{module}.{name}"]


def _load(path: Path) -> Any:
    from scipy.sparse import csr_matrix

    with reading(path, pickle.UnpicklingError, ValueError), open(path, "rb") as file:
        value = _Unpickler(file, encoding="latin1").load()
        if isinstance(value, _SparseParts):
            parts = vars(value)
            value = csr_matrix((parts["data"], parts["indices"], parts["indptr"]), parts["_shape"])
            value.check_format()
    return value


def read(folder: Path, inputs: InputFiles, schema: Schema) -> SourceGraph:
    from scipy.sparse import vstack

    path, *others = sorted(folder.glob("ind.*.graph")) or [folder]
    if others:
        raise DglsampError(f"{folder} holds {path.name} and {others[0].name}. Name one as SOURCE.")
    parts = ("graph", "allx", "tx", "y", "ally", "ty")
    neighbours, allx, tx, y, ally, ty = (_load(inputs.use(path.with_suffix(f".{part}"))) for part in parts)
    test = np.loadtxt(inputs.use(path.with_suffix(".test.index")), np.int64, ndmin=1)
    known, count = len(ally), max(len(neighbours), int(test.max()) + 1)
    one_hot = np.vstack([ally, ty])
    one_hot = np.where(one_hot.any(1, keepdims=True), one_hot, np.nan)  # a row of zeros is no label
    nodes = arrays.numbered_nodes(len(one_hot), folder, vstack([allx, tx]), one_hot)
    # Citeseer's test numbers have gaps: those nodes get zeros and no label.
    nodes = nodes.reordered(positions(np.append(np.arange(known), test), count), ids.row_numbers(count))
    for scheme, train in (("public", len(y)), ("full", max(known - _VALIDATION, len(y)))):
        members = {"train": range(train), "val": range(train, min(train + _VALIDATION, known)), "test": test}
        nodes.splits[scheme] = splits.from_members(members, count, folder)
    pairs = np.array([(node, other) for node, row in neighbours.items() for other in row])
    return SourceGraph.of(nodes, arrays.checked_edges(pairs.T, None, count, folder))
