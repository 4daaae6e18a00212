"""Noticing that a DGLGraph's edge weights have changed since a table was made from them."""

from __future__ import annotations

from itertools import count

import numpy as np
import torch

_WINDOW = 1 << 18  # weights compared at a time; comparing all would cost a large graph more than a batch does


def _version(tensor: torch.Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version


def _numbers(tensor: torch.Tensor) -> np.ndarray:
    tensor = tensor.detach()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy().reshape(-1)


class Watch:
    """Torch counts its own writes to a tensor, but not those through NumPy or `.data`, so a copy is kept too."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor, self._version = tensor, _version(tensor)
        self._copy, self._turns = _numbers(tensor).copy(), count()

    def holds(self, tensor: torch.Tensor, places: np.ndarray | slice | None = None) -> bool:
        """Whether `tensor` is as it was, at `places` or else in the next of the windows that cover it."""
        if tensor is not self._tensor or _version(tensor) != self._version:
            return False
        if places is None:
            start = next(self._turns) % max(1, -(-len(self._copy) // _WINDOW)) * _WINDOW
            places = slice(None) if tensor.requires_grad else slice(start, start + _WINDOW)
        return np.array_equal(_numbers(tensor)[places], self._copy[places])
