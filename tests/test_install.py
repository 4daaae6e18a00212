import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def clone(tmp_path):
    folder = tmp_path / "clone"
    for name in ("dglsamp", "store", "cli"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        (folder / name / "__pycache__").mkdir()
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


def run(*words, cwd):
    """All that a command prints."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return (done.stdout + done.stderr).strip()


def test_the_wheel_holds_every_module_under_one_name(clone):
    run(sys.executable, "-m", "build", "--no-isolation", cwd=clone)
    (wheel,) = clone.glob("dist/*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    modules = {
        path.relative_to(ROOT) for name in ("dglsamp", "store", "cli") for path in (ROOT / name).rglob("*.py")
    }
    expected = {f"dglsamp/{path.as_posix().removeprefix('dglsamp/')}" for path in modules}
    assert packed == expected | {"dglsamp.pth", "dglsamp/methods/presets.yaml", "dglsamp/py.typed"}


@pytest.mark.parametrize("kind", ["wheel", "editable"])
def test_the_hook_comes_and_goes_with_the_package(clone, tmp_path, kind):
    python, pip = tmp_path / "venv/bin/python", [sys.executable, "-m", "pip", "--python"]
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    run(sys.executable, "-c", f"from setuptools import build_meta as b; b.build_{kind}('..')", cwd=clone)
    run(*pip, python, "install", "--no-deps", "--no-index", *tmp_path.glob("*.whl"), cwd=tmp_path)

    def started():
        return run(python, "-c", "import sys; print('dglsamp.compat' in sys.modules)", cwd=tmp_path)

    assert started() == "True"
    shutil.rmtree(clone)
    assert started() == str(kind == "wheel")
    run(*pip, python, "uninstall", "--yes", "dglsamp", cwd=tmp_path)
    assert started() == "False" and not list(tmp_path.glob("venv/**/*.pth"))
