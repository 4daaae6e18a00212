import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import ingest
from dglsamp.store.workspace import parse_memory


@pytest.mark.parametrize(
    ("text", "size"), [("4GB", 4e9), ("1.5 GiB", 1.5 * 2**30), ("500m", 5e8), (10**8, 1e8)]
)
def test_sizes(text, size):
    assert parse_memory(text) == size


@pytest.mark.parametrize("text", ["lots", "4", "-1GB", "1MB"])
def test_bad_sizes(text):
    with pytest.raises(DglsampError, match="--memory"):
        parse_memory(text)


@pytest.mark.parametrize("form", ["{}", "{}000000000", "n{}"])
def test_spilling_gives_the_same_store(make, tmp_path, form):
    rng = np.random.default_rng(0)
    src, dst = np.array([form.format(k) for k in range(1, 3000)])[rng.integers(0, 2999, (2, 200_000))]
    pyarrow.csv.write_csv(
        pa.table({"src": src, "dst": dst, "weight": rng.random(len(src))}), tmp_path / "e.csv"
    )
    assert (
        make(tmp_path / "e.csv", parts=1, memory="16MB").fingerprint
        == make(tmp_path / "e.csv", parts=1).fingerprint
    )


def test_an_input_of_four_times_the_memory_is_never_held(tmp_path):
    rng = np.random.default_rng(0)
    src, dst = rng.integers(0, 20_000, (2, 3_000_000))
    pyarrow.csv.write_csv(pa.table({"src": src, "dst": dst}), tmp_path / "edges.csv")
    np.save(tmp_path / "features.npy", np.ones((20_000, 400), np.float32))
    ingest(tmp_path, tmp_path.parent / "warm.store", parts=1)  # loading the kernels is not the graph's memory
    tracemalloc.start()
    try:
        summary = ingest(tmp_path, tmp_path / "store", parts=1, memory="16MB")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert summary["edge_rows_read"] == len(src) and peak < 16e6
