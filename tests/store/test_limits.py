"""Input that would blow up in size or time is refused, or read, at once."""

import numpy as np
import pytest
from scipy.sparse import coo_matrix

from dglsamp.store.errors import DglsampError
from dglsamp.store.format import writer
from dglsamp.store.ingest import labels
from dglsamp.store.ingest.readers import text
from tests.store.views import features_of

PATH = "src,dst\n0,1\n1,2\n"
HUGE = 10**12


def one_entry(*shape):
    return coo_matrix(([1], ([0], [1])), shape)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"edges": one_entry(HUGE, HUGE)}, "1,000,000,000,000 nodes need"),
        ({"features": one_entry(HUGE, 3)}, "1,000,000,000,000 nodes need"),
        ({"features": one_entry(3, HUGE)}, "has 1,000,000,000,000 features"),
        ({"labels": one_entry(3, HUGE)}, "has 1,000,000,000,000 classes"),
        ({"labels": np.arange(labels.MOST_CLASSES + 1)}, "has 100,001 classes"),
        ({"labels": one_entry(10**6, 10**5 - 1).astype(bool)}, "nodes by 99,999 classes need"),
        ({"labels": '{"0": [[1]], "1": [[2]]}\n'}, "a class or a list of classes"),
        ({"features": "[" * 10**5 + "\n"}, "cannot be read"),
        ({"nodes": "1," * 10**5 + "1\n"}, "has 100,001 columns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_too_large_is_refused(make, options, message):
    with pytest.raises(DglsampError, match=message):
        make(**{"edges": PATH, **options})


def test_an_endless_line_is_refused(make, monkeypatch):
    monkeypatch.setattr(text, "LONGEST_LINE", 1000)
    with pytest.raises(DglsampError, match="has a line of more than"):
        make(edges="x" * 2 * 10**6 + "\n")
    assert make(edges=b"src,dst\r" + b"1,2\r" * 300_000, memory="16MB").num_edges == 2


def test_a_long_cell_does_not_end_the_sample(make):
    vector = " ".join(["0.25"] * 30_000)
    store = make(edges=PATH, features="id,x\n" + "".join(f"{k},{vector}\n" for k in range(3)))
    assert features_of(store)[2] == [0.25] * 30_000


@pytest.mark.parametrize("cell", ["123 " * 50, "1,2," * 50, "1" * 10**5], ids=["spaces", "commas", "digits"])
def test_text_that_is_nearly_numbers_is_judged_at_once(make, cell):
    store = make(edges=PATH, nodes="id;note\n" + "".join(f"{k};{cell}x{k}\n" for k in range(3)))
    assert store.summary["left_out_columns"] == ["note"]


def test_any_large_memory_will_do(make):
    assert make(edges="src,dst\na,b\n", memory="9" * 400 + "TB").num_nodes == 2


def test_running_out_of_memory_is_a_message(make, monkeypatch):
    monkeypatch.setattr(writer.Writer, "edges", lambda *_: np.empty(2**60, np.uint8))
    with pytest.raises(DglsampError, match="ran out of memory"):
        make(edges=PATH)
