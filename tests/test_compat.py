"""The start-up hook, on small stand-ins for DGL and for a conda environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def printed(script, folder):
    command = [sys.executable, "-c", f"import dglsamp\n{script}"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return (done.stdout + done.stderr).splitlines()


def write_dgl(folder, graphbolt, loads_graphbolt=True):
    (folder / "dgl/graphbolt").mkdir(parents=True)
    (folder / "dgl/__init__.py").write_text("from . import graphbolt" if loads_graphbolt else "")
    (folder / "dgl/graphbolt/base.py").write_text("ItemSet = 'real'")
    (folder / "dgl/graphbolt/__init__.py").write_text(f"from .base import ItemSet\n{graphbolt}")


def test_a_graphbolt_that_imports_is_left_alone(tmp_path):
    write_dgl(tmp_path, "")
    assert printed("import dgl; print(dgl.graphbolt.ItemSet)", tmp_path) == ["real"]


@pytest.mark.parametrize("error", ["ImportError", "FileNotFoundError", "RuntimeError"])
def test_dgl_imports_without_a_graphbolt_that_fails(tmp_path, error):
    write_dgl(tmp_path, f"raise {error}('another torch')")
    lines = printed("import dgl; print('imported'); dgl.graphbolt.ItemSet", tmp_path)
    assert lines[0] == "imported" and f"failed to import: {error}: another torch" in lines[-1]


def test_a_program_that_imports_graphbolt_itself_gets_the_error(tmp_path):
    write_dgl(tmp_path, "raise OSError('another torch')", loads_graphbolt=False)
    assert printed("import dgl; import dgl.graphbolt", tmp_path)[-1] == "OSError: another torch"


LIBRARIES = "print(*{line.split()[-1] for line in open('/proc/self/maps') if 'libstdc++.so' in line})"


@pytest.mark.skipif(sys.platform != "linux", reason="reads the list of mapped libraries")
@pytest.mark.parametrize("first", ["pyarrow", "duckdb", "numba", "pymetis", "scipy.sparse", "pandas"])
def test_condas_cxx_library_is_loaded_whatever_is_imported_first(tmp_path, first):
    (system,) = printed(f"import ctypes; ctypes.CDLL('libstdc++.so.6'); {LIBRARIES}", tmp_path)
    own = tmp_path / "lib/libstdc++.so.6"
    own.parent.mkdir()
    shutil.copy(system, own)
    start = f"import sys; sys.base_prefix = {os.fspath(tmp_path)!r}\n"
    assert printed(f"{start}import {first}; {LIBRARIES}", tmp_path) == [system]
    (tmp_path / "conda-meta").mkdir()
    assert printed(start + LIBRARIES, tmp_path) == [""]
    assert list(map(Path, printed(f"{start}import {first}; {LIBRARIES}", tmp_path))) == [own]
