import itertools

import numpy as np
import pytest

from dglsamp.store.ingest import ingest
from dglsamp.store.reader import Store
from dglsamp.store.verify import verify


@pytest.fixture
def make(tmp_path):
    """Ingest and verify. A file's content may stand for the file: bytes, or text with a line break."""
    numbers = itertools.count()

    def make(source=None, **options):
        folder = tmp_path / f"case-{next(numbers)}"
        folder.mkdir()
        for name, value in options.items():
            if isinstance(value, bytes) or (isinstance(value, str) and "\n" in value):
                options[name] = folder / f"{name}.{'json' if value[:1] in ('{', '[') else 'csv'}"
                options[name].write_bytes(value if isinstance(value, bytes) else value.encode())
        summary = ingest(source, folder / "store", **options)
        verify(folder / "store")
        store = Store(folder / "store")
        store.summary = summary
        return store

    return make


@pytest.fixture
def tables():
    """Options for a small graph with a bit of everything."""
    rng = np.random.default_rng(0)
    count = 60
    ids = np.array([f"n{k}" for k in rng.permutation(count)])
    edges = {"src": rng.choice(ids, 300), "dst": rng.choice(ids, 300), "weight": rng.integers(0, 9, 300) / 2}
    nodes = {
        "id": ids,
        "size": rng.integers(0, 99, count) / 4,
        "colour": rng.choice(["red", "green"], count),
        "note": [f"free text {k}" for k in range(count)],
        "label": rng.choice(["cat", "dog", "eel", ""], count),
    }
    return {"edges": edges, "nodes": nodes}
