import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from dglsamp.runtime import cache, folders


@pytest.mark.parametrize("has_temporary", [True, False])
def test_scratch_lies_in_a_temporary_folder_or_else_in_the_cache(tmp_path, monkeypatch, has_temporary):
    places, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda dir: places.append(dir) or make(dir=dir))
    monkeypatch.setattr(cache, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(
        cache, "temporary_folders", lambda: [tmp_path / "missing", tmp_path][: 1 + has_temporary]
    )
    scratch = cache.Scratch(4, 2)
    scratch.write(np.arange(1, 3), np.ones((2, 2), np.float32))
    assert scratch.table[:, 0].tolist() == [0, 1, 1, 0]
    assert places[-1] == (tmp_path if has_temporary else cache.folder())


@pytest.mark.parametrize(("kind", "offered"), [("ext4", True), ("tmpfs", False)])
def test_a_temporary_folder_in_memory_is_passed_over(monkeypatch, kind, offered):
    own = Path(tempfile.gettempdir()).resolve()
    mounts = [SimpleNamespace(mountpoint="/", fstype="xfs"), SimpleNamespace(mountpoint=own, fstype=kind)]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts)
    assert (own in folders.temporary_folders()) == offered
