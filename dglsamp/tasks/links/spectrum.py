"""Where learnt embeddings start. From random ones, a large sparse graph takes many passes to find its communities."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from dglsamp.graph.links import Links
from dglsamp.runtime.keys import derive_key

_PASSES = 7
_SPREAD = 0.2  # of an entry
_SMOOTHING = 0.5  # mean degrees, added to each; else the top vectors would mark small, remote clusters


def start_embeddings(model: Any, links: Links, train: np.ndarray, seed: int) -> None:
    """At the top singular vectors of the training links, over the square roots of the degrees."""
    tables = [model.embedding_table(kind.index) for kind in (links.source, links.target)]
    if all(table is None for table in tables):
        return
    from sklearn.utils.extmath import randomized_svd

    sources, targets, _ = links.from_both_ends(links.all.take(train))
    ends, shape = (
        (sources - links.source.first, targets - links.target.first),
        (links.source.num_nodes, links.target.num_nodes),
    )
    matrix = sp.csr_array((np.ones(len(sources), np.float32), ends), shape).sign()
    if links.source is links.target:
        matrix = matrix.maximum(matrix.T)
    by_row, by_column = (
        sp.diags_array((d + _SMOOTHING * d.mean()) ** -0.5) for d in (matrix.sum(1), matrix.sum(0))
    )
    width = min(model.hidden, *shape)
    left, _, right = randomized_svd(
        by_row @ matrix @ by_column, width, n_iter=_PASSES, random_state=derive_key(seed) % 2**32
    )
    for table, vectors in zip(tables, (left, right.T)):
        if table is not None:
            lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
            rows = vectors / (lengths + lengths.mean()) * (2 * _SPREAD * width**0.5)
            table.data[:, :width] = torch.from_numpy(rows)
