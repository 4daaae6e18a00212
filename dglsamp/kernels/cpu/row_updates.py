"""Adam's step on some rows of a table, in one pass over them."""

import numba
import numpy as np

from dglsamp.kernels.cpu.jit import inner_kernel, kernel, parallel_kernel, share, unsigned


@kernel
def merge_repeats(rows: np.ndarray, grads: np.ndarray, count: int) -> np.ndarray:
    """Add the gradient of a repeated row to its first, in place. Gives the first places, in the table's order."""
    firsts = np.zeros(count, np.int32)
    for place in range(len(rows)):
        if firsts[rows[place]]:
            for column in range(grads.shape[1]):
                grads[firsts[rows[place]] - 1, column] += grads[place, column]
        else:
            firsts[rows[place]] = place + 1
    return firsts[firsts > 0] - 1


@inner_kernel
def _update(
    weights: np.ndarray, mean: np.ndarray, square: np.ndarray, grad: np.ndarray, numbers: tuple
) -> None:
    rate, decay, beta1, beta2, scale, epsilon = numbers
    for k in range(unsigned(len(grad))):
        g = grad[k] + decay * weights[k]
        mean[k], square[k] = g + beta1 * (mean[k] - g), g * g + beta2 * (square[k] - g * g)
        weights[k] -= rate * mean[k] / (np.sqrt(square[k]) * scale + epsilon)


@parallel_kernel
def adam_rows(
    table: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    rows: np.ndarray,
    grads: np.ndarray,
    places: np.ndarray,
    numbers: tuple,
    threads: int,
) -> None:
    """Row `rows[p]` has the gradient `grads[p]`, for p in `places`. `numbers` are float32, with the bias corrected."""
    for part in numba.prange(threads):
        start, stop = share(len(places), part, threads)
        for k in range(start, stop):
            row = rows[places[k]]
            _update(table[row], means[row], squares[row], grads[places[k]], numbers)
