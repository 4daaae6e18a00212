"""Free text as sparse TF-IDF features."""

from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.ingest.encoders import tokens
from dglsamp.store.ingest.encoders.categories import most_frequent
from dglsamp.store.ingest.readers.cells import Column


def fit(name: str, column: Column) -> dict[str, Any]:
    """The words that most texts share, but not all. idf = 1 + ln((1 + texts) / (1 + texts with the word))."""
    seen, texts_with, texts = [], [], 0
    for counts, words in tokens.counted(column):
        seen.append(words)
        texts_with.append(np.bincount(counts.indices, minlength=len(words)))
        texts += int(np.count_nonzero(np.diff(counts.indptr)))
    merged = pa.concat_arrays(seen).dictionary_encode()
    totals = np.bincount(merged.indices, np.concatenate(texts_with), len(merged.dictionary))
    kept = most_frequent(merged.dictionary, totals * (totals < texts))
    idf = 1 + np.log((1 + texts) / (1 + np.asarray(kept["count"])))
    return {"kind": "words", "column": name, "words": kept["value"].to_pylist(), "idf": idf.round(4).tolist()}


def encode(column: Column, encoder: dict[str, Any], where: str) -> FeatureBlock:
    """(1 + ln count) × idf, with each row scaled to unit length, so that long and short texts weigh alike."""
    matrix = tokens.counts_of(column, encoder["words"])
    weights = (1 + np.log(matrix.data, dtype=np.float64)) * np.array(encoder["idf"])[matrix.indices]
    sizes = np.diff(matrix.indptr)
    lengths = np.sqrt(np.add.reduceat(weights**2, matrix.indptr[:-1][sizes > 0]))
    matrix.data[:] = weights / lengths.repeat(sizes[sizes > 0])
    names = [f"{encoder['column']}:{word}" for word in encoder["words"]]
    return FeatureBlock(matrix, where, names, encoder=encoder)
