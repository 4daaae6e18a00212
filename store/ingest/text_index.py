"""A hash table of text ids that holds only their positions."""

import numpy as np
import pyarrow as pa

from dglsamp.store.compiled import compiled
from dglsamp.store.format.manifest import index_dtype
from dglsamp.store.ingest.readers.cells import bytes_of

type Texts = tuple[np.ndarray, np.ndarray]  # as `bytes_of` gives them


@compiled(inline="always")
def _cell(texts: Texts, place: int) -> np.ndarray:
    offsets, letters = texts
    return letters[offsets[place] - offsets[0] : offsets[place + 1] - offsets[0]]


@compiled(inline="always")
def _are_equal(one: np.ndarray, other: np.ndarray) -> bool:
    same = 0
    while len(one) == len(other) and same < len(one) and one[same] == other[same]:
        same += 1
    return same == len(one) == len(other)


@compiled()
def _probe(known: Texts, slots: np.ndarray, wanted: Texts, inserts: bool) -> np.ndarray:
    """Each wanted text's position in `known`, or -1. With `inserts` they are `known`, and fill the `slots`."""
    found, mask = np.empty(len(wanted[0]) - 1, np.int64), len(slots) - 1
    for place in range(len(found)):
        text, mixed = _cell(wanted, place), np.uint64(1)
        for letter in text:
            mixed = (mixed ^ np.uint64(letter)) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
        slot = np.int64(mixed) & mask
        while slots[slot] >= 0 and not _are_equal(_cell(known, slots[slot]), text):
            slot = (slot + 1) & mask
        if inserts:
            slots[slot] = place
        found[place] = slots[slot]
    return found


def _texts(ids: pa.Array) -> Texts:
    """Always read-only, so that one compiled kernel serves maps and requests."""
    offsets, letters = bytes_of(ids)
    offsets.flags.writeable = letters.flags.writeable = False
    return offsets, letters


class TextIndex:
    def __init__(self, ids: pa.LargeStringArray) -> None:
        self._ids = _texts(ids)
        self._slots = np.full(2 << len(ids).bit_length(), -1, index_dtype(len(ids)))
        _probe(self._ids, self._slots, self._ids, True)

    def find(self, ids: pa.Array) -> np.ndarray:
        ids = ids if ids.type == pa.large_string() else ids.cast(pa.large_string())
        found = _probe(self._ids, self._slots, _texts(ids), False)
        return np.where(ids.is_valid(), found, -1) if ids.null_count else found
