import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_module_under_one_name(tmp_path):
    for name in ("dglsamp", "store", "cli"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation"], cwd=tmp_path, check=True, capture_output=True
    )
    (wheel,) = tmp_path.glob("dist/*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    modules = {
        path.relative_to(ROOT) for name in ("dglsamp", "store", "cli") for path in (ROOT / name).rglob("*.py")
    }
    expected = {f"dglsamp/{path.as_posix().removeprefix('dglsamp/')}" for path in modules}
    assert packed == expected | {"dglsamp.pth", "dglsamp/presets.yaml", "dglsamp/py.typed"}
