"""Numbers integer ids of any size as they appear, with a hash table that lasts between chunks."""

import numpy as np

from dglsamp.store.compiled import compiled
from dglsamp.store.format.manifest import index_dtype


@compiled()
def _number(values: np.ndarray, slots: np.ndarray, ids: np.ndarray, count: int, codes: np.ndarray) -> int:
    """`slots` holds positions in `ids`, or -1, and has room for every value. Returns the new count of ids."""
    mask = len(slots) - 1
    for place, value in enumerate(values):
        mixed = np.uint64(value) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
        slot = np.int64(mixed ^ (mixed >> np.uint64(32))) & mask
        while slots[slot] >= 0 and ids[slots[slot]] != value:
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            slots[slot], ids[count] = count, value
            count += 1
        codes[place] = slots[slot]
    return count


class Numbering:
    def __init__(self) -> None:
        self._slots, self._ids, self._count = np.empty(0, np.int32), np.empty(0, np.int64), 0

    @property
    def ids(self) -> np.ndarray:
        return self._ids[: self._count]

    def codes(self, values: np.ndarray) -> np.ndarray:
        """Each value's position in `ids`, which grows by the new ones."""
        if self._count + len(values) > len(self._ids):
            known, room = self.ids, 1 << (self._count + len(values)).bit_length()
            self._slots, self._ids = np.full(2 * room, -1, index_dtype(room)), np.empty(room, np.int64)
            self._count = 0
            self.codes(known)
        codes = np.empty(len(values), self._slots.dtype)
        self._count = _number(values.astype(np.int64), self._slots, self._ids, self._count, codes)
        return codes
