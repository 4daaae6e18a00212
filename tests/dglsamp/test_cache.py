import os
import subprocess
import sys
import time

import numpy as np
import pytest
from filelock import FileLock

import dglsamp
from dglsamp.runtime.cache import cached_arrays, cached_path, cached_rows
from dglsamp.runtime.progress import announced_to


def test_a_failed_fill_leaves_no_table(monkeypatch):
    monkeypatch.setattr("dglsamp.runtime.cache.IN_MEMORY_BYTES", 0)

    def failing():
        yield np.zeros((1, 2))
        raise OSError("disk full")

    with pytest.raises(dglsamp.DglsampError, match="disk full.*DGLSAMP_CACHE"):
        cached_rows(("failed",), (2, 2), failing)
    assert cached_rows(("failed",), (2, 2), lambda: [np.ones((2, 2))]).sum() == 4


def test_what_a_killed_writer_left_is_not_published(tmp_path, monkeypatch):
    monkeypatch.setenv("DGLSAMP_CACHE", str(tmp_path))
    cached_arrays(("killed",), lambda: [np.zeros(1)] * 2)
    (entry,) = tmp_path.glob("*.arrays")
    entry.rename(entry.with_suffix(".partial"))
    assert [array.tolist() for array in cached_arrays(("killed",), lambda: [np.ones(1)])] == [[1]]


def test_of_processes_that_want_one_table_one_fills_it():
    script = """
import time, numpy as np
from dglsamp.runtime import cache
cache.IN_MEMORY_BYTES = 0
def chunks():
    print("filled")
    for row in range(3):
        time.sleep(0.3)
        yield np.full((1, 2), row)
print(cache.cached_rows(("shared",), (3, 2), chunks).sum())
"""
    processes = [
        subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) for _ in range(2)
    ]
    assert sorted(process.communicate()[0].split() for process in processes) == [["6.0"], ["filled", "6.0"]]


def test_a_new_entry_deletes_only_our_entries_that_went_unused(tmp_path, monkeypatch):
    monkeypatch.setenv("DGLSAMP_CACHE", str(tmp_path))

    def entry(name, suffix=".f32"):
        return cached_path((name,), suffix, lambda path: path.mkdir() if suffix == ".store" else path.touch())

    paths = [entry("stale"), entry("stale store", ".store"), entry("used again"), tmp_path / "mine.f32"]
    paths[-1].touch()
    for path in paths:
        os.utime(path, (time.time() - 31 * 24 * 3600,) * 2)
    entry("used again")
    entry("new")
    assert [path.exists() for path in paths] == [False, False, True, True]


def test_an_unwritable_folder_is_named_with_the_way_out(learnable, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    blocked, run = tmp_path / "file/below", dglsamp.train(learnable, output=tmp_path / "run", epochs=1)["run"]
    for work in (
        lambda: dglsamp.train(learnable, output=blocked),
        lambda: dglsamp.predict(run, blocked / "p.csv"),
        lambda: dglsamp.compare(learnable, output=blocked),
    ):
        with pytest.raises(dglsamp.DglsampError, match="cannot write .* another -o"):
            work()
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(dglsamp.DglsampError, match="is a folder"):
        dglsamp.predict(run, tmp_path / "folder.csv", overwrite=True)
    monkeypatch.setenv("DGLSAMP_CACHE", str(blocked))
    with pytest.raises(dglsamp.DglsampError, match="set DGLSAMP_CACHE"):
        dglsamp.train(learnable, output=tmp_path / "other", inductive=True)


def test_waiting_for_another_writer_is_announced(monkeypatch):
    monkeypatch.setattr("dglsamp.runtime.cache._QUIET_SECONDS", 0)
    path = cached_path(("contended",), ".f32", lambda path: path.touch())
    other, said = FileLock(path.with_suffix(".lock")), []
    other.acquire()
    with announced_to(lambda text: (said.append(text), other.release())):
        assert cached_path(("contended",), ".f32", None) == path
    assert said == [f"Waiting for another process to write {path}"]
