"""Text as counts of words, in any script."""

import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.arrays import spans
from dglsamp.store.ingest.readers import cells

# Scripts that put no space between words. Their characters, and pairs of them, stand for words.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_PIECE_BYTES = 1 << 24


def is_prose(distinct: pa.Array, is_repeated: bool) -> bool:
    """Whether values are texts or lists of tags, and not names or codes. Short ones that repeat are names."""

    def share(pattern: str) -> float:
        return pc.match_substring_regex(distinct, pattern).true_count / max(len(distinct), 1)

    if share(r"^[\d\s()+./x-]+$") >= 0.5:  # telephone and account numbers
        return False
    is_long = share(rf"(\S\s+\S.*){{3}}|\S[|;]|[{_UNSPACED}]{{8}}") >= 0.5
    return is_long or (not is_repeated and share(rf"\S[\s|;,]+\S|[{_UNSPACED}]{{4}}") >= 0.25)


def _words(pieces: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The words in pieces of text that hold no space, and for each the position of its piece."""
    is_other = pc.invert(pc.string_is_ascii(pieces))
    others = [
        unicodedata.normalize("NFKC", piece).casefold() for piece in pieces.filter(is_other).to_pylist()
    ]
    apart = pc.replace_substring_regex(
        pa.array(others, pieces.type), rf"([{_UNSPACED}]\pM*|\p{{So}})", r" \1 "
    )
    pieces = pc.replace_with_mask(pc.ascii_lower(pieces), is_other, apart)
    lists = pc.ascii_split_whitespace(
        pc.replace_substring_regex(pieces, r"(?:[^\pL\pM\pN\p{So} ]|\x{FE0F})+", " ")
    )
    owners, words = np.asarray(pc.list_parent_indices(lists)), lists.flatten()
    is_word = np.asarray(pc.binary_length(words)) > 0
    owners, words = owners[is_word], words.filter(is_word)
    is_character = np.asarray(pc.match_substring_regex(words, f"^[{_UNSPACED}]"), bool)
    firsts = np.flatnonzero(is_character[:-1] & is_character[1:] & (owners[:-1] == owners[1:]))
    pairs = pc.binary_join_element_wise(words.take(firsts), words.take(firsts + 1), pa.scalar("", words.type))
    return np.append(owners, owners[firsts]), pa.concat_arrays([words, pairs])


def counted(column: cells.Column) -> Iterator[tuple[Any, pa.Array]]:
    """For each run of rows, a CSR array [rows, words] of counts, and its words.

    Only the split at spaces sees all the text. The rest is done once per distinct piece.
    """
    from scipy.sparse import csr_array

    for span in spans(len(column), _PIECE_BYTES * len(column) // max(column.nbytes, 1)):
        text = cells.whole(cells.text(column[span]).cast(pa.large_string())).fill_null("")
        lists = pc.utf8_split_whitespace(text)
        pieces = lists.flatten().dictionary_encode()
        owners, words = _words(pieces.dictionary)
        words = words.dictionary_encode()
        parts = np.ones(len(pieces), np.float32), np.asarray(pieces.indices), np.asarray(lists.offsets)
        by_row = csr_array(parts, (len(text), len(pieces.dictionary)))
        entries = np.ones(len(words), np.float32), (owners, np.asarray(words.indices))
        yield by_row @ csr_array(entries, (len(pieces.dictionary), len(words.dictionary))), words.dictionary


def counts_of(column: cells.Column, vocabulary: list[str]) -> Any:
    """A CSR array [rows, vocabulary] with sorted rows."""
    from scipy.sparse import csr_array, vstack

    known, parts = pa.array(vocabulary, pa.large_string()), []
    for counts, words in counted(column):
        places = np.asarray(pc.index_in(words, known).fill_null(-1))
        found = np.flatnonzero(places >= 0).astype(np.int32)
        choice = csr_array(
            (np.ones(len(found), np.float32), (found, places[found])), (len(words), len(known))
        )
        parts.append((counts @ choice).sorted_indices())
    return csr_array(vstack(parts, "csr"))
