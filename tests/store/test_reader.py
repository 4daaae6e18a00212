"""What opening, using and verifying a store promise, whole or damaged."""

import hashlib
import json
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dglsamp.store.arrays import wrap, write_array
from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt
from dglsamp.store.ingest import ingest
from dglsamp.store.reader import Store
from dglsamp.store.verify import verify
from tests.store.views import edges_of, ids_of, labels_of, parts_of, splits_of


@pytest.fixture
def store(make, tables):
    return make(**tables, parts=3)


def file_of(store, name):
    return store.path / store.manifest["folder"] / name


def rewrite(store, name, array):
    """Change an array as a faulty writer would, with checksums that match."""
    manifest, path = fmt.read_manifest(store.path), file_of(store, name)
    path.unlink()
    manifest["files"][name].update(
        sha256=write_array(path, array), bytes=path.stat().st_size, shape=array.shape
    )
    fmt.write_manifest(store.path / fmt.MANIFEST, manifest | {"fingerprint": fmt.fingerprint(manifest)})


def test_every_file_opens_in_plain_pyarrow(store):
    for name, entry in json.loads((store.path / "manifest.json").read_text())["files"].items():
        assert hashlib.sha256(file_of(store, name).read_bytes()).hexdigest() == entry["sha256"]
        if name.endswith(".arrow"):
            column = pa.ipc.open_file(file_of(store, name)).read_all().column(0)
            assert np.shape(column.to_pylist()) == tuple(entry["shape"])
    rows = pq.read_table(file_of(store, "table")).to_pylist()
    assert [row["id"] for row in rows] == ids_of(store)
    for column, expected in (
        ("label", labels_of(store)),
        ("split", splits_of(store)),
        ("part", parts_of(store)),
    ):
        assert {row["id"]: row[column] for row in rows if row[column] is not None} == expected


def test_arrays_are_read_only_views(store):
    arrays = [getattr(store, name) for name in ("indptr", "indices", "weights", "labels", "labelled")]
    for array in arrays + [block.values for block in store.feature_blocks]:
        assert not array.flags.writeable and not array.flags.owndata and array.flags.c_contiguous
    assert (store.indptr.dtype, store.indices.dtype, store.split("val").dtype) == (
        np.int64,
        np.int32,
        np.int64,
    )


def test_reading_imports_nothing_heavy(store):
    code = (
        "import sys; from dglsamp.store.reader import Store; s = Store(sys.argv[1]);"
        "s.info(), s.ids, s.indptr, s.indices, s.weights, s.labels;"
        "print({'numba', 'duckdb', 'pandas', 'scipy', 'torch', 'dgl'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, store.path], text=True).strip() == "set()"


def test_a_replaced_store_goes_on_serving_and_its_pickle_says_so(store):
    expected, fresh, saved = edges_of(store), Store(store.path), pickle.dumps(store)
    assert len(saved) < 500 and edges_of(pickle.loads(saved)) == expected
    ingest(np.array([[0, 1], [1, 2], [2, 3]]), store.path, overwrite=True)
    assert edges_of(fresh) == expected and Store(store.path).num_nodes == 4
    with pytest.raises(DglsampError, match="changed since it was opened"):
        pickle.loads(saved)


def test_graphs_of_one_size_have_different_fingerprints(make):
    ring, other = "0,1\n1,2\n2,3\n3,0\n", "0,2\n2,1\n1,3\n3,0\n"
    assert make(edges=ring).fingerprint == make(edges=ring).fingerprint != make(edges=other).fingerprint


def test_a_flipped_byte_is_found_and_a_short_file_does_not_open(store):
    for path in [store.path / fmt.MANIFEST, *(file_of(store, name) for name in store.files)]:
        content = path.read_bytes()
        for place in (0, len(content) // 3, len(content) // 2, len(content) - 1):
            path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
            with pytest.raises(DglsampError, match=path.name):
                verify(store.path)
        path.write_bytes(content[:-9])
        with pytest.raises(DglsampError, match=f"damaged: .*{path.name}"):
            Store(store.path)
        path.write_bytes(content)


@pytest.mark.parametrize("name", ["nodes/ids.arrow", "nodes/splits.arrow"])
def test_damaged_arrow_metadata_is_an_error_or_harmless(make, name):
    store, refused = make(edges="src,dst\na,b\n"), 0
    content = file_of(store, name).read_bytes()
    for place, byte in enumerate(content):
        file_of(store, name).write_bytes(content[:place] + bytes([byte ^ 0x81]) + content[place + 1 :])
        damaged = Store(store.path)
        try:
            assert len(damaged.ids) == len(damaged.split_codes()) == 2
        except DglsampError:
            refused += 1
    assert refused


def test_a_newer_version_and_other_folders_do_not_open(store, tmp_path):
    fmt.write_manifest(store.path / fmt.MANIFEST, store.manifest | {"version": fmt.VERSION + 1})
    for path, message in (
        (store.path, "Upgrade"),
        (tmp_path, "not a store"),
        (tmp_path / "no", "does not exist"),
    ):
        with pytest.raises(DglsampError, match=message):
            Store(path)


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("indices", 5, 60),
        ("indices", 5, -1),
        ("indptr", 7, 10**6),
        ("indptr", 0, 1),
        ("indptr", -1, 10**6),
        ("labels", 3, 3),
        ("labels", 3, -2),
        ("weights", 0, np.nan),
    ],
)
def test_a_corrupt_array_never_reaches_a_kernel(store, name, place, value):
    array = getattr(store, name).copy()
    array[place] = value
    rewrite(store, f"{'nodes' if name == 'labels' else 'edges'}/{name}.arrow", array)
    with pytest.raises(DglsampError, match="damaged"):
        getattr(Store(store.path), name)


