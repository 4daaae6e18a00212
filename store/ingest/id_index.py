"""Finds a few ids among many, without a pass over those."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_INTEGER = r"^(0|-?[1-9]\d{0,18})$"


def _integers(text: pa.Array) -> pa.Array:
    """Null for what is not written as an int64 is."""
    numbers = pc.if_else(pc.match_substring_regex(text, _INTEGER), text, None).cast(pa.decimal128(19))
    least, most = (pa.scalar(limit, numbers.type) for limit in (-(2**63), 2**63 - 1))
    fits = pc.and_(pc.greater_equal(numbers, least), pc.less_equal(numbers, most))
    return pc.if_else(fits, numbers, None).cast(pa.int64())


class _IntegerIndex:
    def __init__(self, ids: pa.Array) -> None:
        self._rows = np.argsort(ids)
        self._sorted = np.asarray(ids)[self._rows]
        self._are_consecutive = len(ids) and int(self._sorted[-1]) - int(self._sorted[0]) == len(ids) - 1

    def find(self, ids: pa.Array) -> np.ndarray:
        if not len(self._sorted):
            return np.full(len(ids), -1)
        ids = ids if pa.types.is_signed_integer(ids.type) else _integers(ids.cast(pa.large_string()))
        wanted = np.asarray(ids.fill_null(0) if ids.null_count else ids, np.int64)
        inside = np.minimum(np.maximum(wanted, self._sorted[0]), self._sorted[-1])
        places = inside - self._sorted[0] if self._are_consecutive else self._sorted.searchsorted(inside)
        found = np.where(self._sorted[places] == wanted, self._rows[places], -1)
        return np.where(ids.is_valid(), found, -1) if ids.null_count else found


def finder(known: pa.Array) -> Callable[[pa.Array], np.ndarray]:
    """A function from ids to their int64 positions among the distinct ids `known`, or -1. 7 and "7" are one id."""
    if pa.types.is_integer(known.type):
        return _IntegerIndex(known).find
    from dglsamp.store.ingest.text_index import TextIndex  # imports Numba

    return TextIndex(known).find
