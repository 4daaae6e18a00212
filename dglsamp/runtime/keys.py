"""Random keys. Every draw follows from one, so no generator's state has to be shared or saved."""

import hashlib

import numpy as np


def derive_key(*parts: object) -> int:
    """A 63-bit key from numbers, words and index arrays."""
    digest = hashlib.blake2b(digest_size=8)
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else f"{part},".encode())
    return int.from_bytes(digest.digest(), "little") >> 1