@pytest.mark.parametrize(
    ("indices", "fault"), [([1, 2, 0, 1], "unsorted"), ([0, 0, 2, 1], "self-loop"), ([2, 0, 2, 1], "reverse")]
)
def test_verify_checks_the_invariants(make, indices, fault):
    store = make(edges="0,1\n1,2\n")
    rewrite(store, fmt.INDICES, np.array(indices, np.int32))
    with pytest.raises(DglsampError, match=fault):
        verify(store.path)


class SkippingSink:
    """Leaves a hole for all but the end of a huge buffer."""

    closed = False

    def __init__(self, file):
        self.file = file

    def write(self, data):
        self.file.seek(max(len(data) - 4096, 0), 1)
        self.file.write(memoryview(data)[-4096:])


def test_offsets_past_2_to_the_31(make, tmp_path):
    store, count = make(edges="0,1\n1,2\n"), 2**31 + 2
    indices = np.memmap(tmp_path / "sparse", np.int32, "w+", shape=count)
    indices[-2:] = 0, 1
    rewrite(store, fmt.INDPTR, np.array([0, 0, 2**31, count]))
    path, batch = (
        file_of(store, fmt.INDICES),
        pa.record_batch([wrap(indices, indices.dtype, (count,))], ["indices"]),
    )
    path.unlink()
    options = pa.ipc.IpcWriteOptions(allow_64bit=True)
    with (
        open(path, "wb") as file,
        pa.ipc.new_file(SkippingSink(file), batch.schema, options=options) as writer,
    ):
        writer.write_batch(batch)
    manifest = fmt.read_manifest(store.path)
    manifest["files"][fmt.INDICES].update(bytes=path.stat().st_size, shape=[count])
    manifest["edge_types"][0]["count"] = count
    fmt.write_manifest(store.path / fmt.MANIFEST, manifest)
    huge = Store(store.path)
    assert huge.indices[huge.indptr[2] : huge.indptr[3]].tolist() == [0, 1]


def test_a_store_that_requires_an_unknown_extension_does_not_open(store):
    fmt.write_manifest(store.path / fmt.MANIFEST, store.manifest | {"requires": ["hyperedges"]})
    with pytest.raises(DglsampError, match="needs support for hyperedges"):
        Store(store.path)


@pytest.mark.parametrize(
    ("name", "value"), [("0.indices", 60), ("0.indices", -1), ("0.indptr", 99), ("1", 2)]
)
def test_corrupt_features_never_reach_a_kernel(make, tables, name, value):
    nodes = tables["nodes"] | {"words": np.eye(60).tolist()}
    store, name = (
        make(edges=tables["edges"], nodes=nodes, feature_columns="words,colour"),
        f"nodes/features-{name}.arrow",
    )
    array = pa.ipc.open_file(file_of(store, name)).read_all()[0].to_numpy().copy()
    array[3] = value
    rewrite(store, name, array)
    with pytest.raises(DglsampError, match="damaged"):
        _ = Store(store.path).feature_blocks
