"""The pairs that a link model is asked about."""

import pyarrow as pa
import pytest

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.pairs import read_pairs


@pytest.fixture
def ask(make, tmp_path):
    edges = "buyer,sku,day\n1,7,2024-01-01\n2,1,2024-01-02\n"
    store = make(edges=edges, src="buyer", dst="sku", time="day", src_type="user", dst_type="item")

    def ask(given, ends=("user", "item")):
        if isinstance(given, str):
            (tmp_path / "pairs.csv").write_text(given)
            given = tmp_path / "pairs.csv"
        source, target = map(store.node_type, ends)
        pairs = read_pairs(given, store, source, target)
        return pairs, list(
            zip(source.ids.take(pairs.sources).to_pylist(), target.ids.take(pairs.targets).to_pylist())
        )

    return ask


@pytest.mark.parametrize(
    "given",
    [
        "src,dst\n2,7\n1,1\n2,7\n",
        "Target;Source;label\n7;2;1\n1;1;0\n7;2;1\n",
        "sku,buyer\n7,2\n1,1\n7,2\n",
        "item_id,user_id\n7,2\n1,1\n7,2\n",
        "2 7\n1 1\n2 7\n",
        pa.table({"src": [2.0, 1.0, 2.0], "dst": ["7", "1", "7"]}),
    ],
)
def test_pairs_keep_their_order_and_repeats(ask, given):
    pairs, named = ask(given)
    assert named == [(2, 7), (1, 1), (2, 7)]
    assert pairs.times is None and pairs.given.column_names == ["src", "dst"]
    assert pairs.sources.dtype == pairs.targets.dtype == "int64"


def test_the_stores_own_names_serve_the_reverse_too(ask):
    assert ask("buyer,sku\n2,7\n", ("item", "user"))[1] == [(7, 2)]


@pytest.mark.parametrize("name", ["time", "timestamp", "day"])
def test_times_are_on_the_stores_scale_and_given_as_written(ask, name):
    pairs, _ = ask(f"src,dst,{name}\n2,7,1970-01-02\n")
    assert pairs.times.tolist() == [86_400 * 10**6]
    assert pairs.given.to_pylist() == [{"src": 2, "dst": 7, "time": "1970-01-02"}]


def test_a_store_without_times_only_repeats_them(make):
    store = make(edges="src,dst\nann,bob\n")
    pairs = read_pairs({"src": ["bob"], "dst": ["ann"], "time": [3]}, store, *store.node_types * 2)
    assert (pairs.sources.tolist(), pairs.targets.tolist(), pairs.times) == ([1], [0], None)
    assert pairs.given["time"].to_pylist() == [3]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("src,dst\n1,7\n1,2\n", r"data row 2, column 'dst': the store has no item 2.*1 pair\(s\)"),
        ("left,right\n1,1\n", "calls them src and dst"),
        ("src,dst,when\n1,1,2024-01-01\n", "no column called time, but has 'when'"),
        ("src,dst,time\n1,1,\n", "the time is empty"),
        ("src,dst\n", "it has no pairs"),
    ],
)
def test_what_is_unclear_is_refused(ask, given, message):
    with pytest.raises(DglsampError, match=message):
        ask(given)
