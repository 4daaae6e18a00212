"""Whatever happens to an ingest, the old store or the new one is left, whole."""

import errno
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from dglsamp.store.errors import DglsampError
from dglsamp.store.format import writer
from dglsamp.store.ingest import ingest
from dglsamp.store.reader import Store
from dglsamp.store.verify import verify

# Forks an ingest for each step that changes the file system, and kills it just before that step.
KILL_AT_EACH_STEP = """
import itertools, os, shutil, signal, sys
import numpy as np
from dglsamp.store.ingest import ingest
from dglsamp.store.verify import verify
from dglsamp.store.reader import Store

root, old, new = sys.argv[1], np.array([[0, 1]]), np.array([[0, 1], [1, 2], [2, 3]])
ingest(old, f"{root}/old")
for replaces in (False, True):
    for step in itertools.count(1):
        output = f"{root}/{replaces}-{step}/store"
        if replaces:
            shutil.copytree(f"{root}/old", output)
        if not os.fork():
            steps = itertools.count(1)
            def kill(event, _):
                if event in ("os.rename", "os.mkdir", "os.rmdir") and next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
            sys.addaudithook(kill)
            ingest(new, output, overwrite=True)
            os._exit(0)
        status = os.wait()[1]
        print(replaces, status, os.path.exists(output) and verify(output)["ok"] and Store(output).num_nodes)
        sys.stdout.flush()
        if status != signal.SIGKILL:
            break
"""


def path_graph(nodes):
    return np.arange(nodes - 1), np.arange(1, nodes)


def test_a_kill_at_any_step(tmp_path):
    lines = subprocess.check_output(
        [sys.executable, "-c", KILL_AT_EACH_STEP, tmp_path], text=True
    ).splitlines()
    killed = int(signal.SIGKILL)
    outcomes = {f"False {killed} False", f"False {killed} 4", "False 0 4"}
    assert set(lines) == outcomes | {f"True {killed} 2", f"True {killed} 4", "True 0 4"}

    litter = [path.parent for path in tmp_path.rglob(".store.writing-*/scratch")]
    for case in {tmp_path / folder.relative_to(tmp_path).parts[0] for folder in litter}:
        ingest(path_graph(3), case / "store", overwrite=True)
        assert not list(case.rglob(".store.writing-*")) and len(list(case.glob("store/data-*"))) == 1
    assert {folder.parent.name == "store" for folder in litter} == {False, True}


def test_a_full_disk_changes_nothing(tmp_path, monkeypatch):
    ingest(path_graph(3), tmp_path / "store")

    def fail(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(writer, "write_chunks", fail)
    with pytest.raises(DglsampError, match="no room"):
        ingest(path_graph(5), tmp_path / "store", features=np.ones(5), overwrite=True)
    assert verify(tmp_path / "store")["ok"] and Store(tmp_path / "store").num_nodes == 3
    assert os.listdir(tmp_path) == ["store"]


def test_ingests_at_once_while_another_reads(tmp_path):
    output, sizes = tmp_path / "store", range(3, 15)
    ingest(path_graph(3), output)
    with ThreadPoolExecutor(4) as pool:
        writes = [pool.submit(ingest, path_graph(size), output, overwrite=True) for size in sizes]
        while not all(write.done() for write in writes):
            store = Store(output)
            assert store.indptr[-1] == len(store.indices) == 2 * (store.num_nodes - 1)
    assert [write.result()["nodes"] for write in writes] == list(sizes)
    assert (
        verify(output)["ok"] and os.listdir(tmp_path) == ["store"] and len(list(output.glob("data-*"))) == 1
    )


def test_without_overwrite_the_first_to_finish_wins(tmp_path):
    def overtake(text, share=None):
        if not (tmp_path / "store").exists():
            ingest(path_graph(3), tmp_path / "store")

    with pytest.raises(DglsampError, match="--overwrite"):
        ingest(path_graph(5), tmp_path / "store", progress=overtake)
    assert Store(tmp_path / "store").num_nodes == 3


def test_overwrite_deletes_nothing_but_a_store_s_own_data(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "my app"}')
    for output in (tmp_path, tmp_path / "manifest.json"):
        with pytest.raises(DglsampError, match="not a store"):
            ingest(path_graph(3), output, overwrite=True)
    assert os.listdir(tmp_path) == ["manifest.json"]
    ingest(path_graph(3), tmp_path / "store")
    (tmp_path / "store/notes.txt").write_text("mine")
    ingest(tmp_path / "store", tmp_path / "store", parts=2, overwrite=True)
    assert (tmp_path / "store/notes.txt").read_text() == "mine"


def test_an_empty_mount_point_becomes_a_store(tmp_path, monkeypatch):
    mount, rename = tmp_path / "volume", os.rename
    (mount / "lost+found").mkdir(parents=True)

    def as_across_file_systems(source, target):
        if not all(mount in Path(path).parents for path in (source, target)):
            raise OSError(errno.EBUSY, "Device or resource busy")
        rename(source, target)

    monkeypatch.setattr(Path, "rename", as_across_file_systems)
    for nodes in (3, 4):
        ingest(path_graph(nodes), mount, overwrite=nodes > 3)
        assert verify(mount)["ok"] and Store(mount).num_nodes == nodes
