"""Checking what a caller passes, in any of the forms that DGL accepts."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from dglsamp.store.errors import DglsampError

Ids = torch.Tensor | ArrayLike | Mapping[str, torch.Tensor]
Fanout = int | Mapping[Any, int]  # for all relations, or by relation


def _of_the_one_type(value: object, name: str) -> object:
    """DGL takes a dictionary with a value for each node or edge type."""
    if not isinstance(value, Mapping):
        return value
    if len(value) != 1:
        raise DglsampError(f"{name} has {len(value)} types where one is expected")
    return next(iter(value.values()))


def id_array(ids: Ids, noun: str) -> np.ndarray:
    values = _of_the_one_type(ids, f"the dictionary of {noun} ids")
    array = np.atleast_1d(values.cpu().numpy() if isinstance(values, torch.Tensor) else np.asarray(values))
    is_mask = array.dtype in (np.bool_, np.uint8)  # as torch reads them in an index
    if array.ndim != 1 or (len(array) and (is_mask or array.dtype.kind not in "iu")):
        advice = ". For a mask, pass mask.nonzero()[:, 0]" if is_mask else ""
        raise DglsampError(
            f"{noun} ids must be a flat list of integers, not {array.dtype} of shape {array.shape}{advice}"
        )
    return array


def checked_ids(ids: Ids, limit: int, noun: str) -> np.ndarray:
    """A caller's ids as a fresh int64 array. Kernels check no bounds, so everything they index passes here."""
    array = id_array(ids, noun)
    if len(array) and not 0 <= array.min() <= array.max() < limit:
        wrong = array[(array < 0) | (array >= limit)][0]
        raise DglsampError(f"{noun} {wrong} is out of range: there are {limit}, numbered from 0")
    return array.astype(np.int64)


def whole_number(value: object, name: str, least: int) -> int:
    value = _of_the_one_type(value, name)
    if isinstance(value, torch.Tensor) and value.numel() == 1:
        value = value.item()
    if not isinstance(value, numbers.Integral) or not least <= int(value) < 2**31:
        raise DglsampError(f"{name} must be a whole number from {least} to 2^31 - 1, not {value!r}")
    return int(value)


def layer_list(values: object, name: str, least: int, by_relation: bool = False) -> list:
    if not isinstance(values, Iterable) or not (given := list(values)):
        raise DglsampError(f"{name} must list a number for each layer, input layer first")

    def checked(value: object) -> Fanout:
        if by_relation and isinstance(value, Mapping):
            return {relation: checked(size) for relation, size in value.items()}  # type: ignore[misc]
        return whole_number(value, f"each of {name}", least)

    return list(map(checked, given))
