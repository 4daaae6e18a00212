"""Texts and categories whose words give the label away."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.graph import Labels
from dglsamp.store.ingest.encoders import tokens

_LEAST_NODES, _LEAST_CLASS_NODES = 8, 3  # or the agreement may be chance


def _words_of(block: FeatureBlock, nodes: np.ndarray) -> tuple[Any, list[str]]:
    """CSR [nodes, words] of 0 and 1, and the words. Those of the category `spam17` are `spam` and `17`."""
    if block.encoder:
        return block.sparse(nodes).sign(), block.encoder["words"]
    values = pc.replace_substring_regex(pa.array(block.categories), r"(\d+)", r" \1 ")
    words = sorted({word for _, found in tokens.counted(values) for word in found.to_pylist()})
    return (block.sparse(nodes) @ tokens.counts_of(values, words)).sign(), words


def spells_label(block: FeatureBlock, labels: Labels) -> bool:
    """Whether the block, of words or one category, has a telltale word for much of the label.

    Every node of the class has that word. No other node has it, or it is in the class's name and most have not.
    """
    from scipy.sparse import csr_array

    if labels.kind == "number":
        return False
    nodes = np.flatnonzero(labels.labelled)
    present, words = _words_of(block, nodes)
    has_words = np.diff(present.indptr) > 0
    classes = FeatureBlock(labels.values, categories=labels.classes)
    members = (classes.sparse(nodes) if labels.kind == "class" else csr_array(labels.values[nodes] > 0)).T
    members = members.astype(np.float64)
    sizes, count, inside = members @ has_words, has_words.sum(), (members @ present).tocoo()
    always = (inside.data == sizes[inside.row]) & (inside.data >= _LEAST_CLASS_NODES) & (inside.data < count)
    if count < _LEAST_NODES or not always.any():
        return False
    owners, word = inside.row[always], inside.col[always]
    elsewhere = np.bincount(present.indices)[word] - sizes[owners]
    is_name = tokens.counts_of(pa.array(map(str, labels.classes)), words)[owners, word] > 0
    told = np.unique(owners[(elsewhere == 0) | (is_name & (2 * elsewhere <= count - sizes[owners]))])
    return len(told) > 0 and 2 * sizes[told].sum() >= sizes.sum() - sizes.max()
