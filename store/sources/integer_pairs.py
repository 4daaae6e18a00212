"""The fast way through the commonest edge list: lines that start with two plain integers."""

import numpy as np

from dglsamp.store.compiled import compiled

_NEWLINE, _RETURN, _QUOTE, _ZERO, _NINE = b'\n\r"09'


@compiled()
def _parse(text: np.ndarray, separator: int, width: int, pairs: np.ndarray) -> int:
    """Fill `pairs` [2, rows] from text that ends in a newline. Returns the rows; -1 if one is unusual."""
    place = row = 0
    while place < len(text):
        for column in range(2):
            start, value = place, 0
            while _ZERO <= text[np.uint64(place)] <= _NINE:
                value = value * 10 + (text[np.uint64(place)] - _ZERO)
                place += 1
            if not 0 < place - start <= 18 or (text[start] == _ZERO and place - start > 1):
                return -1  # `007` is not the node `7`
            if column + 1 < width:
                if text[place] != separator:
                    return -1
                place += 1
            pairs[column, row] = value
        cells = min(width, 3)
        while width > 2 and text[place] != _NEWLINE and text[place] != _RETURN and text[place] != _QUOTE:
            cells += text[place] == separator
            place += 1
        place += text[place] == _RETURN
        if text[place] != _NEWLINE or cells != width:
            return -1
        place += 1
        row += 1
    return row


def parse_pairs(block: bytes, separator: str, width: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The first two of `width` columns, or None unless every line is plain."""
    if not block.endswith(b"\n"):
        block += b"\n"
    pairs = np.empty((2, len(block) // 4 + 1), np.int64)
    rows = _parse(np.frombuffer(block, np.uint8), ord(separator), width, pairs)
    if rows < 0:
        return None
    dtype = np.int32 if pairs[:, :rows].max() < 2**31 else np.int64
    return pairs[0, :rows].astype(dtype), pairs[1, :rows].astype(dtype)
