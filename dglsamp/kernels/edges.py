"""Looking edges up in CSC arrays whose rows are sorted."""

import numpy as np

from dglsamp.kernels.jit import kernel


@kernel
def find_positions(
    indptr: np.ndarray, indices: np.ndarray, sources: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """The position of each edge source -> target, or -1."""
    found = np.full(len(sources), -1, np.int64)
    for i in range(len(sources)):
        start, end = indptr[targets[i]], indptr[targets[i] + 1]
        at = start + np.searchsorted(indices[start:end], sources[i])
        if at < end and indices[at] == sources[i]:
            found[i] = at
    return found
