"""Finds a few ids among many, without a pass over those."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.arrays import spans
from dglsamp.store.ingest.digests import of_cells
from dglsamp.store.ingest.readers.cells import whole

_PIECE_ROWS = 1 << 14
_INTEGER = r"^(0|-?[1-9]\d{0,18})$"


def _hashes(text: pa.Array) -> np.ndarray:
    if len(text) <= _PIECE_ROWS:
        return of_cells(text).view(np.int64)
    pieces = [of_cells(text[span]) for span in spans(len(text), _PIECE_ROWS)]
    return np.concatenate(pieces).view(np.int64)


def _integers(text: pa.Array) -> pa.Array:
    """Null for what is not written as an int64 is."""
    numbers = pc.if_else(pc.match_substring_regex(text, _INTEGER), text, None).cast(pa.decimal128(19))
    least, most = (pa.scalar(limit, numbers.type) for limit in (-(2**63), 2**63 - 1))
    fits = pc.and_(pc.greater_equal(numbers, least), pc.less_equal(numbers, most))
    return pc.if_else(fits, numbers, None).cast(pa.int64())


class IdIndex:
    """Sorted keys: integers themselves, and hashes of text."""

    def __init__(self, ids: pa.Array) -> None:
        self._ids, self._is_text = ids, not pa.types.is_integer(ids.type)
        keys = self._keys_of(ids)
        self._rows = np.argsort(keys)
        self._keys = keys[self._rows]
        self._are_consecutive = len(ids) and int(self._keys[-1]) - int(self._keys[0]) == len(ids) - 1

    def _keys_of(self, ids: pa.Array) -> np.ndarray:
        return _hashes(ids) if self._is_text else np.asarray(ids.fill_null(0) if ids.null_count else ids)

    def _places(self, keys: np.ndarray) -> np.ndarray:
        if self._are_consecutive and not self._is_text:
            return keys.clip(self._keys[0], self._keys[-1]) - self._keys[0]
        return np.searchsorted(self._keys, keys)

    def find(self, ids: pa.Array) -> np.ndarray:
        """Each id's position, or -1. 7 and "7" are one id."""
        ids = whole(ids)
        if not self._is_text and not pa.types.is_signed_integer(ids.type):
            ids = _integers(ids.cast(pa.large_string()))
        keys = self._keys_of(ids := ids if ids.type == self._ids.type else ids.cast(self._ids.type))
        found, places = np.full(len(ids), -1), self._places(keys)
        pending = np.flatnonzero(np.asarray(ids.is_valid())) if ids.null_count else np.arange(len(ids))
        while len(pending := pending[places[pending] < len(self._keys)]):
            pending = pending[self._keys[places[pending]] == keys[pending]]
            found[pending] = rows = self._rows[places[pending]]
            if not self._is_text or (own := self._ids.take(rows)).equals(wanted := ids.take(pending)):
                break
            pending = pending[np.asarray(pc.not_equal(own, wanted), bool)]
            found[pending] = -1  # another text has that hash
            places[pending] += 1
        return found
