"""Free text as words, beside scikit-learn's TF-IDF, and as a model's embeddings."""

import sys
import types

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from dglsamp.store.errors import DglsampError
from tests.store.views import by_id, table_of


def sentences(count, seed):
    rng = np.random.default_rng(seed)
    words = [rng.choice(["Red", "red,", "(café)", "don't", "Мир"]) for _ in range(count)]
    return [" ".join([word, *(f"w{k}" for k in rng.zipf(1.3, 8) % 900)]) for word in words]


def test_words_are_tf_idf_today_and_tomorrow(make):
    texts, later = sentences(300, 0), sentences(40, 1)
    oracle = TfidfVectorizer(token_pattern=r"\w+", min_df=2, max_df=299, sublinear_tf=True).fit(texts)
    today = make(**table_of(note=[*texts, "", None]))
    assert today.feature_names == [f"note:{word}" for word in oracle.get_feature_names_out()]
    assert today.encoding[0]["kind"] == "sparse"
    np.testing.assert_allclose(by_id(today), oracle.transform([*texts, "", ""]).toarray(), atol=1e-4)
    for found in (
        by_id(make(**table_of(note=later), like=today)),
        by_id(make(**table_of(note=later)), today),
    ):
        np.testing.assert_allclose(found, oracle.transform(later).toarray(), atol=1e-4)


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        (["Action|Sci-Fi", "Drama|Action", "Drama|War"], ["action", "drama"]),
        (["STRASSE cafe\u0301 a", "Straße café b", "c d"], ["café", "strasse"]),
        (["हिन्दी भाषा", "हिन्दी फ़िल्म", "और कुछ"], ["हिन्दी"]),
        (["我爱北京啊", "北京很大的", "天气不错呀"], ["京", "北", "北京"]),
    ],
)
def test_words_in_any_script(make, texts, words):
    assert make(**table_of(t=texts)).feature_names == [f"t:{word}" for word in words]


class LetterCounts:
    """Stands for a sentence-transformers model, whose name is the letters that it counts."""

    def __init__(self, name, trust_remote_code, **_):
        assert not trust_remote_code
        if not name.isalpha():
            raise OSError("no such model")
        self.letters = name

    def encode(self, texts, normalize_embeddings, **_):
        counts = np.array([[text.count(letter) + 1 for letter in self.letters] for text in texts])
        return counts / np.linalg.norm(counts, axis=1, keepdims=True) ** normalize_embeddings


def test_a_model_embeds_text(make, monkeypatch):
    monkeypatch.setitem(
        sys.modules, "sentence_transformers", types.SimpleNamespace(SentenceTransformer=LetterCounts)
    )
    texts, later = sentences(30, 0), sentences(20, 1)
    today, embed = make(**table_of(note=[*texts, ""]), text_model="wed"), LetterCounts("wed", False).encode
    np.testing.assert_allclose(by_id(today), [*embed(texts, True), [0, 0, 0]], atol=1e-6)
    for found in (
        by_id(make(**table_of(note=later), like=today)),
        by_id(make(**table_of(note=later)), today),
    ):
        np.testing.assert_allclose(found, embed(later, True), atol=1e-6)
    (block,) = make(**table_of(note=later)).features_like(today.encoding)
    np.testing.assert_allclose(block.values, embed(later, True), atol=1e-6)  # as kernels read it
    with pytest.raises(DglsampError, match="not the one that encoded 'note'"):
        make(**table_of(note=later), like=today, text_model="foo")
    with pytest.raises(DglsampError, match="cannot be loaded: no such model"):
        make(**table_of(note=later), text_model="a/b")
    with pytest.raises(DglsampError, match="No column is free text"):
        make(**table_of(x=[0.5, 1.5]), text_model="wed")


def test_a_model_needs_the_extra(make, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(DglsampError, match=r"pip install 'dglsamp\[text\]'"):
        make(**table_of(note=sentences(30, 0)), text_model="any")
